"""`Curves`: g(r), the pair entropy and diffusion since the state last changed."""

import math
from collections.abc import Iterable, Mapping
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu.analyzer.observer import Slow
from insitu.runlog.records import Tracers
from insitu.series import Diffusion, DiffusionEstimate, pair_entropy
from insitu.structure.pairs import BINS

MOST_TRACER_FRAMES = 256
"""Beyond this, every second is dropped, so the log of tracers grows only logarithmically."""


class Curves:
    """Means over the frames from step `since` on. g(r) extends to `reach`, once that is known."""

    def __init__(self, species: tuple[str, ...], since: int, reach: float = 0.0) -> None:
        self.species, self.since, self.reach, self.frames = species, since, reach, 0
        self._found = np.zeros((len(species), len(species), BINS))
        self._ideal = np.zeros_like(self._found)
        self._densities = np.zeros(len(species))
        self._tracers: list[Tracers] = []
        self._diffusion = Diffusion()
        self._stride, self._passed = 1, 0

    def add(self, slow: Slow, time: float) -> Tracers | None:
        """Take a frame. Returns its tracers if they are kept."""
        self.reach = slow.reach
        self._found += slow.pairs.found
        self._ideal += slow.pairs.ideal
        self.frames += 1
        self._densities += (slow.densities - self._densities) / self.frames
        self._passed += 1
        if slow.tracers is None or len(slow.tracers.ids) < 2 or self._passed < self._stride:
            return None
        self._passed = 0
        return self._follow(slow.tracers._replace(time=time))

    def _follow(self, tracers: Tracers) -> Tracers:
        last = self._tracers[-1] if self._tracers else None
        if last and not (np.array_equal(last.ids, tracers.ids) and tracers.time > last.time):
            self._tracers, self._diffusion, self._stride = [], Diffusion(), 1
        self._tracers.append(tracers)
        fresh = self._tracers[-1:]
        if len(self._tracers) > MOST_TRACER_FRAMES and tracers.unwrapped:
            fresh = self._tracers = self._tracers[::2]
            self._diffusion, self._stride = Diffusion(), 2 * self._stride
        elif (
            len(self._tracers) > MOST_TRACER_FRAMES
        ):  # wrapped paths are lost if frames are left out
            del self._tracers[0]
        for one in fresh:
            images = np.zeros_like(one.positions) if one.unwrapped else None
            self._diffusion.add(one.time, one.positions, one.box, images)
        return tracers

    @property
    def r(self) -> NDArray:
        return (np.arange(BINS) + 0.5) * (self.reach / BINS)

    @property
    def rdf(self) -> dict[tuple[str, str], NDArray[np.float64]]:
        """g(r) of each pair of species that are present."""
        pairs = combinations_with_replacement(range(len(self.species)), 2)
        return {
            (self.species[a], self.species[b]): self._found[a, b] / self._ideal[a, b]
            for a, b in pairs
            if self._ideal[a, b].all()
        }

    @property
    def s2(self) -> float:
        rdf = self.rdf
        present = {
            a: rho for a, rho in zip(self.species, self._densities, strict=True) if (a, a) in rdf
        }
        return pair_entropy(self.r, rdf, present) if present else math.nan

    def diffusion(self, obstacle: str | None = None) -> DiffusionEstimate:
        return DiffusionEstimate.unavailable(obstacle) if obstacle else self._diffusion.estimate()

    def record(self, diffusion: DiffusionEstimate) -> dict[str, Any]:
        """All but the tracers, as JSON data."""
        index, (lags, msd) = self.species.index, self._diffusion.msd()
        pairs = [
            {"species": pair, "weight": self._ideal[*map(index, pair), 0], "g": g.round(4).tolist()}
            for pair, g in self.rdf.items()
        ]
        return {
            "since": self.since,
            "frames": self.frames,
            "s2": self.s2 if pairs else 0.0,
            "diffusion": diffusion.to_dict(),
            "densities": self._densities.tolist(),
            "reach": self.reach,
            "r": [float(f"{r:.6g}") for r in self.r],
            "pairs": pairs,
            "lag": lags.tolist(),
            "msd": msd.tolist(),
        }

    def restore(self, record: Mapping[str, Any], tracers: Iterable[Tracers]) -> None:
        """Carry on from a record, and the tracers that were kept."""
        self.since, self.frames = record["since"], record["frames"]
        self._densities[:] = record["densities"]
        shells = np.diff(np.arange(BINS + 1.0) ** 3)
        for pair in record["pairs"]:
            a, b = map(self.species.index, pair["species"])
            self._ideal[a, b] = self._ideal[b, a] = pair["weight"] * shells
            self._found[a, b] = self._found[b, a] = self._ideal[a, b] * pair["g"]
        for one in tracers:
            if one.step >= self.since:
                self._follow(one)
