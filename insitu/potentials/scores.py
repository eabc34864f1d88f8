"""The scores of Schran et al. (2021), from 0 to 100, and the calibration of the error estimate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.errors import InputError
from insitu.potentials.committee import Calibration, Committee
from insitu.potentials.examples import Example
from insitu.progress import Progress, silent


def rms(values: NDArray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def curve_score(reference: NDArray, test: NDArray) -> float:
    """100 (1 - Σ|reference - test| / (Σ reference + Σ test))."""
    total = np.abs(reference).sum() + np.abs(test).sum()
    return float(100 * (1 - np.abs(reference - test).sum() / total)) if total else 100.0


class ForceComparison(NamedTuple):
    """A committee beside reference data. The atoms of all frames are in one list."""

    symbols: NDArray[np.str_]
    reference: NDArray[np.float64]
    predicted: NDArray[np.float64]
    disagreement: NDArray[np.float64]
    member_errors: NDArray[np.float64]
    energy_misses: NDArray[np.float64]  # per frame, in eV per atom

    @property
    def force_error(self) -> float:
        """The root mean square error of a force component, in eV/Å."""
        return rms(self.predicted - self.reference)

    @property
    def scores(self) -> dict[str, float]:
        """By element, 100 (1 - RMSE / RMS force)."""
        misses, scores = self.predicted - self.reference, {}
        for symbol in np.unique(self.symbols).tolist():
            own = self.symbols == symbol
            if size := rms(self.reference[own]):
                scores[symbol] = 100 * (1 - rms(misses[own]) / size)
        return scores

    @property
    def score(self) -> float:
        return float(np.mean(list(self.scores.values()) or np.nan))

    def calibration(self) -> Calibration:
        """The factor that makes the disagreement equal the true error on these frames."""
        if not rms(self.disagreement) > 0:
            raise InputError("an error estimate needs two or more members that disagree")
        factor = self.force_error / rms(self.disagreement)
        largest = float(factor * self.disagreement.max())
        return Calibration(factor, self.force_error, largest, len(self.energy_misses))


def compare_forces(
    committee: Committee, examples: Sequence[Example], progress: Progress = silent
) -> ForceComparison:
    """Evaluate a committee on frames whose energies and forces are known."""
    if not examples:
        raise InputError("there are no frames to compare the forces on")
    forces, disagreement, misses, squares = [], [], [], np.zeros(committee.members)
    for done, (frame, energy, reference) in enumerate(examples):
        progress("comparing forces", done, len(examples))
        prediction = committee.evaluate(frame, disagreement=True)
        forces.append(prediction.forces)
        disagreement.append(np.asarray(prediction.disagreement))
        misses.append((prediction.energy - energy) / len(frame))
        squares += np.square(np.asarray(prediction.member_forces) - reference).sum(axis=(1, 2))
    predicted = np.concatenate(forces)
    return ForceComparison(
        np.concatenate([example.frame.types for example in examples]),
        np.concatenate([example.forces for example in examples]),
        predicted,
        np.concatenate(disagreement),
        np.sqrt(squares / predicted.size),
        np.array(misses),
    )


def calibrate(
    committee: Committee, examples: Sequence[Example], progress: Progress = silent
) -> Committee:
    """The same committee, calibrated on frames that it was not trained on."""
    calibration = compare_forces(committee, examples, progress).calibration()
    return Committee(committee.networks, committee.cutoff_shape, calibration)
