"""Pairs of atoms within a distance, in any cell."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from insitu.frame import Frame
from insitu.potentials.elements import covalent_radii
from insitu.potentials.evaluation import Neighbourhood

_ATOMS_AT_ONCE = 1024
_LONGEST_BOND = 6.0


def nearest_image(vectors: NDArray, frame: Frame) -> NDArray[np.float64]:
    fractions = vectors @ np.linalg.inv(frame.box)
    return (fractions - np.rint(fractions) * frame.periodic) @ frame.box


def pairs_within(frame: Frame, cutoff: float) -> Iterator[tuple[NDArray, NDArray, NDArray]]:
    """Yield batches of (from, to, vector), with both directions of every pair."""
    near = Neighbourhood(frame, np.zeros(len(frame), np.int32), cutoff, len(frame))
    for first in range(0, len(frame), _ATOMS_AT_ONCE):
        stop = min(first + _ATOMS_AT_ONCE, len(frame))
        atoms, bond_start, neighbours, _, vectors = near.bonds(first, stop)
        yield np.repeat(atoms, np.diff(bond_start)), neighbours, vectors @ near.axes


def nearest_over_bond(frame: Frame) -> NDArray[np.float64]:
    """Each atom's least distance to another, over the sum of their covalent radii."""
    radii, nearest = covalent_radii(frame.types), np.full(len(frame), np.inf)
    for first, second, vectors in pairs_within(frame, _LONGEST_BOND):
        lengths = np.linalg.norm(vectors, axis=1)
        np.minimum.at(nearest, first, lengths / (radii[first] + radii[second]))
    return nearest
