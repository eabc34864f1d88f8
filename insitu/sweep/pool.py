"""Where points run: on the local cores, or on all the ranks of an MPI job.

Either way each point runs in a child process. An engine that crashes then takes only its own point
with it, and it sees a world of one rank, so a user's builder needs no communicator.
"""

import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any

from insitu.errors import require
from insitu.sweep import store
from insitu.sweep.task import Task

Result = dict[str, Any] | None
Slot = Callable[[Task], "Future[Result]"]
"""Starts a task. A slot is given its next task only when the last has ended."""

_RANK_COUNTS = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_LAUNCHER_PREFIXES = ("OMPI_", "PMI_", "PMIX_", "PRTE_", "HYDRA_", "SLURM_")
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_ORPHAN_SECONDS = 0.2

_idle: "SimpleQueue[Any]" = SimpleQueue()
_children: set[Any] = set()


@cache
def mpi_world() -> Any:
    """`COMM_WORLD`, if this process is one of several that a launcher started."""
    if any(os.environ.get(name, "1") != "1" for name in _RANK_COUNTS):
        world = require("mpi4py.MPI", extra="mpi").COMM_WORLD
        return world if world.size > 1 else None
    return None


@contextmanager
def slots(workers: int) -> Iterator[list[Slot]]:
    """Yield the slots. Under MPI, ranks other than the first work here, and then get none."""
    world = mpi_world()
    here = ThreadPoolExecutor(1 if world else workers, "insitu-sweep")
    local: Slot = lambda task: here.submit(_in_child, task)  # noqa: E731
    try:
        if world is None:
            yield [local] * workers
            return
        from mpi4py.futures import MPICommExecutor

        dumps = require("joblib.externals.cloudpickle", extra="sweep").dumps
        with MPICommExecutor(world) as ranks:
            remote: Slot = lambda task: ranks.submit(_from_bytes, dumps(task))  # noqa: E731
            yield [] if ranks is None else [local, *[remote] * (world.size - 1)]
    finally:
        while _children:
            _children.pop().shutdown(kill_workers=True)
        here.shutdown()


def _from_bytes(task: bytes) -> Result:
    return _in_child(pickle.loads(task))


def _in_child(task: Task) -> Result:
    loky = require("joblib.externals.loky", extra="sweep")
    try:
        while (child := _idle.get_nowait()) not in _children:
            pass
    except Empty:
        child = loky.ProcessPoolExecutor(
            1, initializer=_begin_child, initargs=(os.getpid(),), env=_ONE_THREAD
        )
        _children.add(child)
    try:
        result = child.submit(_run_point, task).result()
    except loky.BrokenProcessPool as error:
        if child not in _children:  # the sweep is being stopped
            return None
        _children.discard(child)
        return _record_crash(task, error)
    _idle.put(child)
    return result


def _record_crash(task: Task, error: Exception) -> Result:
    from insitu.sweep.worker import record_failure

    with store.claim(task.folder) as is_ours:
        message = "the process that ran it died, by a crash or a lack of memory"
        return record_failure(task, message, str(error)) if is_ours else None


def _run_point(task: Task) -> Result:
    from insitu.sweep.worker import run_point

    return run_point(task)


def _begin_child(parent: int) -> None:
    for name in [name for name in os.environ if name.startswith(_LAUNCHER_PREFIXES)]:
        del os.environ[name]
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to act on
    os.dup2(2, 1)  # what an engine prints must not get into `--json`

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(_ORPHAN_SECONDS)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
