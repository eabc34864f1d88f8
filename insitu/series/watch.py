"""The tests that decide whether one population has left its level."""

import math
from collections import deque
from typing import NamedTuple

from insitu.series.history import PERSISTENCE

SMALLEST_CHANGE = 0.02  # of all particles
BLOCK = 4  # samples in a block, and blocks in a coarse block
LEVEL_MEMORY = 32  # blocks
NOISE_MEMORY = 1000  # blocks
FORGETTING = 3  # sample n enters with weight 3 / n, so that an initial relaxation fades as n^-3
FEWEST_BLOCKS = 5

# Limits in standard deviations of the noise. After n blocks they are 1 + CAUTION / n times these.
LIMIT = 5.7
CAUTION = 16
LASTING = 0.55  # the share of the limit that every block in a row must keep
YOUNG_CHANGE = 1.0  # after n samples, changes below this / n may still be thermalisation

SLOW_CHANGE = 0.05  # of all particles
SLOW_LIMIT, SLOW_CAUTION = 5.7, 100
FIRST_REFERENCE = 32  # samples
REFERENCE_SPACING, N_REFERENCES = 1.2, 3

# A rare phase comes in bursts, as nuclei form and dissolve. These sizes tell a change from one.
RARE = 0.1  # of all particles, as are the next
BRIEF_BURST, LONG_BURST, LARGEST_BURST = 0.15, 0.05, 0.3
BURST_LIMIT = 40  # standard deviations, where the noise is as large as the level

_TINY = 1e-12


class Departure(NamedTuple):
    """The level that a population has left, and the noise that it had there."""

    level: float
    noise: float

    def reach_of_bursts(self, sign: float, burst: float = BRIEF_BURST) -> float:
        """Return how far skewed noise may carry the population this way, away from 0 or 1."""
        room = max(self.level if sign > 0 else 1 - self.level, _TINY)
        skewed = BURST_LIMIT * self.noise * min(self.noise / room, 1)
        return min(max(skewed, burst * (1 - room / RARE)), LARGEST_BURST)


def _weight(count: int) -> float:
    return FORGETTING / (count + FORGETTING - 1)


class _Scale:
    """Compares the last three block means with the level and noise of those before them.

    The noise is measured on the very differences that are tested, so no model of its correlation
    is needed. There are two: from the running level, and from the previous block. The second is
    the sharper where the noise is slow.
    """

    __slots__ = (
        "block_length",
        "burst",
        "count",
        "jump_variance",
        "level",
        "pending",
        "previous",
        "variance",
    )

    def __init__(self, block_length: int, burst: float) -> None:
        self.block_length = block_length
        self.burst = burst
        self.pending: deque[float] = deque(maxlen=PERSISTENCE)
        self.count = 0
        self.level = self.previous = self.variance = self.jump_variance = 0.0

    def update(self, value: float) -> Departure | None:
        pending = self.pending
        if len(pending) == PERSISTENCE:
            self._learn(pending[0])
        pending.append(value)
        if -SMALLEST_CHANGE < value - self.level < SMALLEST_CHANGE or self.count < FEWEST_BLOCKS:
            return None
        return self._test(1 if value > self.level else -1)

    def _learn(self, value: float) -> None:
        self.count = count = self.count + 1
        if count == 1:
            self.level = self.previous = value
            return
        weight = _weight(count - 1)
        offset, jump = value - self.level, value - self.previous
        offset_squared, jump_squared = offset * offset, jump * jump
        if count > FEWEST_BLOCKS:
            # One wild sample must not blind the tests for long.
            ceiling = LIMIT * LIMIT * self.variance + SMALLEST_CHANGE * SMALLEST_CHANGE
            if offset_squared > ceiling:
                offset, offset_squared = math.copysign(math.sqrt(ceiling), offset), ceiling
            if jump_squared > 2 * ceiling:
                jump_squared = 2 * ceiling
        self.level += offset * (weight if weight * LEVEL_MEMORY > 1 else 1 / LEVEL_MEMORY)
        if weight * NOISE_MEMORY < 1:
            weight = 1 / NOISE_MEMORY
        self.variance += weight * (offset_squared - self.variance)
        self.jump_variance += weight * (jump_squared - self.jump_variance)
        self.previous = value

    def _test(self, sign: int) -> Departure | None:
        offsets = [sign * (value - self.level) for value in self.pending]
        least, noise = min(offsets), math.sqrt(self.variance)
        if least < max(SMALLEST_CHANGE + noise, YOUNG_CHANGE / (self.count * self.block_length)):
            return None
        departure = Departure(self.level, noise)
        if least < departure.reach_of_bursts(sign, self.burst):
            return None
        limit = LIMIT * (1 + CAUTION / self.count)
        if max(offsets) > limit * noise and least > LASTING * limit * noise:
            return departure
        start = sign * (self.previous - self.level)
        jump_limit = max(limit * math.sqrt(self.jump_variance), SMALLEST_CHANGE)
        jumped = offsets[0] - start > jump_limit and least - start > LASTING * jump_limit
        return departure if jumped and least > LASTING * LIMIT * noise else None


class _Creep:
    """Compares samples with the state when the watch was about two thirds as old.

    A slow change is learnt as noise by `_Scale`. Here the reference predates it. A relaxation
    cannot pass: a trend that does not speed up stays within 5.1 of its own earlier deviations.
    """

    def __init__(self) -> None:
        self._count = 0
        self._mean = self._variance = 0.0
        self._next_reference: float = FIRST_REFERENCE
        self._references: deque[tuple[Departure, float, float]] = deque(maxlen=N_REFERENCES)
        self._run = 0

    def update(self, value: float) -> Departure | None:
        self._count += 1
        weight, offset = _weight(self._count), value - self._mean
        self._mean += weight * offset
        self._variance = (1 - weight) * (self._variance + weight * offset * offset)
        if self._count >= self._next_reference:
            self._next_reference *= REFERENCE_SPACING
            self._references.append(self._reference())
        if not self._references:
            return None
        reference, low, high = self._references[0]
        self._run = 0 if low < value < high else self._run + 1
        return reference if self._run >= PERSISTENCE else None

    def _reference(self) -> tuple[Departure, float, float]:
        """Return the present state, and the bounds within which a sample belongs to it."""
        state = Departure(self._mean, math.sqrt(self._variance))
        reach = max(SLOW_CHANGE, SLOW_LIMIT * state.noise) * (1 + SLOW_CAUTION / self._count)
        below, above = (max(reach, state.reach_of_bursts(sign)) for sign in (-1, 1))
        return state, state.level - below, state.level + above


class Watch:
    """Runs the tests on one population: on its samples, and on their means of 4 and of 16."""

    def __init__(self) -> None:
        self._fine = _Scale(1, BRIEF_BURST)
        self._medium = _Scale(BLOCK, BRIEF_BURST)
        self._coarse = _Scale(BLOCK * BLOCK, LONG_BURST)
        self._creep = _Creep()
        self._block: list[float] = []
        self._means: list[float] = []

    def update(self, value: float) -> Departure | None:
        """Take a sample, and say if the population has left its level."""
        sudden, slow = self._fine.update(value), self._creep.update(value)
        departure = sudden or slow
        self._block.append(value)
        if len(self._block) < BLOCK:
            return departure
        mean = _drain(self._block)
        found = [departure, self._medium.update(mean)]
        self._means.append(mean)
        if len(self._means) == BLOCK:
            found.append(self._coarse.update(_drain(self._means)))
        return next(filter(None, found), None)


def _drain(block: list[float]) -> float:
    """Empty a block and return its mean without the extremes, which may be outliers."""
    mean = (sum(block) - max(block) - min(block)) / (len(block) - 2)
    block.clear()
    return mean
