"""Ghosts: copies of other ranks' sites, and the values that follow them.

A rank's region is the span of its own sites along each cell vector, whatever the engine's
decomposition. A point within distance d of a site differs from it by at most d / h in the
fractional coordinate of a cell of height h, so widening each span by d / h misses no point.
"""

import numpy as np
from numpy.typing import NDArray

from insitu.compute.jit import kernel
from insitu.compute.ranks import Ranks
from insitu.compute.workspace import Array, Workspace
from insitu.structure.brick import Brick
from insitu.structure.folding import gap_bit, widest_gap


@kernel
def _fractions(positions: NDArray, inverse: NDArray, periodic: NDArray) -> tuple[NDArray, NDArray]:
    """Coordinates along the cell vectors, and the centre and half width of their span."""
    fractions = np.empty((3, len(positions)))
    span = np.empty((2, 3))
    for axis in range(3):
        values = fractions[axis]
        for site in range(len(positions)):
            x, y, z = positions[site, 0], positions[site, 1], positions[site, 2]
            values[site] = x * inverse[0, axis] + y * inverse[1, axis] + z * inverse[2, axis]
        occupied = 0
        for value in values:
            occupied |= gap_bit(value - np.floor(value))
        start = widest_gap(occupied)
        low, high = np.inf, -np.inf
        for value in values:
            value -= np.floor(value - start) if periodic[axis] else 0.0
            low, high = min(low, value), max(high, value)
        span[0, axis], span[1, axis] = (low + high) / 2, (high - low) / 2  # NaN without sites
    return fractions, span


@kernel
def _inside(fractions: NDArray, centre: NDArray, half: NDArray, periodic: NDArray) -> NDArray:
    is_inside = np.ones(fractions.shape[1], np.bool_)
    for axis in range(3):
        middle, limit, turns = centre[axis], half[axis], 1.0 if periodic[axis] else 0.0
        for site in range(len(is_inside)):
            offset = fractions[axis, site] - middle
            is_inside[site] &= abs(offset - turns * np.rint(offset)) <= limit
    return is_inside


class Halo:
    """Which of this rank's sites are ghosts elsewhere, and where its own ghosts come from."""

    def __init__(self, ranks: Ranks, workspace: Workspace) -> None:
        self.ranks, self._workspace = ranks, workspace
        self._source = np.empty((0, 2), np.int64)  # per ghost: its rank, and its row there
        self._sent = np.empty(0, np.int64)
        self._counts = self._incoming = np.zeros(ranks.size, np.int64)

    @property
    def size(self) -> int:
        """The number of ghosts."""
        return len(self._source)

    def fetch_near(self, positions: NDArray, brick: Brick, distance: float) -> NDArray:
        """The other ranks' sites that may be within a distance of one of ours."""
        periodic = brick.lattice.diagonal() > 0
        inverse = np.linalg.inv((brick.lattice + np.diag(~periodic)) @ brick.axes)
        fractions, span = _fractions(positions, inverse, periodic)
        margin = distance * np.linalg.norm(inverse, axis=0) * (1 + 1e-9)
        centres, halves = self.ranks.stacked(span).transpose(1, 0, 2)
        offsets = centres - span[0]
        is_near = (abs(offsets - periodic * np.rint(offsets)) <= halves + span[1] + margin).all(1)
        is_near[self.ranks.rank] = False
        wanted = [np.empty(0, np.int64)] * self.ranks.size
        for rank in np.flatnonzero(is_near):
            is_inside = _inside(fractions, centres[rank], halves[rank] + margin, periodic)
            wanted[rank] = np.flatnonzero(is_inside)
        rows = np.concatenate(wanted)
        received, origin = self._send(
            np.column_stack([positions[rows], rows]), list(map(len, wanted))
        )
        self._source = np.column_stack([origin, received[:, 3].astype(np.int64)])
        return received[:, :3]

    def fetch_exposed(self, positions: NDArray, rows: NDArray) -> NDArray:
        """Offer our exposed sites to all; if we have any, take everyone else's as more ghosts."""
        fetched = [np.empty((0, 3))]
        if not self.ranks.any(len(rows)):
            return fetched[0]
        for rank, (theirs, their_rows) in enumerate(self.ranks.from_all((positions[rows], rows))):
            if len(rows) and rank != self.ranks.rank:
                source = np.column_stack([np.full(len(their_rows), rank), their_rows])
                self._source = np.concatenate([self._source, source])
                fetched.append(theirs)
        return np.concatenate(fetched)

    def keep(self, is_used: NDArray[np.bool_], slot_of_row: Array) -> NDArray:
        """Drop the ghosts that no bond reaches; return the new index of each old ghost."""
        used = np.flatnonzero(is_used)
        keys = self._source[used, 0] << 32 | self._source[used, 1]
        keys, new_index = np.unique(keys, return_inverse=True)
        self._source = np.column_stack([keys >> 32, keys & 0xFFFFFFFF])
        self._incoming = np.bincount(self._source[:, 0], minlength=self.ranks.size)
        rows, asker = self._send(self._source[:, 1].copy(), self._incoming)
        self._sent = self._workspace.put(self._workspace.fetch(slot_of_row)[rows])
        self._counts = np.bincount(asker, minlength=self.ranks.size)
        renumbered = np.zeros(len(is_used), np.int32)
        renumbered[used] = new_index
        return renumbered

    def fill(self, values: Array) -> None:
        """Copy the owners' entries of an array over slots into its last entries, the ghosts'."""
        if self.ranks.size > 1:
            sent = self._workspace.fetch(values.take(self._sent, axis=0))
            ghosts = np.empty((self.size, *sent.shape[1:]), sent.dtype)
            self.ranks.swap(sent, self._counts, ghosts, self._incoming)
            values[len(values) - self.size :] = self._workspace.put(ghosts)

    def _send(self, rows: NDArray, counts: list[int] | NDArray) -> tuple[NDArray, NDArray]:
        """Send runs of rows to each rank; return the rows received, and the rank of each."""
        incoming = self.ranks.swap_counts(counts)
        received = np.empty((incoming.sum(), *rows.shape[1:]), rows.dtype)
        self.ranks.swap(rows, np.asarray(counts), received, incoming)
        return received, np.repeat(np.arange(self.ranks.size), incoming)
