"""Heat a Lennard-Jones crystal in HOOMD-blue until it melts. Only the marked lines are insitu's."""

import itertools

import hoomd
import numpy as np

import insitu

cells, spacing = 6, 1.6
corners = np.array(list(itertools.product(range(cells), repeat=3)))
basis = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2
snapshot = hoomd.Snapshot()
snapshot.configuration.box = [cells * spacing] * 3 + [0, 0, 0]
snapshot.particles.N, snapshot.particles.types = 4 * cells**3, ["A"]
snapshot.particles.position[:] = ((corners[:, None] + basis).reshape(-1, 3) - cells / 2) * spacing

sim = hoomd.Simulation(hoomd.device.CPU(), seed=1)
sim.create_state_from_snapshot(snapshot)
sim.state.thermalize_particle_momenta(hoomd.filter.All(), 0.6)
pair = hoomd.md.pair.LJ(hoomd.md.nlist.Cell(buffer=0.4), default_r_cut=2.5)
pair.params[("A", "A")] = {"epsilon": 1, "sigma": 1}
thermostat = hoomd.md.methods.thermostats.Bussi(hoomd.variant.Ramp(0.6, 1.0, 0, 10_000), tau=0.5)
npt = hoomd.md.methods.ConstantPressure(hoomd.filter.All(), 1.0, 5.0, "xyz", thermostat)
sim.operations.integrator = hoomd.md.Integrator(0.005, methods=[npt], forces=[pair])

analyzer = insitu.attach(sim, every=100, log="run-hoomd", model="crystals")  # insitu

sim.run(14_000)
print(analyzer.populations, *analyzer.transitions, sep="\n")  # insitu
