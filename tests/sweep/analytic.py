"""Sweeps whose results come from a formula, or whose points run in this process."""

import json
from concurrent.futures import Future

from insitu.diagrams import open_sweep
from insitu.diagrams.equilibrium.running import Follower
from insitu.sweep import store
from insitu.sweep.anchors import AnchorTask
from insitu.sweep.dispatcher import Dispatcher
from insitu.sweep.plan import load_plan

LABELS = ("I", "II", "III", "LDL", "HDL", "unknown")
_LIQUID = {"bragg": 0.02, "diffusion": 0.05}
STATES = {
    "I": {"density": 0.19, "enthalpy": -5.0, "bragg": 0.7, "diffusion": 0.0, "contacts": 0.0},
    "II": {"density": 0.32, "enthalpy": -5.5, "bragg": 0.7, "diffusion": 0.05, "contacts": 2.0},
    "III": {"density": 0.4, "enthalpy": -4.5, "bragg": 0.03, "diffusion": 3e-4, "contacts": 3.3},
    "LDL": {"density": 0.18, "enthalpy": -4.0, "contacts": 0.3, **_LIQUID},
    "HDL": {"density": 0.34, "enthalpy": -3.5, "contacts": 2.9, **_LIQUID},
}


def state(phase, **changes):
    errors = {"density_error": 1e-4, "enthalpy_error": 1e-3}
    usual = {"shares": {phase: 1.0}, "sites": 1000, "steps": 1000, "seconds": 1.0, "time": 10.0}
    return STATES[phase] | errors | usual | changes


def run_here(plan, out, work):
    def slot(task):
        future = Future()
        future.set_result(work(task))
        return future

    Dispatcher(plan := load_plan(plan), out).run([slot, slot], lambda progress: None)
    if plan.equilibrium:
        Follower(plan, out).run([slot, slot], lambda progress: None)
    return open_sweep(out)


def sweep_of(formula, plan, out, tasks=None, melting=None):
    """`formula(point)` gives a `state`, or None for a failure. `tasks` collects what was run.

    `melting(anchor)` gives the `Estimate` of a melting point.
    """

    def work(task):
        if tasks is not None:
            tasks.append(task)
        if isinstance(task, AnchorTask):
            return task.note(melting(task.anchor))
        result = {"status": "failed", "error": "it blew up", "ended": 0}
        if values := formula(task.point):
            populations = dict.fromkeys(LABELS, 0.0) | values.pop("shares")
            result = values | {
                "status": "done",
                "recipe": task.recipe,
            }
            result["populations"] = {store.read_header(out).model_hash: populations}
        (task.folder / store.RESULT).write_text(json.dumps(result))
        return result

    return run_here(plan, out, work)


def five_phases(point):
    """A diagram of the paper's shape, with curved boundaries."""
    t, p = point.temperature, point.pressure
    if p < 0.07 and t < 0.36 - 20 * p * p:
        return state("I")
    if t < 0.51 - 28 * (p - 0.135) ** 2:
        return state("II")
    if p > 0.135 and t < 0.3 + 0.3 * p:
        return state("III")
    return state("LDL" if p < 0.02 + 0.18 * t else "HDL")
