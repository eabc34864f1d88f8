"""LAMMPS data files, through ASE."""

import io
import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from insitu.errors import require
from insitu.frame import Frame
from insitu.trajectories import text
from insitu.trajectories.reader import Reader

_LOWER_BOUND = r"^\s*(\S+)\s+\S+\s+{0}lo\s+{0}hi"
_TYPE_LABELS = re.compile(
    r"^\s*Atom Type Labels.*\n\s*\n((?:[ \t]*\d+[ \t]+\S.*\n)+)", re.MULTILINE
)
_ATOMS_SECTION = re.compile(r"^[ \t]*Atoms\b.*\n", re.MULTILINE)
_NEXT_SECTION = re.compile(r"^[ \t]*[A-Z]", re.MULTILINE)
_MASSES = re.compile(r"^[ \t]*Masses\b.*\n\s*\n(?:[ \t]*\S.*\n)+", re.MULTILINE)
_STEP = re.compile(r"timestep = (\d+)")


class DataReader(Reader):
    """Reads the one frame of a data file. The file does not say which directions are periodic."""

    def count(self) -> int:
        return 1

    def frames(self, indices: range) -> Iterator[tuple[Frame, float]]:
        for index, share in self.existing(indices):
            try:
                with self.naming_frame(index), text.open_bytes(self.path) as file:
                    frame = _frame(file.read())
            except EOFError as cut:
                self.report_cut(index, f" ({cut})")
            else:
                yield frame, share


def _frame(raw: bytes) -> Frame:
    content = text.decoded(raw)
    if not (title := _ATOMS_SECTION.search(content, content.find("\n") + 1)):
        raise ValueError("there is no Atoms section")
    # ASE fails on type labels in Bonds and Masses, and without Masses keeps the type numbers.
    if following := _NEXT_SECTION.search(content, title.end()):
        needed = content[: following.start()]
    else:
        if not text.ends_whole(content[title.end() :].encode().splitlines(keepends=True)):
            text.require_newline(raw)
        needed = content
    needed = _MASSES.sub("", needed)
    read = require("ase.io.lammpsdata", extra="files").read_lammps_data
    labels = _TYPE_LABELS.search(needed)
    rows = (line.split() for line in labels[1].splitlines()) if labels else ()
    names = {int(row[0]): row[1] for row in rows}
    # Without a table, ASE turns labels that are elements into atomic numbers.
    options = {"sort_by_id": False, "Z_of_type": {number: number for number in names}}
    try:
        wrapped = read(io.StringIO(needed), read_image_flags=False, **options)
        unwrapped = read(io.StringIO(needed), read_image_flags=True, **options)
    except StopIteration:
        raise ValueError("the Atoms section has fewer lines than the header has atoms") from None
    if not len(wrapped):
        raise ValueError("the header declares no atoms")
    box = wrapped.cell.array
    shifts = (unwrapped.positions - wrapped.positions) @ np.linalg.inv(box)
    step = _STEP.search(wrapped.info["comment"])
    return Frame(
        wrapped.positions,
        box,
        wrapped.numbers,
        ids=wrapped.arrays["id"],
        images=np.rint(shifts).astype(np.int64),
        step=int(step[1]) if step else 0,
        type_names=names,
        origin=wrapped.get_celldisp().ravel() + _lower_bounds(needed),
    ).select(np.argsort(wrapped.arrays["id"]))


def _lower_bounds(content: str) -> NDArray[np.float64]:
    """Return xlo, ylo and zlo, which ASE drops."""
    found = [re.search(_LOWER_BOUND.format(axis), content, re.MULTILINE) for axis in "xyz"]
    if not all(found) and "avec" not in content:
        raise ValueError("the header needs xlo xhi, ylo yhi and zlo zhi, or avec, bvec and cvec")
    return np.array([float(match[1]) if match else 0.0 for match in found])
