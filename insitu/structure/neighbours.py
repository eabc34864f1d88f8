"""`voronoi`: neighbours in the caller's order and units."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from insitu.compute.jit import kernel
from insitu.compute.workspace import borrowed_workspace
from insitu.frame import Frame
from insitu.structure.cells import Cells
from insitu.structure.species import SiteSelector, Species
from insitu.structure.tessellation import Tessellation, tessellate


@dataclass(frozen=True)
class Neighbours:
    """The bonds of a Voronoi tessellation, sorted by their first particle.

    Attributes:
        pairs: (n_bonds, 2) rows of the frame, each bond in both directions. In a small cell a pair
            can occur once for each periodic image, and a particle can be its own neighbour.
        vectors: (n_bonds, 3) from the first particle to the image of the second.
        areas: (n_bonds,) of the shared faces.
        volumes: (n_sites,) of the cells; inf for a cell that an open boundary leaves unbounded.
    """

    pairs: NDArray[np.int64]
    vectors: NDArray[np.float64]
    areas: NDArray[np.float64]
    volumes: NDArray[np.float64]


@kernel
def _in_callers_order(
    cells: Cells,
    site: NDArray,
    slot_of_row: NDArray,
    rows: NDArray,
    spacing: float,
    axes: NDArray,
    bonds: int,
) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    pairs, vectors = np.empty((bonds, 2), np.int64), np.empty((bonds, 3))
    areas, volumes = np.empty(bonds), np.empty(len(site))
    at = 0
    for index in range(len(site)):
        slot = int(slot_of_row[index])
        volumes[index] = cells.volume[slot] * spacing**3
        for bond in range(cells.first[slot], cells.first[slot] + cells.faces[slot]):
            pairs[at, 0], pairs[at, 1] = rows[index], rows[site[cells.neighbour[bond]]]
            x, y, z = cells.bond[bond, 0], cells.bond[bond, 1], cells.bond[bond, 2]
            for axis in range(3):
                along = x * axes[0, axis] + y * axes[1, axis] + z * axes[2, axis]
                vectors[at, axis] = along * spacing
            areas[at] = cells.bond[bond, 3] * spacing**2
            at += 1
    return pairs, vectors, areas, volumes


def voronoi(
    frame: Frame, species: Species | None = None, *, threads: int | None = None
) -> Neighbours:
    """The Voronoi neighbours of all particles, or of those that `species` makes sites.

    Two sites are neighbours if their Voronoi cells share a face, so there is no cutoff to choose.

    Args:
        frame: the particles.
        species: the particle types of each species, such as `{"O": "OW"}`.
        threads: by default, the cores that the process may use.

    Example:
        >>> bcc = insitu.Frame([[0, 0, 0], [1, 1, 1]], box=[2, 2, 2])
        >>> bonds = insitu.voronoi(bcc)
        >>> np.bincount(bonds.pairs[:, 0]), bonds.volumes.round(3)
        (array([14, 14]), array([4., 4.]))
    """
    rows = np.arange(len(frame))
    if species is not None:
        frame, rows, _ = SiteSelector(species, (), frame).select(frame)
    with borrowed_workspace(threads) as workspace:
        return neighbours_in(tessellate(frame, workspace), rows)


def neighbours_in(tessellation: Tessellation, rows: NDArray[np.int64]) -> Neighbours:
    """The bonds of a tessellation that has no ghosts. `rows` are the sites' rows in the frame."""
    fetch, cells = tessellation.workspace.fetch, tessellation.host_cells
    order = fetch(tessellation.site), fetch(tessellation.slot_of_row), rows
    units = tessellation.spacing, tessellation.brick.axes
    return Neighbours(*_in_callers_order(cells, *order, *units, int(cells.faces.sum())))
