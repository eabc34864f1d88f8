"""The scores of Schran et al. (2021), from 0 to 100, and the calibration of the error estimate."""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.errors import InputError
from insitu.potentials.committee import Calibration
from insitu.potentials.ensemble import AnyCommittee, as_committee
from insitu.potentials.examples import Example
from insitu.potentials.pressure import pressures
from insitu.potentials.units import BAR
from insitu.progress import Progress, silent


def rms(values: NDArray) -> float:
    """The root mean square. NaN if there are no values."""
    return float(np.sqrt(np.mean(np.square(values)))) if np.size(values) else np.nan


def curve_score(reference: NDArray, test: NDArray) -> float:
    """100 (1 - Σ|reference - test| / (Σ reference + Σ test))."""
    total = np.abs(reference).sum() + np.abs(test).sum()
    return float(100 * (1 - np.abs(reference - test).sum() / total)) if total else 100.0


class ForceComparison(NamedTuple):
    """A committee beside reference data. The atoms of all frames are in one list, without
    those whose force is not known."""

    symbols: NDArray[np.str_]
    reference: NDArray[np.float64]
    predicted: NDArray[np.float64]
    disagreement: NDArray[np.float64]
    member_errors: NDArray[np.float64]
    energy_misses: NDArray[np.float64]  # per frame, in eV per atom
    stress_misses: NDArray[np.float64]  # (frames that have a stress, 3, 3), in eV/Å³
    pressures: NDArray[np.float64]  # the committee's on those frames, in bar
    pressure_disagreement: NDArray[np.float64]

    @property
    def pressure_misses(self) -> NDArray[np.float64]:
        """In bar."""
        return np.trace(self.stress_misses, axis1=1, axis2=2) / (-3 * BAR)

    @property
    def force_error(self) -> float:
        """The root mean square error of a force component, in eV/Å."""
        return rms(self.predicted - self.reference)

    @property
    def largest_error(self) -> float:
        """The same for the worst atom."""
        return float(np.sqrt(np.square(self.predicted - self.reference).mean(axis=1).max()))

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
        known = Calibration(factor, self.force_error, largest, len(self.energy_misses))
        error, spread = rms(self.pressure_misses), rms(self.pressure_disagreement)
        if not spread > 0:
            return known
        # A frame has only one pressure, so with few of them the forces' factor has a say.
        ratio = np.average([(error / spread) ** 2, factor**2], weights=[len(self.pressures), 1])
        return known._replace(pressure_factor=float(np.sqrt(ratio)), pressure_error=error)


def compare_forces(
    committee: AnyCommittee | Sequence[Any],
    examples: Sequence[Example],
    progress: Progress = silent,
) -> ForceComparison:
    r"""Evaluate a committee on frames whose energies and forces, and perhaps stresses, are known.

    The result's `force_error` is the root mean square error of a component, in eV/Å. Its `scores`
    are those of Schran et al., PNAS 118, e2110077118 (2021), for each element:

    .. math:: 100 \left( 1 - \frac{\mathrm{rms}(F - F_\mathrm{ref})}{\mathrm{rms}(F_\mathrm{ref})}
        \right)

    Example:
        >>> committee = insitu.potentials.Committee.load("committee.npz")
        >>> examples = insitu.potentials.read_source("water.xyz").examples
        >>> list(insitu.potentials.compare_forces(committee, examples).scores)
        ['H', 'O']
    """
    committee = as_committee(committee)
    atoms, misses, stress_misses, by_member, squares = [], [], [], [], np.zeros(committee.members)
    for done, (frame, energy, reference, stress) in enumerate(examples):
        progress("comparing forces", done, len(examples))
        found: Any = committee.evaluate(frame, disagreement=True)
        known = ~np.isnan(reference).any(axis=1)
        columns = frame.types, reference, found.forces, found.disagreement
        atoms.append([column[known] for column in columns])
        misses.append((found.energy - energy) / len(frame))
        squares += np.square(found.member_forces - reference)[:, known].sum(axis=(1, 2))
        if stress is not None and np.isfinite(found.member_virials).all():
            stress_misses.append(found.member_virials.mean(axis=0) / -frame.volume - stress)
            by_member.append(pressures(found.member_virials, frame))
    if not any(len(own[0]) for own in atoms):
        raise InputError("there are no frames to compare the forces on")
    symbols, reference, predicted, disagreement = map(np.concatenate, zip(*atoms, strict=True))
    each = np.reshape(by_member, (-1, committee.members))
    return ForceComparison(
        symbols,
        reference,
        predicted,
        disagreement,
        np.sqrt(squares / predicted.size),
        np.array(misses),
        np.reshape(stress_misses, (-1, 3, 3)),
        each.mean(axis=1),
        each.std(axis=1),
    )


def calibrate(committee: Any, examples: Sequence[Example], progress: Progress = silent) -> Any:
    r"""A copy of a committee, calibrated on frames that it was not trained on.

    An atom's force error is then estimated as :math:`c \, \sigma_i`, from the members' disagreement
    :math:`\sigma_i` and the factor

    .. math:: c = \mathrm{rms}(F - F_\mathrm{ref}) \big/ \mathrm{rms}(\sigma)

    Args:
        committee: a `Committee`, or a list of ASE calculators.

    Example:
        >>> committee = insitu.potentials.Committee.load("committee.npz")
        >>> examples = insitu.potentials.read_source("water.xyz").examples
        >>> insitu.potentials.calibrate(committee, examples).calibration.frames == len(examples)
        True
    """
    calibrated = copy(as_committee(committee))
    calibrated.calibration = compare_forces(calibrated, examples, progress).calibration()
    return calibrated
