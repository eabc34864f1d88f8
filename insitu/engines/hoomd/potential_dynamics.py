"""`Dynamics` on HOOMD-blue, in Å, eV and u."""

import hoomd
import numpy as np
from numpy.typing import NDArray

from insitu.engines.hoomd.potential import CommitteeForce
from insitu.engines.potential_dynamics import BAROSTAT_TIME, THERMOSTAT_TIME, TIME_UNIT, Dynamics
from insitu.frame import Frame
from insitu.potentials import Committee
from insitu.potentials.units import BOLTZMANN
from insitu.trajectories.cells import hoomd_box

_BAR = 1 / 1.602176634e6  # in eV/Å³


class EngineDynamics(Dynamics):
    def _build(self, committee: Committee, start: Frame, velocities: NDArray) -> None:
        given, self.types = self.conditions, self.symbols
        snapshot = hoomd.Snapshot()
        if snapshot.communicator.rank == 0:
            snapshot.configuration.box = hoomd_box(start.box)
            particles = snapshot.particles
            particles.N, particles.types = len(start), self.symbols
            particles.typeid[:], particles.mass[:] = self.type_rows, self.masses
            particles.position[:], particles.velocity[:] = start.positions, velocities
        self.simulation = hoomd.Simulation(hoomd.device.CPU(notice_level=0), seed=given.seed)
        self.simulation.create_state_from_snapshot(snapshot)

        methods, everything, points = hoomd.md.methods, hoomd.filter.All(), self.set_points
        bath = None
        if given.ensemble != "nve":
            bath = methods.thermostats.Bussi(points["temperature"], THERMOSTAT_TIME / TIME_UNIT)
        if given.ensemble == "npt":
            method = methods.ConstantPressure(
                everything, points["pressure"], BAROSTAT_TIME / TIME_UNIT, "xyz", bath
            )
        else:
            method = methods.ConstantVolume(everything, bath)
        self.simulation.operations.integrator = hoomd.md.Integrator(
            self.timestep / TIME_UNIT, methods=[method], forces=[CommitteeForce(committee)]
        )
        self._thermo = hoomd.md.compute.ThermodynamicQuantities(everything)
        self.simulation.operations.computes.append(self._thermo)

    @property
    def step(self) -> int:
        return self.simulation.timestep

    def advance(self, steps: int) -> None:
        self.simulation.run(steps)

    def frame(self) -> Frame:
        state = self.simulation.state
        box, positions = state.box.to_matrix().T, np.array(state.get_snapshot().particles.position)
        return Frame(positions, box, self.type_rows, step=self.step, origin=-box.sum(axis=0) / 2)

    def velocities(self) -> NDArray[np.float64]:
        return np.array(self.simulation.state.get_snapshot().particles.velocity)

    def energies(self) -> tuple[float, float]:
        return self._thermo.potential_energy, self._thermo.kinetic_energy

    @property
    def set_points(self) -> dict[str, float]:
        return self._set_points(BOLTZMANN, _BAR)
