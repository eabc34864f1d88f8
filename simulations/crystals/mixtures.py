"""Binary crystals, melts and a glass, on which model="order" is checked. It takes seconds."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from lammps import lammps

from insitu import Frame

_KOB_ANDERSEN = """
    lattice fcc 1.2
    region cell block 0 6 0 6 0 6
    create_box 2 cell
    create_atoms 1 box
    set type 1 type/ratio 2 0.2 1
    mass * 1
    pair_style lj/cut 2.5
    pair_coeff 1 1 1.0 1.0 2.5
    pair_coeff 1 2 1.5 0.8 2.0
    pair_coeff 2 2 0.5 0.88 2.2
    fix motion all nve
"""
_COPPER_ZIRCONIUM = """
    units metal
    lattice bcc 3.27
    region cell block 0 7 0 7 0 7
    create_box 2 cell
    create_atoms 1 box basis 2 2
    pair_style eam/fs
    pair_coeff * * "{potentials}/CuZr_mm.eam.fs" Cu Zr
    timestep 0.004
    fix motion all nph iso 0 0 2 ptemp 1000
"""


def mixtures(potentials: Path) -> Iterator[tuple[str, str, Frame]]:
    """Yield the name of a state, whether it is "solid" or "liquid", and a frame."""
    alloy = _COPPER_ZIRCONIUM.format(potentials=potentials)
    for name, setup, stages in [
        ("CuZr B2", alloy, [(300, "solid"), (1000, "solid")]),
        ("CuZr", alloy, [(3500, None), (1400, "liquid"), (900, "liquid"), (300, "liquid")]),
        ("Kob-Andersen", _KOB_ANDERSEN, [(5.0, None), (1.0, "liquid"), (0.45, "liquid")]),
    ]:
        with lammps(cmdargs=["-log", "none", "-screen", "none", "-suffix", "opt"]) as engine:
            engine.commands_string(setup)
            for temperature, phase in stages:
                engine.command(f"fix bath all langevin {temperature} {temperature} $(80*dt) 1")
                engine.command("run 600 post no")
                if phase:
                    low, high, *_ = engine.extract_box()
                    positions = np.reshape(engine.gather_atoms("x", 1, 3), (-1, 3))
                    types = np.array(engine.gather_atoms("type", 0, 1))
                    frame = Frame(positions, np.subtract(high, low), types)
                    yield f"{name}, T = {temperature}", phase, frame
