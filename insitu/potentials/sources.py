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
from insitu.potentials.elements import atomic_number, symbols_of
from insitu.potentials.examples import Example, ReferenceData, ase_frames, plain_text
from insitu.potentials.labels import Keys, labelled, scaled
from insitu.potentials.pairs import nearest_over_bond
from insitu.potentials.units import GPA, METAL, FileUnits, parse_units

_N2P2_START = re.compile(r"^[ \t]*begin\b", re.I | re.M)
_USUAL_BONDS = (0.62, 1.75)  # over the sum of covalent radii; a bohr is 0.53 Å
_FIRST_BYTES = 1 << 16
_LARGEST_STRESS = 2000 * GPA  # more is a number in kbar or GPa
_IN_A_FOLDER = ("*-pos-*.xyz", "input.data", "vasprun.xml*", "OUTCAR*")


def read_source(
    path: str | os.PathLike[str],
    *,
    units: str | None = None,
    cell: ArrayLike | None = None,
    types: Sequence[str] | str | None = None,
    energy_key: str | None = None,
    forces_key: str | None = None,
    stress_key: str | None = None,
) -> ReferenceData:
    """Read CP2K or VASP output, an n2p2 input.data, extended XYZ or DeePMD folders.

    Args:
        path: the file; for CP2K its -pos- file or folder; for DeePMD a system or a folder of them.
        units: such as "bohr,hartree". Needed for n2p2, whose files record none.
        cell: 3 lengths or 9 vector components in Å, for CP2K output without a .cell file.
        types: the elements of DeePMD's types 0, 1, ..., if there is no type_map.raw.
        energy_key, forces_key, stress_key: the names of the labels in extended XYZ, if they are
            unusual or there are several. A `stress_key` of "none" reads no stresses.

    Example:
        >>> examples = insitu.potentials.read_source("water.xyz").examples
        >>> examples[0].forces.shape
        (3, 3)
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist")
    given = None if units is None else parse_units(units)
    try:
        source = _read(path, given, cell, types, Keys(energy_key, forces_key, stress_key))
        if stress_key and stress_key.lower() == "none":
            source = source._replace(examples=[e._replace(stress=None) for e in source.examples])
        elif stress_key and all(example.stress is None for example in source.examples):
            raise InputError(f"no frame has {stress_key}")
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
    stresses = sum(example.stress is not None for example in source.examples)
    how += f"; {stresses or 'none'} with a stress"
    return source._replace(reading=f"{path}: {len(source.examples)} frames of {how}")


def holds_examples(path: Path) -> bool:
    """Whether a path looks like data with energies and forces, rather than bare positions."""
    if not path.is_file():
        return path.is_dir()
    if ase_format(path) in ("vasp-xml", "vasp-out"):
        return True
    if path.suffix.lower() not in ("", ".data", ".xyz", ".extxyz"):
        return False
    head = _head(path)
    is_extxyz = re.search(r"^(?=.*energy\s*=).*forces?:R:3", head, re.I | re.M)
    return bool(
        is_extxyz or _N2P2_START.search(head) or cp2k.COMMENT.match(head.partition("\n")[2])
    )


def is_extended_xyz(path: Path) -> bool:
    return bool(re.match(r"\d+\s*\n.*properties\s*=", _head(path), re.I))


def _head(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(_FIRST_BYTES).lstrip()


def _read(
    path: Path, units: FileUnits | None, cell: ArrayLike | None, types: Any, keys: Keys
) -> ReferenceData:
    if path.is_dir():
        if systems := sorted(file.parent for file in path.rglob("type.raw")):
            examples = [e for system in systems for e in _deepmd(system, units or METAL, types)]
            return ReferenceData(examples, "DeePMD data, in that format's Å and eV")
        files = next(filter(None, (sorted(path.glob(name)) for name in _IN_A_FOLDER)), [])
        if len(files) != 1:
            raise InputError(
                f"name the files to read, from {listing(file.name for file in files)}"
                if files
                else f"the folder has none of type.raw, {listing(_IN_A_FOLDER)}"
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
        return ReferenceData(list(_n2p2(path, units)), "n2p2 data")
    if not re.match(r"\d+\s*\n", head):
        return _through_ase(path, units)
    if cp2k.COMMENT.match(head.partition("\n")[2]):
        return cp2k.read_output(path, units, cell)
    frames = ase_frames(plain_text(path), "extxyz")
    examples = [labelled(atoms, i, units, keys) for i, atoms in enumerate(frames)]
    declared = [f"{key}={value}" for key, value in frames[0].info.items() if "unit" in key.lower()]
    how = f"as it declares: {listing(declared)}" if declared else "in that format's usual Å and eV"
    return ReferenceData(examples, f"extended XYZ, {how}")


def _through_ase(path: Path, units: FileUnits | None) -> ReferenceData:
    """The output of VASP, and of the other codes that ASE reads."""
    format = ase_format(path)
    if format is None:
        raise InputError(
            "this is not CP2K output, n2p2 data, extended XYZ, or output that ASE knows"
        )
    if units not in (None, METAL):
        raise InputError(f"the {format} format has units of its own")
    try:
        frames = require("ase.io", extra="potentials").read(
            str(path), ":", format, do_not_split_by_at_sign=True
        )
    except Exception as error:  # each of ASE's formats has errors of its own
        raise InputError(f"it cannot be read as {format}: {error!r}") from None
    for results in (atoms.calc.results for atoms in frames if atoms.calc):
        if results.get("free_energy") is not None:  # the forces are the gradient of that one
            results["energy"] = results["free_energy"]
    examples = [labelled(atoms, i, None, Keys()) for i, atoms in enumerate(frames)]
    return ReferenceData(examples, f"{format}, through ASE")


def ase_format(path: Path) -> str | None:
    """ASE's name for the format of a file that may hold energies and forces."""
    formats = require("ase.io.formats", extra="potentials")
    try:
        format = formats.filetype(str(path), guess=False)
    except formats.UnknownFileTypeError:
        return None
    return format if format in ("traj", "db") or re.search(r"-(out|output|xml)$", format) else None


def _n2p2(path: Path, units: FileUnits) -> Iterator[Example]:
    as_written = require("ase.io.runner.runneratoms", extra="potentials").Units.ASE
    text = re.sub(r"^[ \t]*(comment|c |#).*", "", plain_text(path), flags=re.I | re.M)
    text = re.sub(r"^\s*([a-z]+)", lambda word: word[1].lower(), text, flags=re.I | re.M)
    text = re.sub(r"^begin.*", "begin", text, flags=re.M)  # n2p2 may add set=train
    marks = [len(re.findall(rf"^{mark}\b", text, re.M)) for mark in ("begin", "energy", "end")]
    if len(set(marks)) > 1:
        raise InputError("it has {} begin, {} energy and {} end lines: is it cut?".format(*marks))
    for index, atoms in enumerate(ase_frames(text, "runnerdata", input_units=as_written)):
        yield labelled(atoms, index, units, Keys())


def _deepmd(system: Path, units: FileUnits, types: Any) -> Iterator[Example]:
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
        stresses = np.zeros_like(boxes)
        if periodic and (part / ("virial.raw" if part == system else "virial.npy")).exists():
            stresses = table("virial", 3, 3) / -np.abs(np.linalg.det(boxes))[:, None, None]
        if not np.isfinite(forces).all():
            raise InputError(f"{part.name} has a force that is not finite")
        for own, box, energy, force, stress in zip(
            positions, boxes, table("energy"), forces, stresses, strict=True
        ):
            yield scaled(Frame(own, box, symbols, periodic=periodic), energy, force, stress, units)


def _check(example: Example, number: int) -> None:
    frame, energy, forces, stress = example
    if not len(frame) or forces.shape != (len(frame), 3):
        raise InputError(f"frame {number} needs at least one atom, and a force for each")
    parts: dict[str, Any] = {"a position": frame.positions, "an energy": energy}
    parts |= {"a force": forces[~np.isnan(forces)], "a stress": 0 if stress is None else stress}
    for name, values in parts.items():
        if not np.isfinite(values).all():
            raise InputError(f"frame {number} has {name} that is not finite")
    if np.abs(parts["a stress"]).max() > _LARGEST_STRESS:
        raise InputError(
            f"frame {number} has a stress of over {_LARGEST_STRESS / GPA:.0f} GPa: is it in eV/Å³? "
            "With --stress-key none, no stresses are read"
        )
    for symbol in np.unique(frame.types).tolist():
        atomic_number(symbol)


def _doubt_lengths(frame: Frame, path: Path) -> None:
    """Warn if the atoms' spacing suggests that bohr and Å were mixed up."""
    usual = np.median(nearest_over_bond(frame))
    if np.isfinite(usual) and not _USUAL_BONDS[0] < usual < _USUAL_BONDS[1]:
        message = f"{path}: bonds are {usual:.2f} times their usual length; are the units right?"
        warnings.warn(message, stacklevel=3)
