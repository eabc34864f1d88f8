"""How kernels are compiled, and where the compiled code is kept.

Numba's own cache notices a change only in a kernel's own file, not in the steps that it calls,
and processors of different kinds race for the same file names. So every combination of sources,
Numba version and processor gets a folder of its own.
"""

import atexit
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.registry import cpu_target

from insitu.storage import locked

_PACKAGE = Path(__file__).parents[1]
# For the kernels of each subpackage, the files whose steps and constants they may use.
_COMMON_SOURCES = ("compute/jit.py", "compute/simd.py", "compute/access.py", "compute/parallel.py")
_SOURCES = {
    "compute": ("compute/workspace.py",),
    "structure": ("structure/*.py",),
    "engines": ("engines/cutoffs.py", "engines/lammps/cutoffs.py"),
    "clusters": ("structure/*.py", "clusters/kernels.py"),
    "phases": ("structure/*.py", "phases/network.py", "phases/kernels/*.py"),
    "gpu": ("compute/*.py", "structure/*.py", "phases/*.py", "phases/kernels/*.py"),
    "potentials": ("structure/grid.py", "potentials/kernels/*.py"),
}
_COMPILED = "compiled"
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}

_PROCESSOR = cpu_target.target_context.codegen().magic_tuple()

LANES = 16 if "+avx512f" in _PROCESSOR[2].split(",") else 8
"""The float32 numbers in one of this processor's vectors. INSITU_LANES, 8 or 16, overrides it.

It is 1 in the process that compiles for a GPU, where each thread is a lane."""
LANES = {"1": 1, "8": 8, "16": 16}.get(os.environ.get("INSITU_LANES", ""), LANES)

PRECOMPILED = _PACKAGE / "precompiled"
"""Where an installer may leave cache folders for users who cannot write to the installation."""


@cache
def cache_folder(subpackage: str) -> Path:
    """The writable folder that holds a subpackage's kernels, compiled for this processor."""
    processor = () if subpackage == "gpu" else (_PROCESSOR, LANES)  # PTX serves every node
    identity = *processor, numba.__version__, sys.version_info[:2], _PACKAGE
    digest = hashlib.sha256(repr(identity).encode())
    for pattern in (*_COMMON_SOURCES, *_SOURCES[subpackage]):
        for source in sorted(_PACKAGE.glob(pattern)):
            digest.update(source.read_bytes())
    name = f"{subpackage}-{digest.hexdigest()[:16]}"
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folder = Path(root, "insitu", name).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:  # compute nodes often mount the home folder read-only
        folder = _private_scratch() / name
        folder.mkdir(exist_ok=True)
    if (PRECOMPILED / name).is_dir():
        with _exclusive(folder, "copied") as first:
            if first:
                _copy_files(PRECOMPILED / name, folder)
    return folder


def _private_scratch() -> Path:
    """A folder that this user's processes on a node share. Compiled code must be their own."""
    folder = Path(tempfile.gettempdir(), f"insitu-kernels-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        folder = Path(tempfile.mkdtemp(prefix="insitu-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def keep_beside_package(*subpackages: str) -> None:
    """Leave what has been compiled in the installation, for all of its users."""
    for folder in map(cache_folder, subpackages):
        _copy_files(folder, PRECOMPILED / folder.name)


def _copy_files(source: Path, target: Path) -> None:
    # Not copytree, which would carry the modes along. The marker of a finished job goes last.
    for file in [*source.glob("*/*"), *source.glob(_COMPILED)]:
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


@contextmanager
def _exclusive(folder: Path, task: str) -> Iterator[bool]:
    """Let one process at a time attempt a task, and yield whether it is still to be done."""
    done = folder / task
    if done.exists():
        yield False
        return
    with locked(folder / f"{task}.lock", wait=True):  # without locks, the work is repeated
        yield not done.exists()
        done.touch()


@contextmanager
def compiling_once(subpackage: str, task: str = _COMPILED) -> Iterator[bool]:
    """Make processes that start together wait for one compilation. Yields True to that one."""
    with _exclusive(cache_folder(subpackage), task) as first:
        yield first


def kernel(function: Callable[..., Any], *, allocates: bool = True) -> Any:
    """Compile a function that Python calls. It is cached, and runs without the GIL."""
    users_folder = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    folder = cache_folder(function.__module__.split(".")[1])
    numba.config.CACHE_DIR = str(folder)  # type: ignore[attr-defined]
    try:
        options = {**_OPTIONS, "cache": True, "nogil": True, "_nrt": allocates}
        return numba.njit(**options)(function)
    finally:
        numba.config.CACHE_DIR = users_folder  # type: ignore[attr-defined]


def step(function: Callable[..., Any]) -> Any:
    """Compile a part of a kernel. It is inlined, counts no references, and may not allocate."""
    options = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
    return numba.njit(**options)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a step whose `scratch` memory outlives it, by pasting it into its caller."""
    return numba.njit(inline="always")(function)
