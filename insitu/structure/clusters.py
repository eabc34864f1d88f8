"""The connected clusters of each group of sites, over Voronoi bonds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.compute.access import atomic_add, atomic_min
from insitu.compute.jit import step
from insitu.compute.parallel import parallel, parallel_light, parallel_spans
from insitu.compute.ranks import ALONE, Ranks
from insitu.compute.simd import Pointer, pointer
from insitu.compute.workspace import Array
from insitu.structure.cells import BOND_COLUMNS, Cells
from insitu.structure.tessellation import Tessellation

NO_GROUP = -1
LONGEST_BOND = 2.0
"""In typical spacings. Cells that meet across vacuum do not connect their sites."""


class Forest(NamedTuple):
    """The pieces of clusters that one rank sees, by slot, in the tessellation's workspace."""

    group: Array
    root: Array  # the lowest slot of the same piece
    size: Array  # at a root, the owned sites of its piece; 0 outside any group


@parallel_light
def _plant(parent: NDArray, first: int, stop: int) -> None:
    for slot in range(first, stop):
        parent[slot] = slot


@step
def _root(parent: Pointer, slot: int) -> int:
    while True:
        above = parent[slot]
        if above == slot:
            return slot
        higher = parent[above]
        if higher != above:
            parent[slot] = higher
        slot = higher


@step
def _unite(parent: Pointer, mine: int, theirs: int) -> int:
    """Hang the higher root under the lower. If another thread was first, join its choice too."""
    while mine != theirs:
        higher, mine = max(mine, theirs), min(mine, theirs)
        previous = atomic_min(parent, higher, mine)
        theirs = mine if previous == higher else _root(parent, previous)
    return mine


@parallel
def _connect(cells: Cells, groups: NDArray, parents: NDArray, first: int, stop: int) -> None:
    group, parent, bond = pointer(groups), pointer(parents), pointer(cells.bond)
    for slot in range(first, stop):
        if group[slot] == NO_GROUP:
            continue
        mine = _root(parent, slot)
        for row in range(cells.first[slot], cells.first[slot] + cells.faces[slot]):
            other, at = pointer(cells.neighbour)[row], row * BOND_COLUMNS
            if parent[other] == mine or group[other] != group[slot]:
                continue
            x, y, z = bond[at], bond[at + 1], bond[at + 2]
            if x * x + y * y + z * z < np.float32(LONGEST_BOND**2):
                mine = _unite(parent, _root(parent, mine), _root(parent, other))


@parallel_spans
def _measure(parents: NDArray, owned: int, forest: Forest, first: int, stop: int) -> None:
    """Sites in a row mostly share a root, so its size is added to once for all of them."""
    last = run = 0
    for slot in range(first, stop):
        root = forest.root[slot] = _root(pointer(parents), slot)
        if slot < owned and forest.group[slot] != NO_GROUP:
            if root != last and run:
                atomic_add(pointer(forest.size), last, run)
                run = 0
            last, run = root, run + 1
    atomic_add(pointer(forest.size), last, run)


@parallel_light
def _find_largest(forest: Forest, negated: NDArray, first: int, stop: int) -> None:
    for slot in range(first, stop):
        if forest.size[slot] and -forest.size[slot] < negated[forest.group[slot]]:
            atomic_min(pointer(negated), forest.group[slot], -forest.size[slot])


def _grow_forest(tessellation: Tessellation, group_of_site: NDArray[np.int8]) -> Forest:
    """Join bonded sites of the same group. Groups, or NO_GROUP, are in the frame's order."""
    workspace, slots = tessellation.workspace.part("clusters"), tessellation.slots
    forest = Forest(
        workspace.array("group", (slots,), np.int8),
        workspace.array("root", (slots,), np.int32),
        workspace.zeros("size", (slots,), np.int32),
    )
    tessellation.halo.fill(workspace.take(group_of_site, tessellation.site, forest.group))
    parents, owned = workspace.array("parent", (slots,), np.int32), len(group_of_site)
    workspace.run(_plant, slots, parents)
    workspace.run(_connect, owned, tessellation.cells, forest.group, parents)
    workspace.run(_measure, slots, parents, owned, forest)
    return forest


def largest_clusters(
    tessellation: Tessellation, group_of_site: NDArray[np.int8], groups: int, ranks: Ranks = ALONE
) -> NDArray[np.int64]:
    """The size of the largest cluster in each group, given each site's group or NO_GROUP."""
    workspace, owned = tessellation.workspace, len(group_of_site)
    forest = _grow_forest(tessellation, group_of_site)
    negated = workspace.zeros("largest clusters", (groups,), np.int64)
    workspace.run(_find_largest, tessellation.slots, forest, negated)
    largest = -workspace.fetch(negated)
    if ranks.size == 1:
        return largest

    # A piece that holds a ghost goes on in the piece that holds the ghost's original.
    group, root, size = map(workspace.fetch, forest)
    mine = np.column_stack([ranks.rank << 32 | root.astype(np.int64), size[root]])
    theirs = workspace.put(mine.copy())
    tessellation.halo.fill(theirs)
    ghosts = owned + np.flatnonzero(mine[owned:, 1])
    links = np.column_stack([mine[ghosts], workspace.fetch(theirs)[ghosts], group[ghosts]])
    is_new = np.diff(links, axis=0, prepend=-1).any(axis=1)
    reports = ranks.to_root((np.unique(links[is_new], axis=0), largest))
    return ranks.from_root(_joined(reports) if ranks.is_root else largest)


def _joined(reports: list[tuple[NDArray, NDArray]]) -> NDArray[np.int64]:
    """Each link has the name and the size of two pieces, and their group."""
    from scipy.sparse import coo_array, csgraph

    links = np.concatenate([links for links, _ in reports])
    largest = np.max([largest for _, largest in reports], axis=0)
    if len(links):
        names, ends = np.unique(links[:, [0, 2]], return_inverse=True)
        first, second = ends.reshape(-1, 2).T
        graph = coo_array((np.ones(len(links)), (first, second)), shape=(len(names),) * 2)
        cluster = csgraph.connected_components(graph, directed=False)[1]
        sizes = np.zeros(len(names))
        sizes[first], sizes[second] = links[:, 1], links[:, 3]
        totals = np.bincount(cluster, sizes).astype(np.int64)
        np.maximum.at(largest, links[:, 4], totals[cluster[first]])
    return largest
