"""`run_sweep`: a sweep from its plan to its results, on one machine or under MPI."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from insitu.compute.pool import mpi_world
from insitu.compute.ranks import Ranks
from insitu.diagrams.reader import Sweep
from insitu.errors import InputError
from insitu.sweep import store
from insitu.sweep.progress import SweepProgress


def run_sweep(
    plan: str | PathLike[str] | Mapping[str, Any],
    out: str | PathLike[str],
    *,
    workers: int | None = None,
    progress: Callable[[SweepProgress], object] | None = None,
) -> Sweep:
    """Run the points of a sweep that are not finished yet. Under MPI, every rank calls it.

    A point that fails does not stop the others, and raises nothing: see `Sweep.failures`.

    Args:
        plan: a sweep file, or a mapping with its content, where `builder` may be a function.
        out: the sweep's folder.
        workers: the points to run at once, by default one on each core. Under MPI, each rank
            runs one.
        progress: is called with a `SweepProgress` whenever a point ends.

    Example:
        >>> plan = {"temperatures": [0.4, 0.5, 0.6], "pressures": [0.05, 0.15]}
        >>> sweep = insitu.run_sweep(plan, "sweep")
        >>> print(sweep.diagram())
    """
    from insitu.diagrams.equilibrium.running import Follower
    from insitu.phases.discovery import require_libraries
    from insitu.sweep import pool  # these load Numba, which reading does not need
    from insitu.sweep.discovering import discover_and_relabel
    from insitu.sweep.dispatcher import Dispatcher
    from insitu.sweep.plan import load_plan

    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}")
    ranks, folder = Ranks(mpi_world()), Path(out).expanduser().absolute()
    with ranks.together():
        settings = load_plan(plan) if ranks.is_root else None
        if discovers := bool(settings and settings.discovers):
            require_libraries()
        dispatcher = Dispatcher(settings, folder) if settings else None
    ids, report = frozenset[str](), progress or (lambda _: None)
    with ranks.together(), pool.slots(workers) as slots:
        if settings and dispatcher:
            dispatcher.run(slots, report)
            ids = dispatcher.ids
            if settings.equilibrium:
                ids |= Follower(settings, folder).run(slots, report)
    with ranks.together():
        if discovers:
            discover_and_relabel(folder)
    return Sweep(folder, store.read_header(folder), ranks.from_root(ids))
