"""Which states are simulated for each material."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from materials import Material

DATA = Path(__file__).resolve().parents[1] / "data" / "crystals"

# Temperatures are fractions of the melting point.
_CRYSTALS = (0.03, 0.3, 0.6, 0.8, 0.9, 0.95, 1.0, 1.08)
_FEWER_CRYSTALS = (0.1, 0.6, 0.9, 1.0)
_MELTS = (1.5, 1.0, 0.85, 0.7, 0.55)
_SEED_SIZES = (50, 110, 220, 450)
_TEST_SEED_SIZES = (100, 250, 500)
_NUCLEI_TEMPERATURES = (0.95, 0.8, 0.9, 0.85)


@dataclass(frozen=True)
class State:
    """One simulation.

    Attributes:
        kind: "crystal", "tension", "shear", "vacancies", "melt" or "nucleus".
        structure: a lattice, "stacked" or "liquid".
        homologous: the temperature over the melting point.
    """

    kind: str
    structure: str
    homologous: float
    seed_size: int = 0

    @property
    def name(self) -> str:
        size = f"-{self.seed_size}" if self.seed_size else ""
        return f"{self.kind}-{self.structure}{size}-{self.homologous:.2f}"


def generator(seed: int, *names: object) -> np.random.Generator:
    """Return random numbers that do not depend on what else was simulated before."""
    return np.random.default_rng([seed, *(zlib.crc32(str(name).encode()) for name in names)])


def states_of(material: Material) -> Iterator[State]:
    """List a material's states."""
    for lattice in material.lattices:
        for homologous in _CRYSTALS if material.split == "train" else _FEWER_CRYSTALS:
            yield State("crystal", lattice, homologous)
        cold, hot = ("tension", "shear")[:: generator(0, material.name, lattice).choice([-1, 1])]
        yield State(hot, lattice, 0.8)
        if material.split == "train":
            yield State(cold, lattice, 0.2)
            yield State("vacancies", lattice, 0.9)
    for homologous in _MELTS:
        yield State("melt", "liquid", homologous)
    if material.seeds:
        yield from _nuclei(material)


def _nuclei(material: Material) -> Iterator[State]:
    structures = material.lattices
    if structures[0] in ("fcc", "hcp"):
        structures = (*structures, "stacked")
    if material.split == "test":
        seeds = [(structure, size) for size in _TEST_SEED_SIZES for structure in structures]
    else:
        sizes = _SEED_SIZES if material.split == "train" else _SEED_SIZES[1:3]
        turn = int(generator(0, material.name).integers(len(structures)))
        seeds = [(structures[(turn + i) % len(structures)], size) for i, size in enumerate(sizes)]
    for i, (structure, size) in enumerate(seeds):
        yield State("nucleus", structure, _NUCLEI_TEMPERATURES[i % len(_NUCLEI_TEMPERATURES)], size)
