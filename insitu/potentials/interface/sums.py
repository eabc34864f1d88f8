"""Running sums by height, in bins that are added as they are needed."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

FARTHEST = 300.0  # Å; a molecule that has evaporated must not grow the tables without end


class Sums:
    """Named histograms over the same bins. One that was never added to is zero."""

    def __init__(self, start: float, width: float) -> None:
        self._start, self._width = start, width
        self._bins = 0
        self._sums: dict[str, NDArray[np.float64]] = {}

    @property
    def edges(self) -> NDArray[np.float64]:
        return self._start + self._width * np.arange(self._bins + 1, dtype=np.float64)

    @property
    def centres(self) -> NDArray[np.float64]:
        return self.edges[:-1] + self._width / 2

    def __getitem__(self, name: str) -> NDArray[np.float64]:
        return self._grown(name)

    def mean(self, name: str, count: str) -> NDArray[np.float64]:
        """One sum over another; NaN in empty bins."""
        return self[name] / np.where(self[count] > 0, self[count], np.nan)

    def add(self, depths: NDArray, **weights: ArrayLike) -> None:
        inside, bins = self._bins_of(depths)
        for name, weight in weights.items():
            np.add.at(self._grown(name), bins, np.broadcast_to(weight, depths.shape)[inside])

    def count(self, name: str, depths: NDArray, fractions: NDArray, shape: tuple[int, ...]) -> None:
        """Count in a histogram with further axes, along which `fractions` run from 0 to 1."""
        inside, bins = self._bins_of(depths)
        cells = np.clip((fractions[inside] * shape).astype(int), 0, np.subtract(shape, 1))
        np.add.at(self._grown(name, shape), (bins, *cells.T), 1)

    def _bins_of(self, depths: NDArray) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
        inside = (depths >= self._start) & (depths < FARTHEST)
        bins = ((depths[inside] - self._start) / self._width).astype(np.intp)
        self._bins = max(self._bins, int(bins.max(initial=-1)) + 1)
        return inside, bins

    def _grown(self, name: str, shape: tuple[int, ...] = ()) -> NDArray[np.float64]:
        held = self._sums.setdefault(name, np.zeros((0, *shape)))
        if len(held) < self._bins:
            extra = np.zeros((self._bins - len(held), *held.shape[1:]))
            held = self._sums[name] = np.concatenate([held, extra])
        return held
