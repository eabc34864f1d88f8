"""The scripts that users copy do what they say."""

import subprocess
import sys
from pathlib import Path

import pytest

import insitu
from tests.processes import mpi_environment

SIMULATIONS = Path(__file__).parents[1] / "simulations"


@pytest.mark.parametrize(
    ("command", "folder"),
    [
        ([sys.executable, SIMULATIONS / "hoomd_lennard_jones.py"], "run-hoomd"),
        ([sys.executable, SIMULATIONS / "lammps_lennard_jones.py"], "run-lammps"),
        (["lmp", "-in", SIMULATIONS / "in.lennard_jones"], "run-input"),
    ],
    ids=["hoomd", "lammps", "input script"],
)
def test_the_crystal_melts_once(command, folder, tmp_path):
    done = subprocess.run(
        command, cwd=tmp_path, env=mpi_environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    transitions = insitu.open_run(tmp_path / folder).transitions
    assert [(one.from_phase, one.to_phase) for one in transitions] == [("fcc", "liquid")]
