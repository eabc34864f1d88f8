"""What the checks share: runs that are made once, and then read from their logs."""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path

import insitu
from insitu.runlog import Run

DATA = Path(__file__).resolve().parents[1] / "data" / "validation"


def parse_options(description: str | None, *, steps: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--steps", type=int, default=steps, help="the length of a run")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, default=DATA, help="where the runs are kept")
    return parser.parse_args()


def finished_run(options: argparse.Namespace, name: str, simulate: Callable[[Path], None]) -> Run:
    """Open a run, after making it if need be. One that was interrupted starts again."""
    folder = options.out / f"{name}-{options.steps}-steps-seed-{options.seed}"
    if not folder.exists():
        print(f"running {name}", flush=True)
        partial = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        simulate(partial)
        partial.rename(folder)
    return insitu.open_run(folder)
