"""Whether a frame holds molecules, from its distances alone."""

import numpy as np
from numpy.typing import NDArray

from insitu.compute.ranks import Ranks
from insitu.errors import FrameError
from insitu.frame import Frame
from insitu.structure.folding import check_positions
from insitu.structure.lots import lots
from insitu.structure.pairs import count_pairs

_CENTRES = 100  # of each kind
_REACH = 3.0  # in cube roots of the volume per particle
_BINS = 1000
_BOND, _SHELL = 0.9, 12  # mean numbers of neighbours
_SHORT_BOND = 0.38  # it is 0.33 in water, 0.42 in an ideal gas, 0.48 in silica and 0.9 in metals


def bonded_kinds(frame: Frame, kinds: NDArray[np.int32], totals: NDArray, ranks: Ranks) -> NDArray:
    """For each kind, whether its nearest neighbour is far closer than its twelfth."""
    try:
        with ranks.together():
            check_positions(frame)
        extents = np.ptp(frame.positions, axis=0) if len(frame) else np.zeros(3)
        sides = np.where(frame.periodic, np.linalg.norm(frame.box, axis=1), extents)
        if not (reach := _REACH * ranks.stacked(sides).max() / np.cbrt(totals.sum())) > 0:
            return totals < 0
        is_centre = lots(frame.ids) * totals[kinds] < _CENTRES
        pairs = count_pairs(frame, kinds, totals, is_centre, reach, ranks, _BINS)
    except FrameError:  # whatever uses the frame will say what is wrong with it
        return totals < 0
    # Pairs are counted from both ends, so the centres of both kinds have their share in them.
    chosen = ranks.total(np.bincount(kinds[is_centre], minlength=len(totals))) / totals
    seen = (totals[:, None] * (chosen + chosen[:, None])).clip(1e-9)
    neighbours = (pairs.found / seen[:, :, None]).sum(axis=1).cumsum(axis=1)
    return (neighbours < _BOND).sum(axis=1) < _SHORT_BOND * (neighbours < _SHELL).sum(axis=1)
