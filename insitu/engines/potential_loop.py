"""Closing the loop: run, label the frames that raised alarms, retrain, and go on."""

import os
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from insitu.errors import InputError
from insitu.frame import Frame
from insitu.potentials import Committee, ErrorMonitor, Example, calibrate, compare_forces, train
from insitu.potentials.committee import FILE_NAME
from insitu.potentials.elements import atoms_of, frame_of
from insitu.potentials.examples import ase_frames, plain_text, write_examples, write_structures
from insitu.potentials.files import fingerprint, open_record, save_record
from insitu.potentials.labelling import energy_shift, label, label_into, pushed
from insitu.potentials.pairs import nearest_over_bond
from insitu.potentials.pressure import unfounded
from insitu.potentials.scores import rms
from insitu.potentials.structures import read_frames, read_structure
from insitu.potentials.training.frames import absurd_force, largest_force
from insitu.potentials.training.learning import HELD_OUT, TRAINED_ON, completed, training_data
from insitu.progress import Progress, silent
from insitu.protocols.committee import TO_LABEL, RunSettings, run_committee

RECORD = "loop.json"
_LOST = 1.0  # eV/Å, or four times the threshold: later frames may be no chemistry at all
_COLLAPSED = 0.45  # of the sum of the covalent radii; such a frame is not worth a label
_HELD_OUT_SHARE = 5  # one new frame in so many keeps the calibration up to date
_PUSHED_FRAMES = 2  # of each cycle's, labelled again with harder collisions
_STRESSED_FRAMES = 10  # of the training data, labelled again if they have no stresses
_CHECKED_FRAMES = 5  # of a run without alarms
_FEW_ATOMS = 100  # a smaller cell needs twice as many, since a few atoms have most of the error
_MISSED = 2.0  # times the threshold: a true error that should have raised an alarm
_LOOSEST = 0.25  # of the usual force; a poor committee's own threshold would excuse its errors
_FRESH_PASSES = 20  # over the frames; with fewer, a fit must start from the present weights
_MOST_PASSES, _FEWEST_STEPS = 100, 500
_NEW_VOLUME = 1.15  # beyond the data's, by this factor, raises an alarm under a barostat
_ENDLESS = 1e9  # an error that is infinite, as JSON can hold it
_PATIENCE = 4  # cycles
_GAIN = 0.8  # of the error that ended the earlier cycles


class Cycle(NamedTuple):
    run: str  # its folder, within the loop's
    time: float  # ps of the whole run that lie behind, with no alarm in them
    alarms: int  # or the frames of a quiet run that proved it wrong
    threshold: float = 0.0  # eV/Å
    worst: float = 0.0  # the largest error of an atom that raised an alarm


class Learned(NamedTuple):
    committee: Committee
    cycles: list[Cycle]
    finished: bool  # whether the run reached its end without an alarm, and the reference agreed
    ending: str


class _Learner:
    """A committee and its frames. It reads what a former call has left, and computes the rest."""

    def __init__(self, model: Path, calculator: Any, steps: int, progress: Progress) -> None:
        self.fitted, self.held_out = training_data(model)
        self.committee = completed(Committee.load(model), model)
        self._calculator, self._steps, self._progress = calculator, steps, progress
        self._most_force = absurd_force(self.fitted)
        self._least_threshold = ErrorMonitor(self.committee).threshold
        self.threshold, self.shift = self._least_threshold, 0.0

    def labels(self, path: Path, frames: Sequence[Frame]) -> list[Example]:
        """Absurd frames are left out."""
        sound = [frame for frame in frames if nearest_over_bond(frame).min() > _COLLAPSED]
        found = label_into(path, sound, self._calculator, self.shift, self._progress)
        return [example for example in found if largest_force(example) <= self._most_force]

    def add_stresses(self, folder: Path) -> None:
        """Label some of the training frames again, now with their stresses, and fit those."""
        for name, own in ((TRAINED_ON, self.fitted), (HELD_OUT, self.held_out)):
            most = _STRESSED_FRAMES if own is self.fitted else _CHECKED_FRAMES
            rows = slice(None, None, -(-len(own) // most))
            frames = [example.frame for example in own[rows]]
            own[rows] = label_into(
                folder / name, frames, self._calculator, self.shift, self._progress
            )
        self.retrain(folder, [])

    def retrain(self, folder: Path, new: Sequence[Example]) -> None:
        is_held = np.arange(len(new)) % _HELD_OUT_SHARE == _HELD_OUT_SHARE // 2
        self.held_out += [example for example, held in zip(new, is_held, strict=True) if held]
        self.fitted += [example for example, held in zip(new, is_held, strict=True) if not held]
        harder = [pushed(example) for example in new[-_PUSHED_FRAMES:]]
        self.fitted += self.labels(folder / "pushed.xyz", harder)
        self.committee = train(
            self.fitted,
            folder / "model",
            held_out=self.held_out,
            start=self.committee,
            keep_weights=self._steps < _FRESH_PASSES * len(self.fitted),
            progress=self._progress,
            selection="all",
            final_steps=min(self._steps, max(_MOST_PASSES * len(self.fitted), _FEWEST_STEPS)),
            max_force=self._most_force,
        ).committee
        if self.committee.pressure_basis == "contradiction":
            self.committee.pressure_basis = "stresses"  # the reference's own, so not yet learned
        if new:
            loosest = _LOOSEST * rms(np.concatenate([example.forces for example in new]))
            own = min(ErrorMonitor(self.committee).threshold, loosest)
            self.threshold = max(own, self._least_threshold)

    def conclude(self, checked: Sequence[Example]) -> str:
        """Calibrate on frames of the run itself: those that raised alarms are not typical of it."""
        self.committee = calibrate(self.committee, checked)
        self.held_out += checked
        assert self.committee.calibration
        return (
            f"The run is complete. On {len(checked)} of its frames the force error is "
            f"{1e3 * self.committee.calibration.force_error:.1f} meV/Å."
        )


def learn_while_running(
    model: str | os.PathLike[str],
    atoms: Any,
    calculator: Any,
    out: str | os.PathLike[str],
    *,
    max_cycles: int = 20,
    frames_per_cycle: int = 10,
    steps: int = 3000,
    progress: Progress = silent,
    on_cycle: Callable[[Cycle], None] = lambda _: None,
    **settings: Any,
) -> Learned:
    """Run for `time`, learning wherever the committee is unsure. The same call resumes.

    After a retraining, the run goes on from its last state before any alarm. A run without alarms
    is checked against the reference on a few frames, which then calibrate the error estimate.

    Args:
        model: the folder of a finished training, which holds its data. It is not changed.
        atoms: the ASE atoms to start from.
        calculator: any ASE calculator, at the level of theory of that data.
        out: the folder for the cycles, and for the committee that results.
        max_cycles: the most runs.
        frames_per_cycle: the most frames of each that are labelled. Two more are made from them.
        steps: the most of each retraining.
        settings: those of `RunSettings`.
    """
    if min(max_cycles, frames_per_cycle, steps) < 1:
        raise InputError("max_cycles, frames_per_cycle and steps must each be at least 1")
    folder = Path(out).expanduser()
    learner = _Learner(Path(model).expanduser(), calculator, steps, progress)
    learner.committee.evaluate(atoms)
    plan = RunSettings.checked({"every": 20, **settings, "stop_after": frames_per_cycle}, "run")
    task = {
        "settings": plan.model_dump() | {"steps": steps},
        "model or structure": fingerprint(
            [learner.committee.evaluator.output_bias, atoms.positions]
        ),
    }
    record = open_record(folder / RECORD, task, cycles=[], shift=None)
    needs_stresses = plan.pressure is not None and unfounded(learner.committee)
    if record["shift"] is None:
        progress("checking the reference", 0, None)
        symbols, fitted = sorted(atoms.get_chemical_symbols()), learner.fitted
        known = next((e for e in fitted if sorted(e.frame.types) == symbols), fitted[0])
        again = label(known.frame, calculator)
        if needs_stresses and again.stress is None:
            raise InputError("a barostat needs stresses, and neither data nor reference has them")
        record["shift"] = energy_shift(learner.committee, known, again)
        save_record(folder / RECORD, record)
    learner.shift = record["shift"]
    if needs_stresses:
        learner.add_stresses(folder / "stresses")

    cycles: list[Cycle] = []
    ending, finished, done = "Raise max_cycles (--max-cycles) to go on.", False, 0.0
    while len(cycles) < max_cycles:
        here = folder / f"cycle-{len(cycles) + 1:03d}"
        threshold = plan.threshold or learner.threshold
        if len(cycles) == len(record["cycles"]):
            cycle = _run(learner, atoms, here, plan, done, threshold, progress)
            record["cycles"].append(cycle._asdict())
            save_record(folder / RECORD, record)
        cycle = Cycle(**record["cycles"][len(cycles)])
        if cycle.alarms:
            new = learner.labels(here / "labelled.xyz", _alarming(folder / cycle.run))
            atoms, done = read_structure(here / "trusted.xyz"), cycle.time
        else:
            new = learner.labels(here / "checked.xyz", _spread_over(folder / cycle.run))
            worst = compare_forces(learner.committee, new).largest_error if new else _ENDLESS
            finished = worst < _MISSED * threshold
            cycle = cycle if finished else Cycle(cycle.run, done, len(new), threshold, worst)
        cycles.append(cycle)
        on_cycle(cycle)
        if finished:
            ending = learner.conclude(new)
            break
        # Retraining gives a core to a committee that has none, which may be all that it needs.
        if learner.committee.core_radii is not None and (stall := _stall(cycles, new)):
            ending = f"Learning has stalled at {done:g} ps: {stall}."
            break
        learner.retrain(here, new)
    write_examples(folder / TRAINED_ON, learner.fitted)
    write_examples(folder / HELD_OUT, learner.held_out)
    learner.committee.save(folder / FILE_NAME)
    return Learned(learner.committee, cycles, finished, ending)


def _run(
    learner: _Learner,
    atoms: Any,
    here: Path,
    plan: RunSettings,
    done: float,
    threshold: float,
    progress: Progress,
) -> Cycle:
    # A run that was killed keeps its folder.
    run = next(f for i in count(1) if not (f := here / f"run-{i}").exists())
    changes: dict[str, Any] = {"time": max(plan.time - done, 1e-9), "threshold": threshold}
    changes["stop_above"] = max(_LOST / threshold, 4)
    if plan.pressure is not None:
        seen = [e.frame.volume / len(e.frame) for e in (*learner.fitted, *learner.held_out)]
        changes["volumes"] = min(seen) / _NEW_VOLUME, max(seen) * _NEW_VOLUME
    outcome = run_committee(
        learner.committee, atoms, run, progress=progress, **plan.model_dump() | changes
    )
    assert outcome.monitor
    alarms, worst = outcome.monitor.alarms, min(outcome.monitor.worst, _ENDLESS)
    write_structures(here / "trusted.xyz", [outcome.trusted])
    reached = done + (outcome.trusted_time if alarms else outcome.time)
    return Cycle(f"{here.name}/{run.name}", reached, alarms, threshold, worst)


def _alarming(run: Path) -> list[Frame]:
    found = ase_frames(plain_text(run / TO_LABEL), "extxyz") if (run / TO_LABEL).exists() else []
    return [frame_of(atoms) for atoms in found]


def _spread_over(run: Path) -> list[Frame]:
    """Frames from the last two thirds of a run."""
    frames = read_frames(run).frames
    wanted = _CHECKED_FRAMES * (2 if len(frames[0]) < _FEW_ATOMS else 1)
    rows = np.unique(np.linspace(len(frames) // 3, len(frames) - 1, wanted).astype(int))
    return [frame_of(atoms_of(frames[row])) for row in rows.tolist()]


def _stall(cycles: Sequence[Cycle], new: Sequence[Example]) -> str:
    """Why more cycles would be no use, if so."""
    if not new:
        return (
            "every frame to be labelled has overlapping atoms or absurd forces. Check the "
            "structure, or shorten the time step or the steps between estimates (--every)"
        )
    recent, earlier = cycles[-_PATIENCE:], cycles[:-_PATIENCE]
    if not earlier or recent[-1].time > earlier[-1].time:
        return ""
    best = min(cycle.worst for cycle in recent)
    if best < _GAIN * earlier[-1].worst:
        return ""
    return (
        f"{_PATIENCE} retrainings took the run no further, and left errors of {best:.3g} eV/Å "
        f"against a threshold of {recent[-1].threshold:.3g}. Raise --threshold or --steps, or "
        "check that the reference is converged"
    )
