"""`Pipeline`: the way of a frame from an engine or a file to the log. Every rank runs it."""

import math
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from insitu.analyzer import ring
from insitu.analyzer.cost import Cost, Strides
from insitu.analyzer.observer import Observation, Observer
from insitu.analyzer.opening import next_stage, open_log
from insitu.analyzer.options import Options
from insitu.analyzer.recorder import News, Recorder
from insitu.analyzer.ring import Labelled, Ring
from insitu.analyzer.sample import Columns, sites_of
from insitu.analyzer.state import Engine, State, Thermo, resolved
from insitu.analyzer.statistics import Estimates
from insitu.analyzer.warmup import compile_kernels
from insitu.analyzer.worker import Worker
from insitu.errors import FrameError, InputError
from insitu.frame import Frame
from insitu.monitor import Reading
from insitu.phases.classifier import Classifier
from insitu.runlog import LoggedTransition, layout
from insitu.series.steady import Units

_SNAPSHOT_GROWTH = 4  # a snapshot is saved at samples 1, 4, 16, ... and at the end


class _Job(NamedTuple):
    """A frame that is being analysed, with what was measured when it was taken."""

    frame: Frame
    state: State
    readings: list[Reading]
    request: dict[str, Any]


class Pipeline:
    """Takes the calls of an engine. What a user's callback or monitor raises passes through.

    Args:
        frame: the particles now. They show that the settings fit.
        is_live: the frame is the start of a run, perhaps a restart, and not the first of a file.
    """

    def __init__(
        self,
        options: Options,
        classifier: Classifier | None,
        engine: Engine,
        frame: Frame,
        *,
        is_live: bool = True,
    ) -> None:
        self.ranks = ranks = engine.ranks
        if options.background and ranks.size > 1:
            raise InputError("background needs one MPI rank, since halos are sent between levels")
        particles = int(ranks.total(np.array([len(frame)]))[0])
        if options.keep_frames is None:
            options = options.model_copy(update={"keep_frames": ring.default_length(particles)})
        self.options, self.folder = options, options.log and options.log.expanduser().absolute()
        selector, warnings = sites_of(options.species, classifier, frame, ranks)
        self.columns = Columns(classifier, selector, options)
        with ranks.together():
            compile_kernels(quiet=options.quiet)
        is_guess = options.has_default_model and not selector.is_built
        self.observer = Observer(classifier, selector, ranks, options.threads, is_guess)
        self.cost = Cost()
        self.stop_request: str | None = None
        self.stop_reason: str | None = None
        self.sample: dict[str, float] = {"step": frame.step}
        self.latest: Labelled | None = None
        first = self._observe(frame, slow=True)
        initial = self._preview(frame, first) if is_live else None

        self.recorder: Recorder | None = None
        opening = None
        with ranks.together():
            if ranks.is_root:
                header = self.columns.header(engine, frame.step, initial)
                self.recorder, clock = open_log(self.folder, header, options, may_resume=is_live)
                reach = self.recorder.statistics.curves.reach
                opening = clock, self.recorder.samples, self.recorder.transitions, reach
        clock, self._samples, transitions, self._reach = ranks.from_root(opening)
        self.transitions: list[LoggedTransition] = list(transitions)
        self._clock: tuple[int, float, float] | None = clock and (*clock, math.nan)
        self._begin_stage(frame.step)
        self._strides, self._calls = Strides(), [0, 0]
        self._job: _Job | None = None
        self._backlog: list[State] = []
        self._worker = Worker(self.observer) if options.background else None
        self._greet(frame.step, first, initial, warnings)
        self._share_estimates()

    def _preview(
        self, frame: Frame, observation: Observation | Exception
    ) -> dict[str, float] | None:
        """The start is no sample, having no energy, but a crystal that melts at once needs it."""
        if isinstance(observation, Exception):
            return None
        self.latest = Labelled(frame, observation.codes)
        self.sample |= self.columns.structure(observation)
        return {label: self.sample[label] for label in self.columns.labels} or None

    def _greet(
        self, step: int, first: Observation | Exception, initial: Any, warnings: list[str]
    ) -> None:
        news = News()
        with self._on_root() as recorder:
            if recorder:
                recorder.tell("start", step, self.columns.greeting(recorder.writer.folder))
                if isinstance(first, Exception):
                    warnings = [*warnings, f"the present frame cannot be analysed: {first}"]
                for warning in warnings:
                    recorder.note(step, warning, warn=True)
                recorder.check_unknown(step, initial or {}, news)
        self._save(self.ranks.from_root(news))

    def _begin_stage(self, step: int) -> None:
        self._ring = Ring(self.options.keep_frames or 0)
        self._state: State | None = None
        self._last_steps = [-1, -1]  # of thermo and samples
        self._step, self._snapshot_step = step, -1
        if self.latest and self.latest.frame.step == step:
            self._ring.add(self.latest)

    def thermo_tick(self, step: int, read: Callable[[], Thermo]) -> bool:
        """Take the energy and volume. Returns whether the run should stop."""
        self.cost.engine_stops()
        try:
            stop = self._worker is not None and self._worker.is_ready and self.drain()
            if self._is_due(0, step, self._strides.thermo):
                state = self._read_state(step, read)
                if self._job:
                    self._backlog.append(state)
                else:
                    self._record_thermo(state)
            return self._is_asked_to_stop() or stop
        finally:
            self.cost.thermo_done()

    def sample_tick(
        self, step: int, read: Callable[[], Thermo], frame: Callable[[], Frame]
    ) -> bool:
        """Take a sample. Returns whether the run should stop."""
        self.cost.engine_stops()
        try:
            if not self._is_due(1, step, self._strides.sample):
                return False
            stop = self.drain()
            state = self._read_state(step, read)
            with self.ranks.together():
                particles = frame()
            readings = [self._measure(monitor, particles) for monitor in self.options.monitors]
            slow = (self._samples + 1) % self.options.slow_every == 0
            self._job = _Job(particles, state, readings, {"slow": slow, "reach": self._reach})
            if self._worker:
                with self._unless_worker_dies():
                    self._worker.submit(particles, **self._job.request)
                    return stop
            return self.drain() | self._is_asked_to_stop() | stop
        finally:
            self.cost.sample_done()

    def _is_asked_to_stop(self) -> bool:
        is_asked = self.stop_request is not None
        if self.ranks.size > 1:
            is_asked = bool(self.ranks.total(np.array([is_asked], np.int32))[0])
        if is_asked:
            reasons, self.stop_request = self.ranks.from_all(self.stop_request), None
            self.stop_reason = next(reason for reason in reasons if reason is not None)
        return is_asked

    def _is_due(self, kind: int, step: int, stride: int) -> bool:
        if step < self._step or step == self._last_steps[kind]:
            self.restart_steps(step)
        self._step = self._last_steps[kind] = step
        self._calls[kind] = (self._calls[kind] + 1) % stride
        return self._calls[kind] == 0

    def restart_steps(
        self, step: int, frame: Frame | None = None, units: Units | None = None
    ) -> None:
        """Begin a new stage, after the engine's step counter was set back."""
        self._wind_up()
        self.latest = None
        initial = None if frame is None else self._preview(frame, self._observe(frame))
        with self._on_root() as recorder:
            if recorder:
                recorder.close(self._step)
                self.recorder = next_stage(recorder, step, initial, units, self.options)
        self._clock, self._samples, self._reach = None, 0, 0.0
        self._begin_stage(step)

    @property
    def step(self) -> int:
        """The step of the engine's latest call."""
        return self._step

    def _read_state(self, step: int, read: Callable[[], Thermo]) -> State:
        if self._state is None or self._state.step != step:
            thermo = read()
            start, time, timestep = self._clock or (0, 0.0, thermo.timestep)
            if timestep != thermo.timestep and self._state:
                start, time = self._state.step, self._state.time
            self._clock = start, time, thermo.timestep
            time += (step - start) * thermo.timestep
            self._state = resolved(step, float(f"{time:.15g}"), thermo, self.options)
        return self._state

    def _measure(self, monitor: Any, frame: Frame) -> Reading:
        try:
            return monitor.measure(frame, self.ranks)
        except FrameError:
            return Reading({})

    def _record_thermo(self, state: State) -> None:
        with self._on_root() as recorder:
            if recorder:
                recorder.add_thermo(state)

    def _observe(self, frame: Frame, **request: Any) -> Observation | Exception:
        try:
            return self.observer.observe(frame, **request)
        except FrameError as error:
            return error
        except Exception as error:  # not even a fault of ours, or a lack of memory, ends the run
            error.add_note(traceback.format_exc())
            return error

    def drain(self) -> bool:
        """Finish the frame that is being analysed, if any. Returns whether the run should stop."""
        job, self._job = self._job, None
        if job is None:
            return False
        observation = None
        if self._worker:
            with self._unless_worker_dies():
                observation = self._worker.result()
        news = self._record_sample(job, observation or self._observe(job.frame, **job.request))
        while self._backlog:
            self._record_thermo(self._backlog.pop(0))
        return self._act_on(news, job)

    def _record_sample(self, job: _Job, observation: Observation | Exception) -> News:
        if isinstance(observation, Exception):
            self.latest = Labelled(job.frame, np.full(len(job.frame), -1, np.int8))
        else:
            self.latest = Labelled(job.frame, observation.codes)
            self.sample = self.columns.sample(job.state, observation, job.readings)
            self._samples += 1
            self._ring.add(self.latest)
        news, strides = News(reach=self._reach), self._strides
        with self._on_root() as recorder:
            if recorder:
                alarms = [reading.alarm for reading in job.readings if reading.alarm]
                news = recorder.add_sample(job.state, observation, self.sample, alarms)
                if self._samples & (self._samples - 1) == 0:
                    recorder.log_cost(job.state.step, self.cost.share)
                if self.options.budget:
                    self.cost.sample_done()
                    strides = self.cost.strides(strides, self.options.budget)
        news, self._strides = self.ranks.from_root((news, strides))
        return news

    def _act_on(self, news: News, job: _Job) -> bool:
        self._reach, self.stop_reason = news.reach, news.stop or self.stop_reason
        if news.transitions is not None:
            self.transitions = list(news.transitions)
        is_sample = self.sample["step"] == job.state.step
        if is_sample and math.log(max(self._samples, 1), _SNAPSHOT_GROWTH).is_integer():
            self._save_snapshot()
        self._save(news)
        calls = [(self.options.on_sample, self.sample)] if is_sample else []
        calls += [(self.options.on_transition, news.transition)] if news.transition else []
        for callbacks, argument in calls:
            for callback in callbacks if isinstance(callbacks, tuple) else (callbacks,):
                with self.ranks.together():
                    callback(argument)
        return news.stop is not None

    def _save(self, news: News) -> None:
        for name in news.save_frame:
            if self.latest and (self.options.keep_frames or name == "alarms.gsd"):
                self._write_frame(name, self.latest)
        for labelled in self._ring.drain() if news.save_ring else ():
            self._write_frame(news.save_ring or "", labelled)

    def _save_snapshot(self) -> None:
        step = self.sample["step"]
        if self.options.keep_frames and self.latest and self.latest.frame.step == step:
            if step != self._snapshot_step:
                self._write_frame(layout.SNAPSHOTS, self.latest)
            self._snapshot_step = int(step)

    def _write_frame(self, name: str, labelled: Labelled) -> None:
        if self.options.log and (whole := labelled.gathered(self.ranks)):
            with self._on_root() as recorder:
                if recorder:
                    recorder.writer.frame(name, *whole)

    def estimates(self) -> Estimates:
        """Under MPI, as they were when the last run ended, so that asking is not collective."""
        if self.ranks.size == 1 and self.recorder:
            return self.recorder.statistics.estimates()
        return self._estimates

    def _share_estimates(self) -> None:
        if self.ranks.size > 1:
            with self.ranks.together():
                estimates = self.recorder and self.recorder.statistics.estimates()
            self._estimates: Estimates = self.ranks.from_root(estimates)

    def note(self, message: str) -> None:
        """Warn the user, once."""
        if self.recorder:
            self.recorder.note(self._step, message, warn=True)

    def obstruct(self, reason: str) -> None:
        """Say why there will be no response functions."""
        if self.recorder:
            self.recorder.statistics.obstruct(reason)

    def run_begins(self) -> None:
        self.stop_reason = None
        self.cost.run_begins()

    def run_ends(self) -> None:
        """Put all that is known on the disk."""
        self.cost.engine_stops()
        try:
            self.drain()
            self._share_estimates()
        finally:
            if self.recorder:
                self.recorder.writer.flush()
            self.cost.sample_done()
            self.cost.run_ends()

    def _wind_up(self) -> None:
        self.drain()
        self._save_snapshot()

    def close(self, *, together: bool = True) -> None:
        """Finish the log. Unless the ranks close `together`, nothing is asked of the others."""
        try:
            if together or self.ranks.size == 1:
                self._wind_up()
        finally:
            if self._worker:
                self._worker.close()
            with self._on_root() as recorder:
                if recorder:
                    recorder.log_cost(self._step, self.cost.share, aloud=True)
                    recorder.close(self._step)
                    self.transitions = list(recorder.transitions)

    @contextmanager
    def _on_root(self) -> Iterator[Recorder | None]:
        """Yield the recorder, which only the root has. A fault in it does not end the run."""
        try:
            yield self.recorder
        except Exception:
            assert self.recorder
            message = f"an internal error; the run goes on:\n{traceback.format_exc()}"
            self.recorder.tell("error", self._step, message, warn=True)

    @contextmanager
    def _unless_worker_dies(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            assert self._worker
            self._worker.close()
            self._worker = None
            self.note("the background process has died, so the analysis goes on without it")
