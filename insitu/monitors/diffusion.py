"""The monitor of the mean squared displacement and the diffusion constant."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from insitu.compute.ranks import Ranks
from insitu.frame import unwrapped
from insitu.monitor import Reading
from insitu.monitors.averages import Record
from insitu.monitors.sample import Sample
from insitu.runlog import Run, layout
from insitu.runlog.records import Tracers
from insitu.runlog.writer import Writer
from insitu.series import Diffusion, DiffusionEstimate
from insitu.structure.lots import lots

TRACERS = 256
MOST_FRAMES = 256
"""Beyond this, every second is dropped, so the log of tracers grows only logarithmically."""

_NO_IDENTITIES = "the particles cannot be told apart from frame to frame: add `id` to the dump"
_CRYSTAL = "most sites are in a crystal, whose rows may slide but which has no diffusion constant"


class TracerDiffusion:
    """Follows a few hundred sites, which are logged so that a restart can carry on."""

    columns = ()

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._forget()
        self._passed, self._is_crystal, self._is_identified = 0, False, True

    def _forget(self) -> None:
        self._frames: list[Tracers] = []
        self._diffusion, self._stride = Diffusion(), 1

    def measure(self, frame: Sample, ranks: Ranks) -> Reading:
        sites, has_images = frame.sites.frame, frame.images is not None
        chosen = sites.select(lots(sites.ids) * frame.counts.sum() < TRACERS)
        shares = ranks.from_all((chosen.ids, unwrapped(chosen)))
        ids, paths = map(np.concatenate, zip(*shares, strict=True))
        order = np.argsort(ids)
        tracers = Tracers(frame.step, frame.time, frame.box, ids[order], paths[order], has_images)
        crystals = frame.classifier.crystals if frame.has_labels else ()
        is_crystal = sum(frame.populations[name] for name in crystals) > 0.5
        return Reading(
            curves={"tracers": tracers if frame.identified else None, "is_crystal": is_crystal}
        )

    def add(self, curves: Mapping[str, Any], log: Writer) -> None:
        tracers, self._is_crystal = curves["tracers"], curves["is_crystal"]
        self._passed, self._is_identified = self._passed + 1, tracers is not None
        if tracers is not None and len(tracers.ids) > 1 and self._passed >= self._stride:
            self._passed = 0
            self._follow(tracers)
            log.binary(layout.TRACERS, tracers.to_bytes())

    def _follow(self, tracers: Tracers) -> None:
        last = self._frames[-1] if self._frames else None
        if last and not (np.array_equal(last.ids, tracers.ids) and tracers.time > last.time):
            self._forget()
        self._frames.append(tracers)
        fresh = self._frames[-1:]
        if len(self._frames) > MOST_FRAMES and tracers.unwrapped:
            fresh = self._frames = self._frames[::2]
            self._diffusion, self._stride = Diffusion(), 2 * self._stride
        elif len(self._frames) > MOST_FRAMES:
            del self._frames[0]  # wrapped paths are lost if frames are left out
        for one in fresh:
            images = np.zeros_like(one.positions) if one.unwrapped else None
            self._diffusion.add(one.time, one.positions, one.box, images)

    def record(self, changing: str | None) -> Record:
        estimate, (lags, msd) = self._diffusion.estimate(), self._diffusion.msd()
        if reason := changing if self._is_identified else _NO_IDENTITIES:
            estimate = DiffusionEstimate.unavailable(reason)
        elif self._is_crystal and estimate.upper_bound is None:
            estimate = DiffusionEstimate.unavailable(_CRYSTAL)
        return {"diffusion": estimate.to_dict(), "lag": lags.tolist(), "msd": msd.tolist()}

    def resume(self, record: Record, run: Run) -> None:
        self.clear()
        self._is_crystal = record["diffusion"].get("reason") == _CRYSTAL
        for part in run.last_stage:
            for one in Tracers.all_in(part.read(layout.TRACERS)):
                if record["since"] <= one.step <= part.last_step:
                    self._follow(one)
