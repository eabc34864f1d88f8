"""Crystals and melts."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from checks import Check, crystal_checks, melt_checks
from dynamics import simulation
from lattices import HEXAGONAL, TETRAHEDRAL, Vectors, deformed, unit_cell
from materials import Folders, Material
from melting import MeltingPoint, crystal_of, melt
from plan import State, generator

from insitu import Frame

N_FRAMES = 4
_ATOMS = 620
_TEST_ATOMS = 950
_STRAINS = (0.02, 0.05)
_VACANT_SHARE = 0.008


@dataclass(frozen=True)
class Setting:
    """What all the states of one material share."""

    material: Material
    melting: MeltingPoint
    folders: Folders
    seed: int

    @property
    def n_atoms(self) -> int:
        return _TEST_ATOMS if self.material.split == "test" else _ATOMS


@dataclass(frozen=True)
class Outcome:
    """Frames whose types are their labels, and the evidence for those labels."""

    frames: list[Frame]
    checks: dict[str, Check]
    details: dict[str, Any] = field(default_factory=dict)


def labelled(frames: list[Frame], label: str) -> list[Frame]:
    """Give every atom one label."""
    for frame in frames:
        frame.types = np.full(len(frame), label)
    return frames


def crystal(setting: Setting, state: State, rng: np.random.Generator) -> Outcome:
    """Simulate a perfect, strained or defective crystal."""
    material = setting.material
    temperature = state.homologous * setting.melting.temperature
    lattice = crystal_of(material, state.structure, setting.n_atoms)
    start = lattice
    details: dict[str, Any] = {}
    if state.kind == "vacancies":
        details["vacancies"] = round(_VACANT_SHARE * len(lattice))
        start = lattice.select(rng.permutation(len(lattice))[details["vacancies"] :])
    start = relaxed(setting, start, state.structure, temperature, rng)
    if state.kind in ("tension", "shear"):
        strain = _strain(state.kind, rng)
        start, lattice = (deformed(frame, np.eye(3) + strain) for frame in (start, lattice))
        details["strain"] = strain.tolist()
    with simulation(material, setting.folders, start, rng) as run:
        run.thermalise(temperature)
        run.couple(temperature)
        run.advance(0.5)
        frames = run.sample(N_FRAMES, gap=0.8)
    checks = crystal_checks(frames, lattice, spacing_in(start, state.structure))
    return Outcome(labelled(frames, state.structure), checks, details)


def liquid(setting: Setting, state: State, rng: np.random.Generator) -> Outcome:
    """Quench or heat the melt."""
    material = setting.material
    temperature = state.homologous * setting.melting.temperature
    lattice = material.lattices[0]
    start = molten(setting, setting.n_atoms)
    with simulation(material, setting.folders, start, rng) as run:
        run.thermalise(temperature)
        run.couple(temperature, setting.melting.pressure)
        # A cold tetrahedral melt takes long to build the network that makes it hard to classify.
        run.advance(16 if lattice in TETRAHEDRAL and state.homologous < 0.8 else 2.5)
        frames = run.sample(N_FRAMES, gap=1.5)
    perfect = crystal_of(material, lattice, 1)
    checks = melt_checks(frames, perfect.volume / len(perfect), material.spacing)
    return Outcome(labelled(frames, "liquid"), checks)


def relaxed(
    setting: Setting, start: Frame, lattice: str, temperature: float, rng: np.random.Generator
) -> Frame:
    """Return a thermal crystal in the mean cell that it has at the material's pressure."""
    with simulation(setting.material, setting.folders, start, rng) as run:
        run.thermalise(2 * temperature)  # half goes into potential energy
        axes = "aniso" if lattice in HEXAGONAL else "iso"
        run.couple(temperature, setting.melting.pressure, axes=axes)
        run.advance(1.2)
        return run.frame_in_mean_cell(1.6)


@cache
def molten(setting: Setting, n_atoms: int) -> Frame:
    """Return the melt at the melting point."""
    material, melting = setting.material, setting.melting
    rng = generator(setting.seed, material.name, "molten", n_atoms)
    start = crystal_of(material, material.lattices[0], n_atoms)
    with simulation(material, setting.folders, start, rng) as run:
        run.thermalise(melting.temperature)
        melt(run, melting.temperature, melting.pressure)
        run.couple(melting.temperature, melting.pressure)
        run.advance(3)
        return run.frame_in_mean_cell(2)


def spacing_in(frame: Frame, lattice: str) -> float:
    """Return the nearest-neighbour distance that a lattice has at a frame's density."""
    cell = unit_cell(lattice)
    return float((frame.volume / len(frame) * len(cell) / cell.volume) ** (1 / 3))


def _strain(kind: str, rng: np.random.Generator) -> Vectors:
    """Return a strain that keeps the cell upright."""
    size = rng.uniform(*_STRAINS)
    strain = np.zeros((3, 3))
    if kind == "shear":
        direction = rng.normal(size=3)
        strain[np.tril_indices(3, -1)] = size * direction / np.linalg.norm(direction)
    else:
        strain[np.diag_indices(3)] = size * rng.permutation([1, -1 / 3, -1 / 3])
    return strain
