"""`Driver`: any system running on either engine, behind one interface."""

import operator
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import fields
from importlib import import_module
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from insitu.compute.ranks import ALONE
from insitu.engines.checkpoint import Arrays, Checkpoint, Controls, Schedule
from insitu.engines.forces import (
    AnySystem,
    force_field_of,
    identity_of,
    molecules_of,
    require_known_pressure,
)
from insitu.errors import InputError, listing, require_engine
from insitu.frame import Frame
from insitu.names import ENGINES
from insitu.systems import Configuration, System
from insitu.systems.forcefield import UNITS
from insitu.systems.molecules import Molecules
from insitu.trajectories.cells import centred


class Readout(NamedTuple):
    """Instantaneous values. `energy` is kinetic plus potential, for the whole system."""

    temperature: float
    pressure: float
    volume: float
    energy: float


class Driver(ABC):
    """A running simulation, made by `build` or `restore`. It is a context manager.

    Numbers are in the force field's units on either engine. Under MPI, every rank makes every call.

    The barostat is that of Martyna, Tobias and Klein, JCP 101, 4177 (1994). The thermostat is that
    of Bussi, Donadio and Parrinello, JCP 126, 014101 (2007), except that on LAMMPS rigid molecules
    and the built-in `System` have Nosé-Hoover chains.

    Attributes:
        simulation: the `hoomd.Simulation` or `lammps` object.
        system: what is simulated.
        force_field: the same as a `ForceField`, with its masses, types and time step.
        units: Boltzmann's constant, and the energy of a unit of pressure times volume.
        molecules: which particles make up rigid bodies. Its length counts molecules.
        ranks: those that share the simulation.
    """

    engine: str
    simulation: Any
    ranks = ALONE

    def __init__(self, system: AnySystem, molecules: Molecules, controls: Controls) -> None:
        self.system, self.molecules, self._controls = system, molecules, controls
        self.force_field = force_field_of(system)
        self.units = UNITS[self.force_field.units]
        self._identity = identity_of(system)
        if controls.schedule.pressure:
            require_known_pressure(self.force_field)
        self._apart: NDArray[np.bool_] = np.zeros(len(molecules), bool)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_root(self) -> bool:
        """Whether this is the first of the ranks."""
        return self.ranks.is_root

    @property
    def timestep(self) -> float:
        """The length of one step."""
        return self.force_field.timestep

    @property
    def schedule(self) -> Schedule:
        """The current set points."""
        return self._controls.schedule

    def set_temperature(self, step: int) -> float | None:
        """Return the set point of all that moves, or None if a group has one of its own."""
        is_split = self._apart.any() and self._controls.group_temperature
        return None if is_split else self.schedule.at(step)[0]

    def hold(
        self, temperature: float | None, pressure: float | None, coupling: str | None = None
    ) -> None:
        """Keep the set points constant.

        Args:
            temperature: without one, the energy is conserved, or under a pressure the enthalpy.
            pressure: without one, the volume is fixed.
            coupling: as for `build`. By default it stays as it is.
        """
        schedule = Schedule.constant(temperature, pressure)
        self._control(schedule=schedule, coupling=coupling or self._controls.coupling)

    def ramp(
        self,
        temperature: tuple[float, float],
        pressure: tuple[float, float] | None,
        first_step: int,
        last_step: int,
    ) -> None:
        """Move the set points linearly between two absolute steps, over any number of runs.

        Example:
            >>> driver.ramp((0.6, 0.4), (0.25, 0.25), first_step=0, last_step=10_000)
        """
        set_points = {"temperature": temperature, "pressure": pressure}
        steps = {"first_step": first_step, "last_step": last_step}
        self._control(schedule=Schedule.checked({**set_points, **steps}, "ramp"))

    def hold_group(self, rows: ArrayLike, temperature: float | None = None) -> None:
        """Hold some particles still, or at a temperature of their own. The volume must be fixed.

        Args:
            rows: indices into `frame()`, or a mask. A rigid molecule goes with any of its
                particles. They replace the earlier group, so `[]` releases it.
            temperature: without one they stand still, and get thermal velocities on release.

        Example:
            >>> driver.hold_group(driver.frame().positions[:, 2] < 0)
        """
        chosen, apart = np.asarray(rows), np.zeros(len(self.molecules), bool)
        apart[self.molecules.numbers[chosen if chosen.size else []]] = True
        if apart.all():
            raise InputError("the group must leave some particles out")
        released = self._still
        self._control(apart, group_temperature=temperature)
        self._draw_velocities(released & ~self._still, self._controls.temperature)
        self._draw_velocities(self._still, 0.0)

    def reseed(self, seed: int, *, velocities: bool = True) -> None:
        """Give the thermostat other noise and, unless told not to, draw the velocities again."""
        self._control(seed=seed)
        if velocities:
            temperature = self.schedule.at(self.step)[0] or self._controls.temperature
            self._draw_velocities(~self._still, temperature)

    def run(self, steps: int, *, untouched: bool = False) -> None:
        """Advance the simulation.

        Args:
            steps: how many.
            untouched: nothing was done to `simulation` since the last run, other than through
                this driver. LAMMPS then skips its set-up, which costs as much as several steps.
        """
        if steps < 0:
            raise InputError(f"steps must be 0 or more, not {steps}")
        self._advance(operator.index(steps), untouched)

    def configuration(self) -> Configuration:
        """Return the molecules of a built-in `System`, unwrapped."""
        if not isinstance(self.system, System):
            raise InputError("only a built-in System has a configuration: use frame()")
        return Configuration.of(self.system, self.frame(), self.molecules)

    def copy(self) -> Checkpoint:
        """Return the whole state: particles, step, set points, thermostat and barostat."""
        arrays = {**self._state(), **self.molecules.arrays(), "apart": self._apart}
        return Checkpoint(self.engine, self._identity, self._controls, arrays)

    def restore(self, checkpoint: Checkpoint) -> None:
        """Go back to a copy of this driver, or of another with the same system and particles."""
        _require_fit(checkpoint, self.engine, self._identity, "the copy")
        if not np.array_equal(checkpoint.arrays["numbers"], self.molecules.numbers):
            raise InputError("the copy holds other particles than this driver")
        self._controls, self._apart = checkpoint.controls, checkpoint.arrays["apart"]
        self.molecules = _molecules_in(checkpoint)
        self._load(checkpoint.arrays)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint. A kill at any moment leaves the old one or the new one whole."""
        checkpoint = self.copy()
        with self.ranks.together():
            if self.is_root:
                checkpoint.save(path)

    @property
    def _still(self) -> NDArray[np.bool_]:
        return self._apart & (self._controls.group_temperature is None)

    @property
    def _type_names(self) -> dict[int, str]:
        return dict(enumerate(self.force_field.type_names, 1))

    def _control(self, apart: NDArray[np.bool_] | None = None, **changes: Any) -> None:
        values, apart = dict(self._controls) | changes, self._apart if apart is None else apart
        if values["schedule"].temperature:
            values["temperature"] = values["schedule"].temperature[1]
        controls = Controls.checked(values, "driver")
        if apart.any() and controls.schedule.pressure:
            raise InputError("fixed atoms, or a group at another temperature, need a fixed volume")
        if controls.schedule.pressure:
            require_known_pressure(self.force_field)
        self._controls, self._apart = controls, apart
        self._follow_controls()

    @property
    @abstractmethod
    def step(self) -> int:
        """The number of steps taken, counted across restarts."""

    @abstractmethod
    def frame(self) -> Frame:
        """Return all particles in the order of the start, with types from 1, and with images."""

    @abstractmethod
    def velocities(self) -> NDArray[np.float64]:
        """Return the velocities, in the order of `frame`."""

    @abstractmethod
    def thermo(self) -> Readout:
        """Return the instantaneous temperature, pressure, volume and total energy."""

    @abstractmethod
    def potential_energy(self) -> float:
        """Return that of the whole system."""

    @abstractmethod
    def shear_stress(self) -> float:
        """Return the xy component of the pressure tensor."""

    @abstractmethod
    def close(self) -> None:
        """Free the engine."""

    @abstractmethod
    def _create(self, frame: Frame, velocities: NDArray[np.float64] | None) -> None:
        """Start from an upright, centred frame."""

    @abstractmethod
    def _state(self) -> Arrays:
        """Return all that `_load` needs to carry on from this step."""

    @abstractmethod
    def _load(self, arrays: Arrays) -> None: ...

    @abstractmethod
    def _follow_controls(self) -> None:
        """Hand the set points, the group and the seed to the integrator."""

    @abstractmethod
    def _draw_velocities(self, molecules: NDArray[np.bool_], temperature: float) -> None: ...

    @abstractmethod
    def _advance(self, steps: int, untouched: bool) -> None: ...


def build(
    engine: str | None,
    system: AnySystem,
    configuration: Configuration | Frame,
    *,
    temperature: float,
    pressure: float | None,
    seed: int,
    coupling: str = "isotropic",
    velocities: ArrayLike | None = None,
) -> Driver:
    """Start a simulation at step 0.

    Args:
        engine: "hoomd" or "lammps". None takes the one that the system has forces for.
        system: a `ForceField`, a built-in `System` or a `Committee`.
        configuration: where the particles start. The cell is turned upright and centred.
        temperature: the thermostat's set point.
        pressure: the barostat's set point, or None for a fixed volume.
        seed: for velocities and thermostat noise.
        coupling: "isotropic" scales the box as a whole, "per-axis" lets each length relax, and
            "z", "xy" and the like only those lengths.
        velocities: of point particles. By default they are drawn at `temperature`.

    Example:
        >>> start = starting_configuration(System(), "I", seed=1)
        >>> with build("lammps", System(), start, temperature=0.4, pressure=0.03, seed=1) as driver:
        ...     driver.run(1000)
    """
    name = engine_for(system, engine)
    values = {"coupling": coupling, "seed": seed, "temperature": temperature}
    controls = Controls.checked({"schedule": Schedule.constant(temperature, pressure), **values})
    given = configuration
    if isinstance(given, Configuration):
        made_for = given.system
        if not isinstance(system, System) or (
            not np.array_equal(system.bead_offsets, made_for.bead_offsets)
            or system.fraction != made_for.fraction
        ):
            raise InputError(
                "the configuration was made for another alcohol, fraction or bond length"
            )
        given = given.frame()
    if not (len(given) > 1 and given.periodic.all() and np.isfinite(given.positions).all()):
        raise InputError("a run needs two or more finite positions, in a wholly periodic cell")
    molecules = molecules_of(system, given)
    whole = Frame(molecules.straightened(given), given.box, molecules.types, origin=given.origin)
    start, turned = centred(whole), None
    if velocities is not None:
        if np.shape(velocities) != (len(given), 3) or molecules.is_body.any():
            raise InputError("velocities need a row for each particle, and no rigid molecules")
        right_handed = given.box * [[1], [1], [np.sign(np.linalg.det(given.box))]]
        turned = np.asarray(velocities, float) @ np.linalg.solve(right_handed, start.box)
    return _started(name, system, molecules, controls, lambda new: new._create(start, turned))


def restore(
    engine: str | None, system: AnySystem, path: str | os.PathLike[str] | Checkpoint
) -> Driver:
    """Carry on from `Driver.save` or `Driver.copy`, with the step, set points and seed it had.

    Example:
        >>> driver.save("checkpoint.npz")
        >>> later = restore("lammps", driver.system, "checkpoint.npz")
    """
    name = engine_for(system, engine)
    saved = path if isinstance(path, Checkpoint) else Checkpoint.load(path)
    _require_fit(saved, name, identity_of(system), "the copy" if saved is path else path)
    molecules = _molecules_in(saved)
    return _started(name, system, molecules, saved.controls, lambda new: new.restore(saved))


def engine_for(system: AnySystem, engine: str | None = None) -> str:
    """Check the name of an engine, or choose one that the system has forces for."""
    possible = force_field_of(system).engines
    name = possible[0] if engine is None else str(engine).lower()
    if name not in ENGINES:
        raise InputError(f"unknown engine {engine!r}; choose from {listing(ENGINES)}")
    if name not in possible:
        raise InputError(f"the force field has no forces for {name}, only for {possible[0]}")
    return name


def _started(
    engine: str,
    system: AnySystem,
    molecules: Molecules,
    controls: Controls,
    start: Callable[[Driver], None],
) -> Driver:
    require_engine(engine)
    driver = import_module(f"insitu.engines.{engine}.build").DRIVER(system, molecules, controls)
    try:
        start(driver)
    except BaseException:
        driver.close()
        raise
    return driver


def _molecules_in(checkpoint: Checkpoint) -> Molecules:
    return Molecules(**{field.name: checkpoint.arrays[field.name] for field in fields(Molecules)})


def _require_fit(saved: Checkpoint, engine: str, identity: dict[str, Any], source: object) -> None:
    if saved.engine != engine:
        raise InputError(f"{source} is a {saved.engine} checkpoint, so {engine} cannot continue it")
    changes = [
        f"{key} is {saved.system.get(key)!r}, not {identity.get(key)!r}"
        for key in saved.system | identity
        if saved.system.get(key) != identity.get(key)
    ]
    if changes:
        raise InputError(f"{source} holds another system: its {listing(changes)}")
