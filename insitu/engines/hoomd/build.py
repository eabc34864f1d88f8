"""Build a `System` on HOOMD-blue.

Particle i is molecule i: a water, or the centre of an alcohol, whose beads come after them all.
"""

from itertools import product
from typing import Any

import hoomd
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from insitu.engines.driver import Arrays, Driver, Setup, Thermo
from insitu.errors import InputError
from insitu.names import BEAD_TYPES, BODY, WATER
from insitu.systems import Configuration, System
from insitu.systems.configuration import unit_vectors, wrap
from insitu.systems.pairs import pair_potentials

_TYPES = [*BEAD_TYPES, BODY]
_TABLE_POINTS = 4000
_SKIN = 0.6
_HIGHEST_DENSITY = 0.47  # just above the amorphous solid at P = 0.3
_BODY_AXIS = np.array([1.0, 0.0, 0.0])
_SAVED_FIELDS = ("typeid", "position", "image", "orientation", "velocity", "angmom")


class EngineDriver(Driver):
    """A Bussi thermostat with an MTK barostat, in one process."""

    engine = "hoomd"

    def __init__(self, setup: Setup, start: Configuration | Arrays) -> None:
        super().__init__(setup)
        state = _state_at_rest(start) if isinstance(start, Configuration) else start
        self._alcohols = state["typeid"] == _TYPES.index(BODY)
        self._molecules = hoomd.filter.Rigid(("center", "free"))
        self._check_box(state["box"])

        partition = 1 if hoomd.version.mpi_enabled else None
        alone = hoomd.communicator.Communicator(ranks_per_partition=partition)
        device = hoomd.device.CPU(communicator=alone, notice_level=0)
        self.simulation = hoomd.Simulation(device, setup.engine_seed)
        self.simulation.timestep = int(state["step"])
        self.simulation.create_state_from_snapshot(_snapshot(self.system, state, alone))
        self._integrator = self._make_integrator()
        self.simulation.operations.integrator = self._integrator
        self._quantities = hoomd.md.compute.ThermodynamicQuantities(hoomd.filter.All())
        self.simulation.operations.computes.append(self._quantities)
        self.simulation.always_compute_pressure = True
        self._follow_schedule()

        if isinstance(start, Configuration):
            temperature = self.schedule.temperature[0]
            self.simulation.state.thermalize_particle_momenta(self._molecules, temperature)
        elif "barostat" in state:
            self._method.barostat_dof = state["barostat"].tolist()
        self.simulation.run(0)

    @property
    def step(self) -> int:
        return self.simulation.timestep

    def configuration(self) -> Configuration:
        state = self._state()
        axes = Rotation.from_quat(np.roll(state["orientation"], -1, axis=1)).apply(_BODY_AXIS)
        centres = state["position"] + state["image"] * state["box"]
        sites = centres + self._alcohols[:, None] * _body_offsets(self.system)[0] * axes
        return Configuration(self.system, state["box"], sites, axes, self._alcohols)

    def thermo(self) -> Thermo:
        now = self._quantities
        energy = now.kinetic_energy + now.potential_energy
        return Thermo(now.kinetic_temperature, now.pressure, now.volume, energy)

    def close(self) -> None:
        """Do nothing: HOOMD-blue frees a simulation with its last reference."""

    @property
    def _method(self) -> Any:
        return self._integrator.methods[0]

    def _advance(self, steps: int) -> None:
        self.simulation.run(steps)

    def _state(self) -> Arrays:
        snapshot = self.simulation.state.get_snapshot()
        count = len(self._alcohols)
        state = {name: getattr(snapshot.particles, name)[:count].copy() for name in _SAVED_FIELDS}
        state |= {"box": np.array(snapshot.configuration.box[:3]), "step": np.array(self.step)}
        if self.schedule.pressure is not None:
            state["barostat"] = np.array(self._method.barostat_dof)
        return state

    def _follow_schedule(self) -> None:
        temperature, pressure = self.schedule.temperature, self.schedule.pressure
        methods, damping = hoomd.md.methods, self.system.damping
        wanted = methods.ConstantVolume if pressure is None else methods.ConstantPressure
        if self._integrator.methods and isinstance(self._method, wanted):
            self._method.thermostat.kT = self._variant(temperature)
            if pressure is not None:
                self._method.S = self._variant(pressure)
            return

        # Unlike one Nosé-Hoover variable, Bussi's thermostat is ergodic in a cold crystal.
        thermostat = methods.thermostats.Bussi(self._variant(temperature), damping.temperature)
        options = {"thermostat": thermostat}
        if pressure is not None:
            couple = "xyz" if self._setup.coupling == "isotropic" else "none"
            options |= {"S": self._variant(pressure), "tauS": damping.pressure, "couple": couple}
        self._integrator.methods = [wanted(self._molecules, **options)]

    def _variant(self, ends: tuple[float, float]) -> Any:
        if ends[0] == ends[1]:
            return hoomd.variant.Constant(ends[0])
        first, last = self.schedule.first_step, self.schedule.last_step
        return hoomd.variant.Ramp(*ends, first, last - first)

    def _make_integrator(self) -> Any:
        has_bodies = bool(self._alcohols.any())
        integrator = hoomd.md.Integrator(
            self.timestep,
            forces=[_pair_table(self.system, has_bodies)],
            integrate_rotational_dof=has_bodies,
        )
        if has_bodies:
            rigid = _rigid_alcohol(self.system)
            rigid.create_bodies(self.simulation.state)
            integrator.rigid = rigid
        return integrator

    def _check_box(self, box: NDArray[np.float64]) -> None:
        """Refuse now a box that HOOMD-blue would refuse once the barostat has shrunk it."""
        count = len(self._alcohols)
        shortest = box.min()
        if self.schedule.pressure is not None:
            shortest *= min(1, np.cbrt(count / box.prod() / _HIGHEST_DENSITY))
        needed = 2 * (max(pair.cutoff for pair in pair_potentials(self.system)) + _SKIN)
        if shortest <= needed:
            enough = int(count * (needed / shortest) ** 3) + 1
            raise InputError(
                f"{count} molecules are too few for HOOMD-blue, whose box must stay wider than "
                f"{needed:g}: use at least {enough}, or LAMMPS"
            )


def _bead_masses(system: System) -> NDArray[np.float64]:
    return np.array([system.masses[name] for name in system.bead_types])


def _body_offsets(system: System) -> NDArray[np.float64]:
    """Return where an alcohol's beads lie along its axis, from its centre of mass."""
    return system.bead_offsets - np.average(system.bead_offsets, weights=_bead_masses(system))


def _state_at_rest(start: Configuration) -> Arrays:
    centres = (
        start.positions - start.alcohols[:, None] * _body_offsets(start.system)[0] * start.axes
    )
    position, image = wrap(centres, start.box)
    axes = np.where(start.alcohols[:, None], start.axes, _BODY_AXIS)
    # The shortest turn from the body axis; half a turn about z where the two are opposite.
    turns = np.column_stack([1 + axes @ _BODY_AXIS, np.cross(_BODY_AXIS, axes)])
    turns[np.linalg.norm(turns, axis=1) < 1e-8] = (0, 0, 0, 1)
    return {
        "typeid": np.where(start.alcohols, _TYPES.index(BODY), _TYPES.index(WATER)),
        "position": position,
        "image": image,
        "orientation": unit_vectors(turns),
        "velocity": np.zeros((len(start), 3)),
        "angmom": np.zeros((len(start), 4)),
        "box": start.box,
        "step": np.array(0),
    }


def _snapshot(system: System, state: Arrays, communicator: Any) -> Any:
    snapshot = hoomd.Snapshot(communicator)
    snapshot.configuration.box = [*state["box"], 0, 0, 0]
    particles = snapshot.particles
    particles.N = len(state["typeid"])
    particles.types = _TYPES
    for name in _SAVED_FIELDS:
        getattr(particles, name)[:] = state[name]
    bodies, masses = state["typeid"] == _TYPES.index(BODY), _bead_masses(system)
    particles.mass[:] = np.where(bodies, masses.sum(), system.masses[WATER])
    # Exactly 0 about the axis: any other value counts as a sixth degree of freedom.
    inertia = masses @ _body_offsets(system) ** 2
    particles.moment_inertia[bodies] = (0.0, inertia, inertia)
    return snapshot


def _rigid_alcohol(system: System) -> Any:
    rigid = hoomd.md.constrain.Rigid()
    rigid.body[BODY] = {
        "constituent_types": system.bead_types,
        "positions": np.outer(_body_offsets(system), _BODY_AXIS).tolist(),
        "orientations": [(1.0, 0.0, 0.0, 0.0)] * len(system.bead_types),
    }
    return rigid


def _pair_table(system: System, has_bodies: bool) -> Any:
    neighbours = hoomd.md.nlist.Tree(_SKIN, exclusions=("body",) if has_bodies else ())
    table = hoomd.md.pair.Table(neighbours, default_r_cut=0.0)
    table.params[[(BODY, name) for name in _TYPES]] = {"r_min": 0.0, "U": [0.0], "F": [0.0]}
    for pair in pair_potentials(system):
        grid = np.linspace(pair.table_start, pair.cutoff, _TABLE_POINTS, endpoint=False)
        energy, force = pair.energy_and_force(grid)
        for types in product(pair.first, pair.second):
            table.params[types] = {"r_min": pair.table_start, "U": energy, "F": force}
            table.r_cut[types] = pair.cutoff
    return table
