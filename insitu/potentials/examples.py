"""`Example`: a frame with its energy and forces, and what reading and writing such files needs."""

import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.errors import InputError, require
from insitu.frame import Frame
from insitu.potentials.elements import atoms_of
from insitu.potentials.memory import available_memory
from insitu.storage import writing

_MEMORY_PER_BYTE = 10


class Example(NamedTuple):
    """A frame whose types are element symbols, in Å, with its energy in eV and forces in eV/Å."""

    frame: Frame
    energy: float
    forces: NDArray[np.float64]


class Source(NamedTuple):
    """What one path held. `reading` says how it was read, units included."""

    examples: list[Example]
    reading: str
    timestep: float | None = None  # fs per step, if the file says


def write_examples(path: Path, examples: Sequence[Example]) -> None:
    """Write extended XYZ in Å and eV."""
    frames = [atoms_of(example.frame) for example in examples]
    for atoms, example in zip(frames, examples, strict=True):
        atoms.info["energy"], atoms.arrays["forces"] = example.energy, example.forces
    write_structures(path, frames)


def write_structures(path: Path, structures: Iterable[Any]) -> None:
    """Write ASE atoms or Frames as extended XYZ."""
    frames = [atoms_of(each) if isinstance(each, Frame) else each for each in structures]
    with writing(path) as temporary:
        require("ase.io", extra="potentials").write(temporary, frames, format="extxyz")


def plain_text(path: Path) -> str:
    needed = path.stat().st_size * _MEMORY_PER_BYTE
    if needed > available_memory():
        raise InputError(
            f"reading {path.name} needs about {needed / 1e9:.3g} GB, and there are "
            f"{available_memory() / 1e9:.3g} GB: keep only every so many of its frames"
        )
    return path.read_text(encoding="utf-8-sig").strip() + "\n"


def ase_frames(text: str, format: str, **options: Any) -> list[Any]:
    if format == "extxyz":  # ASE takes a blank line between frames for the end of the file
        text = re.sub(r"\n\s*\n(?=[ \t]*\d+[ \t]*\n)", "\n", text)
    return require("ase.io", extra="potentials").read(io.StringIO(text), ":", format, **options)


def cell_vectors(cell: Any) -> NDArray[np.float64]:
    """A cell from 3 lengths or 9 components, as numbers or as text."""
    words = cell.replace(",", " ").split() if isinstance(cell, str) else np.ravel(cell)
    try:
        numbers = np.array(words, np.float64)
        return np.diag(numbers) if len(numbers) == 3 else numbers.reshape(3, 3)
    except ValueError:
        raise InputError(f"a cell is 3 lengths or 9 vector components, not {cell!r}") from None
