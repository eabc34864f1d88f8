"""How far a sweep has come."""

import math
from typing import NamedTuple


class SweepProgress(NamedTuple):
    """Counts of runs, the MD steps taken, and an estimate of the time left, or NaN.

    With refinement, `total` grows as boundaries are found.
    """

    total: int
    done: int
    failed: int
    running: int
    steps: int
    seconds_left: float

    @property
    def pending(self) -> int:
        return self.total - self.done - self.failed - self.running

    def __str__(self) -> str:
        parts = [f"{self.done:,} of {self.total:,} runs done"]
        parts += [f"{n:,} {name}" for name in ("failed", "running") if (n := getattr(self, name))]
        if self.seconds_left > 0:
            minutes, seconds = divmod(math.ceil(self.seconds_left), 60)
            parts.append(f"about {minutes // 60}:{minutes % 60:02}:{seconds:02} left")
        return ", ".join(parts)


def seconds_left(mean_seconds: float, unfinished: int, running: int) -> float:
    """Runs that are under way count as half done."""
    if not unfinished:
        return 0.0
    return mean_seconds * (unfinished - running / 2) / running if running else math.nan
