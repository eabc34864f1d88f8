"""A material's own melting point, from crystal and melt side by side at constant enthalpy."""

from dataclasses import dataclass

import numpy as np
from checks import strongest_reflection
from dynamics import Run, simulation
from lattices import block, scaled, unit_cell
from materials import Folders, Material

from insitu import Frame

_ATOMS = 1100
_ELONGATION = 2.6
_ROUNDS = 4
_SETTLED = 0.04  # how far, relatively, a round may end from the temperature that it started at
_BOTH_PHASES = (0.2, 0.8)


@dataclass(frozen=True)
class MeltingPoint:
    """The estimate and its evidence.

    Attributes:
        drift: the relative change of temperature within the averaged part of the last round.
        solid_share: what was left of the crystal, by the height of its Bragg peak.
    """

    temperature: float
    pressure: float
    drift: float
    solid_share: float
    settled: bool
    source: str = "coexistence"


def crystal_of(material: Material, lattice: str, n_atoms: int, elongation: float = 1.0) -> Frame:
    """Return a perfect crystal of about the right density."""
    return scaled(block(unit_cell(lattice), n_atoms, elongation), material.spacing)


def melt(run: Run, melting: float, pressure: float, axes: str = "iso") -> None:
    """Heat until no free crystal survives. Only a compressed material may expand: others boil."""
    if run.material.compressed:
        run.couple(2.5 * melting, pressure, axes=axes)
    else:
        run.couple(3.5 * melting)
    run.advance(5)


def melting_point(material: Material, folders: Folders, rng: np.random.Generator) -> MeltingPoint:
    """Let the interface move until the temperature stops changing, and restart if it moved far."""
    pressure = _pressure(material, folders, rng) if material.compressed else 0.0
    temperature = material.melting_guess
    if not material.search:
        return MeltingPoint(temperature, pressure, 0.0, 0.0, settled=False, source="guess")
    for _ in range(_ROUNDS):
        found = _coexist(material, folders, temperature, pressure, rng)
        if found.settled:
            break
        temperature = found.temperature
    return found


def _pressure(material: Material, folders: Folders, rng: np.random.Generator) -> float:
    with simulation(material, folders, crystal_of(material, material.lattices[0], 400), rng) as run:
        run.thermalise(2 * material.melting_guess)
        run.couple(material.melting_guess)
        run.advance(2)
        return float(run.average(3, "press")[0])


def _coexist(
    material: Material, folders: Folders, guess: float, pressure: float, rng: np.random.Generator
) -> MeltingPoint:
    lattice = material.lattices[0]
    crystal = crystal_of(material, lattice, _ATOMS, _ELONGATION)
    with simulation(material, folders, crystal, rng) as run:
        run.thermalise(2 * guess)
        run.couple(guess, pressure, axes="aniso")
        run.advance(2)
        start = run.frame_in_mean_cell(2)
    whole_peak = strongest_reflection(start, material.spacing)

    with simulation(material, folders, start, rng) as run:
        run.group("lower", np.flatnonzero(start.positions[:, 2] <= 0))
        run.thermalise(guess)
        run.tether("lower", guess, 0.1 * material.spacing)
        melt(run, guess, pressure, axes="z")
        run.couple(guess, pressure, axes="z")
        run.advance(2)
        run.release("lower")
        run.couple(guess, pressure, axes="aniso")
        run.advance(2)
        run.couple(guess, pressure, axes="aniso", thermostat=False)
        # Metals grow fastest, and cost the most per step.
        quarter = (1500 if str(material.potential).startswith("eam") else 3000) * material.time_step
        run.advance(2 * quarter)
        early, late = (float(run.average(quarter, "temp")[0]) for _ in range(2))
        solid_share = (strongest_reflection(run.frame(), material.spacing) / whole_peak) ** 0.5

    temperature = (early + late) / 2
    settled = abs(temperature / guess - 1) < _SETTLED and (
        _BOTH_PHASES[0] < solid_share < _BOTH_PHASES[1]
    )
    return MeltingPoint(temperature, pressure, (late - early) / temperature, solid_share, settled)
