"""Forces and virials from stored derivatives of the inputs, and the reverse. Members are lanes.

An array of *responses* is (atoms + 3, 3, members): the forces, and then the rows of the virial.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.compute.jit import kernel
from insitu.compute.simd import LANES, load, pointer, splat
from insitu.potentials.kernels.functions import add_to


class BondSlopes(NamedTuple):
    """A bond's k-th slope is the gradient by it of input `touched[neighbour's element, k]`.

    Those are listed from the longest cutoff down, and a bond has slopes for as many as reach it.
    """

    elements: NDArray[np.int32]
    bond_start: NDArray[np.int64]
    neighbours: NDArray[np.int32]
    vectors: NDArray[np.float32]
    touched: NDArray[np.int32]
    slope_start: NDArray[np.int64]
    slopes: NDArray[np.float32]


@kernel
def responses_from_inputs(
    bonds: BondSlopes, by_input: NDArray[np.float32], responses: NDArray[np.float32]
) -> None:
    """Add the responses of the energy's derivatives by input, (atoms, inputs, members)."""
    members, atoms = responses.shape[2], len(bonds.elements)
    slope, target, source = pointer(bonds.slopes), pointer(responses), pointer(by_input)
    for lanes in range(0, members, LANES):
        for atom in range(atoms):
            own = atom * by_input.shape[1] * members + lanes
            for bond in range(bonds.bond_start[atom], bonds.bond_start[atom + 1]):
                other, first = bonds.neighbours[bond], bonds.slope_start[bond]
                inputs = pointer(bonds.touched[bonds.elements[other]])
                x = y = z = splat(np.float32(0))
                for k in range(bonds.slope_start[bond + 1] - first):
                    at, weight = 3 * (first + k), load(source, own + inputs[k] * members)
                    x += weight * slope[at]
                    y += weight * slope[at + 1]
                    z += weight * slope[at + 2]
                for axis, pull in enumerate((x, y, z)):
                    add_to(target, (3 * atom + axis) * members + lanes, pull)
                    add_to(target, (3 * other + axis) * members + lanes, 0 - pull)
                    for row in range(3):
                        at = (3 * (atoms + row) + axis) * members + lanes
                        add_to(target, at, pull * -bonds.vectors[bond, row])


@kernel
def inputs_from_responses(
    bonds: BondSlopes, responses: NDArray[np.float32], by_input: NDArray[np.float32]
) -> None:
    """The transpose of `responses_from_inputs`."""
    members, atoms = responses.shape[2], len(bonds.elements)
    slope, source, target = pointer(bonds.slopes), pointer(responses), pointer(by_input)
    for lanes in range(0, members, LANES):
        for atom in range(atoms):
            own, here = atom * by_input.shape[1] * members + lanes, 3 * atom * members + lanes
            for bond in range(bonds.bond_start[atom], bonds.bond_start[atom + 1]):
                other, first = bonds.neighbours[bond], bonds.slope_start[bond]
                inputs = pointer(bonds.touched[bonds.elements[other]])
                there = 3 * other * members + lanes
                x = load(source, here) - load(source, there)
                y = load(source, here + members) - load(source, there + members)
                z = load(source, here + 2 * members) - load(source, there + 2 * members)
                for row in range(3):
                    at, length = 3 * (atoms + row) * members + lanes, bonds.vectors[bond, row]
                    x -= load(source, at) * length
                    y -= load(source, at + members) * length
                    z -= load(source, at + 2 * members) * length
                for k in range(bonds.slope_start[bond + 1] - first):
                    at = 3 * (first + k)
                    change = x * slope[at] + y * slope[at + 1] + z * slope[at + 2]
                    add_to(target, own + inputs[k] * members, change)
