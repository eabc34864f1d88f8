"""Chooses between sampling and waiting, places the interfaces, and knows when to stop."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count, islice
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from insitu.protocols.nucleation.flux import FluxRound, Parents, Pooled
from insitu.protocols.nucleation.journal import Journal
from insitu.protocols.nucleation.melt import AHEAD, MeltPiece
from insitu.protocols.nucleation.walkers import UNSTABLE, NoRate, Walkers, seed_of
from insitu.settings import Settings

SAMPLING, WAITING = "sampling", "waiting"

_PILOT = 16  # successes at each interface in the first round
_FEWEST_FAMILIES = 5  # with fewer, the error itself is too uncertain to stop at
_DROP = 4.0  # of the flux, from one interface to the next
_MOST_GROWTH = 1.5  # of the size, likewise
_HOPELESS = 100  # shots without a success, after which an interface is moved nearer
_COMMITTED = 0.9  # the probability of a stage after which nuclei are tested for turning back
_CONFIRMATIONS = 5
_GROWTH_OF_ROUNDS = 4
_SUSPECT, _SLOWEST = 1e-2, 1e-40  # of the first flux: test the supercooling; give up
_SUSPECT_SIZE = 2  # of the first interface, likewise
_BARREN_LEGS = 200  # without a crossing
_SEEN_ENOUGH = 2  # crystals from the first legs, which show that waiting is cheaper
_FEWEST_RELAXATIONS = 2  # in a mean wait


class RateRequest(Settings):
    """The numbers among the arguments of `nucleation_rate`."""

    temperature: PositiveFloat
    pressure: float | None
    precision: float = Field(default=0.25, ge=0.01, le=1)
    method: Literal["auto", "sampling", "waiting"] = "auto"
    every: PositiveInt = 100
    goal: int | None = Field(default=None, ge=20)
    max_steps: PositiveInt = 200_000_000
    workers: PositiveInt | None = None
    seed: NonNegativeInt = 1


class RateSearch:
    """One rate. Its attributes show how far it has got, at any moment.

    Args:
        require_supercooling: raises `NoRate` if the crystals are found to melt.

    Attributes:
        rounds: those that are finished.
        current: the round under way.
        paths: the states along some whole ways from the melt to the crystal.
        doing: in words.
    """

    def __init__(
        self,
        walkers: Walkers,
        journal: Journal,
        request: RateRequest,
        require_supercooling: Callable[[], None],
    ) -> None:
        self.walkers, self._journal, self._request = walkers, journal, request
        self._melt, self._require_supercooling = walkers.melt, require_supercooling
        self.method = WAITING if request.method == WAITING else SAMPLING
        self.rounds: list[FluxRound] = []
        self.current: FluxRound | None = None
        self.paths: list[tuple[str, ...]] = []
        self.doing = "settling the melt"
        self._kept: set[str] = set()  # the round's states that may be on disk

    def run(self) -> None:
        """Work until the precision is reached, or raise `NoRate` or `OutOfSteps`."""
        self.walkers.scout()
        if self.walkers.first <= _SUSPECT_SIZE and not self.walkers.events:
            self._require_supercooling()
        while self.method == SAMPLING and (successes := self._next_round()):
            self._sample(successes)
        while self.method == WAITING and self._waits_on():
            self.doing = f"waiting: {self.walkers.events} of {self._events_needed} crystals"
            self.walkers.advance()
            if not self.walkers.events and len(self.walkers.legs) > _BARREN_LEGS:
                self._require_supercooling()

    def require_barrier(self, flux: NDArray[np.float64]) -> None:
        if self._melt.every / flux[-1] < _FEWEST_RELAXATIONS * self.walkers.relaxation:
            raise NoRate(UNSTABLE)

    def spanning_share(self, size: float) -> float:
        """Of the largest clusters of about a size, those that were bonded to their own image."""
        pieces, low, high = self._journal.pieces.values(), 0.8 * size, 1.25 * size
        seen = sum(low <= n <= high for piece in pieces for n in piece.sizes)
        return sum(low <= n <= high for piece in pieces for n in piece.spanning) / max(seen, 1)

    def require_room(self, size: float) -> None:
        """Refuse a nucleus that is still undecided at a size that the box cannot hold."""
        advice = "Use a larger box, or a state that is more supercooled"
        if (share := self.spanning_share(size)) > 0.5:
            raise NoRate(
                f"the nucleus meets its own periodic image before it is past its critical size: at "
                f"{size:.0f} sites, {share:.0%} of the nuclei are bonded to theirs. {advice}"
            )
        if size > self._melt.goal / 2:
            raise NoRate(
                f"the critical nucleus has {size:.0f} sites or more, which is too near the "
                f"{self._melt.goal} that count as a crystal in this box. {advice}"
            )

    def steps_left(self) -> float | None:
        """An estimate, which there is once a crystal has formed."""
        if self.method == WAITING:
            return self._steps_to_wait() if self.walkers.events else None
        if not self.rounds:
            return None
        under_way = self.current and sum(stage.steps for stage in self.current.stages)
        return max(self._steps_to_sample() - (under_way or 0), 0)

    @property
    def _events_needed(self) -> int:
        return math.ceil(self._request.precision**-2)

    def _waits_on(self) -> bool:
        is_begun = self._journal.has(f"leg{len(self.walkers.legs)}")
        return is_begun or self.walkers.events < self._events_needed

    def _steps_to_wait(self) -> float:
        walkers, missing = self.walkers, max(self._events_needed - self.walkers.events, 0)
        if self.method == WAITING:
            return missing * walkers.steps / walkers.events
        growth = sum(
            stage.steps / stage.successes for stage in self.rounds[0].stages[-2:] if stage.shots
        )
        wait = self._melt.every / Pooled.of(self.rounds).flux[-1]
        return missing * (wait + growth + 2 * walkers.relaxation)

    def _successes_missing(self) -> float:
        pooled = Pooled.of(self.rounds)
        excess = (
            max(pooled.variance / self._request.precision**2, _FEWEST_FAMILIES / pooled.families)
            - 1
        )
        return max(excess, 0) * sum(each.successes for each in self.rounds)

    def _steps_to_sample(self) -> float:
        steps = sum(stage.steps for each in self.rounds for stage in each.stages)
        return self._successes_missing() * steps / sum(each.successes for each in self.rounds)

    def _next_round(self) -> int:
        """The successes that it needs at each interface, or 0 if there is to be none."""
        journal, name = self._journal, f"round {len(self.rounds)}"
        least = max(_PILOT, 2 * journal.width)

        def choose() -> int:
            if not self.rounds:
                return least
            if self._request.method == "auto" and self._steps_to_wait() < self._steps_to_sample():
                return 0
            most = _GROWTH_OF_ROUNDS * sum(each.successes for each in self.rounds)
            return max(least, math.ceil(min(1.1 * self._successes_missing(), most)))

        if self.rounds and not journal.has(name) and not self._successes_missing():
            return 0
        if not (successes := journal.decide(name, choose)):
            self.method = WAITING
        return successes

    def _sample(self, successes: int) -> None:
        walkers, label = self.walkers, f"round {len(self.rounds) + 1}"
        legs: list[MeltPiece] = []
        while (found := sum(len(leg.crossings) for leg in legs)) < successes or (
            len(legs) < successes
        ):
            self.doing = f"{label}: {found} of {successes} clusters of {walkers.first} in the melt"
            legs += walkers.advance(keeps_crossings=True)
            is_free = self._request.method == "auto" and not self.rounds
            if is_free and walkers.events >= _SEEN_ENOUGH:
                self.method = WAITING
                return
            if len(legs) > _BARREN_LEGS and not found:
                raise NoRate(
                    f"no cluster of {walkers.first} formed in {walkers.steps:,} steps. The melt is "
                    "not supercooled, or `order` misses small nuclei: try a standard count"
                )
        now = self.current = FluxRound.begun(
            successes, legs, walkers.basin, walkers.first, self._melt.goal
        )
        self._kept = {name for leg in legs for name, _ in leg.crossings}
        if self.rounds:
            for stage in self.rounds[0].stages[1:]:
                self._stage(now, stage.size)
        else:
            self._explore(now)
        self._discard_all_but(self.paths)
        self.rounds.append(now)
        self.current = None
        flux = Pooled.of(self.rounds).flux
        self.require_room(1 + int(np.searchsorted(flux[-1] / flux[1:], 0.4)))

    def _explore(self, now: FluxRound) -> None:
        """Place each interface by how the flux fell before it, until nuclei no longer turn back."""
        goal, start = self._melt.goal, now.rate
        while now.size < goal:
            known = now.flux[self.walkers.basin + 1 : now.size + 1]
            step = 1.2 * int(np.count_nonzero(known < _DROP * now.rate))
            if known[0] < _DROP * now.rate:
                step = math.inf
            aim = min(now.size + max(round(min(step, (_MOST_GROWTH - 1) * now.size + 1)), 1), goal)
            self._stage(now, aim, may_retreat=True)
            before, latest = now.stages[-2:]
            if latest.probability < 0.3:
                self.require_room(before.size)
            if now.rate < _SUSPECT * start:
                self._require_supercooling()
            if now.rate < _SLOWEST * start:
                raise NoRate(
                    f"clusters of {now.size} sites are already {_SLOWEST:g} times as rare as "
                    "those of the melt, and still shrink: it is not supercooled, or far too little"
                )
            if latest.probability >= _COMMITTED and self._confirms(now):
                return
        self.paths = [state.line for state in now.states[:_CONFIRMATIONS]]

    def _stage(self, now: FluxRound, aim: int, *, may_retreat: bool = False) -> None:
        prefix = f"r{len(self.rounds)}-{now.size}-{aim}"
        parents = now.parents(aim, seed_of(self._request.seed, prefix) / 2**31)
        self.doing = f"round {len(self.rounds) + 1}: from {now.size} sites to {aim}"
        shots: list[MeltPiece] = []
        if parents.states and may_retreat and aim > now.size + 1:
            shots = self._shoot(prefix, parents, aim, 1, _HOPELESS)
            if shots[-1].end != AHEAD:
                nearer = int(np.quantile([max(shot.sizes) for shot in shots], 1 - 1 / _DROP))
                return self._stage(now, max(nearer, now.size + 1), may_retreat=True)
        if parents.states:
            shots = self._shoot(prefix, parents, aim, now.successes)
        now.advance(aim, parents, shots)
        lines = [state.line[-1:] if self.rounds else state.line for state in now.states]
        return self._discard_all_but([*lines, *self.paths])

    def _confirms(self, now: FluxRound) -> bool:
        """Whether a few nuclei from the latest interface all go on to the crystal."""
        prefix, goal = f"whole-{now.size}", self._melt.goal
        self.doing = f"following nuclei of {now.size} sites to the crystal"
        parents = Parents(now.states, seed_of(self._request.seed, prefix) / 2**31)
        shots = self._shoot(prefix, parents, goal, 1, 1)
        if shots[0].end == AHEAD:
            shots = self._shoot(prefix, parents, goal, _CONFIRMATIONS, _CONFIRMATIONS)
        if is_sure := all(shot.end == AHEAD for shot in shots):
            self.paths = [(*parents[at].line, shot.name) for at, shot in enumerate(shots)]
        return is_sure

    def _shoot(
        self, prefix: str, parents: Parents, aim: int, successes: int, most: int | None = None
    ) -> list[MeltPiece]:
        def task(number: int) -> tuple[str, Callable[[], MeltPiece]]:
            name, start = f"{prefix}-{number}", parents[number].line[-1]
            self._kept.add(name)
            seed = seed_of(self._request.seed, name)
            return name, partial(self._melt.shot, name, start, self.walkers.rules, seed, aim)

        shots = self._journal.run(map(task, islice(count(), most)), successes=successes)
        for shot in shots:
            self.walkers.require_decided(shot)
        return shots

    def _discard_all_but(self, lines: Sequence[tuple[str, ...]]) -> None:
        needed = {name for line in lines for name in line}
        for name in self._kept - needed:
            self._melt.file(name).unlink(missing_ok=True)
        self._kept &= needed
