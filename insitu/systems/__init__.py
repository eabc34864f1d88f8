"""Core-softened water and its mixtures with alcohols, as data that any engine can build."""

from insitu.systems.configuration import Configuration
from insitu.systems.model import ALCOHOLS, Coupling, System
from insitu.systems.starts import STARTS, starting_configuration, with_alcohols

__all__ = [
    "ALCOHOLS",
    "STARTS",
    "Configuration",
    "Coupling",
    "System",
    "starting_configuration",
    "with_alcohols",
]
