"""What the checks share: runs that are made once, and then read from their logs."""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path

import insitu
from insitu.runlog import Run

DATA = Path(__file__).resolve().parents[1] / "data" / "validation"

Simulate = Callable[[int, int, Path], None]  # is given the steps, the seed and the log folder


def parse_options(description: str | None, *, steps: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--steps", type=int, default=steps, help="the length of a run")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, default=DATA, help="where the runs are kept")
    return parser.parse_args()


def finished_run(out: Path, name: str, steps: int, seed: int, simulate: Simulate) -> Run:
    """Open a run, after making it if need be. One that was interrupted starts again."""
    folder = out / f"{name}-{steps}-steps-seed-{seed}"
    if not folder.exists():
        print(f"running {folder.name}", flush=True)
        partial = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        simulate(steps, seed, partial)
        partial.rename(folder)
    return insitu.open_run(folder)
