"""Names and numbers as they are shown."""

import math
from typing import Any

NAMES = {
    "cp": "heat capacity Cₚ",
    "cv": "heat capacity Cᵥ",
    "kappa_t": "compressibility",
    "alpha_p": "expansivity",
    "s2": "pair entropy s₂",
}
SYMBOLS = {"cp": "Cp", "cv": "Cv", "kappa_t": "kappa_T", "alpha_p": "alpha_P", "diffusion": "D"}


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


def duration(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"
