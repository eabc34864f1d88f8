"""`discover`: from whatever users have to phases, a model and a page."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from insitu.diagrams import Sweep, is_sweep
from insitu.errors import InputError, require
from insitu.frame import Frame
from insitu.phases.discovery import find_phases
from insitu.phases.discovery.pieces import StateFrames
from insitu.phases.discovery.result import Discovery
from insitu.progress import Progress, silent
from insitu.report.discovery_page import write_discovery_page
from insitu.runlog import layout, open_run
from insitu.structure.species import Species
from insitu.sweep.discovering import states_in
from insitu.trajectories import Trajectory, read

FrameSource: TypeAlias = str | PathLike[str] | Sweep | Trajectory | Frame | Sequence[Frame]


def discover(
    sources: FrameSource | Iterable[FrameSource],
    out: str | PathLike[str] | None = None,
    *,
    species: Species | None = None,
    topology: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    names: Mapping[str, str] | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    progress: Progress = silent,
) -> Discovery:
    """Find the phases of trajectories that have no labels, and make a model of them.

    A new crystal is named by its Pearson symbol. Its space group comes from spglib, by Togo,
    Shinohara and Tanaka (2024).

    Args:
        sources: one or more of: a file that `read` takes or a pattern, a run folder, a sweep or its
            folder, a `Trajectory`, a `Frame` or a list of them. A state may mix phases.
        out: a folder for the model, the page `phases.html`, and `names.toml`.
        species: the types that are sites. By default all, or one for each molecule.
        topology: as for `read`: one for all files, or one for each.
        names: new names, by the name found. Phases that get the same name are merged.
        overwrite: replace a model that is already in `out`.
        threads: by default, the cores that the process may use.
        progress: called with a text, the work done and the total.

    Example:
        >>> found = insitu.discover(["cold.gsd", "hot.gsd"], out="model")
        >>> found.phases
        ('cP8', 'liquid')
    """
    is_one = isinstance(sources, str | PathLike | Trajectory) or not isinstance(sources, Iterable)
    listed: list[Any] = [sources] if is_one else list(sources)  # type: ignore[arg-type]
    topologies = [topology] if isinstance(topology, str | PathLike | None) else list(topology)
    if len(topologies) not in (1, len(listed)):
        raise InputError(f"{len(topologies)} topologies were given for {len(listed)} files")
    states = [
        state._replace(species=species or state.species)
        for number, source in enumerate(listed)
        for state in _states(source, number, topologies[number % len(topologies)])
    ]
    folder = None if out is None else Path(out).expanduser()
    if folder:
        require("plotly", extra="discover")
    found = find_phases(
        states, folder, names=names, overwrite=overwrite, threads=threads, progress=progress
    )
    if folder:
        write_discovery_page(folder)
    return found


def _states(source: Any, number: int, topology: Any) -> Iterator[StateFrames]:
    if isinstance(source, Sweep):
        yield from states_in(source.path)
    elif isinstance(source, Trajectory):
        yield StateFrames(str(source.path), source, _logged_species(source.path.parent))  # type: ignore[arg-type]
    elif isinstance(source, str | PathLike):
        yield from _states_at(Path(source).expanduser(), topology)
    elif isinstance(source, Frame):
        yield StateFrames(f"frame {number}", [source])
    elif isinstance(source, Sequence) and all(isinstance(one, Frame) for one in source):
        yield StateFrames(f"frames {number}", source)
    else:
        raise InputError(f"a source must be a path, a sweep or frames, not {source!r:.80}")


def _states_at(path: Path, topology: Any) -> Iterator[StateFrames]:
    if is_sweep(path):
        yield from states_in(path)
    elif not path.is_dir():
        yield from _states(read(path, topology=topology), 0, None)
    elif (path / layout.HEADER).is_file() and (files := sorted(path.glob("*.gsd"))):
        yield from (state for file in files for state in _states_at(file, None))
    else:
        raise InputError(f"{path} is no sweep, and no run that saved frames: name the files in it")


def _logged_species(folder: Path) -> Species | None:
    """Frames that a run saved have the sites that the run had."""
    return open_run(folder).header.species if (folder / layout.HEADER).is_file() else None
