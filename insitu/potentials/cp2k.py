"""The positions, forces and cells that a CP2K run leaves."""

import io
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from insitu.errors import InputError
from insitu.potentials.elements import frame_of
from insitu.potentials.examples import Example, Source, ase_frames, cell_vectors, plain_text
from insitu.potentials.units import ATOMIC, BOHR, HARTREE, METAL, Units

COMMENT = re.compile(r"\s*i\s*=\s*(\d+),(?:\s*time\s*=\s*(\S+),)?\s*E\s*=\s*(\S+)", re.I)


def read_output(path: Path, units: Units | None, cell: ArrayLike | None) -> Source:
    project, mark, rest = path.name.rpartition("-pos-")
    forces_file = path.with_name(f"{project}-frc-{rest}")
    if not mark or not forces_file.exists():
        raise InputError(
            "CP2K output needs both PROJECT-pos-1.xyz and PROJECT-frc-1.xyz; name the first"
        )
    if units not in (None, METAL, ATOMIC):
        raise InputError("CP2K output is read in CP2K's default units only")
    cells = _cells(path.with_name(f"{project}-{Path(rest).stem}.cell"), cell)
    positions, forces = _frames(path), _frames(forces_file)
    examples, times = [], []
    for step in (step for step in positions if step in forces):
        (atoms, time, energy), pulled = positions[step], forces[step][0]
        if len(atoms) != len(pulled) or (atoms.numbers != pulled.numbers).any():
            raise InputError(f"at step {step}, {forces_file.name} lists other atoms")
        if not isinstance(cells, np.ndarray) and step not in cells:
            raise InputError(f"the .cell file has no line for step {step}")
        atoms.cell, atoms.pbc = cells if isinstance(cells, np.ndarray) else cells[step], True
        force = pulled.positions * (HARTREE / BOHR)
        examples.append(Example(frame_of(atoms, step), energy * HARTREE, force))
        times.append(time)
    if len(examples) < len(positions):
        missing = len(positions) - len(examples)
        warnings.warn(f"{path}: {missing} frames have no forces and are left out", stacklevel=2)
    steps = examples[-1].frame.step - examples[0].frame.step if examples else 0
    timestep = (times[-1] - times[0]) / steps if steps else 0.0
    reading = "CP2K output, in its default Å, hartree and hartree/bohr"
    return Source(examples, reading, timestep or None)


def _frames(path: Path) -> dict[int, tuple[Any, float, float]]:
    """Atoms, time and energy by step. After a restart, the later frame of a step counts."""
    lines = [line.rstrip() for line in plain_text(path).splitlines() if line.strip()]
    # CP2K's columns have fixed widths, so a shorter last line was cut.
    whole = len(lines) - (len(lines) > 3 and len(lines[-1]) < len(lines[-2]) == len(lines[2]))
    whole -= whole % (int(lines[0]) + 2)
    if whole < len(lines):
        warnings.warn(f"{path}: the last frame is cut, and is left out", stacklevel=2)
    comments = [match for line in lines[:whole] if (match := COMMENT.match(line))]
    frames = ase_frames("\n".join([*lines[:whole], ""]), "extxyz", properties_parser=lambda _: {})
    return {
        int(comment[1]): (atoms, float(comment[2] or 0), float(comment[3]))
        for comment, atoms in zip(comments, frames, strict=True)
    }


def _cells(path: Path, cell: ArrayLike | None) -> NDArray | dict[int, NDArray]:
    if path.exists():
        rows = np.loadtxt(io.StringIO(plain_text(path)), ndmin=2)
        return {int(row[0]): row[2:11].reshape(3, 3) for row in rows}
    if cell is None:
        raise InputError(f"there is no {path.name}: give the cell in Å with cell (--cell)")
    return cell_vectors(cell)
