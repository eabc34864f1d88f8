"""Build water between the (110) faces of a rutile slab, as a start for `insitu potential run`.

    python simulations/potentials/rutile_slab.py start.xyz [cells along 001] [cells along 1-10]

There are four O-Ti-O layers. A molecule sits on each fivefold Ti, and the rest on a jittered grid.
"""

import sys

import numpy as np
from ase import Atoms
from ase.build import molecule
from scipy.spatial.transform import Rotation

A, C, U = 4.594, 2.959, 0.305  # rutile
LAYERS = 4
WATER_LAYERS = 5  # besides the two adsorbed ones
SPACING = 3.1  # of molecules at 1 g/cm³
TI_TO_WATER = 2.25

nx, ny = (int(word) for word in sys.argv[2:4]) if len(sys.argv) > 2 else (4, 2)
width, gap = A * 2**0.5, A / 2**0.5
in_plane, bridging = U * width, (0.5 - U) * width
rng = np.random.default_rng(0)


def water(place, dipole):
    atoms = molecule("H2O")
    atoms.translate(-atoms.positions[0])
    atoms.rotate(rng.uniform(0, 360), "z")
    atoms.rotate([0, 0, -1], dipole)
    atoms.translate(place)
    return atoms


slab, top = Atoms(), (LAYERS - 1) * gap
adsorbed = Atoms()
for layer, i, j in np.ndindex(LAYERS, nx, ny):
    corner = np.array([i * C, (j + layer / 2) * width, layer * gap])
    sites = [
        (0, 0, 0),  # sixfold Ti, under the bridging O
        (C / 2, width / 2, 0),  # fivefold Ti
        (C / 2, 0, bridging),
        (C / 2, 0, -bridging),
        (0, in_plane, 0),
        (0, -in_plane, 0),
    ]
    slab += Atoms("Ti2O4", corner + sites)
    if layer in (0, LAYERS - 1):
        up = np.array([0, 0, 1 if layer else -1])
        adsorbed += water(corner + sites[1] + TI_TO_WATER * up, up)

lengths = np.array([nx * C, ny * width])
grid = np.rint(lengths / SPACING).astype(int)
rise = SPACING**3 * grid.prod() / lengths.prod()
first = top + TI_TO_WATER + 2.3
liquid = Atoms()
for k, i, j in np.ndindex(WATER_LAYERS, *grid):
    place = np.array([*(np.array([i, j]) + k / 2) * lengths / grid, first + k * rise])
    liquid += water(place + rng.normal(0, 0.1, 3), Rotation.random(rng=rng).apply([0, 0, 1]))

atoms = slab + adsorbed + liquid
atoms.cell, atoms.pbc = [*lengths, 2 * first - top + (WATER_LAYERS - 1) * rise], True
atoms.write(sys.argv[1])
print(f"{atoms.get_chemical_formula()} in a cell of {atoms.cell.lengths().round(2)} Å")
