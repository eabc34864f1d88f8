"""Molecular dynamics of ASE atoms under a committee, alike on either engine."""

from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from insitu.errors import InputError, require_engine
from insitu.frame import Frame
from insitu.names import EngineName
from insitu.potentials import Committee
from insitu.potentials.elements import frame_of
from insitu.potentials.units import BOLTZMANN
from insitu.settings import Settings
from insitu.trajectories.cells import centred

TIME_UNIT = 10.180505710759  # in fs, of Å, eV and u: ASE's, and HOOMD-blue's here
THERMOSTAT_TIME = 100.0  # fs
BAROSTAT_TIME = 1000.0
_LIGHT = 4.0  # u


class Conditions(Settings):
    """Temperature in K, pressure in bar and the time step in fs."""

    engine: EngineName = "lammps"
    ensemble: Literal["nve", "nvt", "npt"] = "nvt"
    temperature: float = Field(300.0, gt=0, le=1e5)
    pressure: float | None = None
    timestep: float | None = Field(None, gt=0, le=20)
    seed: int = Field(1, ge=1, lt=1 << 16)

    @model_validator(mode="after")
    def _pressure_goes_with_npt(self) -> Self:
        if (self.pressure is None) == (self.ensemble == "npt"):
            raise ValueError("the npt ensemble needs a pressure, and the others take none")
        return self


class Dynamics(ABC):
    """A simulation with a stochastic velocity-rescaling thermostat and an isotropic barostat.

    The cell is turned upright, and an open direction gets a vacuum wider than the cutoff.
    Velocities are in Å per TIME_UNIT.
    """

    simulation: Any
    is_root = True
    types: list[str]  # the element of each engine type

    def __init__(self, committee: Committee, atoms: Any, conditions: Conditions) -> None:
        if len(atoms) < 2:
            raise InputError("a run needs at least two atoms")
        if conditions.ensemble == "npt" and not atoms.pbc.all():
            raise InputError("the npt ensemble needs a cell that is periodic in all directions")
        committee.evaluate(atoms)  # whatever is wrong with the structure is named here
        atoms = atoms.copy()
        if not atoms.pbc.all():
            atoms.center(vacuum=2 * committee.cutoff, axis=np.flatnonzero(~atoms.pbc))
            atoms.pbc = True
        self.conditions, self._template = conditions, atoms
        self.masses: NDArray[np.float64] = atoms.get_masses()
        self.timestep = conditions.timestep or (0.5 if self.masses.min() < _LIGHT else 1.0)
        found, self.type_rows = np.unique(atoms.get_chemical_symbols(), return_inverse=True)
        self.symbols: list[str] = found.tolist()
        start = centred(frame_of(atoms))
        cell = atoms.cell.array * [[1], [1], [np.sign(np.linalg.det(atoms.cell.array))]]
        velocities = atoms.get_velocities() @ np.linalg.solve(cell, start.box)
        self._build(committee, start, velocities if velocities.any() else self._thermal())

    def _thermal(self) -> NDArray[np.float64]:
        masses, rng = self.masses[:, None], np.random.default_rng(self.conditions.seed)
        velocities = rng.normal(size=(len(masses), 3)) / np.sqrt(masses)
        velocities -= np.average(velocities, axis=0, weights=self.masses)
        wanted = 3 * (len(masses) - 1) * BOLTZMANN * self.conditions.temperature
        return velocities * np.sqrt(wanted / (masses * velocities**2).sum())

    def atoms(self) -> Any:
        """The present state as ASE atoms, with velocities."""
        frame, atoms = self.frame(), self._template.copy()
        atoms.cell, atoms.positions = frame.box, frame.positions - frame.origin
        atoms.set_velocities(self.velocities())
        return atoms

    @abstractmethod
    def _build(self, committee: Committee, start: Frame, velocities: NDArray) -> None: ...

    @property
    @abstractmethod
    def step(self) -> int: ...

    @abstractmethod
    def advance(self, steps: int) -> None: ...

    @abstractmethod
    def frame(self) -> Frame:
        """All atoms in their first order, with rows of `symbols` as types."""

    @abstractmethod
    def velocities(self) -> NDArray[np.float64]: ...

    @abstractmethod
    def energies(self) -> tuple[float, float]:
        """The potential and kinetic energy in eV."""

    @property
    @abstractmethod
    def set_points(self) -> dict[str, float]:
        """`temperature` and `pressure` for `attach`, in the engine's units."""

    def _set_points(self, kelvin: float, bar: float) -> dict[str, float]:
        given = self.conditions
        points = {} if given.ensemble == "nve" else {"temperature": given.temperature * kelvin}
        return points if given.pressure is None else points | {"pressure": given.pressure * bar}

    def close(self) -> None:  # noqa: B027
        """Free the engine."""


def start_dynamics(committee: Committee, atoms: Any, **conditions: Any) -> Dynamics:
    """Set up a simulation. The keywords are those of `Conditions`."""
    checked = Conditions.checked(conditions, "run")
    require_engine(checked.engine)
    module = import_module(f"insitu.engines.{checked.engine}.potential_dynamics")
    return module.EngineDynamics(committee, atoms, checked)
