"""`Search`: slab after slab, until they agree to the precision that was asked for."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat

from insitu.engines.checkpoint import Checkpoint
from insitu.engines.driver import Driver, restore
from insitu.names import EngineName
from insitu.progress import Progress
from insitu.protocols.loop import LIMIT, Checkpoints, run_until
from insitu.protocols.melting import pinning
from insitu.protocols.melting.bench import Bench, SetbackError
from insitu.protocols.melting.evidence import FEWEST_SLABS, Evidence
from insitu.protocols.melting.phases import properties
from insitu.protocols.melting.result import QUANTITIES, MeltingPoint, Slab
from insitu.protocols.stored import UNFINISHED
from insitu.series import Estimate
from insitu.series.pinned import FEWEST_RELAXATIONS
from insitu.settings import Settings

CHECKPOINT = "slab.npz"

_SECONDS = 30.0  # between checkpoints
_SEARCH_LOOKS, _FEWEST_LOOKS = 18, 48
_FAR = 0.1  # after a larger move of the guess, the next slab is another search
_MOST_SLABS = 3.6  # that the expected work is divided into


class MeltingRequest(Settings):
    """The numbers that `melting_point` takes, with their limits."""

    pressure: float
    guess: PositiveFloat
    engine: EngineName | None = None
    precision: float = Field(default=0.003, ge=1e-5, le=0.1)
    molecules: int = Field(default=1500, ge=500, le=1_000_000)
    axis: Literal["x", "y", "z"] | None = None
    max_steps: int = Field(default=5_000_000, ge=1, le=50_000_000)
    seed: NonNegativeInt = 1


class Search:
    """Decides what the next slab is and when it ends, and keeps the folder up to date."""

    def __init__(
        self,
        bench: Bench,
        request: MeltingRequest,
        result: MeltingPoint,
        folder: Path | None,
        progress: Progress,
    ) -> None:
        self.bench, self.request, self.result = bench, request, result
        self.folder, self._progress, self.slabs = folder, progress, result.slabs
        bench.particle_steps = result.particle_steps
        is_new_guess = self.slabs and self.slabs[0].guess != request.guess
        if is_new_guess and not Evidence(self.slabs).counted:
            self.slabs.clear()

    def run(self) -> MeltingPoint:
        """Run slabs until there is an answer, or a reason why there is none."""
        result, request = self.result, self.request
        self._save()  # a folder that cannot be written shows before any work
        while True:
            evidence, is_spent = Evidence(self.slabs), self._steps >= request.max_steps
            is_precise = evidence.is_known_to(request.precision)
            if is_precise or is_spent or evidence.dead_end:
                break
            self._set([UNFINISHED] * len(QUANTITIES))
            self._run_slab()
            self._save()
        result.note = None
        temperature = evidence.temperature
        limit = f"the limit of {request.max_steps:,} steps was reached"
        if temperature.available and not is_precise:
            result.note = f"the error is larger than was asked for: {evidence.dead_end or limit}"
        if not temperature.available:
            self._set(
                [Estimate.unavailable(evidence.dead_end or f"{limit}; {temperature.reason}")] * 4
            )
        elif temperature != result.temperature:
            self._tell("the latent heat and the densities", self._steps)
            last = self.slabs[evidence.counted[-1]]
            self.bench.look, seed = last.look, self._seed(len(self.slabs))
            self._set(
                [temperature, *properties(self.bench, temperature, seed, np.array(last.cell))]
            )
        self._save()
        return result

    @property
    def _steps(self) -> int:
        return sum(slab.steps for slab in self.slabs)

    def _seed(self, number: int) -> int:
        return int(np.random.default_rng([self.request.seed, number]).integers(2**40))

    def _set(self, estimates: list[Estimate]) -> None:
        vars(self.result).update(zip(QUANTITIES, estimates, strict=True))

    def _run_slab(self) -> None:
        bench, checkpoint = self.bench, self._interrupted()
        if not checkpoint:
            self.slabs.append(self._next_slab())
        slab, seed = self.slabs[-1], self._seed(len(self.slabs) - 1)
        cell = next((np.array(other.cell) for other in self.slabs[::-1] if other.cell), None)
        bench.look = slab.look
        self._show(f"preparing at {slab.guess:.4g}", Evidence(self.slabs))
        try:
            with (
                bench.running(restore(bench.engine, bench.system, checkpoint))
                if checkpoint
                else pinning.begun(bench, slab, seed, cell)
            ) as driver:
                if self._hold(slab, driver) != LIMIT:
                    slab.next_guess = Evidence(self.slabs).best_guess
        except SetbackError as setback:
            slab.setback, slab.next_guess = str(setback), slab.guess * setback.factor

    def _next_slab(self) -> Slab:
        last, held = self.slabs and self.slabs[-1], Evidence(self.slabs).held
        guess = (last and last.next_guess) or self.request.guess
        is_search = not last or abs(math.log(guess / last.guess)) > _FAR
        # Walks are pooled, so they all have one cadence.
        return Slab(guess, is_search, held[0].look if held else self.bench.look_at(guess))

    def _hold(self, slab: Slab, driver: Driver) -> str:
        first, is_resumed, next_review = driver.step, bool(slab.shares), 0

        def until() -> str | None:
            nonlocal next_review
            if driver.step > first or not is_resumed:
                pinning.look(self.bench, slab, driver)
            if len(slab.shares) < next_review:
                return None
            next_review = math.ceil(1.03 * len(slab.shares))
            slab.is_search |= len(slab.shares) > _FEWEST_LOOKS and slab.is_cornered
            self._show(f"{slab.shares[-1]:.0%} crystal", evidence := Evidence(self.slabs))
            if not slab.is_search and len(slab.shares) > _FEWEST_LOOKS:
                pinning.require_both_phases(slab)
            return "enough" if self._is_long_enough(slab, evidence) else None

        def save() -> None:
            copy = driver.copy()
            arrays = {**copy.arrays, "slab": np.array(json.dumps(asdict(slab)))}
            with driver.ranks.together():
                if driver.is_root and self.folder:
                    copy._replace(arrays=arrays).save(self.folder / CHECKPOINT)
            self._save((driver.step - first) * len(driver.molecules.numbers))

        looks = math.ceil((self.request.max_steps - self._steps) / slab.look)
        checkpoints = Checkpoints(save, seconds=_SECONDS) if self.folder else None
        last = first + looks * slab.look
        return run_until(driver, last, every=slab.look, until=until, checkpoints=checkpoints)

    def _is_long_enough(self, slab: Slab, evidence: Evidence) -> bool:
        looks, precision = len(slab.shares) - 1, self.request.precision
        if slab.is_search:
            return looks >= _SEARCH_LOOKS
        least = evidence.relaxation * FEWEST_RELAXATIONS / FEWEST_SLABS
        if looks < max(_FEWEST_LOOKS, least / 2):
            return False
        if len(self.slabs) - 1 not in evidence.counted:
            return True
        share = evidence.looks_for(precision) / _MOST_SLABS
        return looks >= max(least, share) or evidence.is_known_to(precision)

    def _interrupted(self) -> Checkpoint | None:
        """Take up the slab that an earlier process was holding, as its checkpoint has it."""
        if not (self.folder and self.slabs and self.slabs[-1].next_guess is None):
            return None
        self.slabs.pop()
        if not (self.folder / CHECKPOINT).exists():
            return None
        checkpoint = Checkpoint.load(self.folder / CHECKPOINT)
        self.slabs.append(Slab(**json.loads(checkpoint.arrays["slab"].item())))
        return checkpoint

    def _save(self, running: int = 0) -> None:
        evidence = Evidence(self.slabs)
        self.result.particle_steps = self.bench.particle_steps + running
        self.result.counted = evidence.counted
        for slab in evidence.held:
            slab.estimate = evidence.estimate_of(slab)
        with self.bench.ranks.together():
            if self.folder and self.bench.ranks.is_root:
                self.result.save(self.folder)

    def _show(self, doing: str, evidence: Evidence) -> None:
        found = evidence.temperature
        text = f"slab {len(self.slabs)}, {doing}" + f"; T = {found}" * found.available
        left = evidence.looks_for(self.request.precision) - evidence.looks
        expected = min(self._steps + max(left, 1) * self.bench.look, self.request.max_steps)
        self._tell(text, expected if math.isfinite(left) else None)

    def _tell(self, text: str, expected: float | None) -> None:
        if self.bench.ranks.is_root:
            self._progress(text, self._steps, expected)
