"""Frames and thermodynamics, read from a `lammps` object."""

import ctypes
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import lammps
import numpy as np
from numpy.typing import NDArray

from insitu.analyzer.beginning import NO_2D
from insitu.analyzer.state import Engine
from insitu.compute.ranks import ALONE, Ranks
from insitu.engines.molecules import count_connected
from insitu.errors import InputError, require
from insitu.frame import Frame
from insitu.names import BEAD_TYPES
from insitu.series.steady import Units

OLDEST = 20230802

_TYPE_LABEL = re.compile(r"[A-Za-z][\w+\-]*", re.ASCII)  # nothing that a formula would interpret
_FORMULA = "insitu_formula"
_GLOBAL, _SCALAR, _VECTOR = lammps.LMP_STYLE_GLOBAL, lammps.LMP_TYPE_SCALAR, lammps.LMP_TYPE_VECTOR


def do(lmp: Any, *commands: str) -> None:
    """Give commands of our own, past whatever watches the user's."""
    for command in commands:
        lammps.lammps.command(lmp, command)


def set_string(lmp: Any, variable: str, value: object) -> None:
    """The one kind of variable that can be set during a run in every release."""
    getattr(lmp, "set_string_variable", lmp.set_variable)(variable, str(value))


def evaluate(lmp: Any, formula: str) -> float:
    """The value of an equal-style formula. Not during a run."""
    do(lmp, f"variable {_FORMULA} equal {formula}")
    try:
        return lmp.extract_variable(_FORMULA)
    finally:
        do(lmp, f"variable {_FORMULA} delete")


@contextmanager
def errors_hidden(lmp: Any) -> Iterator[None]:
    """Keep the errors that we expect out of the user's log, in the releases that can."""
    show = getattr(lmp.lib, "lammps_set_show_error", lambda *_: 0)  # the method drops the old value
    was_showing = show(lmp.lmp, 0)
    try:
        yield
    finally:
        show(lmp.lmp, was_showing)


def ranks_of(lmp: Any) -> Ranks:
    if lmp.extract_setting("world_size") == 1:
        return ALONE
    require("mpi4py.MPI", extra="mpi")
    return Ranks(lmp.get_mpi_comm().Dup())  # our messages never meet the engine's


def require_supported(lmp: Any) -> None:
    if (version := lmp.version()) < OLDEST:
        raise InputError(f"insitu needs LAMMPS {OLDEST} or later, but this is {version}")
    if lmp.extract_setting("dimension") == 2:
        raise InputError(NO_2D)


def describe_engine(lmp: Any, ranks: Ranks) -> Engine:
    return Engine("lammps", {"lammps": str(lmp.version())}, units(lmp), ranks)


def units(lmp: Any) -> Units:
    name, boltzmann, nktv2p = map(lmp.extract_global, ("units", "boltz", "nktv2p"))
    return Units(name, boltzmann, 1 / nktv2p)


def type_labels(lmp: Any, candidates: Iterable[object]) -> dict[int, str]:
    """Which of some names are type labels. LAMMPS does not list them."""
    asked = [name for name in map(str, candidates) if _TYPE_LABEL.fullmatch(name)]
    names = [*BEAD_TYPES, *asked]
    if hasattr(lmp, "set_show_error"):
        try:
            with errors_hidden(lmp):
                labels = [name for name in names if lmp.eval(f"is_typelabel(atom,{name})")]
        except Exception:  # the only way to learn that there is no label map
            labels = []
    elif asked or lmp.extract_setting("ntypes") > 1:
        do(lmp, f"labelmap write {os.devnull}")  # makes an empty one: here an error may be fatal
        labels = [name for name in names if evaluate(lmp, f"is_typelabel(atom,{name})")]
    else:
        labels = []
    return {int(evaluate(lmp, f"label2type(atom,{name})")): name for name in labels}


def read_state(lmp: Any) -> tuple[float, float, float]:
    """The temperature, pressure and total energy, on a step for which they were tallied."""
    # Computes give totals, whereas thermo keywords are per atom in reduced units.
    temperature = lmp.extract_compute("thermo_temp", _GLOBAL, _SCALAR)
    pressure = lmp.extract_compute("thermo_press", _GLOBAL, _SCALAR)
    twice_kinetic = sum(lmp.extract_compute("thermo_temp", _GLOBAL, _VECTOR)[:3])
    energy = lmp.extract_compute("thermo_pe", _GLOBAL, _SCALAR) + twice_kinetic / 2
    return temperature, pressure, energy


def is_moving(lmp: Any, ranks: Ranks) -> bool:
    return any(ranks.from_all(_owned(lmp, "v", lmp.extract_setting("nlocal"), float).any()))


def _owned(lmp: Any, name: str, count: int, dtype: Any) -> NDArray:
    """A copy of the owned atoms' rows: the engine's arrays go on with ghosts, and change."""
    shape = (count, 3) if name in ("x", "v") else (count,)
    if not count:
        return np.empty(shape, dtype)
    pointer = lmp.extract_atom(name)  # `lmp.numpy` takes several times as long as the copying
    first = pointer[0] if shape[1:] else pointer
    rows = np.empty(shape, first._type_._type_)
    ctypes.memmove(rows.ctypes.data, first, rows.nbytes)
    return rows.astype(dtype, copy=False)


def engines_message(error: Exception) -> str | None:
    """What LAMMPS said, if the error is its own."""
    # LAMMPS's module cannot decode its own message if that quotes a line with, say, an accent.
    if isinstance(error, UnicodeDecodeError) and error.object.startswith(b"ERROR"):
        return error.object.decode(errors="replace")
    return str(error) if type(error).__name__ in ("Exception", "MPIAbortException") else None


def read_cell(lmp: Any) -> dict[str, Any]:
    """The arguments of a `Frame` that describe the box."""
    low, high, xy, yz, xz, periodic, _ = lmp.extract_box()
    x, y, z = (top - bottom for top, bottom in zip(high, low, strict=True))
    return {"box": [[x, 0, 0], [xy, y, 0], [xz, yz, z]], "periodic": periodic, "origin": low}


def read_frame(lmp: Any, type_names: dict[int, str], *, has_images: bool = True) -> Frame:
    count = lmp.extract_setting("nlocal")
    bits, most = lmp.extract_setting("IMGBITS"), lmp.extract_setting("IMGMAX")
    packed, images = _owned(lmp, "image", count, np.int64), np.empty((count, 3), np.int32)
    for axis in range(3):
        images[:, axis] = (packed >> bits * axis & 2 * most - 1) - most
    return Frame(
        _owned(lmp, "x", count, float),
        types=_owned(lmp, "type", count, np.int32),
        ids=_owned(lmp, "id", count, np.int64),
        images=images if has_images else None,
        step=lmp.extract_global("ntimestep"),
        type_names=type_names,
        **read_cell(lmp),
    )


def count_molecules(lmp: Any, ranks: Ranks, *, has_bodies: bool) -> int:
    """Atoms that share a molecule ID count once, if bonds or rigid bodies hold any together.

    LAMMPS itself needs no IDs for bonds, so a data file may give all atoms the same one, or none.
    """
    atoms, bonds = lmp.get_natoms(), lmp.extract_global("nbonds")
    if not (lmp.extract_setting("molecule_flag") and (has_bodies or bonds)):
        return atoms
    count = _count_molecule_ids(lmp, ranks)
    if has_bodies or atoms - bonds <= count <= atoms - min(bonds, atoms) / 2:
        return count
    links = lmp.numpy.gather_bonds()[:, 1:]
    return ranks.from_root(count_connected(links, atoms) if ranks.is_root else 0)


def _count_molecule_ids(lmp: Any, ranks: Ranks) -> int:
    ids = _owned(lmp, "molecule", lmp.extract_setting("nlocal"), np.int64)
    distinct = np.unique(ids[ids > 0])
    if ranks.size > 1:  # each ID is counted by one rank
        owners = distinct % ranks.size
        counts = np.bincount(owners, minlength=ranks.size)
        incoming = ranks.swap_counts(counts)
        received = np.empty(incoming.sum(), np.int64)
        ranks.swap(distinct[np.argsort(owners)], counts, received, incoming)
        distinct = np.unique(received)
    return int(ranks.total(np.array([len(distinct) + np.count_nonzero(ids <= 0)]))[0])
