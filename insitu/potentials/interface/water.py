"""Water molecules and their hydrogen bonds, found anew in each frame, since protons move."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.frame import Frame
from insitu.potentials.pairs import pairs_within

LONGEST_OH = 1.3  # Å
# Luzar and Chandler's hydrogen bond: O to O within 3.5 Å, and within 30° of the donor's O-H.
LONGEST_OO = 3.5
_LEAST_COSINE = np.cos(np.radians(30))


class Water(NamedTuple):
    """Per molecule. An oxygen is water when exactly two hydrogens are nearest to it."""

    oxygens: NDArray[np.intp]
    hydrogens: NDArray[np.intp]  # (molecules, 2)
    dipoles: NDArray[np.float64]  # unit vectors along the bisector
    donated: NDArray[np.intp]
    accepted: NDArray[np.intp]
    with_surface: NDArray[np.intp]  # those of both kinds whose other oxygen is not water


def _pairs(frame: Frame, rows: NDArray, cutoff: float) -> tuple[NDArray, NDArray, NDArray]:
    batches = [(np.empty(0, int), np.empty(0, int), np.empty((0, 3)))]
    batches += pairs_within(frame.select(rows), cutoff) if len(rows) else []
    first, second, vectors = map(np.concatenate, zip(*batches, strict=True))
    return rows[first], rows[second], vectors


def find_water(frame: Frame) -> Water:
    """Analyse a frame whose types are element symbols."""
    is_oxygen, is_hydrogen = frame.types == "O", frame.types == "H"
    owners, hydrogens, arms = _pairs(frame, np.flatnonzero(is_oxygen | is_hydrogen), LONGEST_OH)
    bonds = np.flatnonzero(is_oxygen[owners] & is_hydrogen[hydrogens])
    bonds = bonds[np.argsort(np.square(arms[bonds]).sum(axis=1))]
    bonds = bonds[np.unique(hydrogens[bonds], return_index=True)[1]]
    bonds = bonds[np.argsort(owners[bonds], kind="stable")]
    owners, hydrogens = owners[bonds], hydrogens[bonds]
    arms = arms[bonds] / np.linalg.norm(arms[bonds], axis=1, keepdims=True)
    counts = np.bincount(owners, minlength=len(frame))
    first_arm, is_water = np.cumsum(counts) - counts, counts == 2

    donors, acceptors, links = _pairs(frame, np.flatnonzero(is_oxygen), LONGEST_OO)
    least = _LEAST_COSINE * np.linalg.norm(links, axis=1)
    is_bond = np.zeros(len(donors), bool)
    for arm in range(counts.max(initial=0)):
        has = counts[donors] > arm
        is_bond[has] |= (arms[first_arm[donors[has]] + arm] * links[has]).sum(axis=1) > least[has]
    donors, acceptors = donors[is_bond], acceptors[is_bond]

    oxygens = np.flatnonzero(is_water)
    both = first_arm[oxygens, None] + np.arange(2)
    bisectors = arms[both].sum(axis=1)
    mixed = np.concatenate([donors[~is_water[acceptors]], acceptors[~is_water[donors]]])
    return Water(
        oxygens,
        hydrogens[both],
        bisectors / np.maximum(np.linalg.norm(bisectors, axis=1, keepdims=True), 1e-12),
        *(np.bincount(ends, minlength=len(frame))[oxygens] for ends in (donors, acceptors, mixed)),
    )
