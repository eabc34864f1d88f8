"""A committee beside its reference: forces, structure and dynamics."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from insitu.errors import InputError
from insitu.frame import Frame
from insitu.potentials.committee import Committee
from insitu.potentials.curves import Summary, curve_scores, summarise
from insitu.potentials.elements import TypeMap
from insitu.potentials.scores import ForceComparison, rms
from insitu.potentials.structures import Frames
from insitu.progress import Progress, silent


class Validation(NamedTuple):
    """Whatever could be compared."""

    committee: Committee
    forces: ForceComparison | None = None
    reference: Summary | None = None
    run: Summary | None = None

    def scores(self) -> dict[str, dict[str, float]]:
        """Under "force", "rdf" and "vdos", the score of each element or pair, and their "mean"."""
        scores = {"force": self.forces.scores} if self.forces else {}
        if self.reference and self.run:
            scores["rdf"] = curve_scores(self.reference.rdf, self.run.rdf)
            if self.reference.vdos and self.run.vdos:
                scores["vdos"] = curve_scores(self.reference.vdos, self.run.vdos)
        return {
            k: own | {"mean": float(np.mean([*own.values()]))} for k, own in scores.items() if own
        }

    def errors(self) -> dict[str, float]:
        """Root mean squares in eV/Å, and in eV per atom."""
        if not self.forces:
            return {}
        errors = {
            "force_error": self.forces.force_error,
            "energy_error": rms(self.forces.energy_misses),
            "disagreement": rms(self.forces.disagreement),
        }
        if calibration := self.committee.calibration:
            errors["estimated_force_error"] = calibration.factor * errors["disagreement"]
        return errors

    def notes(self) -> list[str]:
        """Why a score is missing."""
        notes = [] if self.forces else ["No force score: no frames with forces were given."]
        if not (self.reference and self.run):
            return [*notes, "No RDF or VDOS score: they need a reference trajectory and a run."]
        sides = {"reference": self.reference, "run": self.run}
        return notes + [
            f"No VDOS of the {k}: {side.note}." for k, side in sides.items() if side.note
        ]


def frame_interval(source: Frames) -> float | None:
    """The time between frames in fs, if the file tells."""
    steps = [frame.step for frame in source.frames[:2]]
    return (steps[1] - steps[0]) * source.timestep if source.timestep and len(steps) > 1 else None


def summarise_source(
    source: Frames,
    interval: float | None = None,
    reach: float | None = None,
    types: TypeMap = None,
    progress: Progress = silent,
) -> Summary:
    """The curves of a trajectory. `interval` is for files that do not give it."""
    own, total = frame_interval(source), len(source.frames)

    def evenly_spaced(frames: Any) -> Iterator[Frame]:
        last, gap = None, None
        for done, frame in enumerate(frames):
            progress("reading curves", done, total)
            if last is not None and (own or interval):
                gap = frame.step - last if gap is None else gap
                if frame.step - last != gap:
                    raise InputError(f"the frames are not evenly spaced, at step {frame.step}")
            last = frame.step
            yield frame

    return summarise(evenly_spaced(source.frames), own or interval, reach, types)
