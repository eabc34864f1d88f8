"""One state point or ramp of a system, with checkpoints: the work of `insitu run`."""

from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from insitu.analyzer.options import Options
from insitu.engines.attach import attach
from insitu.engines.checkpoint import Coupling
from insitu.engines.driver import Driver, build, engine_for, restore
from insitu.engines.forces import force_field_of
from insitu.engines.signals import stopping_on_signals
from insitu.errors import InputError, listing
from insitu.frame import Frame
from insitu.names import EngineName, shares
from insitu.progress import Progress, silent
from insitu.protocols.loop import Checkpoints, run_until
from insitu.protocols.starting import MELT, check_start, starting_frame
from insitu.protocols.stopping import SAMPLES_PER_LOOK, Stopping
from insitu.runlog.writer import require_no_live_writer
from insitu.storage import read_versioned_json, write_versioned_json
from insitu.systems import ForceField, System
from insitu.systems.forcefield import file_digest

CHECKPOINT, JOB = "checkpoint.npz", "checkpoint.json"
MELTING_STEPS = 1500

_RELEASED_JOB = "job.json"  # where format 1 kept the settings; users keep files of that name too
_SAMPLES_PER_CHECKPOINT = 10
_FEWEST_STEPS = 10_000  # between checkpoints


class Job(Stopping):
    """The settings of `insitu run`. A pair of set points is a ramp over all the steps.

    Attributes:
        force_field: in place of the built-in `system`.
        pressure: without one, the volume is fixed.
        density: of the start; by default its own.
        analysis: settings for `attach`.
    """

    engine: EngineName | None = None
    system: System = Field(default_factory=System)
    force_field: ForceField | None = None
    start: str = MELT
    density: PositiveFloat | None = None
    temperature: PositiveFloat | tuple[PositiveFloat, PositiveFloat]
    pressure: float | tuple[float, float] | None = None
    coupling: Coupling = "isotropic"
    steps: PositiveInt = 100_000
    seed: NonNegativeInt = 1
    checkpoint_every: PositiveInt | None = None
    analysis: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        options = Options.checked(self.analysis, "analysis")
        if options.log:
            raise ValueError("the log goes to --out, so analysis.log cannot be set")
        if options.model is None and self.until != "limit":
            raise ValueError(f"until = {self.until!r} goes by the labels, so it needs a model")
        if self.force_field and self.system.model_fields_set:
            raise ValueError("a force_field takes the place of the built-in system: give one")
        check_start(self.simulated, self.start)
        engine_for(self.simulated, self.engine)
        return self

    @property
    def simulated(self) -> System | ForceField:
        return self.force_field or self.system

    @property
    def is_ramp(self) -> bool:
        return isinstance(self.temperature, tuple) or isinstance(self.pressure, tuple)

    @property
    def identity(self) -> dict[str, Any]:
        """What has to stay the same for a checkpoint to be carried on."""
        free = {"analysis", "checkpoint_every", "force_field", *["steps"] * (not self.is_ramp)}
        free |= set(Stopping.model_fields)
        file = force_field_of(self.simulated).file(self.start)
        return self.model_dump(mode="json", exclude=free) | {
            "engine": engine_for(self.simulated, self.engine),
            "system": self.simulated.identity(),
            "start": file_digest(file) if file else self.start.lower(),
        }


def _ends(value: float | tuple[float, float]) -> tuple[float, float]:
    return value if isinstance(value, tuple) else (value, value)


def run_job(
    job: Job, folder: Path, progress: Progress = silent, *, fresh: bool = False
) -> tuple[int, bool]:
    """Run a job, or carry on from the folder's checkpoint. SIGTERM ends it with a checkpoint.

    Args:
        progress: is told the step and the populations of each sample, on the root.
        fresh: start again even if there is a checkpoint. That and the log are kept.

    Returns:
        The step that was reached, and whether this process is the root.
    """
    require_no_live_writer(folder)
    checkpoint = folder / CHECKPOINT
    is_resumed = checkpoint.exists() and not fresh
    if is_resumed:
        _require_same(job, folder)
    options = Options.checked(job.analysis)
    every = options.sample_period
    period = job.checkpoint_every or max(_SAMPLES_PER_CHECKPOINT * every, _FEWEST_STEPS)

    def show(_: object) -> None:
        if analyzer.is_root:
            text = f"step {analyzer.step:,}  {shares(analyzer.populations)}"
            progress(text, analyzer.step, job.steps)

    with (
        stopping_on_signals() as watch,
        restore(job.engine, job.simulated, checkpoint) if is_resumed else _started(job) as driver,
    ):
        if driver.step >= job.steps:
            return driver.step, driver.is_root
        settings: dict[str, Any] = {"log": folder, "on_sample": (*options.on_sample, show)}
        model: dict[str, Any] = {"model": "crystals"} if job.force_field else {}
        with attach(driver, **model | job.analysis | settings) as analyzer:
            watch(analyzer)
            if driver.is_root and not is_resumed:
                _set_aside(checkpoint)
                write_versioned_json(folder / JOB, 1, job.identity, indent=2)
            checkpoints = Checkpoints(partial(driver.save, checkpoint), period)
            run_until(
                driver,
                job.steps,
                every=None if job.until == "limit" else SAMPLES_PER_LOOK * every,
                until=job.rule(driver, analyzer, 0, job.steps),
                analyzer=analyzer,
                checkpoints=checkpoints,
            )
        return driver.step, driver.is_root


def _require_same(job: Job, folder: Path) -> None:
    if (folder / JOB).exists():
        earlier = read_versioned_json(folder / JOB, 1)
    else:
        earlier = read_versioned_json(folder / _RELEASED_JOB, 1)
        earlier["system"] = System.checked(earlier.get("system", {}), folder).identity()
    if changed := [key for key, value in job.identity.items() if earlier.get(key) != value]:
        raise InputError(
            f"{folder} holds a run with other settings for {listing(changed)}: choose another "
            "folder, or pass --fresh to start again there"
        )


def _started(job: Job) -> Driver:
    temperatures = _ends(job.temperature)
    pressures = None if job.pressure is None else _ends(job.pressure)
    state: dict[str, Any] = {"temperature": temperatures[0], "seed": job.seed}
    state["pressure"] = pressures and pressures[0]

    def built(frame: Frame) -> Driver:
        return build(job.engine, job.simulated, frame, coupling=job.coupling, **state)

    frame = starting_frame(job.engine, job.simulated, job.start, density=job.density, **state)
    if job.start.lower() == MELT:  # its relaxation is no transition
        with built(frame) as melt:
            melt.run(MELTING_STEPS)
            frame = melt.frame()
    driver = built(frame)
    if job.is_ramp:
        driver.ramp(temperatures, pressures, 0, job.steps)
    return driver


def _set_aside(checkpoint: Path) -> None:
    if checkpoint.exists():
        names = (checkpoint.with_suffix(f".earlier-{number}.npz") for number in count(1))
        checkpoint.rename(next(name for name in names if not name.exists()))
