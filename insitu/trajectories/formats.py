"""`read`: finding the files, choosing their format, and adding what they do not say."""

import glob
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from insitu.errors import InputError
from insitu.frame import Frame
from insitu.trajectories.cells import cell_vectors, require_3d
from insitu.trajectories.extxyz import xyz_header
from insitu.trajectories.gsd_files import GsdReader
from insitu.trajectories.lammps_data import DataReader
from insitu.trajectories.lammps_dump import dump_header
from insitu.trajectories.libraries import library_reader, mdanalysis_topology
from insitu.trajectories.reader import (
    NoFrameError,
    Pending,
    Reader,
    naming_frame,
    opened,
    parsed,
    plain_name,
)
from insitu.trajectories.several import SeriesReader
from insitu.trajectories.text import TextReader, decoded
from insitu.trajectories.trajectory import Trajectory

SUFFIXES = {
    ".gsd": "gsd",
    **dict.fromkeys((".lammpstrj", ".dump", ".lammpsdump"), "lammps-dump"),
    **dict.fromkeys((".data", ".lmp", ".lmpdat"), "lammps-data"),
    **dict.fromkeys((".xyz", ".extxyz"), "extxyz"),
}
# LAMMPS' users name their files freely, so what a file says outranks its name.
_BEGINNINGS = {
    "lammps-dump": re.compile(r"\A\s*ITEM:"),
    "lammps-data": re.compile(r"\ALAMMPS data file|^[-+.\deE \t]+(xlo\s+xhi|avec)\b", re.M),
    "extxyz": re.compile(r"\A\s*\d+\s*?\n(.*Properties=|.*\n *\S+([ \t]+[-+.\d]\S*){3})"),
}
_ALIASES = {"xyz": "extxyz", "data": "lammps-data", "lammpsdump": "lammps-dump"}
_FIRST_BYTES = 4096


def read(
    path: str | PathLike[str] | Iterable[str | PathLike[str]],
    *,
    topology: str | PathLike[str] | None = None,
    format: str | None = None,
    types_from: str | None = None,
    atom_style: str | None = None,
    cell: ArrayLike | str | None = None,
    periodic: bool | Sequence[bool] | None = None,
) -> Trajectory:
    """Open a trajectory or a structure. Frames are read as they are asked for.

    Args:
        path: a file, a list of files, or a pattern such as "dump.*.gz". Each may be compressed.
        topology: for formats without types, such as XTC and DCD, a file that names the atoms.
        format: "gsd", "lammps-dump", "lammps-data", "extxyz", or the name of a format in ASE or
            MDAnalysis. By default it follows from the file's name and its first lines.
        types_from: which of the atoms' "name", "type" or "element" become the types, in a file
            that MDAnalysis reads. By default the first of those that it has.
        atom_style: of a LAMMPS data file, such as "charge", where the file leaves a doubt.
        cell: for a file that has none: 3 lengths, or the 3 vectors.
        periodic: one flag, or one for each cell vector, in place of what the file says.

    Example:
        >>> ase.build.bulk("Cu").repeat(3).write("slab.xyz")
        >>> frames = insitu.read("slab.xyz", periodic=[True, True, False])
        >>> len(frames), frames[-1]
        (1, <Frame of 27 particles at step 0>)
    """
    names = [path] if isinstance(path, str | PathLike) else list(path)
    if not (paths := [file for name in names for file in _files(name)]):
        raise InputError("the list of files is empty")
    format = _ALIASES.get(format.lower(), format.lower()) if format else _own_format(paths[0])
    if format in SUFFIXES.values() and (topology is not None or types_from is not None):
        raise InputError(
            f"{paths[0]} is {format} and has its own types: "
            "topology= and types_from= are for formats such as xtc and dcd"
        )
    atoms = None if topology is None else _topology(_files(topology)[0], types_from, atom_style)
    opener = partial(_reader, format=format, atoms=atoms, types_from=types_from, style=atom_style)
    by_rank = format == "lammps-dump"
    reader = SeriesReader(paths, opener, by_rank) if len(paths) > 1 else opener(paths[0])
    box = None if cell is None else cell_vectors(cell)
    return Trajectory(reader, partial(_finished, paths[0], format, box, periodic))


def _files(name: str | PathLike[str]) -> list[Path]:
    path = Path(name).expanduser()
    if path.is_file():
        return [path]
    pattern = str(path).replace("%", "*")  # LAMMPS' mark for the rank
    if matches := sorted(filter(Path.is_file, map(Path, glob.glob(pattern)))):  # noqa: PTH207
        return matches
    raise InputError(f"{path} is not a file" if path.exists() else f"{path} does not exist")


def _own_format(path: Path) -> str | None:
    """Return the format, unless the file is one for ASE or MDAnalysis."""
    start = b""
    with suppress(Exception), opened(path) as (file, _):  # the reader will name the damage
        start = file.read(_FIRST_BYTES)
    name = plain_name(path).lower()
    found = (format for format, pattern in _BEGINNINGS.items() if pattern.search(decoded(start)))
    return next(found, SUFFIXES.get(Path(name).suffix))


def _reader(
    path: Path, format: str | None, atoms: dict | None, types_from: str | None, style: str | None
) -> Reader:
    if not path.stat().st_size:
        raise NoFrameError(f"{path} is empty")
    if format in ("lammps-dump", "extxyz"):
        return TextReader(path, dump_header if format == "lammps-dump" else xyz_header)
    if format == "lammps-data":
        return DataReader(path, style)
    return GsdReader(path) if format == "gsd" else library_reader(path, format, atoms, types_from)


def _topology(path: Path, types_from: str | None, atom_style: str | None) -> dict[str, Any]:
    format, failure = _own_format(path), None
    if format in (None, "gsd"):  # MDAnalysis keeps the central particles, as a DCD does
        try:
            return mdanalysis_topology((source := Reader(path)).unpacked(), types_from)
        except ModuleNotFoundError:
            raise
        except Exception as error:  # each of its formats has errors of its own
            failure = InputError(f"{source.path} cannot be read as a topology: {error}")
    if types_from not in (None, "type") and format != "extxyz":
        raise failure or InputError(f"{path} gives no atom {types_from!r}: types_from= can be type")
    try:
        (frame,) = (
            parsed(f) for f, _ in _reader(path, format, None, None, atom_style).frames(range(1))
        )
    except InputError as error:
        raise failure or error from None
    return {"types": frame.types, "ids": frame.ids, "type_names": frame.type_names}


def _finished(
    path: Path, format: str | None, box: NDArray | None, periodic: Any, pending: Pending
) -> Frame:
    frame = parsed(pending)
    if box is not None:
        if frame.box.any():
            raise InputError(f"{path} has a cell of its own: cell= is for files that have none")
        frame.box, frame.periodic = box.copy(), np.ones(3, bool)
    if periodic is not None:
        if np.shape(periodic) not in ((), (3,)) or np.asarray(periodic).dtype.kind not in "bi":
            raise InputError(f"periodic= takes True, False or three of them, not {periodic!r}")
        frame.periodic = np.full(3, periodic, bool)
    if format == "lammps-data" or box is not None:
        with naming_frame(path, 0):
            require_3d(frame)
    if frame.box.diagonal().all():
        return frame
    if not frame.box[frame.periodic].any(axis=1).all():
        raise InputError(
            f"{path} gives no cell at step {frame.step}: give one with cell=, "
            "or set periodic=False for an isolated cluster"
        )
    return frame.enclosed()
