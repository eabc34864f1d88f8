"""Water at a solid surface, by height above a slab or by radius in a tube."""

from insitu.potentials.interface.analysis import Interface, InterfaceProfiles

__all__ = ["Interface", "InterfaceProfiles"]
