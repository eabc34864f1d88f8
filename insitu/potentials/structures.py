"""The structures and trajectories that the commands start from."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from insitu.errors import InputError, require
from insitu.potentials.elements import TypeMap, atoms_of
from insitu.potentials.examples import Example, ase_frames, cell_vectors, plain_text
from insitu.potentials.recording import recorded_timestep
from insitu.potentials.sources import holds_examples, read_source
from insitu.trajectories import read
from insitu.trajectories.formats import SUFFIXES

TRAJECTORY = "trajectory.gsd"


class Frames(NamedTuple):
    """A trajectory, with what its file says about it."""

    frames: Any  # a sequence of Frames
    timestep: float | None  # fs per step
    examples: list[Example]  # the same frames, if they have energies and forces


def read_frames(
    path: str | os.PathLike[str], *, units: str | None = None, cell: Any = None, types: Any = None
) -> Frames:
    """Open a run's folder, reference data, or any file in Å that `insitu.read` takes."""
    path = Path(path).expanduser()
    if (path / TRAJECTORY).is_file():
        path /= TRAJECTORY
    if holds_examples(path):
        source = read_source(path, units=units, cell=cell, types=types)
        return Frames([e.frame for e in source.examples], source.timestep, source.examples)
    if units is not None:
        raise InputError(f"{path} is read in Å; units are only for data with energies and forces")
    return Frames(read(path), recorded_timestep(path), [])


def read_structure(
    path: str | os.PathLike[str],
    *,
    units: str | None = None,
    cell: Any = None,
    types: TypeMap = None,
) -> Any:
    """The last frame of a file, as ASE atoms in Å. `cell` makes a bare XYZ file periodic."""
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist")
    is_xyz = SUFFIXES.get(path.suffix.lower()) == "extxyz"
    if holds_examples(path) or path.is_dir() or (path.suffix.lower() in SUFFIXES and not is_xyz):
        return atoms_of(read_frames(path, units=units, cell=cell, types=types).frames[-1], types)
    if units is not None:
        raise InputError(f"{path} is read in Å; units are only for data with energies and forces")
    try:
        reader = require("ase.io", extra="potentials").read
        atoms = ase_frames(plain_text(path), "extxyz")[-1] if is_xyz else reader(str(path))
    except Exception as error:  # each of ASE's formats has errors of its own
        raise InputError(f"{path} cannot be read as a structure: {error!r}") from None
    if cell is not None:
        atoms.cell, atoms.pbc = cell_vectors(cell), True
    return atoms
