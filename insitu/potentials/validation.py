"""A committee beside its reference: forces, pressure, density, structure, dynamics, elasticity."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.errors import InputError
from insitu.frame import Frame
from insitu.potentials.committee import Committee
from insitu.potentials.curves import Summary, curve_scores, summarise
from insitu.potentials.elastic import (
    CrystalConstants,
    constants_of_strains,
    crystal_constants,
    strained_crystals,
)
from insitu.potentials.elements import TypeMap
from insitu.potentials.examples import Example
from insitu.potentials.labelling import label
from insitu.potentials.scores import ForceComparison, rms
from insitu.potentials.structures import Frames
from insitu.potentials.units import BAR
from insitu.progress import Progress, silent
from insitu.series.estimate import Estimate, student_quantile
from insitu.series.stationarity import equilibration_point, inefficiency

_FEWEST_INDEPENDENT = 5


class Validation(NamedTuple):
    """Whatever could be compared."""

    committee: Committee
    forces: ForceComparison | None = None
    reference: Summary | None = None
    run: Summary | None = None
    crystals: Mapping[str, CrystalConstants] = {}  # by whose they are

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
        """Root mean squares in eV/Å, eV per atom and bar, and the pressure's mean miss."""
        if not self.forces:
            return {}
        errors = {
            "force_error": self.forces.force_error,
            "energy_error": rms(self.forces.energy_misses),
            "disagreement": rms(self.forces.disagreement),
        }
        if calibration := self.committee.calibration:
            errors["estimated_force_error"] = calibration.factor * errors["disagreement"]
        if len(misses := self.forces.pressure_misses):
            errors |= {"pressure_error": rms(misses), "pressure_offset": float(misses.mean())}
            errors["stress_error"] = rms(self.forces.stress_misses) / BAR
            if calibration and calibration.pressure_factor:
                spread = rms(self.forces.pressure_disagreement)
                errors["estimated_pressure_error"] = calibration.pressure_factor * spread
        return errors

    def densities(self) -> dict[str, Estimate]:
        """In g/cm³, after equilibration, if either trajectory's volume changes."""
        if not (self.reference and self.run):
            return {}
        series = {"reference": self.reference.densities, "committee": self.run.densities}
        varies = any(np.ptp(own) > 0 for own in series.values())
        return {name: _mean(own) for name, own in series.items()} if varies else {}

    def facts(self) -> dict[str, str]:
        """The errors and densities as text."""
        facts = {}
        for name, value in self.errors().items():
            unit = "meV/atom" if name == "energy_error" else "meV/Å"
            text = f"{value:.0f} bar" if "ress" in name else f"{1e3 * value:.3g} {unit}"
            facts[name.replace("_", " ").capitalize()] = text
        for name, own in self.densities().items():
            facts[f"Density of the {name}"] = f"{own} g/cm³" if own.available else str(own)
        return facts

    def crystal_table(self) -> tuple[list[str], list[list[str]]]:
        """The heads, and a row for each constant, with its unit."""
        columns, rows = [constants.named() for constants in self.crystals.values()], []
        for name in dict.fromkeys(name for own in columns for name in own):
            unit, digits = (
                ("GPa", 1) if name[0] == "C" else ("Å", 4) if len(name) == 1 else ("°", 2)
            )
            values = (own.get(name, np.nan) for own in columns)
            cells = (f"{value:.{digits}f}" if np.isfinite(value) else "–" for value in values)
            rows.append([f"{name} ({unit})", *cells])
        return ["", *self.crystals], rows

    def notes(self) -> list[str]:
        """Why a score is missing."""
        notes = [] if self.forces else ["No force score: no frames with forces were given."]
        if self.forces and not len(self.forces.pressures):
            notes.append("No pressure error: the frames have no stresses.")
        if not (self.reference and self.run):
            return [*notes, "No RDF or VDOS score: they need a reference trajectory and a run."]
        sides = {"reference": self.reference, "run": self.run}
        return notes + [
            f"No VDOS of the {k}: {side.note}." for k, side in sides.items() if side.note
        ]


def _mean(series: NDArray[np.float64]) -> Estimate:
    if not np.ptp(series):
        return Estimate(series[0], 0.0, (series[0], series[0]))
    steady = series[equilibration_point(series[None]) :]
    independent = len(steady) / inefficiency(steady[None])[0]
    if independent < _FEWEST_INDEPENDENT:
        return Estimate.unavailable(f"too short a run; it ended at {series[-1]:.4g} g/cm³")
    mean, error = steady.mean(), steady.std(ddof=1) / np.sqrt(independent)
    reach = error * student_quantile(independent - 1)
    return Estimate(mean, error, (mean - reach, mean + reach))


def compare_crystals(
    committee: Committee, examples: Sequence[Example], crystal: Any = None, calculator: Any = None
) -> dict[str, CrystalConstants]:
    """The constants of a crystal, and of any strained crystal among the examples."""
    own, found = committee.calculator(), {}
    if strained := strained_crystals(examples):
        found["reference frames"] = constants_of_strains(strained)
        again = [label(example.frame, own) for example in strained]
        found["committee, same frames"] = constants_of_strains(again)
    if crystal is not None:
        if calculator is not None:
            found["reference, relaxed"] = crystal_constants(crystal, calculator)
        found["committee, relaxed"] = crystal_constants(crystal, own)
    return found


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
