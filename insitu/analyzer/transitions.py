"""`TransitionLog`: the events of a run, each with the one state before it and the one after."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from insitu.analyzer.state import State
from insitu.analyzer.statistics import Statistics
from insitu.names import UNKNOWN
from insitu.runlog import LoggedTransition, Run, Side, layout
from insitu.runlog.layout import RunHeader
from insitu.series import Response, Transition
from insitu.series.change import MAJORITY, distance
from insitu.series.history import Populations
from insitu.series.transition import UNDECIDED

_SIDE_SAMPLES = 10
_UNSURE_SIDE_SAMPLES = 3  # where the set points are not known, and may be moving
_MOST_POINTS = 4096  # beyond this, the older half is thinned

_TOO_FEW = Response.unavailable("too few samples")
_MOVED_ON = "the set points did not stay where the transition ended"
_NO_STATE = Response.unavailable("the run goes back and forth, so this is no state of its own")


class _Point(NamedTuple):
    """The state at a sample. Set points are NaN where there are none."""

    step: int
    populations: Populations
    density: float
    enthalpy: float
    measured_temperature: float
    temperature: float
    pressure: float


def _is_held_alike(first: Any, second: Any) -> bool:
    one, other = ([side.temperature, side.pressure] for side in (first, second))
    return np.array_equal(one, other, equal_nan=True)


class TransitionLog:
    """Describes the transitions, and logs each description.

    Args:
        log: is given a step and the latest transition's record, whenever that has changed.

    Attributes:
        has_news: whether `transitions` has changed since this was last set to False.
    """

    def __init__(
        self, header: RunHeader, log: Callable[[int, LoggedTransition, int | None], None]
    ) -> None:
        self._units, self._stage, self._log = header.units, header.stage, log
        self._crystals = {*header.crystals}
        self.transitions: list[LoggedTransition] = []
        self.has_news = False
        self._points: list[_Point] = []
        self._window_after: int | None = None  # of the latest transition; NO_WINDOW until it begins

    @property
    def awaits_window(self) -> bool:
        return self._window_after == layout.NO_WINDOW

    def remember(self, state: State, populations: Populations, density: float) -> None:
        thermo = state.thermo
        measured = thermo.temperature, thermo.pressure, thermo.volume, state.energy
        set_points = state.set_temperature, state.set_pressure
        self._add(populations, state.step, density, *measured, *set_points)
        if thermo.energy_doubt:
            self._points[-1] = self._points[-1]._replace(enthalpy=math.nan)

    def _add(self, populations: Populations, step: float, density: float, *state: float) -> None:
        temperature, pressure, volume, energy, set_temperature, set_pressure = state
        pressure = pressure if math.isnan(set_pressure) else set_pressure
        enthalpy = energy + pressure * volume * self._units.pv_to_energy
        enthalpy /= density * volume or math.nan
        held = set_temperature, set_pressure
        self._points.append(_Point(int(step), populations, density, enthalpy, temperature, *held))
        if len(self._points) > _MOST_POINTS:
            del self._points[: _MOST_POINTS // 2 : 2]

    def begin(self, found: Transition, statistics: Statistics) -> LoggedTransition:
        """Describe a new event. `statistics` has not yet been told of it."""
        earlier = [point for point in self._points if point.step < found.onset_step]
        later = self._points[len(earlier) :]
        before, after = _side(earlier[::-1], later[-1], self._last_end()), Side()
        if earlier:
            before = replace(before, response=statistics.response_until(earlier[-1].step))
        if found.fluctuates:
            before, after = self._sides_of_flips(found)
        temperature, pressure = later[0].temperature, later[0].pressure
        if math.isnan(temperature):
            temperature = fmean(one.measured_temperature for one in [*earlier[-2:], *later[:3]])
        fields: dict[str, Any] = vars(found) | {"temperature": temperature, "pressure": pressure}
        fields |= {"stage": self._stage, "units": self._units.name}
        if not (found.fluctuates or self._has_arrived(found)):
            fields["to_phase"] = UNDECIDED
        transition = LoggedTransition(**fields, before=before, after=after)
        self.transitions.append(transition)
        self.has_news, self._window_after = True, None
        return transition

    def _has_arrived(self, event: Transition) -> bool:
        """Whether the phase that has gained most can be named as the destination.

        A crystal that begins to melt reads as other crystals, so they need the majority.
        """
        now = self._points[-1].populations
        may_pass = event.from_phase in self._crystals and len(now.keys() - {UNKNOWN}) > 2
        if not (may_pass and event.to_phase in {UNKNOWN, *self._crystals}):
            return True
        return event.to_phase != UNKNOWN and now[event.to_phase] > MAJORITY

    def follow(self, step: int, ongoing: Transition) -> None:
        """Name the destination of the latest event as soon as it is known."""
        if self.transitions[-1].to_phase == UNDECIDED and self._has_arrived(ongoing):
            self._update(step, **vars(ongoing))

    def _last_end(self) -> float:
        ends = (one.end_step or 0 for one in self.transitions[-1:] if one.stage == self._stage)
        return next(ends, 0)

    def _sides_of_flips(self, found: Transition) -> tuple[Side, Side]:
        """The two states between which the run goes, from its latest flip."""
        for flip in reversed(self.transitions):
            if {flip.from_phase, flip.to_phase} == {found.from_phase, found.to_phase}:
                first, second = (replace(s, response=_NO_STATE) for s in (flip.before, flip.after))
                return (first, second) if flip.to_phase == found.to_phase else (second, first)
        return Side(response=_NO_STATE), Side(response=_NO_STATE)

    def end(
        self, step: int, event: Transition, following: Transition | None, *, is_flip: bool
    ) -> None:
        """Describe the latest event as it was when it ended, and `following` perhaps began."""
        onset = following.onset_step if following else math.inf
        after = replace(self._after(event, onset), response=_NO_STATE if is_flip else _TOO_FEW)
        self._window_after = None if following or is_flip else layout.NO_WINDOW
        self._update(step, **vars(event), after=after)

    def _after(self, event: Transition, next_onset: float) -> Side:
        later = [point for point in self._points if point.step >= (event.end_step or math.inf)]
        later = later or self._points[-1:]
        if next_onset <= later[0].step:  # it turned back at once
            later = [point for point in self._points if point.step < next_onset][-1:]
        eve = [point for point in self._points if point.step < event.onset_step] or self._points[:1]
        return _side([point for point in later if point.step < next_onset], eve[-1])

    def window_begins(self, state: State, window: int) -> None:
        """Call it after each reading while `awaits_window`."""
        held = Side(temperature=state.set_temperature, pressure=state.set_pressure)
        after = self.transitions[-1].after
        if reason := state.obstacle or (not _is_held_alike(held, after) and _MOVED_ON):
            self._window_after = None
            self._update(state.step, after=replace(after, response=Response.unavailable(reason)))
        elif window != layout.NO_WINDOW:
            self._window_after = window
            self._update(state.step)

    def window_ends(self, step: int, window: int, response: Response, *, for_now: bool) -> None:
        """`for_now` if only the log is closed, and a restart may carry the window on."""
        if window == self._window_after != layout.NO_WINDOW:
            self._window_after = window if for_now else None
            self._update(step, after=replace(self.transitions[-1].after, response=response))

    def close(self, step: int, ongoing: Transition) -> None:
        """Describe an event that is still under way."""
        is_open = self.transitions[-1].to_phase == UNDECIDED
        so_far = replace(ongoing, to_phase=UNDECIDED) if is_open else ongoing
        self._update(step, **vars(so_far), after=_side(self._points[-1:], self._points[0]))

    def _update(self, step: int, **changes: Any) -> None:
        self.transitions[-1], self.has_news = replace(self.transitions[-1], **changes), True
        self._log(step, self.transitions[-1], self._window_after)

    def restore(self, run: Run) -> None:
        self.transitions = list(run.transitions)
        updates = [event for event in run.events if event["kind"] in layout.TRANSITION_EVENTS]
        if updates and updates[-1]["stage"] == self._stage:
            self._window_after = updates[-1].get("window")
        samples = run.in_last_stage(layout.SAMPLES) | run.thermo_at_samples()
        names = "step", "density", "temperature", "pressure", "volume", "energy"
        count = len(labels := run.labels)
        columns = (*labels, *names, "set_temperature", "set_pressure")
        for row in zip(*(samples[name].tolist() for name in columns), strict=True):
            self._add(dict(zip(labels, row[:count], strict=True)), *row[count:])


def _side(points: Sequence[_Point], other_side: _Point, earliest: float = 0) -> Side:
    """The mean of the first point and of those next to it that are in the same state."""
    if not points:
        return Side(response=_TOO_FEW)
    first, alike = points[0], [points[0]]
    most = _UNSURE_SIDE_SAMPLES if math.isnan(first.temperature) else _SIDE_SAMPLES
    for point in points[1:most]:
        near, far = (distance(end.populations, point.populations) for end in (first, other_side))
        if point.step < earliest or near > far or not _is_held_alike(point, first):
            break
        alike.append(point)
    density, enthalpy = fmean(one.density for one in alike), fmean(one.enthalpy for one in alike)
    return Side(density, enthalpy, temperature=first.temperature, pressure=first.pressure)
