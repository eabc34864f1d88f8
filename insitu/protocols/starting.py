"""Where any system starts: a lattice, a structure file, or its melt."""

import math
from collections.abc import Callable
from os import PathLike, fspath

import numpy as np

from insitu.engines.driver import Driver, build
from insitu.engines.forces import AnySystem, force_field_of, molecules_of
from insitu.errors import InputError, listing
from insitu.frame import Frame, unwrapped
from insitu.systems import STARTS, ForceField, System, starting_configuration
from insitu.systems.forcefield import UNITS
from insitu.systems.lattices import LATTICES, block, scaled, unit_cell
from insitu.trajectories import read

MELT = "melt"

Start = str | PathLike[str] | Frame

_WIDEST_SPACING = {"lj": 3.0, "metal": 6.0, "real": 6.0}
_SPACING_RATIO, _SPACINGS = 0.95, 50
_CORE = 5.0  # kT per particle above the least enthalpy: the search has reached the repulsive core
_MELT_EXPANSION = 1.1  # of the volume
_HEATING, _HEATING_STEPS, _HEATINGS = 1.5, 400, 25
_ESCAPE = 0.6  # mean spacings that half of the molecules have gone once they have melted


def check_start(system: AnySystem, start: str) -> None:
    """Refuse a name that is no start of this system, before any work is done."""
    names = STARTS if isinstance(system, System) else (MELT,)
    field = force_field_of(system)
    if start.lower() == MELT and not isinstance(system, System):
        start, names = field.structure, ()
    if not (start.lower() in map(str.lower, (*names, *LATTICES)) or field.file(start)):
        raise InputError(
            f"unknown start {start!r}; choose from {listing((*names, *LATTICES))}, or name a "
            "structure file that exists"
        )


def starting_frame(
    engine: str | None,
    system: AnySystem,
    start: Start,
    *,
    temperature: float,
    pressure: float | None,
    seed: int,
    density: float | None = None,
) -> Frame:
    """Return about `system.molecules` molecules, for `build`.

    Args:
        engine: as for `build`. It finds a lattice's spacing, and melts.
        system: a `ForceField`, a `System` or a `Committee`.
        start: "melt", a crystal of a `System`, one of `LATTICES`, a structure file or a frame.
            A structure is repeated if it is small, and never cut.
        temperature: sets the scale of energies. A melt is heated from here, and is not yet in
            equilibrium at it.
        pressure: a lattice gets the spacing of least enthalpy at this pressure, or at none.
        seed: for the melt, and for the places of a mixture's species.
        density: molecules per volume, in place of the start's own.

    Example:
        >>> starting_frame("lammps", copper, "fcc", temperature=300, pressure=0, seed=1)
    """
    field = force_field_of(system)
    if not isinstance(start, Frame):
        check_start(system, start := fspath(start))
        if isinstance(system, System) and start.lower() in (name.lower() for name in STARTS):
            return starting_configuration(system, start, seed, density).frame()
    is_melt = isinstance(start, str) and start.lower() == MELT
    source = field.structure if is_melt else start

    def built(frame: Frame) -> Driver:
        return build(engine, system, frame, temperature=temperature, pressure=None, seed=seed)

    if isinstance(source, str) and source.lower() in LATTICES:
        if field.rigid > 1 or (isinstance(system, System) and system.fraction):
            raise InputError("rigid molecules start from a structure file, not from a lattice")
        frame = _mixed(block(unit_cell(source), field.molecules), system, seed)
        if density is None:
            thermal = UNITS[field.units].boltzmann * temperature
            frame = scaled(frame, _spacing(built, frame, field, max(pressure or 0, 0), thermal))
    else:
        cell = source if isinstance(source, Frame) else read(field.file(source) or source)[-1]
        molecules = molecules_of(system, cell)
        particles = field.molecules * len(cell) // len(molecules)
        frame = block(molecules.stretched(cell, 1), max(particles, len(cell)))
    molecules = molecules_of(system, frame)
    if density or is_melt:
        growth = len(molecules) / density / frame.volume if density else _MELT_EXPANSION
        frame = molecules.stretched(frame, np.cbrt(growth))
    if is_melt:
        with built(frame) as driver:
            return _melted(driver, temperature)
    return frame


def _mixed(lattice: Frame, system: AnySystem, seed: int) -> Frame:
    field = force_field_of(system)
    if len(field.masses) > 1 and not field.composition and not isinstance(system, System):
        raise InputError("several types on a lattice need their shares, as `composition`")
    shares = np.cumsum(field.composition or [1.0])
    places = np.random.default_rng(seed).permutation(len(lattice)) + 0.5
    types = 1 + np.searchsorted(shares / shares[-1] * len(lattice), places)
    return Frame(lattice.positions, lattice.box, types, origin=lattice.origin)


def _spacing(
    built: Callable[[Frame], Driver],
    lattice: Frame,
    field: ForceField,
    pressure: float,
    thermal: float,
) -> float:
    """Squeeze a lattice from far apart into its core, and return where the enthalpy was least."""
    spacings = _WIDEST_SPACING[field.units] * _SPACING_RATIO ** np.arange(_SPACINGS)
    work = pressure * UNITS[field.units].pressure_volume * lattice.volume * spacings**3
    enthalpies: list[float] = []
    least = 0
    for spacing, pv in zip(spacings, work, strict=True):
        try:
            with built(scaled(lattice, spacing)) as driver:
                enthalpies.append((driver.potential_energy() + pv) / len(lattice))
        except InputError:  # once past the least, an engine may refuse the small box
            if not 0 < least < len(enthalpies) - 1:
                raise
            enthalpies.append(math.inf)
        least = int(np.nanargmin(enthalpies))
        if least and not enthalpies[-1] <= enthalpies[least] + _CORE * thermal:
            before, at, after = enthalpies[least - 1 : least + 2]
            shift = (before - after) / (before - 2 * at + after) / 2
            return spacings[least] * _SPACING_RATIO ** (shift if math.isfinite(shift) else 0)
        if enthalpies[-1] > enthalpies[0] + 100 * _CORE * thermal:
            break
    raise InputError("the lattice does not hold together at this pressure: give a density")


def _melted(driver: Driver, temperature: float) -> Frame:
    """Heat at constant volume until the molecules have left their sites."""
    start, first = driver.frame(), driver.molecules.first
    reach = _ESCAPE * np.cbrt(start.volume / len(first))
    for heating in range(_HEATINGS):
        driver.hold(temperature * _HEATING**heating, None)
        driver.run(_HEATING_STEPS)
        moves = (unwrapped(driver.frame()) - unwrapped(start))[first]
        if np.median(np.linalg.norm(moves, axis=1)) > reach:
            driver.run(_HEATING_STEPS)
            return driver.frame()
    raise InputError("the structure does not melt on heating: is the time step far too short?")
