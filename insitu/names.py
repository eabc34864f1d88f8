"""The words that several layers share. It imports nothing, so any of them can afford it."""

from collections.abc import Mapping
from typing import Literal, get_args

EngineName = Literal["hoomd", "lammps"]
ENGINES: tuple[EngineName, ...] = get_args(EngineName)

UNKNOWN = "unknown"
"""The label of a site that fits no phase."""

# The particle types of the systems that insitu builds.
WATER, HYDROXYL, TAIL, BODY = "CSW_W", "CSW_A", "CSW_tail", "CSW_body"
BEAD_TYPES = {WATER: 1, HYDROXYL: 2, TAIL: 3}

_FAINTEST_SHARE = 0.0005


def shares(populations: Mapping[str, float]) -> str:
    """Populations in words, the largest first."""
    ranked = sorted(populations.items(), key=lambda item: -item[1])
    return ", ".join(f"{name} {share:.1%}" for name, share in ranked if share >= _FAINTEST_SHARE)
