"""A material's own melting point, from crystal and melt side by side at constant enthalpy.

Every training state of the shipped model is at a fraction of this temperature. With
`insitu.melting_point`, which is more exact, the recipe would give other data.
"""

from dataclasses import dataclass

import numpy as np
from lattices import block
from materials import Folders, Material
from steps import advance, averaged, started, tether

from insitu import Frame
from insitu.monitors.bragg import bragg_peak
from insitu.systems.lattices import scaled, unit_cell

_ATOMS = 1100
_ELONGATION = 2.6
_ROUNDS = 4
_TETHER_REACH = 0.1  # spacings, at the melting point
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


def melt(
    material: Material,
    folders: Folders,
    crystal: Frame,
    melting: float,
    pressure: float,
    rng: np.random.Generator,
    *,
    only_upper_half: bool = False,
) -> Frame:
    """Heat until no free crystal survives. Only a compressed material may expand: others boil."""
    hot = (2.5 if material.compressed else 3.5) * melting
    with started(material, folders, crystal, rng, melting, hot) as driver:
        if only_upper_half:
            lower = np.flatnonzero(driver.frame().positions[:, 2] <= 0)
            tether(driver, "lower", lower, _TETHER_REACH * material.spacing)
        coupling = "z" if only_upper_half else "isotropic"
        driver.hold(hot, pressure if material.compressed else None, coupling)
        frame = advance(driver, material, 5)
        if only_upper_half:  # it has to cool before the springs let go
            driver.hold(melting, pressure)
            frame = advance(driver, material, 2 * (hot / melting) ** 0.5)
        return frame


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
    crystal, guess = crystal_of(material, material.lattices[0], 400), material.melting_guess
    with started(material, folders, crystal, rng, 2 * guess) as driver:
        driver.hold(guess, None)
        advance(driver, material, 2)
        return averaged(driver, material, 3)[0].pressure


def _coexist(
    material: Material, folders: Folders, guess: float, pressure: float, rng: np.random.Generator
) -> MeltingPoint:
    lattice = material.lattices[0]
    crystal = crystal_of(material, lattice, _ATOMS, _ELONGATION)
    with started(material, folders, crystal, rng, 2 * guess, guess) as driver:
        driver.hold(guess, pressure, "per-axis")
        advance(driver, material, 2)
        start = averaged(driver, material, 2)[1]

    slab = melt(material, folders, start, guess, pressure, rng, only_upper_half=True)
    with started(material, folders, slab, rng, guess, guess) as driver:
        driver.hold(guess, pressure, "per-axis")
        advance(driver, material, 2)
        driver.hold(None, pressure)
        # Metals grow fastest, and cost the most per step.
        quarter = (1500 if str(material.potential).startswith("eam") else 3000) * material.time_step
        advance(driver, material, 2 * quarter)
        early, late = (averaged(driver, material, quarter)[0].temperature for _ in range(2))
        solid_share = (bragg_peak(driver.frame()) / bragg_peak(start)) ** 0.5

    temperature = (early + late) / 2
    settled = abs(temperature / guess - 1) < _SETTLED and (
        _BOTH_PHASES[0] < solid_share < _BOTH_PHASES[1]
    )
    return MeltingPoint(temperature, pressure, (late - early) / temperature, solid_share, settled)
