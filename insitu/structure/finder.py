"""`CellFinder`: the passes that fill in the cells of a grid, and the room for their bonds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu.compute.parallel import ParallelKernel, parallel_light
from insitu.compute.ranks import Ranks
from insitu.compute.workspace import Array, Workspace
from insitu.errors import FrameError
from insitu.frame import Frame
from insitu.structure.binning import build_grid, with_ghosts
from insitu.structure.cells import (
    BOND_COLUMNS,
    BONDS_PER_SITE,
    DELICATE,
    EXPOSED,
    FIRST_RADIUS,
    REACH,
    SPARE_ROWS,
    UNPROVED,
    WIDER,
    Backlog,
    Cells,
    Scene,
)
from insitu.structure.clipping import UNFINISHED, Beyond
from insitu.structure.edge_walk import EVERY_SLOT, walk_cells
from insitu.structure.folding import Folded, fold
from insitu.structure.halo import Halo
from insitu.structure.leftovers import Clipper, beside_twins, store_clipped
from insitu.structure.open_cells import bond_open_cells
from insitu.structure.tree import build_tree

_WALL_DISTANCE = 1e3  # along open axes, in sizes of the system
_SPARE_ROWS_PER_SITE = 2  # enough for an ideal gas
_LEAST_SPARE_ROWS = 4096
_PILOTS = 32
_PILOTS_MARGIN = 1.02
_SPREAD = np.arange(_PILOTS) * (5**0.5 - 1) / 2 % 1
_PILOTS_RADII = np.full(_PILOTS, FIRST_RADIUS)
_PILOTS_COUNTS = np.array([_PILOTS, 0, 0, 0, 0])


class CellFinder:
    """Bins one rank's sites with their ghosts. All ranks call each public method together."""

    def __init__(
        self, sites: Frame, folded: Folded, scene: Scene, workspace: Workspace, ranks: Ranks
    ) -> None:
        self._sites, self._brick = sites, folded.brick
        self._workspace, self._ranks = workspace, ranks
        self.scene, self.halo, self.is_exact = scene, Halo(ranks, workspace), True
        count, radius, reach = len(sites), FIRST_RADIUS * scene.spacing, REACH * scene.spacing
        folded = with_ghosts(folded, sites, reach, self.halo, workspace)
        with ranks.together():
            self.grid = build_grid(folded, count, radius, reach, workspace)
            self.cells = Cells(
                workspace.array("first", (count,), np.int32),
                workspace.array("faces", (count,), np.int32),
                workspace.array("volume", (count,)),
                *self._bonds(_SPARE_ROWS_PER_SITE * count + _LEAST_SPARE_ROWS),
            )
            self._backlog = Backlog(
                workspace.zeros("backlog counts", (UNPROVED + 1,), np.int64),
                workspace.array("backlog", (3, 2 * count), np.int32),
                workspace.array("backlog radius", (2 * count,), np.float64),
            )
        self._clipper = Clipper(sites, self.grid, scene, workspace)
        self._counts = [0] * (UNPROVED + 1)
        self._also_exposed: NDArray = np.empty(0, np.int32)  # as clipping found

    def find_enclosed(self) -> bool:
        """Find all cells but the EXPOSED. Returns whether any rank has some of those."""
        with self._ranks.together():
            walk = self.grid, self.scene, self._usual_radius()
            self._run(walk_cells, len(self._sites), *walk, EVERY_SLOT)
            walked = 0
            while (listed := self._counts[WIDER]) > walked:
                self._run(walk_cells, listed - walked, *walk, walked)
                walked = listed
            if self._counts[DELICATE]:
                delicate = np.sort(self._workspace.fetch(self._listed(DELICATE)))
                exposed, doubted = self._clip(delicate)
                if len(doubted):
                    exposed = np.union1d(exposed, self._clip(np.unique(doubted))[0])
                self._also_exposed = exposed
        count = self._counts[EXPOSED] + len(self._also_exposed)
        self.is_exact = not (count or self._counts[UNPROVED] or self._clipper.has_unproved)
        return self._ranks.any(count)

    def leave_open(self) -> None:
        """Give the EXPOSED sites their near bonds alone."""
        with self._ranks.together():
            for slots in (self._listed(EXPOSED), self._also_exposed):
                self._run(bond_open_cells, len(slots), self.grid, self.scene.spacing, slots)

    def bridge(self, low: NDArray, high: NDArray) -> None:
        """Find the EXPOSED cells exactly, given the bounds of all ranks' sites."""
        fetch, ranks, self.is_exact = self._workspace.fetch, self._ranks, True
        slots = np.union1d(fetch(self._listed(EXPOSED)), self._also_exposed)
        if ranks.size == 1 and not len(slots):
            return
        rows, positions = fetch(self.grid.site)[slots], self._sites.positions
        far_ghosts = self.halo.fetch_exposed(positions, rows)
        with ranks.together():
            if len(slots):
                folded = fold(np.r_[positions[rows], far_ghosts], self._brick, Workspace(1))
                names = np.r_[slots, len(self.grid.slot_of_row) + np.arange(len(far_ghosts))]
                periods = self._brick.lattice.diagonal()
                size = max(self.scene.spacing, *np.where(periods, periods, high - low))
                walls = np.array([low - _WALL_DISTANCE * size, high + _WALL_DISTANCE * size])
                tree = build_tree(folded.points, names.astype(np.int32))
                self._clip(slots, Beyond(tree, self._brick.lattice, walls))

    def drop_unused_ghosts(self) -> None:
        """Keep the ghosts that bonds reach, and renumber them."""
        workspace, owned = self._workspace, len(self._sites)
        is_used = workspace.zeros("ghost is used", (self.halo.size,), np.int8)
        workspace.run(mark_ghosts, owned, self.cells, is_used)
        new_index = self.halo.keep(workspace.fetch(is_used) > 0, self.grid.slot_of_row)
        workspace.run(renumber_ghosts, owned, self.cells, new_index)

    def _usual_radius(self) -> float:
        """That which proves nearly all of a few cells. Dense phases need a third fewer points."""
        workspace, backlog, count = self._workspace, self._backlog, len(self._sites)
        if count < 16 * _PILOTS:
            return FIRST_RADIUS
        backlog.slots[WIDER, :_PILOTS] = workspace.put((_SPREAD * count).astype(np.int32))
        backlog.radius[:_PILOTS] = workspace.put(_PILOTS_RADII)
        backlog.counts[:] = workspace.put(_PILOTS_COUNTS)
        workspace.run(walk_cells, _PILOTS, self.grid, self.scene, 0.0, 0, self.cells, backlog)
        backlog.counts.fill(0)
        needed = sorted(workspace.fetch(backlog.radius[:_PILOTS]).tolist())
        return min(max(needed[-2] * _PILOTS_MARGIN, 1.0), FIRST_RADIUS)

    def _clip(self, slots: NDArray[np.int32], *beyond: Beyond) -> tuple[NDArray, NDArray]:
        """Returns the slots that turn out to be exposed, and the owned ones beside twins."""
        exposed, doubted = [slots[:0]], [slots[:0]]
        for chosen, part in self._clipper.parts(slots, *beyond):
            self._run(store_clipped, len(chosen), chosen, part)
            exposed.append(chosen[part.faces == UNFINISHED])
            doubted.append((beside := beside_twins(part))[beside < len(self.cells.first)])
        return np.concatenate(exposed), np.concatenate(doubted)

    def _run(self, kernel: ParallelKernel, count: int, *arguments: Any) -> None:
        """Run a kernel whose last arguments are the cells and the backlog."""
        workspace, old = self._workspace, self.cells
        if not count:
            return
        workspace.run(kernel, count, *arguments, old, self._backlog)
        counts = workspace.fetch(self._backlog.counts).tolist()
        if len(old.first) * BONDS_PER_SITE + counts[SPARE_ROWS] <= len(old.neighbour):
            self._counts = counts
            return
        neighbour, bond = self._bonds(2 * counts[SPARE_ROWS])
        neighbour[: len(old.neighbour)], bond[: len(old.bond)] = old.neighbour, old.bond
        self.cells = old._replace(neighbour=neighbour, bond=bond)
        self._backlog.counts[:] = workspace.put(np.array(self._counts))
        self._run(kernel, count, *arguments)

    def _bonds(self, spare: int) -> tuple[Array, Array]:
        rows = len(self._sites) * BONDS_PER_SITE + spare
        if rows >> 31:
            raise FrameError("the cells have too many faces for one process; use more MPI ranks")
        array = self._workspace.array
        return array("neighbour", (rows,), np.int32), array("bond", (rows, BOND_COLUMNS))

    def _listed(self, reason: int) -> Array:
        return self._backlog.slots[reason, : self._counts[reason]]


@parallel_light
def mark_ghosts(cells: Cells, is_used: NDArray, first: int, stop: int) -> None:
    """Mark the ghosts that a range of slots are bonded to."""
    for slot in range(first, stop):
        for other in cells.neighbour[cells.first[slot] : cells.first[slot] + cells.faces[slot]]:
            if other >= len(cells.first):
                is_used[other - len(cells.first)] = 1


@parallel_light
def renumber_ghosts(cells: Cells, new_index: NDArray, first: int, stop: int) -> None:
    """Point the bonds of a range of slots to the ghosts' new places."""
    owned = len(cells.first)
    for slot in range(first, stop):
        for bond in range(cells.first[slot], cells.first[slot] + cells.faces[slot]):
            if cells.neighbour[bond] >= owned:
                cells.neighbour[bond] = owned + new_index[cells.neighbour[bond] - owned]
