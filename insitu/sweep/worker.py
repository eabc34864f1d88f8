"""Running one point to its end, in a worker process."""

import socket
import time
import traceback
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np

from insitu.analyzer.core import Analyzer
from insitu.engines.attach import attach
from insitu.errors import InputError
from insitu.runlog import Run, open_run
from insitu.sweep import store
from insitu.sweep.frames import Keeper, saved_frames
from insitu.sweep.measures import measure
from insitu.sweep.plan import Steps
from insitu.sweep.simulation import BuiltIn, Custom
from insitu.sweep.stopping import first_crossing, has_converged
from insitu.sweep.task import Task, recipe

_THERMO_PER_SAMPLE = 10
_FINEST_THERMO = 10
_CHUNK_SAMPLES = 5
_LOOK_GROWTH = 1.05  # of the steps, from one look at the log to the next


def run_point(task: Task) -> dict[str, Any] | None:
    """Finish a point and return its result, or None if another process is at it."""
    with store.claim(task.folder) as is_ours:
        if not is_ours:
            return None
        result = store.read_result(task.folder)
        status = result.get("status")
        if status == "done" or (status == "failed" and result["ended"] > task.since):
            return result
        try:
            return _simulate(task, result)
        except (Exception, SystemExit) as error:
            return record_failure(task, f"{type(error).__name__}: {error}", traceback.format_exc())


def record_failure(task: Task, error: str, details: str = "") -> dict[str, Any]:
    """What a checkpoint needs is kept, so a full disk costs no more than a kill."""
    result = store.read_result(task.folder)
    result |= {"status": "failed", "error": error, "traceback": details, "ended": time.time()}
    store.write_json(task.folder / store.RESULT, result)
    return result


def _simulate(task: Task, earlier: dict[str, Any]) -> dict[str, Any]:
    folder, steps, began = task.folder, task.steps, time.time()
    settings = recipe(task.plan, task.route, task.system)
    resume = earlier.get("recipe") == settings and earlier.get("has_checkpoint", False)
    result = {key: earlier[key] for key in earlier if resume and key not in ("error", "traceback")}
    result |= {"status": "running", "recipe": settings, "host": socket.gethostname()}
    result.setdefault("parent", task.parent and task.parent.name)
    seconds_before = result.get("seconds", 0.0)
    store.write_json(folder / store.RESULT, result)

    with closing(Custom(task) if task.plan.builder else BuiltIn(task, resume=resume)) as simulation:
        first = result.setdefault("first_step", simulation.step)
        prepared = result.setdefault("preparation_steps", simulation.preparation_steps)
        kept = (
            [one for one in saved_frames(folder) if one.step <= simulation.step] if resume else []
        )
        keeper = Keeper(first, steps.every, kept)

        def save() -> None:
            keeper.save(folder)
            simulation.save(folder)
            result["has_checkpoint"] = simulation.has_checkpoints
            result["steps"] = prepared + simulation.step - first
            result["seconds"] = seconds_before + time.time() - began
            store.write_json(folder / store.RESULT, result)

        with _attach(task, simulation.engine, keeper) as analyzer:
            stopped = _run(task, simulation, analyzer, first, save)
        save()

    run = open_run(folder / store.RUN)
    result |= _outcome(run, stopped, first) | measure(run, keeper.frames, task.point.pressure)
    result |= {
        "status": "done",
        "seconds": seconds_before + time.time() - began,
        "ended": time.time(),
    }
    store.write_json(folder / store.RESULT, result)
    return store.read_result(folder)


def _attach(task: Task, engine: Any, keeper: Keeper) -> Analyzer:
    every = task.steps.every
    return attach(
        engine,
        every,
        thermo_every=min(every, max(every // _THERMO_PER_SAMPLE, _FINEST_THERMO)),
        log=task.folder / store.RUN,
        model=task.classifier,
        species=task.plan.species,
        monitors=[keeper],
        threads=1,
        quiet=True,
    )


def _run(
    task: Task,
    simulation: BuiltIn | Custom,
    analyzer: Analyzer,
    first: int,
    save: Callable[[], None],
) -> str:
    """Advance in short runs until the point may stop, and return why."""
    steps = task.steps
    next_look: float = steps.least or 1
    next_save = time.monotonic() + steps.checkpoint_seconds
    while True:
        elapsed = simulation.step - first
        if elapsed >= next_look or elapsed >= steps.most:
            if _is_finished(steps, analyzer):
                return steps.until
            next_look = _LOOK_GROWTH * elapsed
        if elapsed >= steps.most:
            return "limit"
        if simulation.has_checkpoints and elapsed and time.monotonic() > next_save:
            save()
            next_save = time.monotonic() + steps.checkpoint_seconds
        simulation.run(min(_CHUNK_SAMPLES * steps.every, steps.most - elapsed))
        if simulation.step - first == elapsed:
            raise InputError(f"the simulation does not advance from step {simulation.step:,}")


def _is_finished(steps: Steps, analyzer: Analyzer) -> bool:
    if steps.until == "transition":
        return first_crossing(_with_start(analyzer.open_run())) is not None
    return steps.until == "converged" and has_converged(
        analyzer.open_run().populations().to_numpy(), analyzer.response, steps
    )


def _with_start(run: Run) -> np.ndarray:
    """The populations, beginning with those from before the first step."""
    initial = run.parts[0].header.initial or {}
    return np.vstack([[initial.get(label, 0) for label in run.labels], run.populations()])


def _outcome(run: Run, stopped: str, first_step: int) -> dict[str, Any]:
    """The populations at the end, and the time of the first transition."""
    steps, times = (run.samples[name].to_numpy() for name in ("step", "time"))
    if len(steps) < 2:
        skipped = [event["message"] for event in run.events if event["kind"] == "skipped"]
        raise InputError(skipped[-1] if skipped else "the run has fewer than two samples")
    timestep = (times[-1] - times[0]) / (steps[-1] - steps[0])
    outcome = {"stopped": stopped, "time": float((steps[-1] - first_step) * timestep)}
    settled = len(steps) // 2
    if crossing := first_crossing(_with_start(run)):
        sample = crossing.sample - 1
        outcome["transition_time"] = float((steps[sample] - first_step) * timestep)
        outcome |= {"from_phase": run.labels[crossing.old], "to_phase": run.labels[crossing.new]}
        settled = max(settled, sample) if stopped == "transition" else settled
    populations = run.populations().iloc[settled:].mean().to_dict()
    return outcome | {
        "populations": {run.header.model_hash: populations},
        "populations_from": int(steps[settled]),
    }
