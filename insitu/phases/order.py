"""Solid or liquid without training, by counting solid-like bonds (ten Wolde et al., 1996).

A bond is solid-like if the unit vectors q_6m of its two sites have a scalar product above
`LEAST_ALIGNMENT`. A site is solid if more than `LEAST_SHARE` of its bonds are.
"""

import math

from numpy.typing import NDArray

from insitu.jit import kernel
from insitu.structure.cells import Cells
from insitu.structure.descriptors import Descriptors

PHASES = ("solid", "liquid")
DESCRIPTORS = Descriptors(degrees=(6,), averages=0, weighting="area", channels=False)
LEAST_ALIGNMENT = 0.6
LEAST_SHARE = 0.5

_COMPONENTS = 13
_CERTAIN = 1e3  # a logit: the rule has no doubt to express


@kernel
def label_by_bonds(
    cells: Cells,
    rows: NDArray,
    site: NDArray,
    codes: NDArray,
    logits: NDArray,
    first: int,
    stop: int,
) -> None:
    """Fill `codes` by slot, and `logits` by site unless it is empty."""
    for slot in range(first, stop):
        aligned = 0
        for bond in range(cells.first[slot], cells.first[slot] + cells.faces[slot]):
            own, other = rows[slot], rows[cells.neighbour[bond]]
            product = own_square = other_square = own[0] * 0
            for m in range(_COMPONENTS):
                product += own[m] * other[m]
                own_square += own[m] * own[m]
                other_square += other[m] * other[m]
            aligned += product > LEAST_ALIGNMENT * math.sqrt(own_square * other_square)
        codes[slot] = aligned <= LEAST_SHARE * cells.faces[slot]
        for phase in range(len(PHASES) if len(logits) else 0):
            logits[site[slot], phase] = _CERTAIN * (phase == codes[slot])
