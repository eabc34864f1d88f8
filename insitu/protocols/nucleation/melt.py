"""`Melt`: the pieces of trajectory that a rate is made of. Each is a task for one process."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from insitu.clusters.connected import Clusters
from insitu.clusters.criterion import SolidBonds, as_count
from insitu.engines.checkpoint import Checkpoint
from insitu.engines.driver import Driver, build, restore
from insitu.engines.forces import AnySystem
from insitu.frame import Frame, unwrapped
from insitu.monitors.sample import Sample, Sampler
from insitu.phases.classifier import Classifier
from insitu.protocols.loop import run_until
from insitu.structure.species import SiteSelector, Species

BASIN, AHEAD, TIME, BOILED = "basin", "ahead", "time", "boiled"
"""Where a piece ends: back in the melt, at the size it aimed for, out of time, or in vapour."""

RELAXED = 0.3
"""The mean squared displacement, in squared spacings, by which a melt has forgotten its start."""

_TRAIL = 32  # the most frames that are kept of one piece
_VAPOUR = 3.0  # times the volume at the start

_engines: dict[str, tuple[Driver, Sampler]] = {}  # this process's, kept from task to task


@dataclass
class MeltPiece:
    """What came of one task.

    Attributes:
        name: also that of its last state, if that was kept.
        sizes: the running mean of the largest cluster's, at the start and at each look.
        spanning: those among them at which it was bonded to its own image.
        crossings: the name and the size of each state that was kept at the first interface.
        moved: the mean squared displacement, in squared spacings.
        volume: the mean, while the cluster was no larger than at the start.
        seconds, engine_seconds: of processor time in all, and in the engine's steps.
    """

    name: str
    end: str = TIME
    sizes: list[int] = field(default_factory=list)
    spanning: list[int] = field(default_factory=list)
    crossings: list[tuple[str, int]] = field(default_factory=list)
    steps: int = 0
    moved: float = 0.0
    volume: float = 0.0
    seconds: float = 0.0
    engine_seconds: float = 0.0


class Rules(NamedTuple):
    """What legs and shots share.

    The largest cluster flickers by a factor of two from look to look. Taken raw, a dip would end a
    trip that is still well under way, and a few lucky states would carry the whole rate.

    Attributes:
        memory: the looks over which the size is averaged, with exponential weights.
        basin: the size at or below which a trip has ended in the melt.
        patience: the steps for which a piece may stay undecided.
    """

    memory: float
    basin: int
    patience: int


def damping_steps(driver: Driver) -> int:
    """Those in which the thermostat and the barostat take hold."""
    return round(max(driver.force_field.relaxation_times) / driver.timestep)


class Melt(NamedTuple):
    """The system at its state point, and how its nuclei are measured.

    Attributes:
        order: a standard count, or a model whose crystals count.
        goal: the size at which it has crystallised.
        states: the folder of the states that pieces start from.
    """

    engine: str
    system: AnySystem
    temperature: float
    pressure: float | None
    order: Any
    species: Species | None
    every: int
    goal: int
    states: Path

    def file(self, name: str) -> Path:
        return self.states / f"{name}.npz"

    def sampler(self, frame: Frame) -> Sampler:
        model = None if as_count(self.order) else Classifier.load(self.order)
        selector = SiteSelector(self.species, model.species if model else (), frame)
        return Sampler(model, selector, threads=1)

    def clusters(self, sample: Sample) -> Clusters:
        return sample.clusters(self.order if isinstance(self.order, SolidBonds) else None)

    def started(self, frame: Frame, seed: int) -> Driver:
        state: dict[str, Any] = {"temperature": self.temperature, "pressure": self.pressure}
        return build(self.engine, self.system, frame, seed=seed, **state)

    def settle(self, name: str, start: str, seed: int, most: int) -> MeltPiece:
        """Bring a melt to the state point, and go on until it has relaxed there."""
        walk = _Walk(self, name, start, seed, memory=1)
        walk.until(lambda: None, damping_steps(walk.driver))
        if walk.piece.end == TIME:
            walk.forget()
            walk.until(lambda: BASIN if walk.moved() > RELAXED else None, most)
        return walk.finish(is_kept=walk.piece.end == BASIN)

    def leg(self, name: str, start: str, rules: Rules, least: int, first: int) -> MeltPiece:
        """Let the melt run on for `least` steps, and then until it is back in its basin.

        A state is kept each time that the size reaches `first` from the basin.
        """
        walk = _Walk(self, name, start, None, rules.memory)
        sizes, crossings, is_armed = walk.piece.sizes, walk.piece.crossings, False

        def look() -> str | None:
            nonlocal is_armed
            if sizes[-1] <= rules.basin:
                is_armed = True
                walk.begin_trail()
                return BASIN if walk.piece.steps >= least else None
            if is_armed and sizes[-1] >= first:
                is_armed = False
                crossings.append((f"{name}.{len(crossings)}", sizes[-1]))
                walk.keep(crossings[-1][0])
            return None

        walk.until(look, rules.patience)
        return walk.finish(is_kept=True)

    def shot(self, name: str, start: str, rules: Rules, seed: int, aim: int) -> MeltPiece:
        """Go on from a state with new velocities, until the size is in the basin or at `aim`."""
        walk = _Walk(self, name, start, seed, rules.memory)

        def look() -> str | None:
            size = walk.piece.sizes[-1]
            return BASIN if size <= rules.basin else AHEAD if size >= aim else None

        walk.until(look, rules.patience)
        return walk.finish(is_kept=walk.piece.end == AHEAD)

    def trail(self, name: str) -> list[Frame]:
        """Frames of the way to a kept state: from the basin, or from the start of its shot."""
        arrays = Checkpoint.load(self.file(name)).arrays
        types, names = arrays["types"], dict(enumerate(arrays["trail_names"].tolist(), 1))
        parts = zip(arrays["trail"], arrays["trail_cells"], arrays["trail_steps"], strict=True)
        return [
            Frame(positions, cell[:3], types, step=step, type_names=names, origin=cell[3])
            for positions, cell, step in parts
        ]

    def close(self) -> None:
        """Free this process's engine."""
        _loaded.cache_clear()
        while _engines:
            _engines.popitem()[1][0].close()


@lru_cache(maxsize=32)
def _loaded(path: Path) -> Checkpoint:
    """Many shots start from one state."""
    state = Checkpoint.load(path)
    arrays = {name: array for name, array in state.arrays.items() if not name.startswith("trail")}
    return state._replace(arrays=arrays)


class _Walk:
    """One piece while it runs. It stands in for its driver in the loop, to time the steps."""

    def __init__(self, melt: Melt, name: str, start: str, seed: int | None, memory: float) -> None:
        self._began, self._melt, self.piece = time.process_time(), melt, MeltPiece(name)
        state, key = _loaded(melt.file(start)), str(melt.states)
        if key in _engines:
            _engines[key][0].restore(state)
        else:
            melt.close()
            driver = restore(melt.engine, melt.system, state)
            _engines[key] = driver, melt.sampler(driver.frame())
        self.driver, self._sampler = _engines[key]
        self.ranks, self._memory = self.driver.ranks, memory
        self._size = float(state.arrays.get("mean_size", 0))
        if seed is not None:
            self.driver.reseed(seed)
        self._trail: list[Frame] = []
        self._stride = self._looks = 1
        self._measure()
        self.forget()
        self._first_volume = self._sample.volume

    @property
    def step(self) -> int:
        return self.piece.steps

    def run(self, steps: int, *, untouched: bool = False) -> None:
        began = time.process_time()
        self.driver.run(steps, untouched=untouched)
        self.piece.engine_seconds += time.process_time() - began
        self.piece.steps += steps
        self._measure()

    def until(self, rule: Callable[[], str | None], steps: int) -> None:
        def look() -> str | None:
            if self._sample.volume > _VAPOUR * self._first_volume:
                return BOILED
            return rule() or (AHEAD if self.piece.sizes[-1] >= self._melt.goal else None)

        every = self._melt.every
        end = run_until(self, self.step + every * math.ceil(steps / every), every=every, until=look)
        self.piece.end = end if end in (BASIN, AHEAD, BOILED) else TIME

    def forget(self) -> None:
        """Count sizes, volumes and displacements from here on."""
        del self.piece.sizes[:-1]
        self._origin, self._volumes = self._fractions(), [self._sample.volume]

    def moved(self) -> float:
        moves = (self._fractions() - self._origin) @ self._sample.box
        return moves.var(axis=0).sum() * (len(moves) / self._sample.volume) ** (2 / 3)

    def begin_trail(self) -> None:
        self._trail, self._stride, self._looks = [self._sample.frame], 1, 1

    def keep(self, name: str) -> None:
        now, state = self._sample.frame, self.driver.copy()
        frames = [*(frame for frame in self._trail if frame is not now), now]
        trail = {
            "mean_size": np.array(self._size),
            "trail": np.array([frame.positions for frame in frames], np.float32),
            "trail_cells": np.array([np.vstack([frame.box, frame.origin]) for frame in frames]),
            "trail_steps": np.array([frame.step for frame in frames]),
            "trail_names": np.array(self.driver.force_field.type_names),
        }
        state._replace(arrays={**state.arrays, **trail}).save(self._melt.file(name))

    def finish(self, *, is_kept: bool) -> MeltPiece:
        piece = self.piece
        if is_kept:
            self.keep(piece.name)
        piece.moved, piece.volume = float(self.moved()), float(np.mean(self._volumes))
        piece.seconds = time.process_time() - self._began
        return piece

    def _fractions(self) -> np.ndarray:
        return unwrapped(self._sample.sites.frame) @ np.linalg.inv(self._sample.box)

    def _measure(self) -> None:
        self._sample, piece = Sample(self.driver.frame(), self._sampler), self.piece
        clusters = self._melt.clusters(self._sample)
        if piece.steps:
            self._size += (clusters.largest - self._size) / self._memory
        piece.sizes.append(size := round(self._size))
        if clusters.spans[:1].any():
            piece.spanning.append(size)
        if piece.steps and size <= piece.sizes[0]:
            self._volumes.append(self._sample.volume)
        if self._looks % self._stride == 0:
            self._trail.append(self._sample.frame)
        self._looks += 1
        if len(self._trail) > _TRAIL:
            self._trail, self._stride = self._trail[::2], 2 * self._stride
