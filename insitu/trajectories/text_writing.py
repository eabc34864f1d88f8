"""Labelled frames as extended XYZ and as LAMMPS dumps."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from insitu.frame import Frame
from insitu.trajectories.columns import IMAGES, POSITIONS
from insitu.trajectories.lammps_dump import overhang


def xyz_text(frame: Frame, codes: NDArray, labels: NDArray, values: Mapping[str, NDArray]) -> str:
    """Return one frame of extended XYZ, with the phases as two more columns."""
    properties: dict[str, NDArray] = {}
    numbered = frame.types.dtype.kind in "iu"
    if frame.type_names or not numbered:
        properties["species:S:1"] = _particle_names(frame)
    if numbered:
        properties["type:I:1"] = frame.types
    properties |= {"pos:R:3": frame.positions, "id:I:1": frame.ids}
    if frame.images is not None:
        properties["image:I:3"] = frame.images
    properties |= {"phase:I:1": codes, "structure_type:S:1": labels}
    for name, column in _further(values).items():
        properties[f"{name}:{'R' if column.dtype.kind == 'f' else 'I'}:1"] = column
    columns = [column for each in properties.values() for column in np.atleast_2d(each.T)]
    flags = " ".join("T" if flag else "F" for flag in frame.periodic)
    return (
        f'{len(frame)}\nLattice="{_spaced(frame.box)}" Origin="{_spaced(frame.origin)}" '
        f'Properties={":".join(properties)} pbc="{flags}" step={frame.step}'
        + ("\n" if frame.identified else " identified=F\n")
        + _formatted_rows(columns)
    )


def dump_text(frame: Frame, codes: NDArray, labels: NDArray, values: Mapping[str, NDArray]) -> str:
    """Return one frame of a dump, with the phases as two more columns."""
    numbered = frame.types.dtype.kind in "iu"
    columns = {"id": frame.ids} if frame.identified else {}
    columns["type"] = frame.types if numbered else _particle_names(frame)
    if frame.type_names:
        columns["element"] = _particle_names(frame)
    columns |= zip(POSITIONS, frame.positions.T, strict=True)
    if frame.images is not None:
        columns |= zip(IMAGES, frame.images.T, strict=True)
    columns |= {"phase": codes, "structuretype": labels} | _further(values)
    return (
        f"ITEM: TIMESTEP\n{frame.step}\nITEM: NUMBER OF ATOMS\n{len(frame)}\n{_cell_text(frame)}"
        f"ITEM: ATOMS {' '.join(columns)}\n{_formatted_rows(list(columns.values()))}"
    )


def _cell_text(frame: Frame) -> str:
    boundaries = " ".join("pp" if flag else "ff" for flag in frame.periodic)
    lengths = np.diag(frame.box)
    if np.triu(frame.box, 1).any() or (lengths <= 0).any():
        kind, numbers = "abc origin", np.column_stack([frame.box, frame.origin])
    else:
        tilts = frame.box[np.tril_indices(3, -1)]
        bounds = np.column_stack([frame.origin, frame.origin + lengths]) + overhang(*tilts)
        kind, numbers = "xy xz yz", np.column_stack([bounds, tilts])
    return f"ITEM: BOX BOUNDS {kind} {boundaries}\n" + "".join(
        _spaced(row) + "\n" for row in numbers
    )


def _further(values: Mapping[str, NDArray]) -> dict[str, NDArray]:
    """Return one column of numbers for each component, under a name that is one word."""
    return {
        re.sub(r"\W", "_", name) + f"_{i}" * (array.ndim > 1): column
        for name, array in values.items()
        for i, column in enumerate(np.atleast_2d(array.T))
    }


def _particle_names(frame: Frame) -> NDArray[np.str_]:
    """Return each particle's type as text: its name if it has one, or else its number."""
    types, rows = np.unique(frame.types, return_inverse=True)
    names = [frame.type_names.get(each, str(each)) for each in types.tolist()]
    return single_words(np.array(names, str))[rows]


def single_words(names: NDArray[np.str_]) -> NDArray[np.str_]:
    """Make each name fill exactly one column."""
    return np.array(["_".join(name.split()) or "_" for name in names], str)


def _formatted_rows(columns: Sequence[NDArray]) -> str:
    """Write columns side by side."""
    pattern = " ".join("%.10g" if column.dtype.kind == "f" else "%s" for column in columns) + "\n"
    return "".join(map(pattern.__mod__, zip(*(each.tolist() for each in columns), strict=True)))


def _spaced(numbers: NDArray) -> str:
    """Write numbers on one line, exactly."""
    return " ".join(map(repr, numbers.ravel().tolist()))
