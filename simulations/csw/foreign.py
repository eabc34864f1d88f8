"""Simulate structures that are not CSW, to see whether "csw" calls them unknown.

    python simulations/csw/foreign.py

They play no part in training or in any threshold. The metals need Debian's lammps-data, or their
potential files in the folder that LAMMPS_POTENTIALS names.
"""

import os
from collections.abc import Iterator

import hoomd
import lammps
import numpy as np
from states import FOREIGN

from insitu import Frame
from insitu.trajectories.gsd_files import open_gsd, write_frame

_LJ = ("lj", ["mass * 1", "pair_style lj/cut 2.5", "pair_coeff * * 1 1"])
_KOB_ANDERSEN = (
    "lj",
    [
        *_LJ[1],
        "set group all type/ratio 2 0.2 1",
        "pair_coeff 1 2 1.5 0.8 2.0",
        "pair_coeff 2 2 0.5 0.88 2.2",
    ],
)
_COPPER = ("metal", ["pair_style eam/alloy", "pair_coeff * * Cu_mishin1.eam.alloy Cu Cu"])
_IRON = ("metal", ["pair_style eam/fs", "pair_coeff * * Fe_mm.eam.fs Fe Fe"])
_SILICON = ("metal", ["mass * 28.1", "pair_style sw", "pair_coeff * * Si.sw Si Si"])

# material, lattice, cells a side, temperatures in turn
RUNS = {
    "Lennard-Jones liquid": (_LJ, "fcc 0.8", 5, (3.0, 0.9)),
    "Lennard-Jones gas": (_LJ, "fcc 0.2", 5, (2.0, 1.5)),
    "Lennard-Jones hot fluid": (_LJ, "fcc 0.4", 5, (3.0, 2.0)),
    "Lennard-Jones fcc": (_LJ, "fcc 1.0", 5, (0.6,)),
    "Lennard-Jones hcp": (_LJ, "hcp 1.0", 5, (0.6,)),
    "Kob-Andersen glass": (_KOB_ANDERSEN, "fcc 1.2", 5, (4.0, 0.3)),
    "copper fcc": (_COPPER, "fcc 3.67", 5, (1000,)),
    "copper liquid": (_COPPER, "fcc 3.78", 5, (4000, 1400)),
    "iron bcc": (_IRON, "bcc 2.89", 6, (1200,)),
    "silicon": (_SILICON, "diamond 5.44", 4, (1000,)),
}
STEPS = 1000
HARD_SPHERE_PACKING = 0.45


def relaxed(material: tuple, lattice: str, cells: int, temperatures: tuple) -> Frame:
    units, potential = material
    with lammps.lammps(cmdargs=["-log", "none", "-screen", "none", "-nocite"]) as engine:
        cube = f"region cube block 0 {cells} 0 {cells} 0 {cells}"
        engine.commands_list([f"units {units}", f"lattice {lattice}", cube, "create_box 2 cube"])
        engine.commands_list(["create_atoms 1 box", *potential, "fix move all nve"])
        for heat in temperatures:
            thermostat = f"fix heat all langevin {heat} {heat} $(100*dt) 1"
            engine.commands_list([thermostat, f"run {STEPS}"])
        low, high = np.array(engine.extract_box()[:2])
        positions = np.reshape(engine.gather_atoms("x", 1, 3), (-1, 3))
        return Frame(positions, high - low, np.array(engine.gather_atoms("type", 0, 1)))


def _hard_spheres(side: int = 8) -> Frame:
    length = side * np.cbrt(np.pi / 6 / HARD_SPHERE_PACKING)
    snapshot = hoomd.Snapshot()
    snapshot.configuration.box = [length] * 3 + [0] * 3
    snapshot.particles.N, snapshot.particles.types = side**3, ["A"]
    grid = np.indices([side] * 3).reshape(3, -1).T
    snapshot.particles.position[:] = ((grid + 0.5) / side - 0.5) * length
    simulation = hoomd.Simulation(hoomd.device.CPU(), seed=1)
    simulation.create_state_from_snapshot(snapshot)
    simulation.operations.integrator = moves = hoomd.hpmc.integrate.Sphere(default_d=0.1)
    moves.shape["A"] = {"diameter": 1.0}
    simulation.run(STEPS)
    return Frame(simulation.state.get_snapshot().particles.position, [length] * 3)


def structures() -> Iterator[tuple[str, Frame]]:
    for name, run in RUNS.items():
        yield name, relaxed(*run)
    yield "hard spheres", _hard_spheres()
    yield "ideal gas", Frame(np.random.default_rng(0).uniform(0, 15, (1000, 3)), [15] * 3)


if __name__ == "__main__":
    os.environ.setdefault("LAMMPS_POTENTIALS", "/usr/share/lammps/potentials")
    FOREIGN.mkdir(parents=True, exist_ok=True)
    for name, frame in structures():
        with open_gsd(FOREIGN / f"{name}.gsd", "w") as file:
            write_frame(file, frame)
