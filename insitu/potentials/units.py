"""Units of outside files. Inside, lengths are in Å, energies in eV and times in fs."""

import re
from typing import NamedTuple

from insitu.errors import InputError, listing

BOHR = 0.529177210903
HARTREE = 27.211386245988
KCAL_PER_MOL = 0.04336410424180094
FS_PER_PS = 1000.0
BAR = 1 / 1.602176634e6  # in eV/Å³
GPA = 1e4 * BAR

_LENGTHS = {"bohr": BOHR, "angstrom": 1.0, "å": 1.0, "ang": 1.0, "nm": 10.0}
_ENERGIES = {
    "hartree": HARTREE,
    "ha": HARTREE,
    "ev": 1.0,
    "mev": 1e-3,
    "ry": HARTREE / 2,
    "rydberg": HARTREE / 2,
    "kcal/mol": KCAL_PER_MOL,
    "kj/mol": KCAL_PER_MOL / 4.184,
}
_PRESSURES = {"gpa": GPA, "kbar": 1e3 * BAR, "bar": BAR}


class FileUnits(NamedTuple):
    """A file's unit of length in Å, and its unit of energy in eV."""

    length: float
    energy: float


ATOMIC = FileUnits(BOHR, HARTREE)
METAL = FileUnits(1.0, 1.0)


def parse_unit(text: str, kind: str) -> float:
    """The size in Å and eV of a unit of length, energy, virial, force or stress."""
    lengths = _LENGTHS | {"a": 1.0}
    forces = {f"{e}/{r}": _ENERGIES[e] / lengths[r] for e in _ENERGIES for r in lengths}
    stresses = {f"{e}/{r}3": _ENERGIES[e] / lengths[r] ** 3 for e in _ENERGIES for r in lengths}
    tables = {"length": lengths, "force": forces, "stress": stresses | _PRESSURES}
    name = re.sub(r"[\s^*]", "", text.lower().replace("³", "3"))
    if name not in (known := tables.get(kind, _ENERGIES)):
        raise InputError(f"{text!r} is not a unit of {kind} that is known: {listing(known)}")
    return known[name]


def parse_units(text: str) -> FileUnits:
    """Read a length and an energy, such as "bohr,hartree" or "angstrom,eV", in either order."""
    names = re.split(r"[\s,_-]+", text.strip().lower())
    lengths = [_LENGTHS[name] for name in names if name in _LENGTHS]
    energies = [_ENERGIES[name] for name in names if name in _ENERGIES]
    if (len(names), len(lengths), len(energies)) != (2, 1, 1):
        raise InputError(
            f"units must be a length and an energy, such as 'bohr,hartree' or 'angstrom,eV', not "
            f"{text!r}. Lengths: bohr, angstrom, nm. Energies: {', '.join(_ENERGIES)}"
        )
    return FileUnits(lengths[0], energies[0])
