"""Units of outside files. Inside, lengths are in Å, energies in eV and times in fs."""

import re
from typing import NamedTuple

from insitu.errors import InputError

BOHR = 0.529177210903
HARTREE = 27.211386245988
BOLTZMANN = 8.617333262e-5
KCAL_PER_MOL = 0.04336410424180094
FS_PER_PS = 1000.0

_LENGTHS = {"bohr": BOHR, "angstrom": 1.0, "å": 1.0, "nm": 10.0}
_ENERGIES = {
    "hartree": HARTREE,
    "ev": 1.0,
    "rydberg": HARTREE / 2,
    "kcal/mol": KCAL_PER_MOL,
    "kj/mol": KCAL_PER_MOL / 4.184,
}


class Units(NamedTuple):
    """A file's unit of length in Å, and its unit of energy in eV."""

    length: float
    energy: float


ATOMIC = Units(BOHR, HARTREE)
METAL = Units(1.0, 1.0)


def parse_units(text: str) -> Units:
    """Read a length and an energy, such as "bohr,hartree" or "angstrom,eV", in either order."""
    names = re.split(r"[\s,_-]+", text.strip().lower())
    lengths = [_LENGTHS[name] for name in names if name in _LENGTHS]
    energies = [_ENERGIES[name] for name in names if name in _ENERGIES]
    if (len(names), len(lengths), len(energies)) != (2, 1, 1):
        raise InputError(
            f"units must be a length and an energy, such as 'bohr,hartree' or 'angstrom,eV', not "
            f"{text!r}. Lengths: bohr, angstrom, nm. Energies: {', '.join(_ENERGIES)}"
        )
    return Units(lengths[0], energies[0])
