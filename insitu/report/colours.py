"""One colour for each phase, in every figure, page and terminal."""

from collections.abc import Iterable
from itertools import cycle

from insitu.systems.phase_rules import NAMES

INK = "#22262b"
MUTED = "#6b7280"
FAINT = "#c3c8d0"
GRID = "#e5e7eb"
ALARM = "#c1272d"

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
_ORANGE, _SKY, _GREEN, _YELLOW = "#e69f00", "#56b4e9", "#009e73", "#f0e442"
_BLUE, _VERMILION, _PURPLE = "#0072b2", "#d55e00", "#cc79a7"
# From Paul Tol's muted scheme, for models with more phases.
_WINE, _INDIGO, _OLIVE, _BROWN = "#882255", "#332288", "#999933", "#663300"

SERIES = (_BLUE, _VERMILION, _GREEN, _PURPLE, _ORANGE, _SKY, _WINE, _INDIGO, _OLIVE, _BROWN)

_FORMS = {"crystal": (_ORANGE, _GREEN), "glass": (_YELLOW, _WINE), "liquid": (_SKY, _BLUE)}
_PHASES = {
    **{
        name: colour
        for state in NAMES
        for name, colour in zip(NAMES[state], _FORMS[state], strict=True)
    },
    **{"bcc": _ORANGE, "fcc": _GREEN, "hcp": _VERMILION, "sc": _YELLOW, "liquid": _SKY},
    **{"diamond": _INDIGO, "hex_diamond": _WINE, "solid": _VERMILION},
    **{"unknown": "#b4b4b4", "mixed": "#f3efe4"},
}


def phase_colours(phases: Iterable[str]) -> dict[str, str]:
    """The colour of each phase. Phases of your own take the free colours, in their order.

    Example:
        >>> insitu.report.phase_colours(["fcc", "liquid"])
        {'fcc': '#009e73', 'liquid': '#56b4e9'}
    """
    names = list(dict.fromkeys(phases))
    taken = {_PHASES[name] for name in names if name in _PHASES}
    free = cycle([colour for colour in SERIES if colour not in taken] or SERIES)
    return {name: _PHASES.get(name) or next(free) for name in names}


def ink_on(colour: str) -> str:
    """Dark or white, whichever can be read on a colour."""
    red, green, blue = bytes.fromhex(colour[1:])
    return INK if 0.299 * red + 0.587 * green + 0.114 * blue > 130 else "#ffffff"
