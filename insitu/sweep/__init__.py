"""Sweeps over state points: running them, and the phase diagrams that follow."""

from insitu.sweep.point import Request
from insitu.sweep.reader import Sweep, open_sweep
from insitu.sweep.runner import run_sweep
from insitu.sweep.store import is_sweep

__all__ = ["Request", "Sweep", "is_sweep", "open_sweep", "run_sweep"]
