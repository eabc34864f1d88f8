"""`RunDetector`: the transitions of a run, which knows more than its populations."""

import math
from collections.abc import Mapping
from dataclasses import replace
from statistics import median
from typing import NamedTuple, Self

from insitu.analyzer.flips import Flips
from insitu.names import UNKNOWN
from insitu.runlog import Run, layout
from insitu.runlog.layout import RunHeader
from insitu.series import Transition, TransitionDetector

LONGEST_RELAXATION = 10_000  # steps
SHORTEST_RAMP = 2500  # steps to an onset, where there is no set pressure to go by
LEAST_DRIFT = 0.02  # of the density, from the second quarter of a stretch to its second half


class _Early(NamedTuple):
    step: int
    density: float
    set_pressure: float


class RunDetector:
    """A `TransitionDetector` that passes over a barostat's first pull on the box, and over flips.

    A dilute start reads as one disordered phase after another on its way to the set pressure, and
    is never at rest in any but the last. A start that melts or freezes still counts.
    A run that goes back and forth by itself has two transitions, and then one event that says so.

    Attributes:
        ongoing, settled: as for `TransitionDetector`.
        relaxation: what was passed over, on the update that judges it complete.
    """

    def __init__(self, header: RunHeader) -> None:
        self.ongoing: Transition | None = None
        self.settled: Transition | None = None
        self.relaxation: Transition | None = None
        self._header, self._detector = header, TransitionDetector()
        self._early: list[_Early] = []
        self._flips = Flips(header.crystals)
        # Events are known by the step of their detection.
        self._hidden: int | None = None
        self._swing: int | None = None  # the latest that was hidden as more of the same flips
        self._announced_at: dict[int, int] = {}  # for one that turned out to be more

    @classmethod
    def after(cls, run: Run) -> Self:
        """A detector that has been shown the samples of a log's last stage."""
        header = run.last_stage[0].header
        samples = run.in_last_stage(layout.SAMPLES) | run.thermo_at_samples()
        names = "step", "density", "set_pressure", "set_temperature", *header.labels
        detector = cls(header)
        for row in zip(*(samples[name].tolist() for name in names), strict=True):
            detector.update(int(row[0]), dict(zip(header.labels, row[4:], strict=True)), *row[1:4])
        return detector

    @property
    def spans_from(self) -> float | None:
        """As for `Flips`."""
        return self._flips.spans_from

    def update(
        self,
        step: int,
        populations: Mapping[str, float],
        density: float,
        set_pressure: float,
        set_temperature: float = math.nan,
    ) -> Transition | None:
        """Take a sample. A set point is NaN if there is none, or it is not known."""
        early, detector = self._early, self._detector
        if not early:
            self._begin(populations)
        if not early or early[-1].step < self._header.start_step + LONGEST_RELAXATION:
            early.append(_Early(step, density, set_pressure))
        self._flips.follow_set_points(set_temperature, set_pressure)
        before, found = detector.before, detector.update(step, populations)
        self.settled, self.relaxation = self._shown(detector.settled), None
        if self.settled:
            self._flips.settle(self.settled, before, step)
        elif detector.settled and detector.settled.detected_step != self._swing:
            self.relaxation = detector.settled
        found = self._judge(found, density) if found else self._reconsider(step)
        self.ongoing = self._shown(detector.ongoing)
        return found

    def _judge(self, found: Transition, density: float) -> Transition | None:
        """What is to be announced of a new event."""
        noise = self._detector.noise(found.to_phase)
        if self._flips.is_swing(found, self._detector.before, noise):
            self._hidden = self._swing = found.detected_step
            return self._flips.finding(found)
        if self._is_disordered(found) and self._is_pulled(found, density):
            self._hidden = found.detected_step
        return self._shown(found)

    def _reconsider(self, step: int) -> Transition | None:
        """Announce a hidden event after all, if it has turned out to be more."""
        latest = self._detector.ongoing
        if latest is None or latest.detected_step != self._hidden:
            return None
        is_news = self._flips.is_news if self._hidden == self._swing else self._flips.has_crystal
        if not is_news(latest):
            return None
        self._hidden, self._announced_at = None, {latest.detected_step: step}
        return self._shown(latest)

    def _begin(self, first: Mapping[str, float]) -> None:
        """The state before the first step counts only if it is a crystal, or has become one."""
        initial, crystals = self._header.initial, self._header.crystals
        if initial and (
            not crystals or any(max(p, key=p.__getitem__) in crystals for p in (initial, first))
        ):
            self._detector.update(self._header.start_step, initial)

    def _is_disordered(self, event: Transition) -> bool:
        """A model that lists no crystals cannot tell, and "unknown" may be one that it lacks."""
        can_tell = bool(self._header.crystals) and event.to_phase != UNKNOWN
        return can_tell and not self._flips.has_crystal(event)

    def _is_pulled(self, event: Transition, density: float) -> bool:
        """Whether the density has been going this way by itself, ever since the start."""
        if event.onset_step > self._last_step_of_pull():
            return False
        before = [one.density for one in self._early if one.step < event.onset_step]
        if not (half := len(before) // 2):
            return True
        earlier, later = median(before[half // 2 : half]), median(before[half:])
        return abs(later / earlier - 1) > LEAST_DRIFT and (later > earlier) == (density > later)

    def _last_step_of_pull(self) -> float:
        """After this step, a drift of the density may be a ramp's."""
        first, last = self._early[0], self._early[-1]
        pressures = [one.set_pressure for one in self._early if not math.isnan(one.set_pressure)]
        if pressures:
            return last.step if len(set(pressures)) == 1 else -math.inf
        counts_frames = last.step - first.step < len(self._early)  # a file that has no steps
        return -math.inf if counts_frames else self._header.start_step + SHORTEST_RAMP

    def _shown(self, event: Transition | None) -> Transition | None:
        if event is None or event.detected_step == self._hidden:
            return None
        step = self._announced_at.get(event.detected_step)
        return event if step is None else replace(event, detected_step=step)
