"""Running one point to its end, in a worker process."""

import socket
import time
import traceback
from contextlib import closing
from functools import cache
from typing import Any

import numpy as np

from insitu.analyzer.core import Analyzer
from insitu.engines.attach import attach
from insitu.errors import InputError
from insitu.phases.classifier import Classifier
from insitu.runlog import Run, open_run
from insitu.sweep import store
from insitu.sweep.frames import Keeper, saved_frames
from insitu.sweep.measures import measure
from insitu.sweep.plan import FEWEST_SAMPLES
from insitu.sweep.simulation import BuiltIn, Custom
from insitu.sweep.stopping import first_crossing, has_converged
from insitu.sweep.task import Task, recipe

CHECKPOINT_SECONDS = 5.0
CHECKPOINT_SHARE = 0.01
"""Checkpoints come no closer than the first, and take no more of the time than the second."""

_THERMO_PER_SAMPLE = 10
_FINEST_THERMO = 10
_FEWEST_CHUNK_SAMPLES = 5
_CHUNK_GROWTH = 0.1  # of the steps so far, between two looks at convergence

_classifier = cache(Classifier.load)


def run_point(task: Task) -> dict[str, Any] | None:
    """Finish a point and return its result, or None if another process is at it."""
    with store.claim(task.folder) as is_ours:
        if not is_ours:
            return None
        result = store.read_json(task.folder / store.RESULT)
        status = result.get("status")
        if status == "done" or (status == "failed" and result["ended"] > task.since):
            return result
        try:
            return _simulate(task, result)
        except (Exception, SystemExit) as error:
            return record_failure(task, f"{type(error).__name__}: {error}", traceback.format_exc())


def record_failure(task: Task, error: str, details: str = "") -> dict[str, Any]:
    """What a checkpoint needs is kept, so a full disk costs no more than a kill."""
    result = store.read_json(task.folder / store.RESULT)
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
            due = time.monotonic() + CHECKPOINT_SECONDS
            while not (stopped := _why_stop(task, analyzer, simulation.step - first)):
                if simulation.has_checkpoints and (now := time.monotonic()) > due:
                    save()
                    due = now + max(CHECKPOINT_SECONDS, (time.monotonic() - now) / CHECKPOINT_SHARE)
                _advance(simulation, _chunk(task, simulation.step - first))
        save()

    run = open_run(folder / store.RUN)
    result |= _outcome(run, stopped, first) | measure(run, keeper.frames, task.point.pressure)
    result |= {
        "status": "done",
        "seconds": seconds_before + time.time() - began,
        "ended": time.time(),
    }
    store.write_json(folder / store.RESULT, result)
    return store.read_json(folder / store.RESULT)


def _attach(task: Task, engine: Any, keeper: Keeper) -> Analyzer:
    every = task.steps.every
    return attach(
        engine,
        every,
        thermo_every=min(every, max(every // _THERMO_PER_SAMPLE, _FINEST_THERMO)),
        log=task.folder / store.RUN,
        model=_classifier(task.plan.model),
        species=task.plan.species,
        monitors=[keeper],
        threads=1,
        quiet=True,
    )


def _chunk(task: Task, elapsed: int) -> int:
    steps = task.steps
    samples = max(_FEWEST_CHUNK_SAMPLES, int(_CHUNK_GROWTH * elapsed / steps.every))
    return min(samples * steps.every, steps.most - elapsed)


def _advance(simulation: BuiltIn | Custom, steps: int) -> None:
    before = simulation.step
    simulation.run(steps)
    if simulation.step == before:
        raise InputError(f"the simulation does not advance from step {before:,}")


def _why_stop(task: Task, analyzer: Analyzer, elapsed: int) -> str | None:
    steps = task.steps
    usual = FEWEST_SAMPLES * steps.every if steps.until == "converged" else 1
    if steps.until != "limit" and elapsed >= (steps.least or usual):
        run = analyzer.open_run()
        if steps.until == "transition" and first_crossing(_with_start(run)):
            return "transition"
        populations = run.populations().to_numpy()
        if steps.until == "converged" and has_converged(populations, analyzer.response, steps):
            return "converged"
    return "limit" if elapsed >= steps.most else None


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
