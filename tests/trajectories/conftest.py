"""Files that the real engines write, beside what the engines held in memory."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest

STEPS = [0, 60, 120]
DUMPS = {
    "x": "id type x y z ix iy iz",
    "xs": "id type xs ys zs ix iy iz",
    "xu": "id type xu yu zu",
    "xsu": "id type xsu ysu zsu",
    "extra": "vx z element mass id y fx type x",
    "elements": "id element x y z",
}
_CELLS = {
    "upright": "region cell block 1 4 -2 1 0 4\ncreate_box 2 cell",
    "tilted": "region cell prism 1 4 -2 1 0 4 -1 1 -1\ncreate_box 2 cell",
    "general": "create_box 2 NULL 1 5 -2 2 0 5",
}
_FCC = "lattice fcc 0.8"
_TURNED = "lattice custom 0.8 a1 0 0.7 0.7 a2 0.7 0 0.7 a3 0.7 0.7 0 basis 0 0 0 triclinic/general"


@dataclass
class State:
    """The engine's atoms in the order of their ids."""

    ids: np.ndarray
    types: np.ndarray
    unwrapped: np.ndarray
    volume: float


@dataclass
class Written:
    folder: Path
    states: list[State]


def unwrapped(frame):
    return frame.positions + frame.images @ frame.box


def _state(engine):
    n = engine.get_natoms()
    ids, types = (engine.numpy.extract_atom(name)[:n].copy() for name in ("id", "type"))
    order = np.argsort(ids)
    positions = engine.numpy.extract_compute("unwrapped", 1, 2)[:n]
    return State(ids[order], types[order], positions[order].copy(), engine.get_thermo("vol"))


@pytest.fixture(scope="session")
def lammps_run(tmp_path_factory):
    """Run a hot binary liquid with gaps in its ids under a barostat, once for each cell."""
    from lammps import lammps

    @cache
    def run(cell):
        folder = tmp_path_factory.mktemp(cell)
        general = cell == "general"
        with lammps(cmdargs=["-log", "none", "-screen", "none", "-nocite"]) as engine:
            engine.commands_string(f"""
                atom_modify sort 10 1.0
                {_TURNED if general else _FCC}
                {_CELLS[cell]}
                create_atoms 1 box
                set type 1 type/ratio 2 0.3 7
                group gaps id 3 17 40
                delete_atoms group gaps compress no
                mass * 1
                pair_style lj/cut 2.0
                pair_coeff * * 1 1
                velocity all create 4 1 loop geom
                velocity all set 3 NULL NULL sum yes units box
                fix motion all npt temp 2 2 0.5 iso 5 5 2
                compute unwrapped all property/atom xu yu zu
                dump atom all atom 60 {folder}/atom.dump
                dump extxyz all extxyz 60 {folder}/lammps.xyz
                dump plain all xyz 60 {folder}/plain.xyz
                dump_modify extxyz element Cu Zr
                dump_modify atom units yes time yes
            """)
            for name, columns in DUMPS.items():
                engine.command(f"dump {name} all custom 60 {folder}/{name}.dump {columns}")
                engine.command(f"dump_modify {name} element Cu Zr format float %.12g")
                if general:
                    engine.command(f"dump_modify {name} triclinic/general yes")
            states = []
            for step in STEPS:
                engine.command(f"run {step} upto post no")
                states.append(_state(engine))
            engine.command(f"write_data {folder}/last.data {'triclinic/general' * general}")
            engine.command("labelmap atom 1 Cu 2 Zr")
            engine.command(f"write_data {folder}/labels.data types labels")
            engine.command(f"write_dump all custom {folder}/labels.dump id typelabel x y z")
        return Written(folder, states)

    return run
