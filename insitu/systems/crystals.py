"""The two crystals of core-softened water, as rectangular cells that can be repeated."""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Within about 1% of crystals grown from the melt: see simulations/csw/measure_phase_ii.py.
CHAIN_SPACING = 1.843
CHAIN_BOND = 1.041

_BCC_DENSITY = 0.19
_LARGEST_ASPECT_RATIO = 1.35


class Crystal(NamedTuple):
    lengths: NDArray[np.float64]
    basis: NDArray[np.float64]  # in fractions of `lengths`

    @property
    def density(self) -> float:
        return len(self.basis) / float(self.lengths.prod())

    def block(self, molecules: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the sites and the box of the roughly cubic block with the nearest count."""
        ideal = np.cbrt(molecules / self.density) / self.lengths
        choices = (range(max(1, int(count) - 2), int(count) + 4) for count in ideal)
        candidates = np.array(list(product(*choices)))
        boxes = candidates * self.lengths
        aspect = boxes.max(axis=1) / boxes.min(axis=1)
        miss = abs(candidates.prod(axis=1) * len(self.basis) - molecules)
        best = np.lexsort([aspect, miss, aspect > _LARGEST_ASPECT_RATIO])[0]
        corners = np.indices(candidates[best]).reshape(3, -1).T
        sites = (corners[:, None] + self.basis).reshape(-1, 3) * self.lengths
        return sites - boxes[best] / 2, boxes[best]


CRYSTALS = {
    "I": Crystal(np.full(3, np.cbrt(2 / _BCC_DENSITY)), np.array([[0, 0, 0], [0.5, 0.5, 0.5]])),
    # Straight chains along z in a hexagonal array, with neighbouring chains level.
    "II": Crystal(
        np.array([CHAIN_SPACING, np.sqrt(3) * CHAIN_SPACING, CHAIN_BOND]),
        np.array([[0, 0, 0], [0.5, 0.5, 0]]),
    ),
}
