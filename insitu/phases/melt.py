"""What a network takes for a melt is not always one: a site's descriptors reach only so far."""

import numpy as np
from numpy.typing import NDArray

from insitu.compute.ranks import Ranks
from insitu.compute.workspace import Workspace
from insitu.phases.kernels.bonds import spread
from insitu.structure.tessellation import Tessellation

SHELLS = 3
_MOST_CRYSTAL = 0.08  # of the mean over those shells, in the inside of a melt
_SMALLEST_POOL = 20  # sites
_FEWEST_CRYSTALS = 0.01  # for each molten site


def spread_over_shells(
    tessellation: Tessellation, values: NDArray, shells: int, workspace: Workspace
) -> NDArray[np.float32]:
    """Average the owned slots' values over neighbours, again and again. A value of 1 stays."""
    owned = len(values)
    here, there = (workspace.array(f"spread {n}", (tessellation.slots,)) for n in range(2))
    here[:owned] = workspace.put(values.astype(np.float32))
    for _ in range(shells):
        tessellation.halo.fill(here)
        workspace.run(spread, owned, tessellation.cells, here, there)
        here, there = there, here
    return workspace.fetch(here[:owned]).copy()


def deep_in_disorder(
    tessellation: Tessellation, is_crystal: NDArray[np.bool_], workspace: Workspace
) -> NDArray[np.bool_]:
    """The slots that have hardly any crystal within `SHELLS` shells of neighbours."""
    return spread_over_shells(tessellation, is_crystal, SHELLS, workspace) < _MOST_CRYSTAL


def defects(
    tessellation: Tessellation,
    is_crystal: NDArray[np.bool_],
    is_molten: NDArray[np.bool_],
    workspace: Workspace,
    ranks: Ranks,
) -> NDArray[np.bool_]:
    """The molten slots that belong to no pool of melt, as in grain boundaries and dislocations.

    A pool has an inside, and reaches `SHELLS` shells from there.
    """
    crystals, molten = ranks.total(np.array([*map(np.count_nonzero, (is_crystal, is_molten))]))
    if not molten or crystals < _FEWEST_CRYSTALS * molten:
        return np.zeros_like(is_molten)
    if molten < _SMALLEST_POOL < crystals:
        return is_molten
    is_inside = deep_in_disorder(tessellation, is_crystal, workspace)
    if not ranks.any(is_inside.any()):
        return is_molten
    return is_molten & (spread_over_shells(tessellation, is_inside, SHELLS, workspace) == 0)
