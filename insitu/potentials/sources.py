"""`read_source`: reference data, from the files that ab initio codes leave."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from insitu.errors import InputError, listing, require
from insitu.frame import Frame
from insitu.potentials import cp2k
from insitu.potentials.elements import atomic_number, frame_of, symbols_of
from insitu.potentials.examples import Example, Source, ase_frames, plain_text
from insitu.potentials.pairs import pairs_within
from insitu.potentials.units import METAL, Units, parse_units

_N2P2_START = re.compile(r"^[ \t]*begin\b", re.I | re.M)
_USUAL_BONDS = (0.62, 1.75)  # over the sum of covalent radii; a bohr is 0.53 Å
_LONGEST_BOND = 6.0
_FIRST_BYTES = 1 << 16
_ENERGY_KEYS = ("energy", "ref_energy", "dft_energy", "totenergy")
_FORCE_KEYS = ("forces", "force", "ref_forces", "dft_forces")


def read_source(
    path: str | os.PathLike[str],
    *,
    units: str | None = None,
    cell: ArrayLike | None = None,
    types: Sequence[str] | str | None = None,
) -> Source:
    """Read CP2K output, an n2p2 input.data, extended XYZ or DeePMD folders.

    Args:
        path: the file; for CP2K its -pos- file or folder; for DeePMD a system or a folder of them.
        units: such as "bohr,hartree". Needed for n2p2, whose files record none.
        cell: 3 lengths or 9 vector components in Å, for CP2K output without a .cell file.
        types: the elements of DeePMD's types 0, 1, ..., if there is no type_map.raw.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist")
    given = None if units is None else parse_units(units)
    try:
        source = _read(path, given, cell, types)
        for number, example in enumerate(source.examples, 1):
            _check(example, number)
        if source.examples:
            _doubt_lengths(source.examples[0].frame, path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, ValueError, LookupError, RuntimeError, EOFError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    if not source.examples:
        raise InputError(f"{path} holds no frames")
    how = source.reading if units is None else f"{source.reading.partition(',')[0]}, in {units}"
    return source._replace(reading=f"{path}: {len(source.examples)} frames of {how}")


def holds_examples(path: Path) -> bool:
    """Whether a path looks like data with energies and forces, rather than bare positions."""
    if not path.is_file():
        return path.is_dir()
    if path.suffix.lower() not in ("", ".data", ".xyz", ".extxyz"):
        return False
    head = _head(path)
    is_extxyz = re.match(r"\d+\s*\n(?=.*energy\s*=).*forces?:R:3", head, re.I)
    return bool(
        is_extxyz or _N2P2_START.search(head) or cp2k.COMMENT.match(head.partition("\n")[2])
    )


def _head(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(_FIRST_BYTES).lstrip()


def _read(path: Path, units: Units | None, cell: ArrayLike | None, types: Any) -> Source:
    if path.is_dir():
        if systems := sorted(file.parent for file in path.rglob("type.raw")):
            examples = [e for system in systems for e in _deepmd(system, units or METAL, types)]
            return Source(examples, "DeePMD data, in that format's Å and eV")
        files = sorted(path.glob("*-pos-*.xyz")) or sorted(path.glob("input.data"))
        if len(files) != 1:
            raise InputError(
                f"name the files to read, from {listing(file.name for file in files)}"
                if files
                else "the folder has no type.raw (DeePMD), *-pos-*.xyz (CP2K) or input.data (n2p2)"
            )
        path = files[0]
    head = _head(path)
    if not head:
        raise InputError("the file is empty")
    if _N2P2_START.search(head):
        if units is None:
            raise InputError(
                "n2p2 data records no units: give them with units (--units), such as "
                "bohr,hartree or angstrom,eV"
            )
        return Source(list(_n2p2(path, units)), "n2p2 data")
    if not re.match(r"\d+\s*\n", head):
        raise InputError("this is not CP2K output, n2p2 data or extended XYZ")
    if cp2k.COMMENT.match(head.partition("\n")[2]):
        return cp2k.read_output(path, units, cell)
    frames = ase_frames(plain_text(path), "extxyz")
    examples = [_labelled(atoms, i, units or METAL) for i, atoms in enumerate(frames)]
    return Source(examples, "extended XYZ, in that format's usual Å and eV")


def _scaled(frame: Frame, energy: float, forces: NDArray, units: Units) -> Example:
    frame.positions, frame.box = frame.positions * units.length, frame.box * units.length
    forces = np.asarray(forces, np.float64) * (units.energy / units.length)
    return Example(frame, float(energy) * units.energy, forces)


def _labelled(atoms: Any, step: int, units: Units) -> Example:
    fields = {**atoms.info, **atoms.arrays, **(atoms.calc.results if atoms.calc else {})}
    fields = {key.lower(): value for key, value in fields.items()}
    found = []
    for keys in (_ENERGY_KEYS, _FORCE_KEYS):
        present = [key for key in keys if key in fields]
        if len(present) != 1:
            raise InputError(f"each frame needs one of {listing(keys)}; one has {listing(fields)}")
        found.append(fields[present[0]])
    return _scaled(frame_of(atoms, step), found[0], found[1], units)


def _n2p2(path: Path, units: Units) -> Iterator[Example]:
    as_written = require("ase.io.runner.runneratoms", extra="potentials").Units.ASE
    text = re.sub(r"^[ \t]*(comment|c |#).*", "", plain_text(path), flags=re.I | re.M)
    text = re.sub(r"^\s*([a-z]+)", lambda word: word[1].lower(), text, flags=re.I | re.M)
    text = re.sub(r"^begin.*", "begin", text, flags=re.M)  # n2p2 may add set=train
    marks = [len(re.findall(rf"^{mark}\b", text, re.M)) for mark in ("begin", "energy", "end")]
    if len(set(marks)) > 1:
        raise InputError("it has {} begin, {} energy and {} end lines: is it cut?".format(*marks))
    for index, atoms in enumerate(ase_frames(text, "runnerdata", input_units=as_written)):
        yield _labelled(atoms, index, units)


def _deepmd(system: Path, units: Units, types: Any) -> Iterator[Example]:
    numbers = np.array(plain_text(system / "type.raw").split(), int)
    if (system / "type_map.raw").exists():
        types = plain_text(system / "type_map.raw")
    for part in sorted(system.glob("set.*")) or [system]:
        if (part / "real_atom_types.npy").exists():
            raise InputError("DeePMD's mixed-type format is not supported")

        def table(name: str, *shape: int, part: Path = part) -> NDArray:
            values = (
                np.loadtxt(part / f"{name}.raw")
                if part == system
                else np.load(part / f"{name}.npy")
            )
            return values.astype(np.float64).reshape(-1, *shape)

        periodic = not (system / "nopbc").exists()
        positions, forces = table("coord", len(numbers), 3), table("force", len(numbers), 3)
        boxes = table("box", 3, 3) if periodic else np.zeros((len(positions), 3, 3))
        symbols = symbols_of(Frame(positions[0], boxes[0], numbers + 1), types)
        for own, box, energy, force in zip(positions, boxes, table("energy"), forces, strict=True):
            yield _scaled(Frame(own, box, symbols, periodic=periodic), energy, force, units)


def _check(example: Example, number: int) -> None:
    frame, energy, forces = example
    if not len(frame) or forces.shape != (len(frame), 3):
        raise InputError(f"frame {number} needs at least one atom, and a force for each")
    parts: dict[str, Any] = {"a position": frame.positions, "an energy": energy, "a force": forces}
    for name, values in parts.items():
        if not np.isfinite(values).all():
            raise InputError(f"frame {number} has {name} that is not finite")
    for symbol in np.unique(frame.types).tolist():
        atomic_number(symbol)


def _doubt_lengths(frame: Frame, path: Path) -> None:
    """Warn if the atoms' spacing suggests that bohr and Å were mixed up."""
    numbers = [atomic_number(symbol) for symbol in frame.types.tolist()]
    radii = require("ase.data", extra="potentials").covalent_radii[numbers]
    nearest = np.full(len(frame), np.inf)
    for first, second, vectors in pairs_within(frame, _LONGEST_BOND):
        np.minimum.at(
            nearest, first, np.linalg.norm(vectors, axis=1) / (radii[first] + radii[second])
        )
    usual = np.median(nearest)
    if np.isfinite(usual) and not _USUAL_BONDS[0] < usual < _USUAL_BONDS[1]:
        message = f"{path}: bonds are {usual:.2f} times their usual length; are the units right?"
        warnings.warn(message, stacklevel=3)
