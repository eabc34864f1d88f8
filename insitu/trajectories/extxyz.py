"""Extended XYZ. ASE parses the comment line and NumPy the table.

ASE's whole reader is slower, and takes only chemical elements as species.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from insitu.errors import listing, require
from insitu.frame import Frame
from insitu.trajectories import text
from insitu.trajectories.cells import completed

_POSITIONS = ("pos", "pos 1", "pos 2")
_IMAGES = ("image", "image 1", "image 2")
_STEP_KEYS = ("step", "timestep")
_DEFAULT_PROPERTIES = "species:S:1:pos:R:3"
_MOST_COLUMNS = 10_000


class XyzReader(text.TextReader):
    """Reads frames with their particles in the file's order."""

    def header(self, first: str, next_line: Callable[[], str], index: int) -> text.Header:
        n_particles = text.particle_count(first)
        parse = require("ase.io.extxyz", extra="files").key_val_str_to_dict
        comment = next_line()
        keys = {key.lower(): value for key, value in parse(comment).items()} if comment else {}
        columns = _columns(str(keys.get("properties", _DEFAULT_PROPERTIES)))
        return text.Header(n_particles, len(columns), partial(_frame, index, keys, columns))


def xyz_text(frame: Frame, codes: NDArray[np.integer], labels: NDArray[np.str_]) -> str:
    """Return one frame of extended XYZ, with the phases as two more columns."""
    properties: dict[str, NDArray] = {}
    numbered = frame.types.dtype.kind in "iu"
    if frame.type_names or not numbered:
        properties["species:S:1"] = text.particle_names(frame)
    if numbered:
        properties["type:I:1"] = frame.types
    properties |= {"pos:R:3": frame.positions, "id:I:1": frame.ids}
    if frame.images is not None:
        properties["image:I:3"] = frame.images
    properties |= {"phase:I:1": codes, "structure_type:S:1": labels}
    columns = [column for values in properties.values() for column in np.atleast_2d(values.T)]
    flags = " ".join("T" if flag else "F" for flag in frame.periodic)
    return (
        f'{len(frame)}\nLattice="{text.spaced(frame.box)}" Origin="{text.spaced(frame.origin)}" '
        f'Properties={":".join(properties)} pbc="{flags}" step={frame.step}\n'
        + text.formatted_rows(columns)
    )


def _columns(properties: str) -> list[str]:
    fields = properties.lower().split(":")
    if len(fields) % 3 or not all(count.isdecimal() for count in fields[2::3]):
        raise ValueError(f"Properties should be name:kind:count triples, not {properties!r}")
    if sum(map(int, fields[2::3])) > _MOST_COLUMNS:
        raise ValueError(f"Properties lists more than the limit of {_MOST_COLUMNS} columns")
    columns = [
        f"{name} {i}" if i else name
        for name, count in zip(fields[::3], fields[2::3], strict=True)
        for i in range(int(count))
    ]
    if not set(_POSITIONS) <= set(columns):
        raise ValueError(f"Properties has no pos:R:3, only {listing(fields[::3])}")
    return columns


def _frame(index: int, keys: dict[str, Any], columns: list[str], rows: list[bytes]) -> Frame:
    type_columns = [name for name in ("type", "species", "z") if name in columns]
    wanted: dict[str, DTypeLike] = dict.fromkeys(("id", *_IMAGES), np.int64)
    wanted |= dict.fromkeys(_POSITIONS, np.float64)
    wanted |= {name: text.type_layout(rows, columns.index(name)) for name in type_columns}
    particles = text.table(rows, columns, wanted)
    positions = text.vectors(particles, _POSITIONS)
    types = text.plain(particles[type_columns[0]]) if type_columns else None
    type_names = None
    if types is not None and types.dtype.kind == "i" and wanted.get("species") is object:
        type_names = text.names_of(types, particles["species"])

    periodic = np.asarray(keys.get("pbc", True))
    if periodic.dtype.kind not in "bi":
        raise ValueError(f'pbc should be like "T T F", not {keys["pbc"]!r}')
    if "lattice" not in keys and periodic.any():
        raise ValueError(
            'the comment line gives no cell: add Lattice="ax ay az bx by bz cx cy cz", '
            'or pbc="F F F" for an isolated cluster'
        )
    lattice = np.asarray(keys.get("lattice", np.zeros(9)), dtype=np.float64)
    if lattice.size != 9:
        raise ValueError(f"Lattice should have 9 numbers, not {lattice.size}")
    # ASE returns a matrix whose columns are the vectors, but only for the usual spelling.
    box = lattice.T if lattice.ndim == 2 else lattice.reshape(3, 3)
    frame = Frame(
        positions,
        box,
        types,
        periodic=periodic.astype(bool),
        ids=text.plain(particles["id"]) if "id" in columns else None,
        images=text.vectors(particles, _IMAGES) if set(_IMAGES) <= set(columns) else None,
        step=next((keys[key] for key in _STEP_KEYS if key in keys), index),
        type_names=type_names,
        origin=keys.get("origin", (0, 0, 0)),
    )
    return completed(frame)
