"""`Pipeline`: the way of a frame from an engine or a file to the log. Every rank runs it."""

import copy
import math
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from insitu.analyzer import frames
from insitu.analyzer.beginning import greeting, header_of, sites_of
from insitu.analyzer.cost import Cost, Strides
from insitu.analyzer.frames import ConfigurationMark, FrameKeeper, Labelled
from insitu.analyzer.opening import next_stage, open_log
from insitu.analyzer.options import Callbacks, Options
from insitu.analyzer.recorder import News, Recorder
from insitu.analyzer.state import Clock, Engine, State, Thermo, resolved
from insitu.analyzer.statistics import Estimates, Statistics
from insitu.analyzer.warmup import compile_kernels
from insitu.analyzer.worker import Worker
from insitu.errors import InputError, listing
from insitu.frame import Frame
from insitu.monitors.panel import Measurement, Panel
from insitu.monitors.sample import Sample, Sampler
from insitu.phases.classifier import Classifier
from insitu.phases.device import Device, wants_gpu
from insitu.runlog import LoggedTransition
from insitu.series.steady import Units

Result = TypeVar("Result")

_THERMO, _SAMPLE = 0, 1


class _Job(NamedTuple):
    """A frame that is being analysed, with the state when it was taken."""

    frame: Frame
    state: State
    known: dict[str, Any] | None
    measured: Measurement | None


class Pipeline:
    """Takes the calls of an engine. What a user's callback or monitor raises passes through.

    Args:
        frame: the particles now. They show that the settings fit.
        is_live: the frame is the start of a run, perhaps a restart, and not the first of a file.
        may_resume: if not, the engine is known not to have been restored to this step.

    Attributes:
        step: of the engine's latest call.
        sample: the latest.
        news: what the root made of that.
    """

    def __init__(
        self,
        options: Options,
        classifier: Classifier | None,
        engine: Engine,
        frame: Frame,
        *,
        is_live: bool = True,
        may_resume: bool = True,
    ) -> None:
        self.ranks = ranks = engine.ranks
        if options.background and ranks.size > 1:
            raise InputError("background needs one MPI rank, since halos are sent between levels")
        if options.keep_frames is None:
            length = frames.default_length(int(ranks.total(np.array([len(frame)]))[0]))
            options = options.model_copy(update={"keep_frames": length})
        self.options, self.folder = options, options.log
        selector, warnings = sites_of(options.species, classifier, frame, engine)
        is_gpu = wants_gpu(options.device, engine.is_on_gpu and not options.background)
        self.device = Device(is_gpu, tell=warnings.append)
        sampler = Sampler(classifier, selector, ranks, options.threads, self.device, options.nuclei)
        self.panel = Panel(sampler, options.monitors)
        _require_clusters(options, self.panel.clustered)
        with ranks.together():
            compile_kernels(quiet=options.quiet)

        self.cost, self._strides, self._calls = Cost(), Strides(), [0, 0]
        self.stop_request: str | None = None
        self.stop_reason: str | None = None
        self.transitions: list[LoggedTransition] = []
        self.recorder: Recorder | None = None
        self._job: _Job | None = None
        self._backlog: list[State] = []
        self._left: ConfigurationMark | None = None  # by a run that ended past a cluster's limit
        initial = self._begin_stage(frame.step, frame if is_live else None, warnings)
        opening: Any = None
        with ranks.together():
            if ranks.is_root:
                header = header_of(self.panel, options, engine, frame.step, initial)
                present = self.sample | {"volume": frame.volume} if is_live and may_resume else None
                self.recorder, clock = open_log(self.folder, header, options, self.panel, present)
                news = self.recorder.greet(greeting(classifier, self.folder), warnings, initial)
                opening = clock, self.recorder.earlier_samples, self.recorder.monitor_states, news
        self._clock, self._samples, states, news = ranks.from_root(opening)
        with ranks.together():
            self.panel.restore(copy.deepcopy(states))
        self.device.tell = self.note
        self._act_on(news)
        self.keeper.save_snapshot()
        self._share_estimates()
        self._worker = Worker(self.panel.sampler) if options.background else None

    def _begin_stage(
        self, step: int, frame: Frame | None, warnings: list[str]
    ) -> dict[str, float] | None:
        """Returns the populations at the start, which a crystal that melts at once needs."""
        self.step, self.news = step, News()
        self.sample: dict[str, float] = {"step": step}
        write = self._write_frame if self.folder else None
        self.keeper = FrameKeeper(self.options.keep_frames or 0, self.ranks, write)
        self._state: State | None = None
        self._ahead: tuple[Frame, Measurement] | None = None
        self._clock, self._samples, self._last_steps = Clock(), 0, [-1, -1]
        if frame is None:
            return None
        measured = self.preview(frame)
        if measured.failure:
            warnings.append(f"the present frame cannot be analysed: {measured.failure}")
            return None
        self.keeper.add(Labelled(frame, measured.codes, measured.per_particle), 0)
        self.sample |= measured.values
        return {label: self.sample[label] for label in self.panel.labels} or None

    def preview(self, frame: Frame) -> Measurement:
        """The labels, the functions' values and the per-site values of a frame. None is logged."""
        return self.panel.preview(Sample(frame, self.panel.sampler))

    def restart_steps(
        self, step: int, frame: Frame | None = None, units: Units | None = None
    ) -> None:
        """Begin a new stage, after the engine's step counter was set back."""
        self.drain()
        self.keeper.save_snapshot()
        self._on_root(Recorder.close, self.step)
        initial = self._begin_stage(step, frame, [])
        self.recorder = (
            self._on_root(next_stage, step, initial, units, self.options) or self.recorder
        )

    def run_begins(self, frame: Callable[[], Frame]) -> None:
        """A run that is carried on is not stopped twice for one cluster. Any other is armed."""
        self.stop_reason, left, self._left = None, self._left, None
        if left and not left.fits(ConfigurationMark.of(frame(), self.ranks)):
            self._on_root(Recorder.arm_stops)
        self.cost.run_begins()

    @property
    def takes_next_sample(self) -> bool:
        """Whether a budget lets the next one that the engine offers be taken."""
        return (self._calls[_SAMPLE] + 1) % self._strides.sample == 0

    def look_ahead(self, step: int, timestep: float, frame: Callable[[], Frame]) -> Measurement:
        """Measure this step's sample before the step is over. `sample_tick` then logs it.

        Asking again measures again only if the particles have changed since.
        """
        self.cost.engine_stops()
        try:
            self.drain()
            if step < self.step:
                self.restart_steps(step)
            with self.ranks.together():
                particles = frame()
            is_known = self._ahead is not None and frames.is_same(self._ahead[0], particles)
            if not (all(self.ranks.from_all(is_known)) and self._ahead):
                time = self._clock.advance(step, timestep)
                self._ahead = particles, self._measure(particles, time)
            return self._ahead[1]
        finally:
            self.cost.sample_done()

    def thermo_tick(self, step: int, read: Callable[[], Thermo]) -> bool:
        """Take the energy and volume. Returns whether the run should stop."""
        self.cost.engine_stops()
        try:
            stop = self._worker is not None and self._worker.is_ready and self.drain()
            if self._is_due(_THERMO, step):
                self._backlog.append(self._read_state(step, read))
            if not self._job:
                self._record_backlog()
            return self._is_asked_to_stop() or stop
        finally:
            self.cost.thermo_done()

    def sample_tick(
        self,
        step: int,
        read: Callable[[], Thermo],
        frame: Callable[[], Frame],
        known: dict[str, Any] | None = None,
    ) -> bool:
        """Take a sample, of which some may be `known`. Returns whether the run should stop."""
        self.cost.engine_stops()
        try:
            ahead, self._ahead = self._ahead, None
            particles, measured = ahead if ahead and ahead[0].step == step else (None, None)
            if not (self._is_due(_SAMPLE, step) or measured):
                return False
            stop = self.drain()
            state = self._read_state(step, read)
            if particles is None:
                with self.ranks.together():
                    particles = frame()
            self._job = _Job(particles, state, known, measured)
            if self._worker and not measured:
                self._worker.submit(particles)
            else:
                stop |= self.drain()
            return self._is_asked_to_stop() or stop
        finally:
            self.cost.sample_done()

    def drain(self) -> bool:
        """Finish the frame that is being analysed, if any. Returns whether the run should stop."""
        job, self._job = self._job, None
        if job is None:
            return False
        measured = job.measured or self._measure(job.frame, job.state.time, self._known(job))
        news = self._record(job, measured)
        self._record_backlog()
        self._act_on(news)
        if not measured.failure:
            self._call(self.options.on_sample, dict(self.sample))
        if news.transition:
            self._call(self.options.on_transition, news.transition)
        return news.stop is not None

    def _known(self, job: _Job) -> dict[str, Any] | None:
        known = self._worker.result() if self._worker else job.known
        if self._worker and known is None:
            self._worker.close()
            self._worker = None
            self.note("the background process has died, so the analysis goes on without it")
        return known

    def _measure(self, frame: Frame, time: float, known: Any = None) -> Measurement:
        is_slow = (self._samples + 1) % self.options.slow_every == 0
        return self.panel.measure(Sample(frame, self.panel.sampler, time, known), slow=is_slow)

    def run_ends(self, frame: Callable[[], Frame]) -> None:
        """Put all that is known on the disk."""
        self.cost.engine_stops()
        try:
            self.drain()
            self._share_estimates()
            if any(limit.is_met(self.sample) for limit in self.options.cluster_limits):
                self._left = ConfigurationMark.of(frame(), self.ranks)
        finally:
            self._on_root(lambda recorder: recorder.writer.flush())
            self.cost.sample_done()
            self.cost.run_ends()

    def close(self, *, together: bool = True) -> None:
        """Finish the log. Unless the ranks close `together`, nothing is asked of the others."""
        together |= self.ranks.size == 1
        try:
            if together:
                self.drain()
                self.keeper.save_snapshot()
        finally:
            if self._worker:
                self._worker.close()
            self.device.close()
            self._on_root(Recorder.log_cost, self.step, self.cost.share, True)
            self._on_root(Recorder.close, self.step)
        if together:
            self.transitions = self.ranks.from_root(
                self.recorder.transitions if self.recorder else []
            )

    def estimates(self) -> Estimates | Statistics:
        """Under MPI, as they were when the last run ended, so that asking is not collective."""
        if self.ranks.size == 1 and self.recorder:
            return self.recorder.statistics
        return self._estimates

    def note(self, message: str) -> None:
        """Warn the user, once."""
        self._on_root(lambda recorder: recorder.note(self.step, message, warn=True))

    def obstruct(self, reason: str) -> None:
        """Say why there will be no response functions."""
        self._on_root(lambda recorder: recorder.statistics.obstruct(reason))

    def _is_due(self, kind: int, step: int) -> bool:
        if step < self.step or step == self._last_steps[kind]:
            self.restart_steps(step)
        self.step = self._last_steps[kind] = step
        self._calls[kind] = (self._calls[kind] + 1) % self._strides[kind]
        return self._calls[kind] == 0

    def _is_asked_to_stop(self) -> bool:
        is_asked = self.stop_request is not None
        if self.ranks.size > 1:
            is_asked = bool(self.ranks.total(np.array([is_asked], np.int32))[0])
        if is_asked:
            reasons, self.stop_request = self.ranks.from_all(self.stop_request), None
            self.stop_reason = next(reason for reason in reasons if reason is not None)
        return is_asked

    def _read_state(self, step: int, read: Callable[[], Thermo]) -> State:
        if self._state is None or self._state.step != step:
            thermo = read()
            time = self._clock.advance(step, thermo.timestep)
            self._state = resolved(step, time, thermo, self.options)
        return self._state

    def _record(self, job: _Job, measured: Measurement) -> News:
        if not measured.failure:
            self.sample, self._samples = _row(job.state, measured.values), self._samples + 1
        labelled = Labelled(job.frame, measured.codes, measured.per_particle)
        self.keeper.add(labelled, None if measured.failure else self._samples)
        news = self._on_root(Recorder.add_sample, job.state, measured, self.sample)
        if self._samples.bit_count() == 1:
            self._on_root(Recorder.log_cost, job.state.step, self.cost.share)
        strides = self._strides
        if self.options.budget:
            self.cost.sample_done()
            strides = self.cost.strides(strides, self.options.budget)
        news, self._strides = self.ranks.from_root((news, strides))
        return news or News()

    def _record_backlog(self) -> None:
        while self._backlog:
            self._on_root(Recorder.add_thermo, self._backlog.pop(0))

    def _act_on(self, news: News) -> None:
        self.news, self.stop_reason = news, news.stop or self.stop_reason
        if news.transitions is not None:
            self.transitions = list(news.transitions)
        for name in news.save_frame:
            self.keeper.save_latest(name)
        if news.save_ring:
            self.keeper.save_ring(news.save_ring)

    def _call(self, callbacks: Callbacks, argument: object) -> None:
        for callback in callbacks:
            with self.ranks.together():
                callback(argument)

    def _share_estimates(self) -> None:
        if self.ranks.size > 1:
            with self.ranks.together():
                estimates: Any = self.recorder and self.recorder.statistics.estimates()
            self._estimates: Estimates = self.ranks.from_root(estimates)

    def _write_frame(self, name: str, labelled: Labelled) -> None:
        self._on_root(lambda recorder: recorder.writer.frame(name, *labelled))

    def _on_root(self, action: Callable[..., Result], *arguments: Any) -> Result | None:
        """Apply an action to the recorder, which only the root has. A fault ends no run."""
        if self.recorder is None:
            return None
        try:
            return action(self.recorder, *arguments)
        except Exception:
            message = f"an internal error; the run goes on:\n{traceback.format_exc()}"
            self.recorder.tell("error", self.step, message, warn=True)
            return None


def _row(state: State, values: dict[str, float]) -> dict[str, float]:
    thermo = state.thermo
    return {
        "step": state.step,
        "time": state.time,
        "temperature": thermo.temperature,
        "pressure": thermo.pressure,
        "volume": thermo.volume,
        "density": (thermo.molecules or values["sites"]) / (thermo.volume or math.nan),
        "energy": thermo.energy,
        **values,
    }


def _require_clusters(options: Options, clustered: tuple[str, ...]) -> None:
    if options.cluster_limits and not clustered:
        raise InputError('without a model, a cluster\'s size needs a count: nuclei="close-packed"')
    if strangers := [limit.of for limit in options.cluster_limits if limit.of not in clustered]:
        raise InputError(
            f"stop_at_cluster: the model has no {listing(strangers)} clusters; give a size "
            f"for one of {listing(clustered)}, as in stop_at_cluster={{'{clustered[0]}': 100}}"
        )
