"""Small Lennard-Jones systems, as a user would write them."""

import os
import signal
import time

import numpy as np


def lennard_jones(point):
    """108 atoms on LAMMPS. `parameters` can make the point at one temperature go wrong."""
    import lammps

    with (point.folder / "built.txt").open("a") as note:
        print(os.getpid(), os.getppid(), point.seed, file=note)
    faults = {fault: point.temperature == at for fault, at in point.parameters.items()}
    if faults.get("raises") and not (point.folder / "repaired").exists():
        raise ValueError("<b>no</b> such potential")
    if faults.get("crashes"):
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(point.parameters.get("sleep", 0))
    print("a builder may print")
    lmp = lammps.lammps(cmdargs=["-log", "none", "-screen", "none", "-nocite"])
    t, p = point.temperature, point.pressure
    lmp.commands_string(f"""
        lattice fcc 1.0
        region box block 0 3 0 3 0 3
        create_box 1 box
        create_atoms 1 box
        mass 1 1
        pair_style lj/cut 2.0
        pair_coeff 1 1 1 1
        velocity all create {2 * t} {point.seed}
        fix 1 all npt temp {t} {t} 0.2 iso {p} {p} 0.5
        timestep 0.005
    """)
    if point.previous is not None:
        np.save(point.folder / "previous.npy", point.previous.positions)
    return lmp


def on_hoomd(point):
    import hoomd

    corners = np.indices((4, 4, 4)).reshape(3, -1).T[:, None]
    cells = corners + np.array([[0, 0, 0], [0.5, 0.5, 0], [0.5, 0, 0.5], [0, 0.5, 0.5]])
    snapshot = hoomd.Snapshot()
    snapshot.configuration.box = [6.4, 6.4, 6.4, 0, 0, 0]
    snapshot.particles.N, snapshot.particles.types = 256, ["Ar"]
    snapshot.particles.position[:] = 1.6 * cells.reshape(-1, 3) - 3.1
    simulation = hoomd.Simulation(hoomd.device.CPU(notice_level=0), point.seed % 2**16)
    simulation.create_state_from_snapshot(snapshot)
    simulation.state.thermalize_particle_momenta(hoomd.filter.All(), point.temperature)
    pair = hoomd.md.pair.LJ(hoomd.md.nlist.Cell(0.3), default_r_cut=2.0)
    pair.params["Ar", "Ar"] = {"epsilon": 1, "sigma": 1}
    thermostat = hoomd.md.methods.thermostats.Bussi(point.temperature)
    method = hoomd.md.methods.ConstantPressure(
        hoomd.filter.All(), S=point.pressure, tauS=0.5, couple="xyz", thermostat=thermostat
    )
    simulation.operations.integrator = hoomd.md.Integrator(0.005, methods=[method], forces=[pair])
    return simulation
