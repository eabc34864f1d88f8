"""Active learning by query by committee, in a folder that survives a kill.

Each round fits the chosen frames, starting from the last round's weights, and then adds the
frames on which the members disagree most. A longer fit ends it.
"""

import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from insitu.errors import InputError
from insitu.potentials.committee import FILE_NAME, Committee
from insitu.potentials.elements import atomic_number
from insitu.potentials.examples import Example, write_examples
from insitu.potentials.files import fingerprint, open_record, save_record
from insitu.potentials.scores import ForceComparison, compare_forces, rms
from insitu.potentials.sources import read_source
from insitu.potentials.symmetry import MOST_ELEMENTS
from insitu.potentials.training.fit import Members
from insitu.potentials.training.samples import Describer, Sample
from insitu.progress import Progress, silent
from insitu.settings import Settings

RECORD, TRAINED_ON, HELD_OUT = "training.json", "trained-on.xyz", "held-out.xyz"
FEWEST_FRAMES = 4
_HELD_OUT_SHARE = 10  # one frame in so many
_HELD_OUT_STRETCHES = 5
_MOST_HELD_OUT = 100
_CANDIDATE_ATOMS = 200_000  # screened in a round
_PATIENCE = 3  # rounds
_FAILED = 3.0  # times the median member's error


class TrainingSettings(Settings):
    """The defaults are meant for every system."""

    members: int = Field(8, ge=2, le=64)
    selection: Literal["committee", "random", "all"] = "committee"
    frames_per_round: int = Field(20, ge=2)
    max_frames: int = Field(320, ge=2)
    tolerance: float = Field(0.02, ge=0, lt=1)  # of the held-out error, over _PATIENCE rounds
    round_steps: int = Field(1000, ge=1, le=10**7)
    final_steps: int = Field(10_000, ge=0, le=10**7)
    seed: int = Field(0, ge=0)


class Round(NamedTuple):
    """A point on the learning curve. Errors are on the held-out frames, in eV/Å and eV/atom."""

    frames: int
    force_error: float
    force_score: float
    energy_error: float
    disagreement: float
    is_final: bool


class Training(NamedTuple):
    committee: Committee
    rounds: list[Round]
    ending: str  # why no more frames were added
    failures: list[str]


def train(
    examples: Sequence[Example],
    out: str | os.PathLike[str],
    *,
    held_out: Sequence[Example] | None = None,
    start: Committee | None = None,
    progress: Progress = silent,
    on_round: Callable[[Round], None] = lambda _: None,
    **settings: Any,
) -> Training:
    """Train a committee into a folder. The same call takes up a training that was cut short.

    Args:
        held_out: the frames for stopping and calibration. By default a tenth of `examples`.
        start: a committee from an earlier training, whose weights are fitted further.
        settings: those of `TrainingSettings`.
    """
    plan = TrainingSettings.checked(settings, "training")
    pool, held_out = _split(examples) if held_out is None else (list(examples), list(held_out))
    if not pool or not held_out:
        raise InputError("training needs frames to fit and frames to hold out")
    found = {symbol for example in pool for symbol in example.frame.types.tolist()}
    if len(found) > MOST_ELEMENTS:
        raise InputError(f"the data has {len(found)} elements, and the limit is {MOST_ELEMENTS}")
    describer = (
        Members.of(start).describer if start else Describer(sorted(found, key=atomic_number))
    )
    limit = len(pool) if plan.selection == "all" else min(plan.max_frames, len(pool))
    describer.check_memory(pool, limit)
    folder = Path(out).expanduser()
    data = (
        part
        for frame, energy, forces in (*pool, *held_out)
        for part in (frame.positions, frame.box, frame.types.astype("U3"), energy, forces)
    )
    task = {"settings": plan.model_dump(), "data": fingerprint(data)}
    record = open_record(folder / RECORD, task, rounds=[], chosen=[], ending="", failures=[])
    rounds = [Round(**past) for past in record["rounds"]]
    for past in rounds:
        on_round(past)

    committee = Committee.load(_checkpoint(folder, len(rounds))) if rounds else start
    samples: list[Sample] = []
    chosen: list[int] = record["chosen"]
    while not (rounds and rounds[-1].is_final):
        rng = np.random.default_rng([plan.seed, len(rounds)])
        if not rounds:
            size = limit if plan.selection == "all" else min(plan.frames_per_round, limit)
            first = dict.fromkeys([*_covering(pool), *rng.permutation(len(pool)).tolist()])
            chosen += list(first)[: max(size, len(_covering(pool)))]
        elif not record["ending"]:
            assert committee is not None
            rest = rng.permutation(np.setdiff1d(np.arange(len(pool)), chosen))
            if plan.selection == "committee":
                rest = _by_disagreement(committee, pool, rest, plan.frames_per_round, progress)
            chosen += rest[: min(plan.frames_per_round, limit - len(chosen))].tolist()
        is_final = bool(record["ending"]) or plan.selection == "all"

        if committee is None:
            describer.fit_scaling(pool)
        members = (
            Members.of(committee) if committee else Members.random(describer, plan.members, rng)
        )
        for index in chosen[len(samples) :]:
            progress("describing frames", len(samples), len(chosen))
            samples.append(members.describer.sample(pool[index]))
        steps = plan.final_steps if is_final else plan.round_steps
        text = "last fit" if is_final else f"round {len(rounds) + 1}"
        failures = members.fit(samples, steps, rng, f"{text}: {len(chosen)} frames", progress)
        committee, compared = _without_failures(members, failures, held_out, record["failures"])
        committee.calibration = compared.calibration()
        errors = compared.force_error, compared.score, rms(compared.energy_misses)
        rounds.append(Round(len(chosen), *errors, rms(compared.disagreement), is_final))

        record["rounds"].append(rounds[-1]._asdict())
        record["ending"] = record["ending"] or _ending(rounds, len(pool), limit, plan.tolerance)
        committee.save(_checkpoint(folder, len(rounds)))
        if is_final:
            write_examples(folder / TRAINED_ON, [pool[index] for index in chosen])
            write_examples(folder / HELD_OUT, held_out)
            committee.save(folder / FILE_NAME)
        save_record(folder / RECORD, record)
        on_round(rounds[-1])
    assert committee is not None
    return Training(committee, rounds, record["ending"], record["failures"])


def training_data(folder: Path) -> tuple[list[Example], list[Example]]:
    """The frames that a finished training fitted, and those that it held out."""
    if not (folder / TRAINED_ON).is_file():
        raise InputError(
            f"{folder} is not the folder of a finished training: it has no {TRAINED_ON}"
        )
    return read_source(folder / TRAINED_ON).examples, read_source(folder / HELD_OUT).examples


def not_trained_on(examples: Sequence[Example], model: Path) -> list[Example]:
    """Leave out the frames that a training folder has fitted: they would flatter it."""
    if not (model / TRAINED_ON).is_file():
        return list(examples)

    fitted: dict[float, list[NDArray]] = {}
    for frame, energy, _ in read_source(model / TRAINED_ON).examples:
        fitted.setdefault(energy, []).append(frame.positions[0])
    unseen = [
        example
        for example in examples
        if not any(
            np.allclose(example.frame.positions[0], p) for p in fitted.get(example.energy, [])
        )
    ]
    if left_out := len(examples) - len(unseen):
        warnings.warn(f"{left_out} frames are left out, since it was trained on them", stacklevel=2)
    return unseen


def _checkpoint(folder: Path, number: int) -> Path:
    return folder / "rounds" / f"{number:03d}.npz"


def _covering(examples: Sequence[Example]) -> list[int]:
    """The first frame with each element."""
    first: dict[str, int] = {}
    for index, example in enumerate(examples):
        for symbol in set(example.frame.types.tolist()):
            first.setdefault(symbol, index)
    return sorted(set(first.values()))


def _split(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """Hold out a few stretches. Single frames of a trajectory would resemble their neighbours."""
    if len(examples) < FEWEST_FRAMES:
        raise InputError(f"training needs at least {FEWEST_FRAMES} frames, not {len(examples)}")
    spare = np.setdiff1d(np.arange(len(examples)), _covering(examples))
    count = len(spare)
    wanted = min(max(len(examples) // _HELD_OUT_SHARE, 1), _MOST_HELD_OUT, count)
    stretches = min(_HELD_OUT_STRETCHES, wanted)
    ends = np.arange(1, stretches + 1) * count // max(stretches, 1)
    held = {int(spare[ends[i % stretches] - 1 - i // stretches]) for i in range(wanted)}
    pool = [example for index, example in enumerate(examples) if index not in held]
    return pool, [examples[index] for index in sorted(held)]


def _by_disagreement(
    committee: Committee, pool: Sequence[Example], rest: NDArray, wanted: int, progress: Progress
) -> NDArray:
    atoms = np.cumsum([len(pool[index].frame) for index in rest])
    rest = rest[: max(int(np.searchsorted(atoms, _CANDIDATE_ATOMS)), 5 * wanted)]
    means: list[float] = []
    for index in rest:
        progress("choosing frames", len(means), len(rest))
        prediction = committee.evaluate(pool[index].frame, disagreement=True)
        means.append(np.asarray(prediction.disagreement).mean())
    return rest[np.argsort(means)[::-1]]


def _without_failures(
    members: Members, failures: dict[int, str], held_out: Sequence[Example], log: list[str]
) -> tuple[Committee, ForceComparison]:
    while True:
        kept = [member for member in range(members.count) if member not in failures]
        messages = [f"member {m + 1} failed to train: {why}" for m, why in sorted(failures.items())]
        if len(kept) < 2:
            raise InputError(f"{'; '.join(messages)}. Are the data's forces and units right?")
        committee = members.committee(kept)
        compared = compare_forces(committee, held_out)
        errors = compared.member_errors
        if errors.max() <= _FAILED * np.median(errors):
            break
        why = f"its force error is {errors.max() / np.median(errors):.3g} times the median member's"
        failures[kept[errors.argmax()]] = why
    for message in messages:
        warnings.warn(f"{message}; the other {len(kept)} are kept", stacklevel=3)
    log += messages
    return committee, compared


def _ending(rounds: Sequence[Round], available: int, limit: int, tolerance: float) -> str:
    errors = [past.force_error for past in rounds]
    if rounds[-1].frames >= limit:
        return "every frame is in use" if limit == available else "max_frames was reached"
    earlier, recent = errors[:-_PATIENCE], errors[-_PATIENCE:]
    if tolerance and earlier and min(recent) > (1 - tolerance) * min(earlier):
        return f"converged: {_PATIENCE} rounds lowered the error by less than {tolerance:.0%}"
    return ""
