"""Figures, pages, tables and live views of runs and sweeps."""

from insitu.report.colours import phase_colours
from insitu.report.drawing import save_figure
from insitu.report.figures import run_figure

__all__ = ["phase_colours", "run_figure", "save_figure"]
