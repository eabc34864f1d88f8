"""Continuous paths from wrapped positions in a changing cell."""

import numpy as np
from numpy.typing import ArrayLike

from insitu.errors import InputError
from insitu.series.checks import Array, finite_array

# Moves between two calls, in cell lengths.
CLEARLY_NEAREST = 0.25
NEARLY_AMBIGUOUS = 0.45
LARGEST_SAFE_RMS = 0.15
FEWEST_WITNESSES = 10  # tracers that must agree before image flags are overruled


class Unwrapper:
    """Sums the moves of tracers, less that of their centre.

    A move is the change in fractional coordinates times the mean cell of the two calls. So scaling
    the cell moves nothing, however many cells away a tracer's image is.
    """

    def __init__(self) -> None:
        self.ambiguous = False
        self._last: tuple[Array, Array, bool] | None = None  # fractions, cell, had image flags
        self._paths = np.empty((0, 3))

    def advance(self, positions: ArrayLike, box: ArrayLike, images: ArrayLike | None) -> Array:
        """Return how far each tracer has come since the first call."""
        cell = _cell(box)
        fractions = self._tracers("positions", positions) @ np.linalg.inv(cell)
        if images is not None:
            flags = self._tracers("images", images)
            if flags.shape != fractions.shape:
                raise InputError(f"images must have shape {fractions.shape}, not {flags.shape}")
            fractions += flags
        if self._last is None:
            self._paths = np.zeros_like(fractions)
        else:
            last_fractions, last_cell, had_images = self._last
            flip = _flip(last_cell, cell)
            if flip is not None:
                last_fractions, last_cell = last_fractions @ np.linalg.inv(flip), flip @ last_cell
            moves = self._resolve(fractions - last_fractions, had_images and images is not None)
            moves -= np.ones(len(moves)) @ moves / len(moves)
            self._paths = self._paths + moves @ ((cell + last_cell) / 2)
        self._last = fractions, cell, images is not None
        return self._paths

    def _tracers(self, name: str, values: ArrayLike) -> Array:
        array = finite_array(name, values)
        if array.ndim != 2 or array.shape[1] != 3 or len(array) < 2:
            raise InputError(f"{name} must have shape (n, 3) with n at least 2, not {array.shape}")
        if self._last is not None and len(array) != len(self._paths):
            raise InputError(f"{name} has {len(array)} tracers, but there were {len(self._paths)}")
        return array

    def _resolve(self, moves: Array, flagged: bool) -> Array:
        """Choose the periodic image of each move."""
        nearest = moves - np.rint(moves)
        longest = np.abs(nearest).max()
        if flagged:
            # If no tracer went far, a whole cell's jump is a flag that was reset or overflowed.
            return (
                nearest if longest < CLEARLY_NEAREST and len(moves) >= FEWEST_WITNESSES else moves
            )
        if longest > NEARLY_AMBIGUOUS or np.mean(nearest**2) > LARGEST_SAFE_RMS**2:
            self.ambiguous = True
        return nearest


def _cell(box: ArrayLike) -> Array:
    cell = finite_array("box", box)
    cell = np.diag(cell) if cell.shape == (3,) else cell.copy()
    if cell.shape != (3, 3) or np.linalg.det(cell) == 0:
        raise InputError("box must be 3 lengths, or 3 cell vectors as rows, that enclose a volume")
    return cell


def _flip(old: Array, new: Array) -> Array | None:
    """Return the integer matrix that turns the old cell vectors into the new, if they flipped."""
    matrix = np.rint(new @ np.linalg.inv(old))
    if (matrix == np.eye(3)).all() or round(np.linalg.det(matrix)) != 1:
        return None
    return matrix
