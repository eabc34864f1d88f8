"""Our share of the wall time, and the cadence that keeps it within a budget."""

import math
from time import perf_counter
from typing import NamedTuple

# Shares of the budget. The rest is a reserve, as for saving frames.
_FOR_SAMPLES, _FOR_THERMO, _FOR_ALL = 0.6, 0.2, 0.85
_MEMORY = 0.2  # the weight of the latest sample in its mean cost


class Strides(NamedTuple):
    """Every how many calls by the engine the energy is read, and a sample is taken."""

    thermo: int = 1
    sample: int = 1


class Cost:
    """Times the engine and the analysis in turn, while a run is going on."""

    def __init__(self) -> None:
        self.engine = self.thermo = self.samples = 0.0
        self._since: float | None = None
        self._at_last_sample = 0.0, 0.0, 0.0
        self._per_sample = 0.0

    @property
    def share(self) -> float:
        ours = self.thermo + self.samples
        return ours / (ours + self.engine) if self.engine else math.nan

    def _lap(self) -> float:
        now = perf_counter()
        lap, self._since = now - (self._since or now), now
        return lap

    def run_begins(self) -> None:
        self._since = perf_counter()

    def engine_stops(self) -> None:
        self.engine += self._lap()

    def thermo_done(self) -> None:
        self.thermo += self._lap()

    def sample_done(self) -> None:
        self.samples += self._lap()

    def run_ends(self) -> None:
        self._since = None

    def strides(self, current: Strides, budget: float) -> Strides:
        """After a sample: powers of two, which change seldom, so that the series stays even."""
        now = self.engine, self.thermo, self.samples
        engine, thermo, sample = (a - b for a, b in zip(now, self._at_last_sample, strict=True))
        self._at_last_sample = now
        self._per_sample += (sample - self._per_sample) * (_MEMORY if self._per_sample else 1)
        if engine <= 0:
            return current
        owed = (self.thermo + self.samples + self._per_sample) / (_FOR_ALL * budget) - self.engine
        wanted = max(self._per_sample / (_FOR_SAMPLES * budget), owed)
        excess = min(2, thermo / (_FOR_THERMO * budget * engine))
        return Strides(
            _adjusted(current.thermo, excess, current.sample),
            _adjusted(current.sample, wanted / engine),
        )


def _adjusted(stride: int, factor: float, most: int = 2**40) -> int:
    if factor > 1:
        return min(stride << math.ceil(math.log2(factor)), most)
    return max(1, stride // 2) if factor < 1 / 3 else stride
