"""Run by test_engines under mpirun: forces, and the error monitor, on two ranks."""

import sys

import numpy as np

import insitu
from insitu.engines.lammps.potential_dynamics import gathered
from insitu.engines.potential_dynamics import start_dynamics
from insitu.potentials import Committee, ErrorMonitor
from insitu.potentials.scores import rms
from tests.potentials.support import alloy

committee = Committee.load(sys.argv[1])
lopsided = alloy(0.05)
lopsided.cell[0] *= 4  # leaves one rank without atoms
for atoms in (alloy(0.05), lopsided):
    dynamics = start_dynamics(committee, atoms, ensemble="nve")
    lmp = dynamics.simulation
    assert lmp.extract_setting("world_size") == 2
    monitor = ErrorMonitor(committee, 1e3, types=dynamics.types)
    with insitu.attach(lmp, every=5, model=None, monitors=[monitor], quiet=True) as analyzer:
        dynamics.advance(10)
        alone = committee.evaluate(dynamics.atoms(), disagreement=True)
        np.testing.assert_allclose(gathered(lmp, "f"), alone.forces, atol=1e-4)
        np.testing.assert_allclose(dynamics.energies()[0], alone.energy, atol=1e-3)
        expected = committee.calibration.factor * rms(alone.disagreement)
        np.testing.assert_allclose(analyzer.sample["force_error"], expected, rtol=1e-3)
    if dynamics.is_root:
        print("agreed", flush=True)
