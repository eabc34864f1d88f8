"""`Flips`: tells a run that goes back and forth between two phases from one that changes."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from insitu.names import UNKNOWN
from insitu.series import Transition

MOST_FLIPS = 2  # between the same two phases that are events of their own
BEYOND = 0.3  # of all particles: by so much a crystal must outdo its earlier swings to be news
RESTLESS = 0.02  # the noise of a population, above which it is not deep in a phase


@dataclass
class _Pair:
    """What has happened between two phases."""

    since: float  # the step after which nothing else happened
    events: dict[int, Transition] = field(default_factory=dict)  # by the step of detection
    levels: Mapping[str, float] = field(default_factory=dict)  # before the latest event
    has_returned: bool = False
    is_fluctuating: bool = False


def _phases(event: Transition) -> frozenset[str]:
    return frozenset((event.from_phase, event.to_phase))


class Flips:
    """Remembers the events since the set points last turned, started to move, or stopped.

    Attributes:
        spans_from: if the run has come back to a phase by itself, the step after which all its
            samples belong to one state.
    """

    def __init__(self, crystals: Collection[str]) -> None:
        self._crystals = crystals
        self._set_points = math.nan, math.nan
        self._course = False, False, False, False
        self._forget(-math.inf)

    def _forget(self, step: float) -> None:
        self._pairs: dict[frozenset[str], _Pair] = {}
        self._rested = step
        self.spans_from: float | None = None

    def follow_set_points(self, temperature: float, pressure: float) -> None:
        (t, p), self._set_points = self._set_points, (temperature, pressure)
        course = temperature > t, temperature < t, pressure > p, pressure < p
        if course != self._course:
            self._course = course
            self._forget(self._rested)

    def is_swing(self, event: Transition, before: Mapping[str, float], noise: float) -> bool:
        """Whether a new event is only more of the same. `before` are its first populations."""
        pair = self._pairs.get(_phases(event))
        if pair is None:
            return False
        last = next(reversed(pair.events.values()))
        gain = before.get(last.to_phase, 0.0) - pair.levels.get(last.to_phase, 0.0)
        pair.has_returned |= event.to_phase == last.from_phase or gain < last.size / 2
        # Where set points are not known, as in a file, the flips may be a user's cycles.
        is_unprompted = math.isfinite(self._set_points[0]) or (
            noise > RESTLESS and not self.has_crystal(event)
        )
        return is_unprompted and pair.has_returned and len(pair.events) >= MOST_FLIPS

    def finding(self, swing: Transition) -> Transition | None:
        """The event that says that the run fluctuates, if it has not been said."""
        pair = self._pairs[_phases(swing)]
        was_said, pair.is_fluctuating, self.spans_from = pair.is_fluctuating, True, pair.since
        if was_said:
            return None
        size = max(event.size for event in (swing, *pair.events.values()))
        steps, ends = (swing.onset_step, swing.detected_step), (swing.from_phase, swing.to_phase)
        return Transition(*steps, *ends, size, abrupt=False, fluctuates=True)

    def is_news(self, swing: Transition) -> bool:
        """Whether a swing has become more: a third phase, or a nucleus that does not dissolve."""
        pair = self._pairs.get(_phases(swing))
        if pair is None:
            return self.has_crystal(swing) or UNKNOWN not in _phases(swing)
        largest = max(event.size for event in pair.events.values())
        if not (self.has_crystal(swing) and swing.size > largest + BEYOND):
            return False
        del self._pairs[_phases(swing)]
        return True

    def settle(self, event: Transition, before: Mapping[str, float], step: int) -> None:
        """Take an event that was announced, and is over."""
        if _phases(event) not in self._pairs and self.has_crystal(event):
            self._forget(self._rested)
        pair = self._pairs.setdefault(_phases(event), _Pair(self._rested))
        pair.events[event.detected_step], pair.levels, self._rested = event, before, step
        is_one_fluid = pair.has_returned and bool(self._crystals) and not self.has_crystal(event)
        self.spans_from = pair.since if is_one_fluid else None

    def has_crystal(self, event: Transition) -> bool:
        return not _phases(event).isdisjoint(self._crystals)
