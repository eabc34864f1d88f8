"""The Voronoi cells of one rank's sites, from the kernels in turn."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.compute.ranks import ALONE, Ranks
from insitu.compute.workspace import Array, Workspace
from insitu.errors import FrameError
from insitu.frame import Frame
from insitu.structure.brick import Brick
from insitu.structure.cells import REACH, Cells, Scene
from insitu.structure.finder import CellFinder
from insitu.structure.folding import fold_sites
from insitu.structure.halo import Halo
from insitu.structure.spacing import common_spacing, invariant_spacing, rough_spacing

_LEAST_WIDTH = 1e-9  # of a face or a bond, in spacings
_COARSEST = 1e-2  # resolution, in spacings: large round numbers are float32 by chance
_ROUGHEST = 1.2  # spacing that will do, over the true one
_LEAST_FILLING = 0.8  # of the box by the densest phase, below which surfaces are expected


class Tessellation(NamedTuple):
    """Cells by slot. They live in a workspace, until its next tessellation."""

    cells: Cells
    site: Array  # per owned slot, its row in the frame
    slot_of_row: Array
    spacing: float  # the unit of length in `cells`
    brick: Brick
    halo: Halo
    sites: Frame
    workspace: Workspace
    is_exact: bool  # whether all of this rank's cells are, as they are without vacuum

    @property
    def slots(self) -> int:
        """Owned sites and ghosts."""
        return len(self.site) + self.halo.size

    @property
    def host_cells(self) -> Cells:
        """The cells where NumPy can reach them."""
        return Cells(*map(self.workspace.fetch, self.cells))

    def in_frame_order(self, by_slot: Array) -> NDArray:
        """A new NumPy array of the owned slots' values, in the order of the frame."""
        ordered = self.workspace.fresh((len(self.site),), by_slot.dtype)
        return self.workspace.fetch(self.workspace.take(by_slot, self.slot_of_row, ordered))


def tessellate(
    sites: Frame, workspace: Workspace, ranks: Ranks = ALONE, *, bridge_vacuum: bool = True
) -> Tessellation:
    """Tessellate all of a frame's particles. With several ranks, each passes those it owns.

    Args:
        bridge_vacuum: whether cells are exact however far they reach. If not, only the points
            within REACH cut a cell, and the sites that face vacuum are bonded as `open_cells` says.
    """
    with ranks.together():
        folded = fold_sites(sites, workspace)
        spacing = rough_spacing(folded, workspace) if len(sites) else 0.0
    survey = [len(sites), spacing, folded.largest, folded.is_single, *folded.bounds.flat]
    surveys = ranks.stacked(np.array(survey))
    counts, spacings, largests, are_single, *_ = zip(*surveys.tolist(), strict=True)
    if not (total := int(sum(counts))):
        raise FrameError("the frame has no sites")

    def finder_for(spacing: float) -> CellFinder:
        scene = _set_scene(spacing, max(largests), all(are_single), bridge_vacuum)
        own = folded if ranks.size == 1 else fold_sites(sites, workspace)
        return CellFinder(sites, own, scene, workspace, ranks)

    finder = finder_for(spacing := common_spacing(counts, spacings))
    if bridge_vacuum:
        finder.find_enclosed()
        finder.bridge(surveys[:, 4:7].min(axis=0), surveys[:, 7:].max(axis=0))
    else:
        volume = math.prod(folded.brick.lattice.diagonal().tolist()) or math.inf
        witnessed = finder.grid, REACH * spacing, sites.ids, total, workspace, ranks
        # A rank that shares its region with others sees too low a density.
        truer = (invariant_spacing(*witnessed) or spacing) if ranks.size > 1 else spacing
        if (
            total * truer**3 < _LEAST_FILLING * volume
            or spacing > _ROUGHEST * truer
            or finder.find_enclosed()
        ):
            finder = finder_for(invariant_spacing(*witnessed) or spacing)
            finder.find_enclosed()
            finder.leave_open()
    if ranks.size > 1:
        finder.drop_unused_ghosts()
    return Tessellation(
        finder.cells,
        finder.grid.site,
        finder.grid.slot_of_row[: len(sites)],
        finder.scene.spacing,
        folded.brick,
        finder.halo,
        sites,
        workspace,
        finder.is_exact,
    )


def _set_scene(spacing: float, largest: float, is_single: bool, bridge_vacuum: bool) -> Scene:
    """`largest` is the largest coordinate as given, and `is_single` whether all were float32."""
    if largest > 1e11 * spacing:
        raise FrameError(
            f"a coordinate of {largest:.3g} is too large to place a particle among neighbours "
            f"{spacing:.3g} apart; has the run blown up?"
        )
    precision = np.float32 if is_single else np.float64
    return Scene(
        spacing=spacing,
        least_width=max(_LEAST_WIDTH * spacing, 16 * float(np.spacing(largest))),
        resolution=min(8 * float(np.spacing(precision(largest))), _COARSEST * spacing),
        bridges_vacuum=bridge_vacuum,
    )
