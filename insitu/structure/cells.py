"""Voronoi cells as the kernels store them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# What is known about a cell.
DONE = 0
DELICATE = 1  # float32 cannot decide its shape, or it has very many faces or candidates
EXPOSED = 2  # it reaches further than the grid can vouch for, as at a surface

BOND_COLUMNS = 4  # x, y, z, face area


class Cells(NamedTuple):
    """The bonds of slot i are rows `first[i]` to `first[i] + faces[i]` of the last two arrays."""

    state: NDArray[np.uint8]
    first: NDArray[np.int64]
    faces: NDArray[np.int32]
    volume: NDArray[np.float32]
    neighbour: NDArray[np.int32]  # a slot
    bond: NDArray[np.float32]  # in units of the typical spacing, as is the volume
