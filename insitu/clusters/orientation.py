"""The orientation of each site's bonds, and the grains that it divides a crystal into."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from insitu.clusters.connected import by_slot, connect, with_ghosts
from insitu.clusters.kernels import NONE, ROW, extreme_neighbours, normalise, smoothed
from insitu.compute.workspace import Array
from insitu.structure.bond_order import RowRecipe, first_level
from insitu.structure.harmonics import harmonic_tables
from insitu.structure.tessellation import Tessellation

_GRAIN_DEGREE = 6
_CORE_LIKENESS = 0.95  # of the smoothed q_6m of bonded sites in one grain
_SMALLEST_CORE = 10


@cache
def _recipe(degree: int) -> RowRecipe:
    return RowRecipe(harmonic_tables([degree], []), 0, False, False, True, False, np.inf)


def unit_harmonics(bonds: Tessellation, degree: int) -> Array:
    """Each slot's q_lm, with bonds weighted by their areas, as a real unit vector."""
    workspace, owned = bonds.workspace.part("orientation"), len(bonds.site)
    rows = workspace.array("rows", (bonds.slots, ROW))
    unused = workspace.array("invariants", (-(-owned // workspace.lanes), 1, workspace.lanes))
    alike = bonds.cells, workspace.zeros("kinds", (bonds.slots,), np.int32), False, bonds.spacing
    workspace.run(first_level, owned, *alike, workspace.constant(_recipe(degree)), rows, unused, 0)
    workspace.run(normalise, owned, rows, 2 * degree + 1)
    bonds.halo.fill(rows)
    return rows


def grains_of(bonds: Tessellation, is_member: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Divide the members where their orientation changes. Returns a group for each site.

    Sites that agree with all their neighbours make up the cores of the grains, so that no single
    bond can bridge a boundary. The others then join the neighbour that they are most like.
    """
    workspace, cells, ranks = bonds.workspace, bonds.host_cells, bonds.halo.ranks
    site, slot_of_row = workspace.fetch(bonds.site), workspace.fetch(bonds.slot_of_row)
    members, columns = by_slot(bonds, is_member.view(np.int8) - 1), 2 * _GRAIN_DEGREE + 1
    own = workspace.fetch(unit_harmonics(bonds, _GRAIN_DEGREE))
    smooth = with_ghosts(bonds, smoothed(cells, own, columns, members))
    worst = -extreme_neighbours(cells, smooth, columns, is_member[site], members, -1.0)[0]
    is_core = is_member & (worst[slot_of_row] > _CORE_LIKENESS) & np.isfinite(worst[slot_of_row])
    cores = connect(bonds, is_core.view(np.int8) - 1)
    grain = np.where(cores.ids < np.count_nonzero(cores.sizes >= _SMALLEST_CORE), cores.ids, NONE)
    while True:
        is_open = is_member & (grain == NONE)
        joined = extreme_neighbours(cells, own, columns, is_open[site], by_slot(bonds, grain), 1.0)
        if not ranks.any((joined[1] != NONE).any()):
            return np.where(is_open, len(cores), grain).astype(np.int32)
        grain = np.where(is_open, joined[1][slot_of_row], grain)
