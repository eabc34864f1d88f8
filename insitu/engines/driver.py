"""`Driver`: a `System` running on either engine, behind one interface."""

import json
import operator
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from insitu.errors import InputError, listing, require_engine
from insitu.names import ENGINES
from insitu.settings import Settings
from insitu.storage import writing
from insitu.systems import Configuration, Coupling, System

CHECKPOINT_FORMAT = 1

Arrays = Mapping[str, NDArray[Any]]


class Thermo(NamedTuple):
    """Instantaneous values. `energy` is kinetic plus potential, for the whole system."""

    temperature: float
    pressure: float
    volume: float
    energy: float


class Schedule(Settings):
    """Set points that move linearly from `first_step` to `last_step` and are constant outside."""

    temperature: tuple[PositiveFloat, PositiveFloat]
    pressure: tuple[float, float] | None
    first_step: NonNegativeInt = 0
    last_step: NonNegativeInt = 1

    @model_validator(mode="after")
    def _runs_forwards(self) -> Self:
        if self.last_step <= self.first_step:
            raise ValueError("last_step must come after first_step")
        return self

    @classmethod
    def constant(cls, temperature: float, pressure: float | None) -> Self:
        pressures = None if pressure is None else (pressure, pressure)
        return cls.checked({"temperature": (temperature,) * 2, "pressure": pressures}, "set points")

    def at(self, step: int) -> tuple[float, float | None]:
        """Return the set temperature and pressure at a step."""
        steps = (self.first_step, self.last_step)
        pressure = None if self.pressure is None else float(np.interp(step, steps, self.pressure))
        return float(np.interp(step, steps, self.temperature)), pressure


class Setup(Settings):
    """What a driver is built with, and what a checkpoint holds beside the particles."""

    system: System
    schedule: Schedule
    coupling: Coupling
    seed: int = Field(ge=0)

    @property
    def engine_seed(self) -> int:
        """A seed that both engines take: HOOMD-blue keeps 16 bits, and LAMMPS refuses 0."""
        return int(np.random.default_rng(self.seed).integers(1, 2**16))


class Driver(ABC):
    """A running simulation, made by `build` or `restore`. It is a context manager.

    Attributes:
        simulation: the `hoomd.Simulation` or `lammps` object.
        system: what is simulated.
        schedule: the current set points.
        is_root: whether this is the first of the ranks that share the simulation.
    """

    engine: str
    simulation: Any
    is_root = True

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self.system = setup.system
        self.schedule = setup.schedule

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def timestep(self) -> float:
        """The length of one step."""
        return self.system.dt

    def hold(self, temperature: float, pressure: float | None) -> None:
        """Keep the set points constant. Without a pressure the volume is fixed."""
        self.schedule = Schedule.constant(temperature, pressure)
        self._follow_schedule()

    def ramp(
        self,
        temperature: tuple[float, float],
        pressure: tuple[float, float] | None,
        first_step: int,
        last_step: int,
    ) -> None:
        """Move the set points linearly between two absolute steps, over any number of runs."""
        set_points = {"temperature": temperature, "pressure": pressure}
        steps = {"first_step": first_step, "last_step": last_step}
        self.schedule = Schedule.checked({**set_points, **steps}, "ramp")
        self._follow_schedule()

    def run(self, steps: int) -> None:
        """Advance the simulation."""
        if steps < 0:
            raise InputError(f"steps must be 0 or more, not {steps}")
        self._advance(operator.index(steps))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint. A kill at any moment leaves the old one or the new one whole."""
        setup = self._setup.model_copy(update={"schedule": self.schedule})
        header = {"format": CHECKPOINT_FORMAT, "engine": self.engine, "setup": setup.model_dump()}
        arrays = {"header": np.array(json.dumps(header)), **self._state()}
        self._on_first_rank(lambda: _write_atomically(Path(path), arrays))

    @property
    @abstractmethod
    def step(self) -> int:
        """The number of steps taken, counted across restarts."""

    @abstractmethod
    def configuration(self) -> Configuration:
        """Return the current positions, unwrapped."""

    @abstractmethod
    def thermo(self) -> Thermo:
        """Return the instantaneous temperature, pressure, volume and total energy."""

    @abstractmethod
    def close(self) -> None:
        """Free the engine."""

    @abstractmethod
    def _follow_schedule(self) -> None:
        """Hand `self.schedule` to the thermostat and the barostat."""

    @abstractmethod
    def _advance(self, steps: int) -> None: ...

    @abstractmethod
    def _state(self) -> Arrays:
        """Return all that the constructor needs to carry on from this step."""

    def _on_first_rank(self, action: Callable[[], None]) -> None:
        action()


def build(
    engine: str,
    system: System,
    configuration: Configuration,
    *,
    temperature: float,
    pressure: float | None,
    seed: int,
    coupling: str = "isotropic",
) -> Driver:
    """Start a simulation at step 0, with thermal velocities.

    Args:
        engine: "hoomd" or "lammps".
        system: the model.
        configuration: where its molecules start.
        temperature: the thermostat's set point.
        pressure: the barostat's set point, or None for a fixed volume.
        seed: for velocities and thermostat noise.
        coupling: "isotropic" scales the box as a whole, "per-axis" lets each length relax.
    """
    name = _engine_name(engine)
    schedule = Schedule.constant(temperature, pressure)
    values = {"system": system, "schedule": schedule, "coupling": coupling, "seed": seed}
    setup = Setup.checked(values)
    same_shape = np.array_equal(system.bead_offsets, configuration.system.bead_offsets)
    if not same_shape or system.fraction != configuration.system.fraction:
        raise InputError("the configuration was made for another alcohol, fraction or bond length")
    return _driver_class(name)(setup, configuration)


def restore(engine: str, system: System, path: str | os.PathLike[str]) -> Driver:
    """Carry on from `Driver.save`, with the step, set points or ramp, coupling and seed it had."""
    name = _engine_name(engine)
    header, arrays = _read_checkpoint(Path(path))
    if header["format"] > CHECKPOINT_FORMAT:
        raise InputError(f"{path} was written by a newer insitu; upgrade to read it")
    if header["engine"] != name:
        raise InputError(f"{path} is a {header['engine']} checkpoint, so {name} cannot continue it")
    setup = Setup.checked(header["setup"], path)
    changes = [
        f"{key} is {saved!r}, not {getattr(system, key)!r}"
        for key, saved in setup.system
        if saved != getattr(system, key)
    ]
    if changes:
        raise InputError(f"{path} holds another system: its {listing(changes)}")
    return _driver_class(name)(setup, arrays)


def _engine_name(engine: str) -> str:
    name = str(engine).lower()
    if name not in ENGINES:
        raise InputError(f"unknown engine {engine!r}; choose from {listing(ENGINES)}")
    return name


def _driver_class(engine: str) -> Callable[[Setup, Configuration | Arrays], Driver]:
    require_engine(engine)
    return import_module(f"insitu.engines.{engine}.build").EngineDriver


def _write_atomically(path: Path, arrays: dict[str, Any]) -> None:
    with writing(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def _read_checkpoint(path: Path) -> tuple[dict[str, Any], Arrays]:
    try:
        with path.open("rb") as file:
            arrays = dict(np.load(file))
        return json.loads(arrays.pop("header").item()), arrays
    except OSError as error:
        raise InputError(f"cannot read the checkpoint {path}: {error.strerror}") from None
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not an insitu checkpoint, or is damaged") from None
