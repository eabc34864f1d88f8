"""Labelled frames: kept in a ring, so that the time before an event can be saved after it."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.compute.ranks import Ranks
from insitu.frame import Frame, unwrapped
from insitu.runlog import layout

MOST_PARTICLES_BY_DEFAULT = 5_000_000
"""Saving a frame gathers it on one rank, so larger systems have to ask for it."""

_USUAL_BYTES = 64 << 20
_BYTES_PER_PARTICLE = 50
_FEWEST, _MOST = 8, 32
_ROUNDING = 1e-12
_SNAPSHOT_GROWTH = 4  # snapshots are saved at the start, at samples 4, 16, 64, ... and at the end


class Labelled(NamedTuple):
    """Particles, with the code of each and the monitors' per-site values."""

    frame: Frame
    codes: NDArray[np.int8]
    values: Mapping[str, NDArray] = {}

    def gathered(self, ranks: Ranks) -> "Labelled | None":
        """All ranks' particles in the order of their IDs, on the root."""
        if not (parts := ranks.to_root(self)):
            return None
        frames, codes, values = zip(*parts, strict=True)
        whole = Frame.joined(*frames)
        order = np.argsort(whole.ids, kind="stable")
        joined = {
            name: np.concatenate([one[name] for one in values])[order] for name in self.values
        }
        return Labelled(whole.select(order), np.concatenate(codes)[order], joined)


class ConfigurationMark(NamedTuple):
    """Tells one configuration from another, however its particles are wrapped, sorted or shared."""

    moments: tuple[float, ...]

    @classmethod
    def of(cls, frame: Frame, ranks: Ranks) -> "ConfigurationMark":
        weights = 2 + np.sin(frame.ids)
        sums = weights @ np.column_stack([unwrapped(frame) ** 2, frame.types + 1])
        return cls((frame.volume, *ranks.total(sums).tolist()))

    def fits(self, other: "ConfigurationMark") -> bool:
        pairs = zip(self.moments, other.moments, strict=True)
        return all(math.isclose(one, another, rel_tol=_ROUNDING) for one, another in pairs)


def is_same(frame: Frame, other: Frame) -> bool:
    names = "step", "box", "positions", "types"
    return all(np.array_equal(getattr(frame, name), getattr(other, name)) for name in names)


def default_length(particles: int) -> int:
    if particles > MOST_PARTICLES_BY_DEFAULT:
        return 0
    return min(max(_USUAL_BYTES // (_BYTES_PER_PARTICLE * max(particles, 1)), _FEWEST), _MOST)


class Ring:
    """The latest frames one by one, and older ones ever more sparsely: an onset can be long ago."""

    def __init__(self, length: int) -> None:
        self.length = length
        self._frames: list[Labelled] = []
        self._numbers: list[int] = []

    def add(self, labelled: Labelled) -> None:
        numbers = self._numbers
        numbers.append(numbers[-1] + 1 if numbers else 0)
        self._frames.append(labelled)
        if len(numbers) > self.length:
            oldest_dense = len(numbers) - self.length // 2

            def gap_for_age(n: int) -> float:
                return (numbers[n + 1] - numbers[n - 1]) / (numbers[-1] - numbers[n])

            drop = min(range(1, min(oldest_dense, len(numbers) - 1)), key=gap_for_age, default=0)
            del numbers[drop], self._frames[drop]

    def drain(self) -> Iterator[Labelled]:
        """Give up the frames, so that none is saved twice but the last."""
        frames, self._frames, self._numbers = self._frames, self._frames[-1:], self._numbers[-1:]
        return iter(frames)


class FrameKeeper:
    """Holds this rank's share of the frames, and saves them. Every rank makes every call.

    Args:
        write: appends a gathered frame to a named file, on the root. With None, nothing is saved.
    """

    def __init__(
        self, length: int, ranks: Ranks, write: Callable[[str, Labelled], None] | None
    ) -> None:
        self.latest: Labelled | None = None
        self._ring, self._ranks, self._write = Ring(length), ranks, write
        self._next_snapshot: Labelled | None = None

    def add(self, labelled: Labelled, sample: int | None) -> None:
        """Take a frame with its number among the samples; 0 for the start; None if it failed."""
        self.latest = labelled
        if sample is None or not self._ring.length:
            return
        self._ring.add(labelled)
        self._next_snapshot = labelled
        if sample > 1 and _SNAPSHOT_GROWTH ** (sample.bit_length() // 2) == sample:
            self.save_snapshot()

    def save_snapshot(self) -> None:
        self._save(layout.SNAPSHOTS, self._next_snapshot)
        self._next_snapshot = None

    def save_latest(self, name: str) -> None:
        self._save(name, self.latest)

    def save_ring(self, name: str) -> None:
        for labelled in self._ring.drain():
            self._save(name, labelled)

    def _save(self, name: str, labelled: Labelled | None) -> None:
        if self._write and labelled and (whole := labelled.gathered(self._ranks)):
            self._write(name, whole)
