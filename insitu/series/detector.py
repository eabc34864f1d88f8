"""`TransitionDetector`: from a stream of populations to one event for each change of phase."""

import math
import operator
from collections.abc import Mapping

from insitu.errors import InputError
from insitu.names import UNKNOWN
from insitu.series.change import BEFORE_WINDOW, LARGE_CHANGE, Change, typical
from insitu.series.history import PERSISTENCE, WHOLESALE_CHANGE, History, Populations, Tally
from insitu.series.transition import Transition
from insitu.series.watch import Departure, Watch

OPENING = 12  # samples in which the very first one counts as a state of its own
LARGE_LIMIT = 8.0  # standard deviations
RELEARNING = 200  # samples after an event in which its undoing is still tested for directly
ONSET_LIMIT = 2.0  # standard deviations
ONSET_SHARE = 0.05  # of the change
_ROUNDING = 1e-6


class TransitionDetector:
    """Finds changes of phase in populations, with no settings, in bounded time and memory.

    The same samples always give the same events, so replaying a log rebuilds the state.

    Attributes:
        settled: an event with its final size, phases and abruptness, on the update that judges it
            complete, and otherwise None. An event that stalls for long and then goes on is not
            announced again, but settles again, with the same `detected_step`.

    Example:
        >>> detector = insitu.TransitionDetector()
        >>> for step in range(0, 10_000, 100):
        ...     fcc = 0.0 if step < 5000 else 1.0
        ...     if event := detector.update(step, {"fcc": fcc, "liquid": 1 - fcc}):
        ...         print(event)
        liquid -> fcc: abrupt, 100% of the particles, from step 5,000 (detected at 5,200)
    """

    def __init__(self) -> None:
        self.settled: Transition | None = None
        self._history = History()
        self._n_samples = 0
        self._zeros: Populations = {}
        self._watches: dict[str, Watch] = {}
        self._start: Populations = {}  # the populations at the start of the present state
        self._start_number = 0
        self._change: Change | None = None  # the latest, even if it is over
        self._changing = False

    @property
    def ongoing(self) -> Transition | None:
        """The event in progress as it is known so far, or None."""
        return _event(self._change) if self._change and self._changing else None

    @property
    def before(self) -> Populations:
        """The populations before the onset of the latest event."""
        return self._change.before if self._change else {}

    def noise(self, phase: str) -> float:
        """The recent standard deviation of a population, unaffected by a few jumps."""
        return self._history.noise(phase)

    def update(self, step: int, populations: Mapping[str, float]) -> Transition | None:
        """Take one sample, and return the transition that it reveals, if any.

        Args:
            step: a label for the sample. Samples are taken to be evenly spaced.
            populations: the fraction of all particles in each phase. A phase that is left out
                has none. A sample that holds a NaN, or no phase at all, is skipped.
        """
        step, fractions = _whole_number(step), _fractions(populations)
        self.settled = None
        if not fractions:
            return None
        if fractions.keys() != self._zeros.keys():
            self._zeros |= dict.fromkeys(fractions, 0.0)
            fractions = self._zeros | fractions
        self._history.append(Tally(self._n_samples, step, fractions))
        self._n_samples += 1
        if self._change and self._changing:
            return self._follow(self._change)
        found = self._find_local(fractions) or self._find_undoing() or self._find_large(fractions)
        return self._begin(found) if found else None

    def _follow(self, change: Change) -> Transition | None:
        change.follow(self._history)
        found = self._find_undoing()
        if found or change.is_over(self._n_samples - 1):
            self.settled, self._changing = _event(change), False
            self._start, self._start_number = change.after, change.advanced
            self._watches = {}
        return self._begin(found) if found else None

    def _begin(self, change: Change) -> Transition | None:
        self._changing = True
        if self._change and self._change.is_resumed_by(change):
            self._change.resume(change)
            return None
        self._change = change
        return _event(change)

    def _find_local(self, fractions: Populations) -> Change | None:
        """Test each population against its own noise."""
        alarm = None
        for phase, value in fractions.items():
            departure = (self._watches.get(phase) or self._new_watch(phase)).update(value)
            if departure and (alarm is None or alarm[0] == UNKNOWN):
                alarm = phase, departure
        return self._trace(*alarm) if alarm else None

    def _new_watch(self, phase: str) -> Watch:
        watch = self._watches[phase] = Watch()
        for sample in self._history.since(self._start_number)[:-1]:
            watch.update(sample.populations.get(phase, 0.0))
        return watch

    def _find_undoing(self) -> Change | None:
        """Test for a flip back, or onward, before the noise of the new state is known."""
        change = self._change
        if not change or (not self._changing and self._n_samples > change.advanced + RELEARNING):
            return None
        phase = change.undoing(self._history)
        return self._trace_from(change.after, phase) if phase else None

    def _find_large(self, fractions: Populations) -> Change | None:
        """Test for a change too large for a relaxation, whatever its speed."""
        if self._n_samples <= PERSISTENCE:
            # The median, since the first sample alone may be wild.
            self._start = typical(self._history.recent)
            return None
        if self._n_samples <= OPENING and self._change is None:
            first = self._history.recent[0].populations
            phase = self._moved_from(first, fractions, WHOLESALE_CHANGE)
            if phase and first.get(UNKNOWN, 0.0) < LARGE_CHANGE:
                return self._trace_from(first, phase)
        phase = self._moved_from(self._start, fractions, LARGE_CHANGE)
        return self._trace_from(self._start, phase) if phase else None

    def _moved_from(self, old: Populations, new: Populations, size: float) -> str | None:
        for phase, value in new.items():
            level = old.get(phase, 0.0)
            if abs(value - level) > size:
                sign = math.copysign(1, value - level)
                moved = min(sign * (x - level) for x in self._history.latest(phase, PERSISTENCE))
                if moved > max(size, self._history.least_move(phase, level, sign, LARGE_LIMIT)):
                    return phase
        return None

    def _trace_from(self, before: Populations, phase: str) -> Change:
        """Open a change from known populations."""
        onset = self._onset(phase, Departure(before.get(phase, 0.0), self._history.noise(phase)))
        return Change(before, onset, self._history)

    def _trace(self, phase: str, departure: Departure) -> Change:
        """Open a change from the level of one population."""
        onset = self._onset(phase, departure)
        before = typical(self._history.preceding(onset.number, self._start_number, BEFORE_WINDOW))
        return Change(before, onset, self._history)

    def _onset(self, phase: str, departure: Departure) -> Tally:
        recent = self._history.since(self._n_samples - PERSISTENCE)
        moved = typical(recent)[phase] - departure.level
        margin = min(max(ONSET_LIMIT * departure.noise, ONSET_SHARE * abs(moved)), abs(moved) / 2)
        threshold = departure.level + math.copysign(margin, moved)
        earliest = 1 + (self._change.advanced - PERSISTENCE + 1 if self._change else 0)
        return self._history.departure(phase, threshold, moved, earliest)


def _event(change: Change) -> Transition | None:
    """Describe a change, unless it is only a start from no phase at all that finds its phase."""
    if change.onset.number <= OPENING and change.before.get(UNKNOWN, 0.0) >= LARGE_CHANGE:
        return None
    return change.describe()


def _whole_number(step: int) -> int:
    try:
        return operator.index(step)
    except TypeError:
        if isinstance(step, float) and step.is_integer():  # as a table of floats holds it
            return int(step)
        raise InputError(f"step must be a whole number, not {step!r}") from None


def _fractions(populations: Mapping[str, float]) -> Populations:
    """Return a checked copy, which is empty if the sample is to be skipped."""
    try:
        fractions = {phase: float(value) for phase, value in populations.items()}
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"populations must map phases to numbers, not {populations!r}") from None
    for phase, value in fractions.items():
        if not -_ROUNDING <= value <= 1 + _ROUNDING:
            if math.isnan(value):
                return {}
            raise InputError(f"populations are fractions from 0 to 1, but {phase} is {value}")
    return fractions
