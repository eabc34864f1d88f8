"""Fewer points that draw the same picture."""

import numpy as np
from numpy.typing import NDArray


def extremes(values: NDArray[np.float64], most: int) -> NDArray[np.intp]:
    """Return about `most` rows, in order: the ends, and each stretch's lowest and highest.

    So no spike is lost, and a jump moves by less than a stretch. A stretch that has a gap keeps
    one row of it.
    """
    count = len(values)
    if count <= most:
        return np.arange(count)
    width = -(-2 * count // most)
    stretches = np.concatenate([values, np.full(-count % width, values[-1])]).reshape(-1, width)
    is_gap = ~np.isfinite(stretches)
    picks = [
        np.where(is_gap, np.inf, stretches).argmin(axis=1),
        np.where(is_gap, -np.inf, stretches).argmax(axis=1),
    ]
    picks.append(np.where(is_gap.any(axis=1), is_gap.argmax(axis=1), picks[0]))
    rows = np.ravel(picks + width * np.arange(len(stretches)))
    return np.unique(np.append(np.minimum(rows, count - 1), [0, count - 1]))
