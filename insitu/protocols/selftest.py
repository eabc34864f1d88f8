"""Checks of an installation, for CMake.

`python -m insitu.protocols.selftest` lists the engines, if they fit together. With an engine's name
it makes a short attached run.
"""

import re
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from insitu.errors import InputError, listing
from insitu.names import ENGINES, EngineName

_MUST_BE_SHARED = {"MPI": r"libmpi(ch|_cray|_intel)?\.so", "Python": r"libpython3\.\d+\.so"}


def engines_that_fit() -> list[EngineName]:
    """Load all that a run would into this process, and see which libraries that brings."""
    import_module("insitu.engines.attach")
    if not (engines := [name for name in ENGINES if find_spec(name)]):
        raise InputError(f"{sys.executable} can import neither hoomd nor lammps")
    uses_mpi = "hoomd" in engines and import_module("hoomd").version.mpi_enabled
    if "lammps" in engines:
        with import_module("lammps").lammps(cmdargs=["-log", "none", "-screen", "none"]) as lmp:
            uses_mpi |= lmp.has_mpi_support
    if uses_mpi:
        if not find_spec("mpi4py"):
            raise InputError("an engine uses MPI, so install mpi4py, built with the same MPI")
        import_module("mpi4py.MPI")
    require_shared_libraries(Path("/proc/self/maps").read_text() if sys.platform == "linux" else "")
    return engines


def require_shared_libraries(memory_map: str) -> None:
    for name, pattern in _MUST_BE_SHARED.items():
        files = sorted({match[0] for match in re.finditer(rf"/.*/{pattern}.*", memory_map)})
        if len(files) > 1:
            raise InputError(
                f"the engines and mpi4py must share one {name}, but load {listing(files)}"
            )
        versions = {
            match[0] for file in files if (match := re.search(r"python3\.\d+", Path(file).name))
        }
        if versions - {f"python3.{sys.version_info.minor}"}:
            raise InputError(f"an engine was built for {files[0]}, not for {sys.executable}")


def attached_run(engine: str) -> None:
    """A cold crystal has to be recognised and logged."""
    from insitu.protocols.job import Job, run_job
    from insitu.runlog import open_run

    settings = {"engine": engine, "start": "I", "temperature": 0.2, "pressure": 0.02, "steps": 300}
    job = Job.checked(settings | {"system": {"molecules": 432}, "analysis": {"every": 100}})
    with TemporaryDirectory() as scratch:
        run_job(job, Path(scratch))
        shares = open_run(scratch).samples["I"]
    if len(shares) != 3 or shares.min() < 0.99:
        raise InputError(f"crystal I was not found on {engine}: its shares were {list(shares)}")


if __name__ == "__main__":
    try:
        attached_run(sys.argv[1]) if sys.argv[1:] else print(";".join(engines_that_fit()))
    except (InputError, ImportError, OSError) as error:
        sys.exit(f"insitu cannot run with {sys.executable}: {error}")
