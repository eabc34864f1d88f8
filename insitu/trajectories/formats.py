"""`read`: choosing a file's format."""

import zlib
from collections.abc import Callable
from os import PathLike
from pathlib import Path

from insitu.errors import InputError, listing
from insitu.trajectories import text
from insitu.trajectories.coordinates import DcdReader, XdrReader
from insitu.trajectories.extxyz import XyzReader
from insitu.trajectories.gsd_files import GsdReader
from insitu.trajectories.lammps_data import DataReader
from insitu.trajectories.lammps_dump import DumpReader
from insitu.trajectories.reader import Reader
from insitu.trajectories.topology import read_topology
from insitu.trajectories.trajectory import Trajectory

_SELF_CONTAINED: dict[str, Callable[[Path], Reader]] = {
    "gsd": GsdReader,
    "lammps-dump": DumpReader,
    "lammps-data": DataReader,
    "extxyz": XyzReader,
}
FORMATS = (*_SELF_CONTAINED, "xtc", "trr", "dcd")
_BINARY = ("gsd", "xtc", "trr", "dcd")

SUFFIXES = {
    **{f".{name}": name for name in _BINARY},
    **dict.fromkeys((".lammpstrj", ".dump", ".lammpsdump"), "lammps-dump"),
    **dict.fromkeys((".data", ".lmp", ".lmpdat"), "lammps-data"),
    **dict.fromkeys((".xyz", ".extxyz"), "extxyz"),
}
_LONGEST_FIRST_LINE = 1000


def read(
    path: str | PathLike[str],
    *,
    topology: str | PathLike[str] | None = None,
    format: str | None = None,
    types_from: str | None = None,
) -> Trajectory:
    """Open a trajectory. Frames are read as they are asked for.

    Args:
        path: the file. A text format may be compressed, with a name that ends in ".gz".
        topology: for XTC, TRR and DCD, a file that names the atoms: TPR, GRO, PDB, PSF and others.
        format: one of `FORMATS`. By default it follows from the name and the first line.
        types_from: which of the topology's atom "name", "type" or "element" become the frames'
            types. By default the first of those that it has.
    """
    path = _existing(path)
    format = format.lower() if format else _format_of(path)
    if format not in FORMATS:
        raise InputError(f"there is no format {format!r}: choose from {listing(FORMATS)}")
    if format in _BINARY and path.suffix == ".gz":
        raise InputError(f"{path} is compressed, which only text formats may be: gunzip it")
    if format in _SELF_CONTAINED:
        if topology is not None or types_from is not None:
            raise InputError(
                f"{path} is {format} and has its own types: "
                "topology and types_from are for xtc, trr and dcd"
            )
        return Trajectory(_SELF_CONTAINED[format](path))
    if topology is None:
        raise InputError(
            f"{path} does not name its atoms: give a topology, such as a TPR, GRO, PDB, PSF or "
            "LAMMPS data file"
        )
    atoms = read_topology(_existing(topology), types_from)
    return Trajectory(DcdReader(path, atoms) if format == "dcd" else XdrReader(path, atoms, format))


def _existing(name: str | PathLike[str]) -> Path:
    path = Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty")
    return path


def _format_of(path: Path) -> str:
    by_name = SUFFIXES.get(text.format_suffix(path))
    if by_name in _BINARY:
        return by_name
    try:
        with text.open_bytes(path) as file:
            first = text.decoded(file.readline(_LONGEST_FIRST_LINE)).strip()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    # LAMMPS' users name their files freely, so what a file says outranks its name.
    if first.startswith("ITEM:"):
        return "lammps-dump"
    if first.startswith("LAMMPS data file"):
        return "lammps-data"
    if first.isdecimal():
        return "extxyz"
    if by_name:
        return by_name
    if path.name.startswith("data."):
        return "lammps-data"
    raise InputError(f"the format of {path} is not clear: set format to one of {listing(FORMATS)}")
