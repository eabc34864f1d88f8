"""Crystals that have none of the model's labels. All their sites are taken as one species.

None is trained on. Settings are chosen on the validation structures, and the test structures only
measure the result.
"""

from collections.abc import Iterator

import numpy as np
from ase.spacegroup import crystal
from lattices import block, rattled, with_unit_spacing
from plan import generator

from insitu import Frame

NOISES = (0.0, 0.02, 0.04, 0.06, 0.08)
"""Gaussian noise along each axis, in spacings. The last is that of a metal at its melting point."""

_ATOMS = 800
_THIRDS = (1 / 3, 2 / 3)

# Space group, cell lengths and one site of each orbit.
# fmt: off
STRUCTURES = {
    "validation": {
        "C14 Laves": (194, (5.22, 5.22, 8.57), [(*_THIRDS, 0.063), (0, 0, 0), (0.83, 0.66, 0.25)]),
        "alpha-Mn": (217, (1, 1, 1), [(0, 0, 0), (0.318, 0.318, 0.318), (0.357, 0.357, 0.035),
                                      (0.09, 0.09, 0.282)]),
        "alpha-U": (63, (2.854, 5.87, 4.955), [(0, 0.1025, 0.25)]),
        "clathrate II": (227, (1, 1, 1), [(0, 0, 0), (0.9076, 0.9076, 0.9076),
                                          (0.9421, 0.9421, 0.7545)]),
        "ST12": (96, (5.93, 5.93, 6.98), [(0.0912, 0.0912, 0), (0.173, 0.3784, 0.2486)]),
        "sodalite": (229, (1, 1, 1), [(0.25, 0, 0.5)]),
        "ReO3": (221, (1, 1, 1), [(0, 0, 0), (0.5, 0, 0)]),
        "Al2Cu": (140, (6.07, 6.07, 4.87), [(0, 0, 0.25), (0.158, 0.658, 0)]),
        "pyrite": (205, (1, 1, 1), [(0, 0, 0), (0.385, 0.385, 0.385)]),
        "CaCu5": (191, (5.09, 5.09, 4.07), [(0, 0, 0), (*_THIRDS, 0), (0.5, 0, 0.5)]),
        "NiAs": (194, (1, 1, 1.39), [(0, 0, 0), (*_THIRDS, 0.25)]),
    },
    "test": {
        "A15": (223, (1, 1, 1), [(0, 0, 0), (0.25, 0, 0.5)]),
        "C15 Laves": (227, (1, 1, 1), [(0, 0, 0), (0.625, 0.625, 0.625)]),
        "sigma": (136, (8.8, 8.8, 4.54), [(0, 0, 0), (0.399, 0.399, 0), (0.464, 0.131, 0),
                                          (0.74, 0.066, 0), (0.183, 0.183, 0.252)]),
        "beta-Mn": (213, (1, 1, 1), [(0.0636, 0.0636, 0.0636), (0.125, 0.2022, 0.4522)]),
        "beta-Sn": (141, (1, 1, 0.546), [(0, 0, 0)]),
        "simple hexagonal": (191, (1, 1, 0.95), [(0, 0, 0)]),
        "omega": (191, (1, 1, 0.612), [(0, 0, 0), (*_THIRDS, 0.5)]),
        "graphite": (194, (2.46, 2.46, 6.71), [(0, 0, 0.25), (*_THIRDS, 0.25)]),
        "clathrate I": (223, (1, 1, 1), [(0.25, 0, 0.5), (0.184, 0.184, 0.184), (0, 0.308, 0.117)]),
        "BC8": (206, (1, 1, 1), [(0.1003, 0.1003, 0.1003)]),
        "alpha-Ga": (64, (4.52, 7.66, 4.53), [(0, 0.1549, 0.081)]),
        "selenium": (152, (4.37, 4.37, 4.96), [(0.2254, 0, 1 / 3)]),
        "fluorite": (225, (1, 1, 1), [(0, 0, 0), (0.25, 0.25, 0.25)]),
    },
}
# fmt: on
HEXAGONAL_GROUPS = range(143, 195)


def cell_of(group: int, lengths: tuple[float, ...], sites: list) -> Frame:
    """Return the conventional cell of a crystal, with nearest neighbours 1 apart."""
    angles = (90, 90, 120 if group in HEXAGONAL_GROUPS else 90)
    atoms = crystal("X" * len(sites), sites, spacegroup=group, cellpar=[*lengths, *angles])
    return with_unit_spacing(Frame(atoms.positions, atoms.cell.array))


def foreign_frames(split: str, seed: int = 0) -> Iterator[tuple[str, float, Frame]]:
    """Yield each structure's name, a noise, and a frame with that noise."""
    for name, structure in STRUCTURES[split].items():
        perfect = block(cell_of(*structure), _ATOMS)
        perfect.types = np.ones(len(perfect), int)
        for noise in NOISES:
            yield name, noise, rattled(perfect, noise, generator(seed, name, noise))
