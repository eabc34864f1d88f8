"""A crystal's lattice and elastic constants, of any ASE calculator and of reference data."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from ase.filters import FrechetCellFilter
from ase.geometry import cell_to_cellpar
from ase.optimize import BFGS
from ase.stress import (
    full_3x3_to_voigt_6_strain,
    full_3x3_to_voigt_6_stress,
    voigt_6_to_full_3x3_strain,
)
from numpy.typing import NDArray

from insitu.errors import InputError
from insitu.potentials.examples import Example
from insitu.potentials.pairs import nearest_image
from insitu.potentials.units import GPA

_STRAIN = 0.005
_RELAXED = 5e-4  # eV/Å
_MOST_STEPS = 300
_MOST_ATOMS = 500
_SMALL_STRAIN = 0.045  # of a tensor component, for a frame to count
_EVEN = 0.06  # Å, that an atom may lie from where the strain alone would put it
_FEWEST_STRAINED = 5
_NOTABLE = 0.02  # of the largest constant


class CrystalConstants(NamedTuple):
    """A crystal at 0 K and no stress, along the axes of its file.

    Attributes:
        lattice: a, b and c in Å, then the three angles in degrees.
        stiffness: C_ij in GPa, 6 x 6 in Voigt's order. NaN where it is not determined.
    """

    lattice: NDArray[np.float64]
    stiffness: NDArray[np.float64]

    def named(self) -> dict[str, float]:
        """The lattice, and the constants on and above the diagonal that are not about zero."""
        names = ("a", "b", "c", "alpha", "beta", "gamma")
        values = dict(zip(names, self.lattice.tolist(), strict=True))
        least = _NOTABLE * np.nanmax(np.abs(self.stiffness))
        for i, j in zip(*np.triu_indices(6), strict=True):
            if abs(self.stiffness[i, j]) > least or i == j or j < 3:
                values[f"C{i + 1}{j + 1}"] = float(self.stiffness[i, j])
        return values


def crystal_constants(crystal: Any, calculator: Any) -> CrystalConstants:
    """Relax a crystal, and take C_ij = dσ_i / dε_j from strains of ±0.5%, with the atoms relaxed.

    Args:
        crystal: ASE atoms. One unit cell will do.
        calculator: any that gives stresses, such as `committee.calculator()`.
    """
    if not crystal.pbc.all() or len(crystal) > _MOST_ATOMS:
        raise InputError(f"a crystal is a periodic cell of up to {_MOST_ATOMS} atoms")

    def relaxed(atoms: Any, *, with_cell: bool = False) -> Any:
        atoms.calc, atoms.constraints = calculator, []
        moving: Any = FrechetCellFilter(atoms) if with_cell else atoms
        if not BFGS(moving, logfile=None).run(_RELAXED, _MOST_STEPS):
            raise InputError(f"the crystal does not relax within {_MOST_STEPS} steps")
        return atoms

    def stress(strain: NDArray) -> NDArray:
        atoms = rest.copy()
        atoms.set_cell(rest.cell @ voigt_6_to_full_3x3_strain(strain), scale_atoms=True)
        return relaxed(atoms).get_stress()

    rest = relaxed(crystal.copy(), with_cell=True)
    slopes = np.array([stress(step) - stress(-step) for step in _STRAIN * np.eye(6)]) / (
        2 * _STRAIN
    )
    return CrystalConstants(rest.cell.cellpar(), (slopes + slopes.T) / (2 * GPA))


def strained_crystals(examples: Sequence[Example]) -> list[Example]:
    """The largest set of frames that are small, even strains of the most stable, which is first."""
    alike = defaultdict(list)
    for example in sorted(examples, key=lambda example: example.energy):
        if example.stress is not None:
            alike[example.frame.types.astype("U3").tobytes()].append(example)

    def is_strained(rest: Example, other: Example) -> bool:
        gradient, strain = _lagrangian(rest, other)
        moves = nearest_image(
            other.frame.positions - rest.frame.positions @ gradient.T, other.frame
        )
        return _STRAIN / 10 < np.abs(strain).max() < _SMALL_STRAIN and np.abs(moves).max() < _EVEN

    sets = [
        [rest, *(e for e in others if is_strained(rest, e))] for rest, *others in alike.values()
    ]
    sets.sort(key=len)
    return sets[-1] if sets and len(sets[-1]) >= _FEWEST_STRAINED else []


def constants_of_strains(strained: Sequence[Example]) -> CrystalConstants:
    """Fit the stresses of `strained_crystals`, whose atoms are not relaxed.

    The second Piola-Kirchhoff stress is taken as a quadratic in each Lagrangian strain.
    """
    strains, stresses = [], []
    for example in strained:
        gradient, strain = _lagrangian(strained[0], example)
        back = np.linalg.inv(gradient)
        stresses.append(np.linalg.det(gradient) * back @ example.stress @ back.T)
        strains.append(full_3x3_to_voigt_6_strain(np.eye(3) + strain))
    probed = np.abs(strains).max(axis=0) > _STRAIN / 10
    linear = np.array(strains)[:, probed]
    stiffness, lattice = np.full((6, 6), np.nan), np.full(6, np.nan)
    for terms in ((linear, linear**2), (linear,)):
        design = np.column_stack([np.ones(len(linear)), *terms])
        fit, _, rank, _ = np.linalg.lstsq(design, full_3x3_to_voigt_6_stress(stresses), 1e-6)
        if rank == design.shape[1]:
            stiffness[probed] = fit[1 : 1 + probed.sum()]
            break
    if np.isfinite(stiffness).all():
        stiffness = (stiffness + stiffness.T) / 2
        to_rest = voigt_6_to_full_3x3_strain(np.linalg.solve(stiffness, -fit[0]))
        lattice = cell_to_cellpar(strained[0].frame.box @ to_rest)
    return CrystalConstants(lattice, stiffness / GPA)


def _lagrangian(rest: Example, strained: Example) -> tuple[NDArray, NDArray]:
    """The deformation gradient, and the strain."""
    gradient = np.linalg.solve(rest.frame.box, strained.frame.box).T
    return gradient, (gradient.T @ gradient - np.eye(3)) / 2
