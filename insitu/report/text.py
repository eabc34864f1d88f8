"""Names and numbers as they are shown."""

import math
from typing import Any

from insitu.runlog import LoggedTransition
from insitu.series import Estimate, Transition
from insitu.units import unit_of

ENGINES = {"hoomd": "HOOMD-blue", "lammps": "LAMMPS"}
NAMES = {
    "density": "number density",
    "energy": "energy of the box",
    "enthalpy": "enthalpy per molecule",
    "cp": "Cₚ per molecule",
    "cv": "Cᵥ per molecule",
    "kappa_t": "compressibility",
    "alpha_p": "expansivity",
    "s2": "pair entropy s₂ per site",
    "diffusion": "diffusion constant",
    "msd": "mean squared displacement",
}
SYMBOLS = {"cp": "Cp/N", "cv": "Cv/N", "kappa_t": "kappa_T", "alpha_p": "alpha_P", "diffusion": "D"}


def printable(text: object) -> str:
    """Text without what a terminal would obey or an encoder refuse: those are spelt out."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shown(value: Any) -> str:
    """A value in a table or a sentence."""
    if isinstance(value, float):
        return f"{value:.4g}" if math.isfinite(value) else "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else "–" if value is None else printable(value)


def titled(quantity: str, units: str, name: str = "") -> str:
    """For an axis or a column: "enthalpy per molecule (eV)"."""
    unit = unit_of(quantity, units)
    return (name or NAMES.get(quantity, quantity)) + f" ({unit})" * bool(unit)


def measured(value: float | Estimate, quantity: str, units: str) -> str:
    """A number with its unit, or why there is none."""
    unit = unit_of(quantity, units)
    if not isinstance(value, Estimate):
        return f"{shown(float(value))} {unit}".rstrip() if math.isfinite(value) else shown(value)
    if value.available:
        return f"{value} {unit}".rstrip()
    words, colon, reason = str(value).partition(":")
    return words + f" {unit}" * words[-1].isdigit() + colon + reason  # as of an upper bound


def change_of(transition: Transition) -> str:
    return f"{transition.from_phase} {'↔' if transition.fluctuates else '→'} {transition.to_phase}"


def described(transition: LoggedTransition) -> str:
    """As "I → LDL at step 3,400 (T = 300 K, P = 1 bar)"."""
    state, stage = transition.state, f" of stage {transition.stage}" * bool(transition.stage)
    when = f"{'from' if transition.fluctuates else 'at'} step {transition.onset_step:,}{stage}"
    return f"{change_of(transition)} {when}" + f" ({state})" * bool(state)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def duration(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"
