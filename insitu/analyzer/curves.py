"""`Curves`: g(r), the pair entropy and diffusion since the state last changed."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu.analyzer.observer import Slow
from insitu.runlog.records import Tracers
from insitu.series import Diffusion, DiffusionEstimate, pair_entropy
from insitu.structure.pairs import BINS, PairCounts

MOST_TRACER_FRAMES = 256
"""Beyond this, every second is dropped, so the log of tracers grows only logarithmically."""


class Curves:
    """Means over the frames from step `since` on. g(r) extends to `reach`, once that is known."""

    def __init__(self, species: tuple[str, ...], since: int, reach: float = 0.0) -> None:
        self.species, self.since, self.frames = species, since, 0
        self.pairs = PairCounts(reach, *np.zeros((2, len(species), len(species), BINS)))
        self._densities = np.zeros(len(species))
        self._tracers: list[Tracers] = []
        self._diffusion = Diffusion()
        self._stride, self._passed = 1, 0

    def add(self, slow: Slow, time: float) -> Tracers | None:
        """Take a frame. Returns its tracers if they are kept."""
        self.pairs = self.pairs.plus(slow.pairs)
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
        elif len(self._tracers) > MOST_TRACER_FRAMES:
            del self._tracers[0]  # wrapped paths are lost if frames are left out
        for one in fresh:
            images = np.zeros_like(one.positions) if one.unwrapped else None
            self._diffusion.add(one.time, one.positions, one.box, images)
        return tracers

    @property
    def rdf(self) -> dict[tuple[str, str], NDArray[np.float64]]:
        return self.pairs.rdf(self.species)

    @property
    def s2(self) -> float:
        rdf = self.rdf
        present = {
            a: rho for a, rho in zip(self.species, self._densities, strict=True) if (a, a) in rdf
        }
        return pair_entropy(self.pairs.r, rdf, present) if present else math.nan

    def diffusion(self, obstacle: str | None = None) -> DiffusionEstimate:
        return DiffusionEstimate.unavailable(obstacle) if obstacle else self._diffusion.estimate()

    def record(self, diffusion: DiffusionEstimate) -> dict[str, Any]:
        """All but the tracers, as JSON data."""
        index, (lags, msd) = self.species.index, self._diffusion.msd()
        pairs = [
            {
                "species": pair,
                "weight": self.pairs.ideal[*map(index, pair), 0],
                "g": g.round(4).tolist(),
            }
            for pair, g in self.rdf.items()
        ]
        return {
            "since": self.since,
            "frames": self.frames,
            "s2": self.s2 if pairs else 0.0,
            "diffusion": diffusion.to_dict(),
            "densities": self._densities.tolist(),
            "reach": self.pairs.reach,
            "r": [float(f"{r:.6g}") for r in self.pairs.r],
            "pairs": pairs,
            "lag": lags.tolist(),
            "msd": msd.tolist(),
        }

    def restore(self, record: Mapping[str, Any], tracers: Iterable[Tracers]) -> None:
        """Carry on from a record, and the tracers that were kept."""
        self.since, self.frames = record["since"], record["frames"]
        self._densities[:] = record["densities"]
        (_, found, ideal), shells = self.pairs, np.diff(np.arange(BINS + 1.0) ** 3)
        for pair in record["pairs"]:
            a, b = map(self.species.index, pair["species"])
            ideal[a, b] = ideal[b, a] = pair["weight"] * shells
            found[a, b] = found[b, a] = ideal[a, b] * pair["g"]
        for one in tracers:
            if one.step >= self.since:
                self._follow(one)
