"""`Clusters`: bonded sites, measured along their bonds, so across boundaries and ranks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.clusters.kernels import NONE, Flood, flood, sum_up
from insitu.structure.cells import BOND_COLUMNS, Cells
from insitu.structure.clusters import LONGEST_BOND
from insitu.structure.tessellation import Tessellation

if TYPE_CHECKING:
    import pandas as pd

_SLACK = 0.05  # spacings by which two ways to one site may differ, short of a turn round the box


class _Pieces(NamedTuple):
    """Clusters or parts of them, a row each. The moments are about `start`."""

    counts: NDArray[np.int64]  # by label
    first: NDArray[np.float64]
    second: NDArray[np.float64]
    lowest_id: NDArray[np.int64]
    start: NDArray[np.float64]
    spans: NDArray[np.bool_]  # by axis

    def take(self, rows: slice | NDArray) -> "_Pieces":
        return _Pieces._make(field[rows] for field in self)


@dataclass(frozen=True, eq=False)
class Clusters:
    """Groups of bonded sites, largest first, from a `Sample` or a `Classification`.

    Under MPI, `ids` covers this rank's sites, and the rest describes the whole system.

    Attributes:
        ids: each site's row in `table`, or -1 if it is in no cluster.
        sizes: the sites in each cluster.
        spans: whether each is bonded to its own periodic image.

    Example:
        >>> frame = insitu.Frame.of(ase.build.bulk("Cu").repeat(4))
        >>> clusters = insitu.Classifier.load("crystals").classify(frame).clusters("fcc")
        >>> clusters.table[["size", "spans", "fcc"]].to_dict("records")
        [{'size': 64, 'spans': True, 'fcc': 1.0}]
    """

    ids: NDArray[np.int32]
    sizes: NDArray[np.int64]
    spans: NDArray[np.bool_]
    _pieces: _Pieces
    _labels: Sequence[str]
    _cell: tuple[NDArray, NDArray, NDArray]  # the box, its origin, and where it is periodic

    def __len__(self) -> int:
        return len(self.sizes)

    def __repr__(self) -> str:
        return f"<{len(self)} clusters; the largest has {self.largest} sites>"

    @property
    def largest(self) -> int:
        """The size of the largest, or 0 if there is none."""
        return int(self.sizes[0]) if len(self) else 0

    @cached_property
    def table(self) -> "pd.DataFrame":
        r"""A row for each: size, x, y, z, radius, anisotropy, spans, and the share of each phase.

        With the eigenvalues λ of the gyration tensor of its sites, all weighing the same, the
        radius and the anisotropy are

        .. math:: R = \sqrt{\sum_i \lambda_i}, \qquad
            \kappa^2 = \frac{3}{2} \frac{\sum_i \lambda_i^2}{R^4} - \frac{1}{2}

        The anisotropy is 0 for a sphere, 1/4 for a disc and 1 for a rod. A cluster that spans the
        box has neither, and has a centre only along the axes that it does not span.
        """
        import pandas as pd

        return pd.DataFrame(self.columns()).rename_axis("id")

    def columns(self, rows: slice = slice(None)) -> dict[str, NDArray]:
        """Some rows of `table`, as arrays."""
        pieces, (box, origin, periodic) = self._pieces.take(rows), self._cell
        sizes, spans = self.sizes[rows], self.spans[rows]
        mean = pieces.first / sizes[:, None]
        gyration = pieces.second / sizes[:, None, None] - _outer(mean, mean)
        square = np.where(spans, np.nan, np.trace(gyration, axis1=1, axis2=2).clip(0))
        spread = (gyration**2).sum(axis=(1, 2)) / np.where(sizes > 1, square, np.nan) ** 2
        centres = pieces.start + mean
        turns = np.floor((centres - origin) @ np.linalg.pinv(box)) * periodic
        x, y, z = np.where(pieces.spans, np.nan, centres - turns @ box).T
        shape = {"radius": np.sqrt(square), "anisotropy": 1.5 * spread - 0.5, "spans": spans}
        shares = dict(zip(self._labels, pieces.counts.T / sizes, strict=False))
        return {"size": sizes, "x": x, "y": y, "z": z} | shape | shares


def connect(
    bonds: Tessellation,
    groups: NDArray[np.integer],
    codes: NDArray[np.int8] | None = None,
    labels: Sequence[str] = (),
) -> Clusters:
    """Join bonded sites of the same group. All ranks call it.

    Args:
        bonds: those longer than `LONGEST_BOND` join nothing.
        groups: of each site, in the frame's order, or `NONE`.
        codes: each site's index into `labels`.
    """
    cells, site, frame = bonds.host_cells, bonds.workspace.fetch(bonds.site), bonds.sites
    axes, slack = bonds.spacing * bonds.brick.axes, _SLACK * bonds.spacing
    found = Flood(*flood(cells, by_slot(bonds, groups), axes, LONGEST_BOND, slack))
    slot_codes = np.zeros(len(site), np.int8) if codes is None else codes[site]
    ids, shape = frame.ids[site].astype(np.int64), (len(found.seed), max(len(labels), 1))
    sums = sum_up(found.piece, found.offset, ids, slot_codes, *shape)
    pieces = _Pieces(*sums, frame.positions[site[found.seed]], found.spans)  # type: ignore[call-arg]
    if bonds.halo.ranks.size > 1 or len(found.loose):
        pieces, cluster = _joined(bonds, cells, found, pieces)
    else:
        cluster = np.arange(len(found.seed))
    sizes = pieces.counts.sum(axis=1)
    order = np.lexsort([pieces.lowest_id, -sizes])
    number = np.append(order.argsort()[cluster], NONE).astype(np.int32)
    pieces = pieces.take(order)
    site_ids = number[found.piece[bonds.workspace.fetch(bonds.slot_of_row)]]
    cell = frame.box.copy(), frame.origin, frame.periodic
    return Clusters(site_ids, sizes[order], pieces.spans.any(axis=1), pieces, labels, cell)


def by_slot(bonds: Tessellation, groups: NDArray) -> NDArray[np.int32]:
    """The groups of the sites, as those of all slots, the ghosts' too."""
    values = np.empty(bonds.slots, np.int32)
    values[: len(groups)] = groups[bonds.workspace.fetch(bonds.site)]
    return with_ghosts(bonds, values)


def with_ghosts(bonds: Tessellation, values: NDArray) -> NDArray:
    """An array over all slots, with the ghosts' entries taken from their owners."""
    bonds.halo.fill(values := bonds.workspace.put(values))
    return bonds.workspace.fetch(values)


def _joined(
    bonds: Tessellation, cells: Cells, found: Flood, own: _Pieces
) -> tuple[_Pieces, NDArray]:
    """Flood the graph of all ranks' pieces. Returns the clusters, and that of each own piece."""
    ranks, slack = bonds.halo.ranks, _SLACK * bonds.spacing
    before = int(ranks.stacked(np.array([len(found.seed)]))[: ranks.rank].sum())
    piece, offset = with_ghosts(bonds, found.piece + before), with_ghosts(bonds, found.offset)
    (slot, row), other = found.loose.T, cells.neighbour[found.loose[:, 1]]
    bond = cells.bond[row, :3] @ (bonds.spacing * bonds.brick.axes)
    links = np.column_stack([piece[slot], piece[other], offset[slot] + bond - offset[other]])
    distinct = np.unique(np.rint(links / [1, 1, *[slack] * 3]), axis=0, return_index=True)[1]
    *fields, links = map(np.concatenate, zip(*ranks.from_all((*own, links[distinct])), strict=True))
    pieces, links = _Pieces(*fields), np.vstack([links, links[:, [1, 0, 2, 3, 4]]])
    links[len(links) // 2 :, 2:] *= -1
    links, count = links[links[:, 0].argsort(kind="stable")], len(pieces.start)

    faces = np.bincount(links[:, 0].astype(int), minlength=count).astype(np.int32)
    shifts = np.zeros((len(links), BOND_COLUMNS), np.float32)
    shifts[:, :3] = links[:, 2:]
    ends, unused = links[:, 1].astype(np.int32), np.empty(0, np.float32)
    graph = Cells(faces.cumsum(dtype=np.int32) - faces, faces, unused, ends, shifts)
    whole = Flood(*flood(graph, np.zeros(count, np.int32), np.eye(3), np.inf, slack))

    def over_clusters(how: np.ufunc, values: NDArray) -> NDArray:
        order = whole.piece.argsort(kind="stable")
        return how.reduceat(values[order], whole.piece[order].searchsorted(range(len(whole.seed))))

    shift = whole.offset
    first = pieces.first + pieces.counts.sum(axis=1, keepdims=True) * shift
    second = pieces.second + _outer(first, shift) + _outer(shift, pieces.first)
    clusters = _Pieces(
        over_clusters(np.add, pieces.counts),
        over_clusters(np.add, first),
        over_clusters(np.add, second),
        over_clusters(np.minimum, pieces.lowest_id),
        pieces.start[whole.seed],
        over_clusters(np.logical_or, pieces.spans) | whole.spans,
    )
    return clusters, whole.piece[before : before + len(found.seed)]


def _outer(left: NDArray, right: NDArray) -> NDArray:
    return left[:, :, None] * right[:, None, :]
