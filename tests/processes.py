"""Starting other processes from tests."""

import os
import subprocess
import sys

MPIRUN = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n"]
INSITU = [sys.executable, "-m", "insitu"]


def mpi_environment():
    """Without what MPI left here when a test made a `lammps` object."""
    own = {k: v for k, v in os.environ.items() if not k.startswith(("OMPI_", "PMIX_", "PRTE_"))}
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    return own | as_root | {"OMPI_MCA_mpi_yield_when_idle": "1", "OMPI_MCA_btl": "self,sm"}


def insitu_command(*arguments, cwd=None):
    command = [*INSITU, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
