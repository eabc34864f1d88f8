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

FIXING = ("FixAtoms", "FixCartesian", "FixScaled")
_MEMORY_PER_BYTE = 10


class Example(NamedTuple):
    """A frame whose types are element symbols, in Å, with its energy in eV and forces in eV/Å.

    Attributes:
        forces: NaN where one is not known, as on an atom that was held still.
        stress: 3 x 3 in eV/Å³, if known. As in ASE, it is positive under tension and has no
            kinetic part.

    Example:
        >>> dimer = insitu.Frame([[0, 0, 0], [0, 0, 0.74]], [9, 9, 9], ["H", "H"])
        >>> example = insitu.potentials.Example(dimer, energy=-31.7, forces=np.zeros((2, 3)))
    """

    frame: Frame
    energy: float
    forces: NDArray[np.float64]
    stress: NDArray[np.float64] | None = None


class ReferenceData(NamedTuple):
    """What one path held. `reading` says how it was read, units included."""

    examples: list[Example]
    reading: str
    timestep: float | None = None  # fs per step, if the file says


def held_still(atoms: Any) -> NDArray[np.bool_]:
    """(atoms, 3): the coordinates that the constraints of ASE atoms fix."""
    free = np.ones((len(atoms), 3))
    for constraint in atoms.constraints:
        if type(constraint).__name__ in FIXING:
            constraint.adjust_forces(atoms, free)
    return np.abs(free) < 1e-9


def atoms_with_labels(example: Example) -> Any:
    """ASE atoms, as extended XYZ holds an example. Those without a force are fixed."""
    atoms, unknown = atoms_of(example.frame), np.isnan(example.forces).any(axis=1)
    atoms.info["energy"] = example.energy
    atoms.arrays["forces"] = np.where(unknown[:, None], 0, example.forces)
    if example.stress is not None:
        atoms.info["stress"] = example.stress
    if unknown.any():
        atoms.set_constraint(require("ase.constraints", extra="potentials").FixAtoms(mask=unknown))
    return atoms


def write_examples(path: Path, examples: Sequence[Example]) -> None:
    """Write extended XYZ in Å and eV."""
    write_structures(path, map(atoms_with_labels, examples))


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


def _flattened(matrix: re.Match[str]) -> str:
    return '"{}"'.format(re.sub(r"[][,]", " ", matrix[0]))


def ase_frames(text: str, format: str, **options: Any) -> list[Any]:
    if format == "extxyz":  # ASE takes a blank line between frames for the end of the file
        text = re.sub(r"\n\s*\n(?=[ \t]*\d+[ \t]*\n)", "\n", text)
        text = re.sub(r"(?<==)\[\s*\[[^=]*?\]\s*\]", _flattened, text)
        # It also wants nine numbers under these keys, unless they are in capitals.
        text = re.sub(r"(?<!\S)(stress|virial)(?=\s*=)", lambda key: key[0].upper(), text)
    return require("ase.io", extra="potentials").read(io.StringIO(text), ":", format, **options)
