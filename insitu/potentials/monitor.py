"""The error estimate of a running committee: `attach(sim, monitors=[ErrorMonitor(committee)])`."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu.compute.ranks import ALONE, Ranks
from insitu.errors import FrameError, InputError, listing
from insitu.frame import Frame
from insitu.monitor import Alarm, Reading
from insitu.potentials.committee import spread
from insitu.potentials.elements import TypeMap, whole_frame
from insitu.potentials.ensemble import AnyCommittee, as_committee
from insitu.potentials.pressure import pressures, unfounded
from insitu.potentials.scores import rms

_TIMES_USUAL_ERROR = 10.0
_TIMES_LARGEST_SEEN = 1.5
_HARMLESS = 0.05  # eV/Å, however good the fit was
_RUINOUS = 1.0  # eV/Å, however bad it was
# Without a calibration, the threshold follows the calmest frame so far, within limits.
_TIMES_CALMEST = 15.0
_UNCALIBRATED_RANGE = (0.1, 0.5)
_FREE_ALARMS = 100  # later ones must each set a record, so that saved frames cannot fill the disk
_RECORD = 1.2


def estimates(
    committee: AnyCommittee, whole: Frame, ranks: Ranks = ALONE
) -> tuple[NDArray[np.float64], float]:
    """Each atom's calibrated force error, or else its bare disagreement; and the members' standard
    deviation of the pressure in bar. The ranks share the work."""
    with ranks.together():
        forces, virials = committee.share_of_members(whole, ranks)
    factor = committee.calibration.factor if committee.calibration else 1.0
    return factor * spread(ranks.total(forces)), pressures(ranks.total(virials), whole).std()


class ErrorMonitor:
    """Logs the estimated errors of a running committee, and raises an alarm where they are large.

    Its columns are the error of a force component in eV/Å, as the root mean square over the atoms
    and as the largest of any atom, and the error of the pressure in bar. `calibrate` gives the
    equation. The engine's lengths must be in Å.

    What has not been calibrated can only be given as a disagreement, and its column is named so.
    If the volume changes although the committee's pressure is unfounded, that raises one alarm.

    Args:
        committee: a `Committee`, or a list of ASE calculators of any kind.
        threshold: the error of one atom that raises an alarm. By default ten times the error on
            the held-out frames and well above that of any atom in them, but from 0.05 to 1.
        stop: whether an alarm ends the run.
        types: the element of each engine type, unless the types are named as elements.
        volumes: the least and largest volume per atom in Å³ that raise no alarm. A cell that swells
            has ever smaller forces, on which the members agree.

    Attributes:
        alarms, worst: how many were raised, and the largest error that raised one.
        alarming: the latest frames that raised an alarm, with symbols as types.

    Example:
        >>> committee = insitu.potentials.Committee.load("copper")
        >>> monitor = insitu.potentials.ErrorMonitor(committee, types=["Cu"], stop=True)
        >>> with insitu.attach(lmp, every=100, model=None, monitors=[monitor]):
        ...     lmp.command("run 10000")
    """

    def __init__(
        self,
        committee: AnyCommittee | Sequence[Any],
        threshold: float | None = None,
        *,
        stop: bool = False,
        types: TypeMap = None,
        volumes: tuple[float, float] | None = None,
    ) -> None:
        committee = as_committee(committee)
        if committee.members < 2:
            raise InputError("an error estimate needs a committee of two or more members")
        if threshold is not None and not threshold > 0:
            raise InputError(f"the threshold must be above 0 eV/Å, not {threshold}")
        if known := committee.calibration:
            self._quantity = "force_error"
            usual = max(
                _TIMES_USUAL_ERROR * known.force_error,
                _TIMES_LARGEST_SEEN * known.largest_estimate,
                _HARMLESS,
            )
            usual = min(usual, _RUINOUS)
        else:
            self._quantity, usual = "force_disagreement", _UNCALIBRATED_RANGE[1]
            warnings.warn(
                "this committee is not calibrated, so only its disagreement is logged, which is "
                "several times below the true error: see `insitu potential calibrate`",
                stacklevel=2,
            )
        self.committee, self.stop, self.types = committee, stop, types
        self.threshold = usual if threshold is None else threshold
        self._adapts = threshold is None and not known
        self._pressure_factor = known and known.pressure_factor
        pressure = "pressure_error" if self._pressure_factor else "pressure_disagreement"
        self.columns = (self._quantity, f"largest_{self._quantity}", pressure)
        self._doubt, self._volume = unfounded(committee), np.nan
        self.alarming: list[Frame] = []
        self._volumes = volumes or (-np.inf, np.inf)
        self.alarms = 0
        self.worst = 0.0

    def measure(self, frame: Frame, ranks: Ranks = ALONE) -> Reading:
        """Estimate the error of one frame."""
        whole = whole_frame(frame, self.types, ranks)
        try:
            errors, disagreement = estimates(self.committee, whole, ranks)
        except FrameError as error:
            values = dict.fromkeys(self.columns, np.nan)
            return Reading(values, self._alarm(whole, np.inf, str(error), []))
        largest = float(errors.max(initial=0))
        pressure = disagreement * (self._pressure_factor or 1.0)
        values = dict(zip(self.columns, (rms(errors), largest, pressure), strict=True))
        if self._adapts:
            calm = max(_TIMES_CALMEST * rms(errors), _UNCALIBRATED_RANGE[0])
            self.threshold = min(self.threshold, calm)
        volume = whole.volume / max(len(whole), 1)
        if largest <= self.threshold and not self._volumes[0] <= volume <= self._volumes[1]:
            cause = f"the volume has reached {volume:.3g} Å³ per atom"
            return Reading(values, self._alarm(whole, largest, cause, whole.ids.tolist()))
        if largest <= self.threshold:
            return Reading(
                values, self._pressure_alarm(whole.volume if whole.periodic.all() else np.nan)
            )
        rows = np.argsort(-errors)[: np.count_nonzero(errors > self.threshold)]
        atoms = listing(f"{whole.ids[row]} ({whole.types[row]})" for row in rows)
        cause = (
            f"the {self._quantity.replace('_', ' ')} is up to {largest:.3g} eV/Å, above "
            f"{self.threshold:.3g}, on atoms {atoms}"
        )
        return Reading(values, self._alarm(whole, largest, cause, whole.ids[rows].tolist()))

    def _pressure_alarm(self, volume: float) -> Alarm | None:
        has_changed, self._volume = abs(volume - self._volume) > 1e-9 * volume, volume
        if not (has_changed and self._doubt):
            return None
        message, self._doubt = f"the volume is changing, but {self._doubt}", ""
        return Alarm(message, (), self.stop and self.committee.pressure_basis == "nothing")

    def _alarm(self, whole: Frame, largest: float, cause: str, ids: list[int]) -> Alarm | None:
        if not (self.stop or self.alarms < _FREE_ALARMS or largest > _RECORD * self.worst):
            return None
        self.alarms += 1
        self.worst = max(self.worst, largest)
        if ids:
            self.alarming = [*self.alarming[1 - _FREE_ALARMS :], whole]
        return Alarm(f"the potential has left its training data: {cause}", ids, self.stop)
