"""Active learning by query by committee, in a folder that survives a kill.

Each round fits the chosen frames, starting from the last round's weights, and then adds the
frames on which the members disagree most. A longer fit ends it.
"""

import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from insitu.errors import InputError, listing
from insitu.potentials.committee import FILE_NAME, Committee
from insitu.potentials.elements import atomic_number
from insitu.potentials.examples import Example, write_examples
from insitu.potentials.files import fingerprint, open_record, read_record, save_record
from insitu.potentials.pressure import basis_in
from insitu.potentials.scores import ForceComparison, compare_forces, rms
from insitu.potentials.sources import read_source
from insitu.potentials.symmetry import MOST_ELEMENTS
from insitu.potentials.training import frames
from insitu.potentials.training.fit import Members
from insitu.potentials.training.recipes import FitRecipe, paper_recipe, suited_recipe
from insitu.potentials.training.samples import DescribedFrame, Inputs
from insitu.potentials.units import GPA
from insitu.progress import Progress, silent
from insitu.settings import Settings

RECORD, TRAINED_ON, HELD_OUT = "training.json", "trained-on.xyz", "held-out.xyz"
_PATIENCE = 3  # rounds
_FAILED = 3.0  # times the median member's error
_PAPER_STEPS = 10_000
_STEPS_PER_FRAME, _STEP_RANGE = 100, (1500, 25_000)
_HARMLESS_STRESS = 0.2 * GPA


class TrainingSettings(Settings):
    """The defaults are meant for every system. None leaves a choice to the recipe and the data."""

    recipe: Literal["auto", "paper"] = "auto"
    members: int = Field(8, ge=2, le=64)
    selection: Literal["committee", "random", "all"] | None = None
    frames_per_round: int = Field(20, ge=2)
    max_frames: int = Field(320, ge=2)
    tolerance: float = Field(0.02, ge=0, lt=1)  # of the held-out error, over _PATIENCE rounds
    round_steps: int = Field(1000, ge=1, le=10**7)
    final_steps: int | None = Field(None, ge=0, le=10**7)
    seed: int = Field(0, ge=0)
    cutoff: float | None = Field(None, ge=2, le=12)
    hidden: tuple[Annotated[int, Field(ge=1, le=256)], ...] | None = Field(
        None, min_length=1, max_length=6
    )
    energy_weight: float | None = Field(None, ge=0)
    stress_weight: float | None = Field(None, ge=0)
    core: bool | None = None
    max_force: float | None = Field(None, gt=0)

    def recipe_for(self, examples: Sequence[Example], elements: Sequence[str]) -> FitRecipe:
        if self.recipe == "auto":
            recipe = suited_recipe(elements, examples, self.cutoff)
        elif self.cutoff:
            raise InputError("the paper's recipe has a cutoff of its own, 12 bohr")
        else:
            recipe = paper_recipe(elements)
        weights = self.model_dump(include={"energy_weight", "stress_weight"}, exclude_none=True)
        return recipe._replace(
            hidden=self.hidden or recipe.hidden,
            loss=recipe.loss._replace(**weights),
            has_core=recipe.has_core if self.core is None else self.core,
        )

    def last_steps(self, frames: int) -> int:
        if self.final_steps is not None:
            return self.final_steps
        suited = int(np.clip(_STEPS_PER_FRAME * frames, *_STEP_RANGE))
        return suited if self.recipe == "auto" else _PAPER_STEPS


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
    keep_weights: bool = True,
    progress: Progress = silent,
    on_round: Callable[[Round], None] = lambda _: None,
    **settings: Any,
) -> Training:
    """Train a committee into a folder. The same call takes up a training that was cut short.

    Energies and forces are fitted, and stresses where the frames have them. Of many frames, the
    committee adds those on which it disagrees most, as in Schran et al., PNAS 118, e2110077118
    (2021). docs/potential-model.md gives the loss.

    Args:
        held_out: the frames for stopping and calibration. By default up to a tenth of `examples`.
        start: a committee from an earlier training, whose weights are fitted further.
        keep_weights: False takes only the functions and sizes of `start`.
        settings: those of `TrainingSettings`, such as `members`, `max_frames` and `final_steps`.

    Example:
        >>> examples = insitu.potentials.read_source("OUTCAR").examples
        >>> committee = insitu.potentials.train(examples, "model").committee
    """
    folder = Path(out).expanduser()
    begun = read_record(folder / RECORD).get("settings")
    is_format_1 = begun is not None and "recipe" not in begun  # it knew only the paper's recipe
    plan = TrainingSettings.checked(
        {"recipe": "paper"} | settings if is_format_1 else settings, "training"
    )
    pool, held_out, elements = _sorted_out(examples, held_out, plan)
    fits_all = plan.recipe == "auto" and len(pool) <= plan.max_frames
    selection = plan.selection or ("all" if fits_all else "committee")
    limit = len(pool) if selection == "all" else min(plan.max_frames, len(pool))
    recipe = plan.recipe_for(pool, elements)
    if start:
        recipe, elements = _with_functions_of(start, recipe), list(start.elements)
    inputs = Inputs(elements, recipe.functions, recipe.cutoff_shape)
    inputs.check_memory(pool, limit)
    data = (
        part
        for frame, energy, forces, stress in (*pool, *held_out)
        for part in (
            frame.positions,
            frame.box,
            frame.types.astype("U3"),
            energy,
            forces,
            stress if recipe.loss.stress_weight else None,
        )
        if part is not None
    )
    given = plan.model_dump(mode="json")
    if is_format_1:
        given |= {"selection": selection, "final_steps": plan.last_steps(limit)}
        given = {key: given[key] for key in begun or ()}
    task = {"settings": given, "data": fingerprint(data)}
    record = open_record(folder / RECORD, task, rounds=[], chosen=[], ending="", failures=[])
    rounds = [Round(**past) for past in record["rounds"]]
    for past in rounds:
        on_round(past)

    committee = Committee.load(_checkpoint(folder, len(rounds))) if rounds else None
    committee = committee or (start if keep_weights else None)
    inputs.survey([*pool, *held_out], progress)
    samples: list[DescribedFrame] = []
    chosen: list[int] = record["chosen"]
    while not (rounds and rounds[-1].is_final):
        rng = np.random.default_rng([plan.seed, len(rounds)])
        if not rounds:
            size = limit if selection == "all" else min(plan.frames_per_round, limit)
            needed = frames.covering(pool)
            first = dict.fromkeys([*needed, *rng.permutation(len(pool)).tolist()])
            chosen += list(first)[: max(size, len(needed))]
        elif not record["ending"]:
            assert committee is not None
            rest = rng.permutation(np.setdiff1d(np.arange(len(pool)), chosen))
            if selection == "committee":
                rest = frames.by_disagreement(
                    committee, pool, rest, plan.frames_per_round, progress
                )
            chosen += rest[: min(plan.frames_per_round, limit - len(chosen))].tolist()
        is_final, fitted = bool(record["ending"]) or selection == "all", [pool[i] for i in chosen]

        for example in fitted[len(samples) :]:
            progress("describing frames", len(samples), len(chosen))
            samples.append(inputs.describe(example))
        if committee:
            members = Members.of(committee, inputs, recipe)
        else:
            members = Members.random(inputs, recipe, (start or plan).members, samples, rng)
        steps = plan.last_steps(len(chosen)) if is_final else plan.round_steps
        text = "last fit" if is_final else f"round {len(rounds) + 1}"
        failures = members.fit(samples, steps, rng, f"{text}: {len(chosen)} frames", progress)
        committee, compared = _without_failures(members, failures, held_out, record["failures"])
        committee.calibration = compared.calibration()
        committee.pressure_basis = basis_in(fitted, recipe.loss.stress_weight > 0)
        if is_final and committee.pressure_basis == "stresses":
            record["failures"] += _doubt_stresses(committee, fitted)
        errors = compared.force_error, compared.score, rms(compared.energy_misses)
        rounds.append(Round(len(chosen), *errors, rms(compared.disagreement), is_final))

        record["rounds"].append(rounds[-1]._asdict())
        record["ending"] = record["ending"] or _ending(rounds, len(pool), limit, plan.tolerance)
        committee.save(_checkpoint(folder, len(rounds)))
        if is_final:
            write_examples(folder / TRAINED_ON, fitted)
            write_examples(folder / HELD_OUT, held_out)
            committee.save(folder / FILE_NAME)
        save_record(folder / RECORD, record)
        on_round(rounds[-1])
    assert committee is not None
    return Training(committee, rounds, record["ending"], record["failures"])


def _sorted_out(
    examples: Sequence[Example], held_out: Sequence[Example] | None, plan: TrainingSettings
) -> tuple[list[Example], list[Example], list[str]]:
    """The frames to choose from, those to hold out, and their elements."""
    if not examples:
        raise InputError("training needs frames to fit")
    limit = plan.max_force or frames.absurd_force(examples)
    pool = frames.usable(examples, limit)
    if held_out is None:
        pool, held_out = frames.split(pool, is_thrifty=plan.recipe == "auto")
    else:
        held_out = frames.usable(held_out, limit)
    if not pool or not held_out:
        raise InputError("training needs frames to fit and frames to hold out")
    found = {symbol for example in pool for symbol in example.frame.types.tolist()}
    if len(found) > MOST_ELEMENTS:
        raise InputError(f"the data has {len(found)} elements, and the limit is {MOST_ELEMENTS}")
    return pool, held_out, sorted(found, key=atomic_number)


def _with_functions_of(start: Committee, recipe: FitRecipe) -> FitRecipe:
    first, *others = (list(network.functions) for network in start.networks.values())
    counts = {sum(e in f.neighbours for f in first) for e in start.elements}
    if len(counts) > 1 or any(functions != first for functions in others):
        raise InputError(
            f"a committee can be fitted further only if {listing(start.elements)} have the same "
            "symmetry functions"
        )
    hidden = tuple(bias.shape[1] for bias in start.networks[start.elements[0]].biases[:-1])
    return recipe._replace(functions=first, cutoff_shape=start.cutoff_shape, hidden=hidden)


def _doubt_stresses(committee: Committee, fitted: Sequence[Example]) -> list[str]:
    """Stresses of the wrong sign, unit or order contradict the forces, and cannot be learned.

    A wrong sign or unit shows in the pressure or in all shears, and the committee is marked so.
    """
    stressed = [example for example in fitted if example.stress is not None]
    if len(stressed) < frames.FEWEST_FRAMES:
        return []
    scatter = np.std(np.array([example.stress for example in stressed]), axis=0)
    errors = np.std(compare_forces(committee, stressed).stress_misses, axis=0)
    missed = np.triu(errors > np.maximum(scatter, _HARMLESS_STRESS))
    if not missed.any():
        return []
    if missed.diagonal().any() or missed.sum() >= 3:
        committee.pressure_basis = "contradiction"
    names = listing("xyz"[i] + "xyz"[j] for i, j in np.argwhere(missed))
    message = (
        f"the stresses were not learned: {names} are missed by {errors[missed].max() / GPA:.2g} "
        "GPa, which is more than they vary. Are they in eV/Å³, positive under tension, and in "
        "the right order?"
    )
    warnings.warn(message, stacklevel=3)
    return [message]


def training_data(folder: Path) -> tuple[list[Example], list[Example]]:
    """The frames that a finished training fitted, and those that it held out."""
    if not (folder / TRAINED_ON).is_file():
        raise InputError(
            f"{folder} is not the folder of a finished training: it has no {TRAINED_ON}"
        )
    return read_source(folder / TRAINED_ON).examples, read_source(folder / HELD_OUT).examples


def completed(committee: Committee, folder: Path) -> Committee:
    """Add from a training folder's frames what a committee of format 1 did not record."""
    first = committee.networks[committee.elements[0]]
    if first.limits is not None or not (folder / TRAINED_ON).is_file():
        return committee
    fitted, held_out = training_data(folder)
    inputs = Inputs(committee.elements, first.functions, committee.cutoff_shape)
    inputs.survey([*fitted, *held_out])
    pairs = zip(committee.networks.items(), inputs.limits, strict=True)
    networks = {element: network._replace(limits=limits) for (element, network), limits in pairs}
    basis = basis_in(fitted, fits_stresses=False)
    return Committee(networks, committee.cutoff_shape, committee.calibration, None, basis)


def not_trained_on(examples: Sequence[Example], model: Path) -> list[Example]:
    """Leave out the frames that a training folder has fitted: they would flatter it."""
    if not (model / TRAINED_ON).is_file():
        return list(examples)

    fitted: dict[float, list[NDArray]] = {}
    for frame, energy, *_ in read_source(model / TRAINED_ON).examples:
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
