"""A monitored run of a committee, from a structure to a run folder."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from insitu.engines.attach import attach
from insitu.engines.potential_dynamics import Conditions, start_dynamics
from insitu.monitor import Monitor
from insitu.potentials import Committee, ErrorMonitor
from insitu.potentials.examples import write_structures
from insitu.potentials.files import require_unused
from insitu.potentials.recording import Recorder
from insitu.potentials.structures import TRAJECTORY
from insitu.potentials.units import FS_PER_PS
from insitu.progress import Progress, silent

FINAL, TO_LABEL = "final.xyz", "to-label.xyz"


class RunSettings(Conditions):
    """`time` and `equilibration` are in ps, and `interval` in fs."""

    time: float = Field(10.0, gt=0, le=1e7)
    equilibration: float = Field(0.0, ge=0, le=1e7)  # comes first, and is not recorded
    interval: float = Field(10.0, gt=0)  # between frames of the trajectory
    every: int = Field(100, ge=1)  # steps between error estimates
    threshold: float | None = Field(None, gt=0)
    stop_after: int = Field(10, ge=0, le=100)  # alarms; 0 never stops
    stop_above: float | None = Field(None, gt=1)  # times the threshold, for one alarm to stop it


class Outcome(NamedTuple):
    """How a run went. The states are ASE atoms with velocities, and times are in ps."""

    time: float
    final: Any
    stopped: bool
    monitor: ErrorMonitor | None
    trusted_time: float  # of the last estimate before any alarm
    trusted: Any
    is_root: bool


def run_committee(
    committee: Committee,
    atoms: Any,
    out: str | os.PathLike[str],
    *,
    monitors: Sequence[Monitor] = (),
    progress: Progress = silent,
    **settings: Any,
) -> Outcome:
    """Run ASE atoms. The keywords are those of `RunSettings`.

    The folder gets the log of `insitu.attach`, trajectory.gsd, final.xyz, and in to-label.xyz the
    frames that raised an alarm. A lone n2p2 member has no error estimate.
    """
    plan, folder = RunSettings.checked(settings, "run"), Path(out).expanduser()
    require_unused(folder)
    conditions = plan.model_dump(include=set(Conditions.model_fields))
    with ExitStack() as stack:
        dynamics = stack.enter_context(closing(start_dynamics(committee, atoms, **conditions)))
        monitor = None
        if committee.members > 1:
            monitor = ErrorMonitor(committee, plan.threshold, types=dynamics.types)
        analyzer = attach(
            dynamics.simulation,
            every=plan.every,
            log=folder,
            model=None,
            monitors=[monitor, *monitors] if monitor else monitors,
            **dynamics.set_points,
        )
        stack.enter_context(analyzer)
        ps_per_step = dynamics.timestep / FS_PER_PS
        first = round(plan.equilibration / ps_per_step)
        last = first + max(round(plan.time / ps_per_step), 1)
        stride = max(round(plan.interval / dynamics.timestep), 1)
        recorder = None
        if dynamics.is_root:
            recorder = Recorder(folder / TRAJECTORY, dynamics.symbols, dynamics.timestep)
            stack.callback(recorder.close)

        trusted, trusted_step, stopped, saved = dynamics.atoms(), 0, False, 0
        while True:
            step, alarms = dynamics.step, monitor.alarms if monitor else 0
            if step >= first and (step - first) % stride == 0:
                frame = dynamics.frame()
                if recorder:
                    recorder.append(frame)
            if step % plan.every == 0 and not alarms:
                trusted, trusted_step = dynamics.atoms(), step
            if monitor and monitor.alarming and alarms > saved and dynamics.is_root:
                write_structures(folder / TO_LABEL, monitor.alarming)
            saved, stopped = alarms, 0 < plan.stop_after <= alarms
            if monitor and plan.stop_above and monitor.worst > plan.stop_above * monitor.threshold:
                stopped = True
            progress(f"{step * ps_per_step:.2f} ps, {alarms} alarms", step, last)
            if stopped or step >= last:
                break
            to_frame = first - step if step < first else stride - (step - first) % stride
            dynamics.advance(min(to_frame, plan.every - step % plan.every, last - step))
        final = dynamics.atoms()
        if dynamics.is_root:
            write_structures(folder / FINAL, [final])
    times = step * ps_per_step, trusted_step * ps_per_step
    return Outcome(times[0], final, stopped, monitor, times[1], trusted, dynamics.is_root)
