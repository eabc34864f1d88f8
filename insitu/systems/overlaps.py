"""Push rigid molecules apart until dynamics can start from them."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from insitu.systems.configuration import Configuration, unit_vectors, wrap
from insitu.systems.pairs import pair_potentials

_MOST_SWEEPS = 150
_CLEARANCE = 1.08  # in diameters: pushing past contact ends the search in few sweeps
_LARGEST_MOVE = 0.3


def periodic_tree(positions: NDArray[np.float64], box: NDArray[np.float64]) -> KDTree:
    """Return a search tree whose coordinates run from 0 to `box`."""
    # A tiny negative coordinate wraps to exactly the box length, which KDTree refuses.
    return KDTree(positions % box % box, boxsize=box)


def without_overlaps(start: Configuration, site_spacing: float) -> Configuration | None:
    """Return `start` with no beads closer than their diameter, or None if there is no room.

    Two core-softened sites are kept `site_spacing` apart instead.
    """
    molecules, offsets = start.bead_layout()
    is_tail = (offsets > 0).astype(int)
    contact_by_tail_count = np.array([pair.diameter for pair in pair_potentials(start.system)])
    contact_by_tail_count[0] = site_spacing
    half_lengths = start.alcohols * start.system.bead_offsets[-1] / 2
    arms = (offsets - half_lengths[molecules])[:, None]
    inertia = 1 + np.bincount(molecules, arms[:, 0] ** 2)[:, None]
    axes, centres = start.axes, start.positions + half_lengths[:, None] * start.axes

    for _ in range(_MOST_SWEEPS):
        beads = centres[molecules] + arms * axes[molecules]
        tree = periodic_tree(beads, start.box)
        pairs = tree.query_pairs(_CLEARANCE * contact_by_tail_count.max(), output_type="ndarray")
        i, j = pairs[molecules[pairs[:, 0]] != molecules[pairs[:, 1]]].T
        separations = wrap(beads[i] - beads[j], start.box)[0]
        distances = np.linalg.norm(separations, axis=1)
        contacts = contact_by_tail_count[is_tail[i] + is_tail[j]]
        if np.all(distances >= contacts):
            return replace(start, positions=beads[: len(start)], axes=axes)

        depths = np.maximum(_CLEARANCE * contacts - distances, 0)
        pushes = (depths / 2 / distances)[:, None] * separations
        on_beads = _sums(i, pushes, len(beads)) - _sums(j, pushes, len(beads))
        moves = _sums(molecules, on_beads, len(start))
        turns = _sums(molecules, arms * on_beads, len(start)) / inertia
        centres = centres + moves.clip(-_LARGEST_MOVE, _LARGEST_MOVE)
        axes = unit_vectors(axes + turns.clip(-_LARGEST_MOVE, _LARGEST_MOVE))
    return None


def _sums(rows: NDArray[np.intp], vectors: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    totals = np.zeros((count, 3))
    np.add.at(totals, rows, vectors)
    return totals
