"""`Recorder`: logs each sample, and decides what follows from it. On the root only."""

import json
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from insitu.analyzer.detection import RunDetector
from insitu.analyzer.options import Options
from insitu.analyzer.state import State, remarks
from insitu.analyzer.statistics import IN_TRANSITION, Statistics
from insitu.analyzer.transitions import TransitionLog
from insitu.errors import worded
from insitu.monitor import Alarm
from insitu.monitors.panel import Measurement, Panel
from insitu.names import UNKNOWN
from insitu.phases.classifier import FOREIGN_SHARE, SHIPPED
from insitu.runlog import LoggedTransition, Run, layout
from insitu.runlog.layout import RunHeader
from insitu.runlog.writer import Writer
from insitu.series import Response

UNKNOWN_RISE = 0.1
"""The rise in the unknown share, since it was last reported, that is reported again."""

MOST_SAVED_EVENTS = 50  # of one kind whose frames are saved: a flipping run must fill no disk

_MOST_REMEMBERED_MESSAGES = 200
_MOST_PRINTED = 20  # of one kind of warning
_MOST_LOGGED_IDS = 1000


@dataclass
class News:
    """What every rank has to know after a sample."""

    transition: LoggedTransition | None = None  # just detected
    transitions: list[LoggedTransition] | None = None  # all of them, if any changed
    stop: str | None = None
    save_ring: str | None = None
    save_frame: list[str] = field(default_factory=list)
    response: Response | None = None  # as last logged


def say(message: str) -> None:
    try:
        print(f"insitu: {worded(message)}", file=sys.stderr, flush=True)
    except (OSError, ValueError):  # the job's output may be on the disk that is full
        return


class Recorder:
    def __init__(
        self, folder: Path | None, header: RunHeader, options: Options, panel: Panel
    ) -> None:
        self.writer, self._options, self.panel = Writer(folder, header, say), options, panel
        averages = panel.new_averages(header.start_step)
        self.statistics = Statistics(
            self.writer, averages, self._window_ends, self._obstructed, self.note
        )
        self.monitor_states: dict[str, Any] = {}  # as last logged
        self._history = TransitionLog(header, self._log_update)
        self.earlier_samples = 0  # from before a restart
        self._detector = RunDetector(header)
        self._crystals = header.crystals
        self._unknown_level = 0.0
        self._said: set[str] = set()
        self._printed: dict[str, int] = {}
        self._has_stopped_for: set[str] = set()

    @property
    def transitions(self) -> list[LoggedTransition]:
        """Those of earlier stages too, which a new stage's recorder is handed."""
        return self._history.transitions

    @transitions.setter
    def transitions(self, transitions: list[LoggedTransition]) -> None:
        self._history.transitions = transitions

    def event(self, kind: str, step: int, message: str, **details: Any) -> None:
        self.writer.line(layout.EVENTS, {"kind": kind, "step": step, "message": message, **details})

    def tell(
        self, kind: str, step: int, message: str, *, warn: bool = False, **details: Any
    ) -> None:
        """Log an event, and then print it."""
        self.event(kind, step, message, **details)
        self.writer.flush()
        if warn:
            self._printed[kind] = count = self._printed.get(kind, 0) + 1
            if count <= _MOST_PRINTED:
                say(message + "; more of these will only be logged" * (count == _MOST_PRINTED))
        elif not self._options.quiet:
            say(message)

    def note(self, step: int, message: str, *, warn: bool = False) -> None:
        """Tell something once."""
        if message not in self._said and len(self._said) < _MOST_REMEMBERED_MESSAGES:
            self._said.add(message)
            self.tell("note", step, message, warn=warn)

    def add_thermo(self, state: State) -> None:
        self.statistics.add_thermo(state)
        if self._history.awaits_window:
            self._history.window_begins(state, self.statistics.window)

    def add_sample(self, state: State, measured: Measurement, sample: Mapping[str, float]) -> News:
        news, step = News(), state.step
        self.statistics.step = step
        for remark in remarks(state, self._options):
            self.note(step, remark)
        self._log_monitor_states(step)
        if failure := measured.failure:
            message = f"the frame at step {step:,} was skipped: {failure}"
            self.tell(
                "skipped", step, message, warn=True, details=getattr(failure, "__notes__", [])
            )
        else:
            self.writer.row(layout.SAMPLES, (sample[name] for name in self.writer.header.columns))
            for name, line in measured.lines.items():
                self.writer.line(name, {"step": step, **line})
            populations = {label: sample[label] for label in self.writer.header.labels}
            self._detect(state, populations, sample["density"], news)
            self._check_unknown(step, populations, news)
            self._check_clusters(sample, news)
            self.statistics.averages.add_curves(measured.curves)
            if measured.slow and (response := self.statistics.add_slow(measured.slow, state)):
                self._check_precision(response, news)
        for alarm in measured.alarms:
            self._raise_alarm(step, alarm, news)
        if news.stop:
            self.tell("stop", step, f"stopping the run, since {news.stop}")
        return self._completed(news)

    def _log_monitor_states(self, step: int) -> None:
        try:
            states = json.loads(json.dumps(self.panel.states()))
        except (TypeError, ValueError) as error:
            self.note(step, f"a monitor's state is not saved for a restart: {error}", warn=True)
            return
        if changed := {n: s for n, s in states.items() if s != self.monitor_states.get(n)}:
            self.writer.line(layout.MONITORS, {"step": step, "states": changed})
            self.monitor_states |= changed

    def greet(
        self, greeting: str, warnings: Sequence[str], populations: Mapping[str, float] | None
    ) -> News:
        news, step = News(transitions=self.transitions), self.writer.header.start_step
        self.tell("start", step, greeting)
        for warning in warnings:
            self.note(step, warning, warn=True)
        self._check_unknown(step, populations or {}, news)
        return self._completed(news)

    def _completed(self, news: News) -> News:
        self.writer.flush()
        if self._history.has_news:
            news.transitions, self._history.has_news = self.transitions, False
        news.response = self.statistics.logged_response
        return news

    def _detect(
        self, state: State, populations: Mapping[str, float], density: float, news: News
    ) -> None:
        detector, statistics, step = self._detector, self.statistics, state.step
        was_changing = detector.ongoing is not None
        self._history.remember(state, dict(populations), density)
        statistics.validity.add_sample(sum(map(populations.__getitem__, self._crystals)))
        found = detector.update(
            step, populations, density, state.set_pressure, state.set_temperature
        )
        if relaxed := detector.relaxation:
            way = f"from {relaxed.from_phase} to {relaxed.to_phase}"
            self.note(step, f"the start has relaxed {way}, which does not count as a transition")
        settled, is_changing = detector.settled, detector.ongoing is not None
        if settled and self.transitions:
            self._history.end(step, settled, found, is_flip=detector.spans_from is not None)
            if not self._options.quiet:
                self.writer.flush()
                say(f"complete at step {step:,}: {self.transitions[-1]}")
        if found:
            self._window_ends(statistics.window, statistics.response_until(found.onset_step - 1))
            news.transition = self._history.begin(found, statistics)
        elif detector.ongoing and self.transitions:
            self._history.follow(step, detector.ongoing)
        spans_more = detector.spans_from not in (None, statistics.spans_from)
        if settled or is_changing != was_changing or spans_more or (found and is_changing):
            statistics.set_in_transition(is_changing)
        statistics.spans_from = detector.spans_from
        if news.transition:
            self._announce(news.transition, news)

    def _announce(self, transition: LoggedTransition, news: News) -> None:
        step, details = transition.detected_step, transition.to_dict()
        if len(self.transitions) <= MOST_SAVED_EVENTS and self._options.keep_frames:
            news.save_ring = f"transition-{step}.gsd"
            details["frames"] = self.writer.path(news.save_ring).name
        self.tell("transition", step, f"transition {transition}", **details)
        if self._options.stop_on_transition:
            news.stop = "there was a transition"

    def _log_update(self, step: int, transition: LoggedTransition, window: int | None) -> None:
        details = transition.to_dict() | {"window": window}
        self.event("transition_update", step, f"transition {transition}", **details)

    def _window_ends(self, window: int, response: Response) -> None:
        self._history.window_ends(self.statistics.step, window, response, for_now=False)

    def _obstructed(self, step: int, obstacle: str) -> None:
        self.event("no_response", step, obstacle)
        message = f"response functions are not available: {obstacle}"
        if obstacle != IN_TRANSITION and message not in self._said and not self._options.quiet:
            self._said.add(message)
            say(message)

    def _check_unknown(self, step: int, populations: Mapping[str, float], news: News) -> None:
        share = populations.get(UNKNOWN, 0.0)
        if share < self._unknown_level + UNKNOWN_RISE:
            if share < UNKNOWN_RISE / 10:
                self._unknown_level = 0.0
            return
        self._unknown_level, model = share, self.writer.header.model
        message = f"{share:.0%} of the sites at step {step:,} fit no phase of the model {model!r}"
        if share > FOREIGN_SHARE:
            others = "".join(f'model="{n}" for {use}; ' for n, use in SHIPPED.items() if n != model)
            message += f". If it is not for this system, pass {others}or one from `insitu train`"
        if self._options.keep_frames and self._printed.get("unknown", 0) < MOST_SAVED_EVENTS:
            news.save_frame.append("unknown.gsd")
        self.tell("unknown", step, message, warn=True, share=share)

    def arm_stops(self) -> None:
        self._has_stopped_for.clear()

    def _stop_once(self, cause: str, is_met: bool, reason: str, news: News) -> None:
        """A run that is carried on is not stopped again while the condition stays met."""
        if is_met and cause not in self._has_stopped_for:
            news.stop = reason
        (self._has_stopped_for.add if is_met else self._has_stopped_for.discard)(cause)

    def _check_clusters(self, sample: Mapping[str, float], news: News) -> None:
        for limit in self._options.cluster_limits:
            which, size = (
                "a" if limit.is_upper else "the largest",
                sample[layout.cluster_column(limit.of)],
            )
            reason = f"{which} {limit.of} cluster has {size} sites"
            self._stop_once(str(limit), limit.is_met(sample), reason, news)
            if news.stop and not news.save_ring and self._options.keep_frames:
                news.save_ring = f"cluster-{sample['step']}.gsd"

    def _check_precision(self, response: Response, news: News) -> None:
        if precision := self._options.stop_at_precision:
            is_met = response.is_known_to(precision)
            self._stop_once(
                "", is_met, f"the response functions are known to {precision:.2%}", news
            )

    def _raise_alarm(self, step: int, alarm: Alarm, news: News) -> None:
        ids = [int(number) for number in alarm.ids[:_MOST_LOGGED_IDS]]
        frames = self.writer.path("alarms.gsd").name
        self.tell(
            "alarm", step, f"step {step:,}: {alarm.message}", warn=True, ids=ids, frames=frames
        )
        if "alarms.gsd" not in news.save_frame:
            news.save_frame.append("alarms.gsd")
        if alarm.stop:
            news.stop = "a monitor raised an alarm"

    def restore(self, run: Run) -> None:
        """Carry on from a log, by showing its samples to the detector again."""
        samples = run.in_last_stage(layout.SAMPLES)
        self._detector = RunDetector.after(run)
        self.earlier_samples = len(samples["step"])
        self._history.restore(run)
        self.statistics.spans_from = self._detector.spans_from
        for record in (one for part in run.parts for one in part.records(layout.MONITORS)):
            self.monitor_states |= record["states"]
        shares = [event["share"] for event in run.events if event["kind"] == "unknown"]
        self._unknown_level = shares[-1] if shares else 0.0
        self.statistics.restore(
            run,
            is_in_transition=self._detector.ongoing is not None,
            is_settled=self._history.awaits_window,
        )

    def log_cost(self, step: int, share: float, aloud: bool = False) -> None:
        if not math.isnan(share):
            message = f"the analysis took {share:.2%} of the run's time"
            (self.tell if aloud else self.event)("cost", step, message, share=share)

    def close(self, step: int) -> None:
        self.statistics.log()
        window, response = self.statistics.window, self.statistics.response
        self._history.window_ends(step, window, response, for_now=True)
        if (ongoing := self._detector.ongoing) and self.transitions:
            self._history.close(step, ongoing)
        self.event("closed", step, "the log was closed")
        self.writer.close()
