"""Core-softened water and its mixtures with alcohols, as data that any engine can build."""

from insitu.systems.configuration import Configuration
from insitu.systems.model import (
    ALCOHOLS,
    BEAD_TYPES,
    BODY,
    HYDROXYL,
    TAIL,
    WATER,
    System,
)
from insitu.systems.starts import STARTS, starting_configuration, with_alcohols

__all__ = [
    "ALCOHOLS",
    "BEAD_TYPES",
    "BODY",
    "HYDROXYL",
    "STARTS",
    "TAIL",
    "WATER",
    "Configuration",
    "System",
    "starting_configuration",
    "with_alcohols",
]
