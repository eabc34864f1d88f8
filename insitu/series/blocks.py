"""The moments of a pair of series, in a bounded number of blocks."""

import numpy as np

from insitu.series.checks import Array

CAPACITY = 512

# Rows of a table of blocks: the means of x and y, then their second moments about those means.
MEANS = slice(0, 2)
VARIANCES = slice(2, 4)
SECOND_MOMENTS = slice(2, 5)
_N_MOMENTS = 5


def products(deviations: Array) -> Array:
    """Return xx, yy and xy from the rows x and y."""
    return deviations[[0, 1, 0]] * deviations[[0, 1, 1]]


def moments_about(blocks: Array, centre: Array) -> Array:
    """Return the blocks' means of x, y, xx, yy and xy, with x and y measured from `centre`."""
    offsets = blocks[MEANS] - centre[:, None]
    return np.concatenate([offsets, blocks[SECOND_MOMENTS] + products(offsets)])


def _summarise(samples: Array) -> Array:
    """Turn samples of shape (2, blocks, length) into a table of blocks."""
    means = samples.mean(axis=-1)
    return np.concatenate([means, products(samples - means[..., None]).mean(axis=-1)])


def _merge(first: Array, second: Array, share: float) -> Array:
    """Pool two tables of blocks, where `second` has this share of the samples."""
    gap = second - first
    pooled = first + share * gap
    pooled[SECOND_MOMENTS] += share * (1 - share) * products(gap[MEANS])
    return pooled


class BlockMoments:
    """Blocks of equal length, merged in pairs when there are `CAPACITY` of them.

    Each block is centred on its own mean, so neither a large offset nor a wild sample in
    another block costs it any precision.
    """

    def __init__(self) -> None:
        self.block_length = 1
        self._table = np.empty((_N_MOMENTS, CAPACITY))
        self._n_blocks = 0
        self._open = [0.0] * _N_MOMENTS
        self._n_open = 0

    def __len__(self) -> int:
        return self._n_blocks * self.block_length + self._n_open

    @property
    def blocks(self) -> Array:
        """The complete blocks, a column each. They hold all but at most 0.4% of the samples."""
        return self._table[:, : self._n_blocks]

    def add(self, x: float, y: float) -> None:
        """Take one sample. This is `_merge` in plain floats, which is ten times faster."""
        self._n_open += 1
        share = 1 / self._n_open
        mean_x, mean_y, xx, yy, xy = self._open
        dx, dy, rest = x - mean_x, y - mean_y, 1 - share
        self._open = [
            mean_x + share * dx,
            mean_y + share * dy,
            rest * xx + rest * share * dx * dx,
            rest * yy + rest * share * dy * dy,
            rest * xy + rest * share * dx * dy,
        ]
        self._close_if_full()

    @np.errstate(invalid="ignore", over="ignore")  # as quiet as `add`: whoever reads them checks
    def extend(self, samples: Array) -> None:
        """Take samples of shape (2, n)."""
        while remaining := samples.shape[1]:
            length = self.block_length
            if self._n_open or remaining < length:
                taken = min(remaining, length - self._n_open)
                self._n_open += taken
                part = _summarise(samples[:, None, :taken])[:, 0]
                self._open = _merge(np.array(self._open), part, taken / self._n_open).tolist()
                self._close_if_full()
            else:
                taken = length * min(remaining // length, CAPACITY - self._n_blocks)
                self._append(_summarise(samples[:, :taken].reshape(2, -1, length)))
            samples = samples[:, taken:]

    def _close_if_full(self) -> None:
        if self._n_open == self.block_length:
            self._append(np.array(self._open)[:, None])
            self._open, self._n_open = [0.0] * _N_MOMENTS, 0

    def _append(self, blocks: Array) -> None:
        start = self._n_blocks
        self._n_blocks += blocks.shape[1]
        self._table[:, start : self._n_blocks] = blocks
        if self._n_blocks == CAPACITY:
            self._n_blocks //= 2
            self.block_length *= 2
            merged = _merge(self._table[:, ::2], self._table[:, 1::2], share=0.5)
            self._table[:, : self._n_blocks] = merged
