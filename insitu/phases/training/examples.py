"""Labelled descriptors from trajectories, and their division for validation."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from insitu.errors import InputError, listing
from insitu.frame import Frame
from insitu.phases.training.plan import Plan, Source, Split
from insitu.progress import Progress, silent
from insitu.structure.descriptors import Describer
from insitu.structure.species import ANY_SITE, SiteSelector, Species
from insitu.trajectories import read

NO_PHASE = -1
MAX_TRAINING_BYTES = 8 << 30
FEWEST_SITES = 100  # of each phase, to train on

_HELD_OUT_SHARE = 0.25
_FEWEST_SITES_PER_FRAME = 200
_LONE_SPECIES = (ANY_SITE,)


@dataclass(frozen=True)
class StateExamples:
    """Sites of one trajectory: for each its descriptors, its label and its frame.

    A label is an index into the phases, NO_PHASE, or `len(phases)` for an example of unknown.
    """

    name: str
    vectors: NDArray[np.float32]
    labels: NDArray[np.integer]
    frames: NDArray[np.integer]
    split: Split | None = None

    def part(self, chosen: NDArray[np.bool_], split: Split) -> Self:
        arrays = {name: getattr(self, name)[chosen] for name in ("vectors", "labels", "frames")}
        return replace(self, split=split, **arrays)

    @property
    def main_phase(self) -> int:
        return int(np.bincount(self.labels - NO_PHASE).argmax()) + NO_PHASE


@dataclass(frozen=True)
class Examples:
    """All that a model is made from."""

    phases: tuple[str, ...]
    species: tuple[str, ...]
    states: list[StateExamples]

    def of(self, split: Split) -> tuple[NDArray[np.float32], NDArray[np.integer]]:
        """The vectors and labels of one split."""
        states = [state for state in self.states if state.split == split]
        return (
            np.concatenate([self.states[0].vectors[:0], *(state.vectors for state in states)]),
            np.concatenate([self.states[0].labels[:0], *(state.labels for state in states)]),
        )

    def divided(self) -> Self:
        """Give every state a split. Neighbours share descriptors, so no frame is ever divided."""
        states = [state for state in self.states if state.split]
        validated = {state.main_phase for state in states if state.split == "validation"}
        for phase in range(NO_PHASE, len(self.phases) + 1):
            free = [s for s in self.states if not s.split and s.main_phase == phase]
            if phase in (NO_PHASE, len(self.phases)) or phase in validated:
                states += [replace(state, split="train") for state in free]
            elif len(free) == 1:
                states += self._earlier_and_later(free[0])
            elif free:
                count = max(1, round(_HELD_OUT_SHARE * len(free)))
                held_out = {int((n + 0.5) * len(free) / count) for n in range(count)}
                states += [
                    replace(state, split="validation" if number in held_out else "train")
                    for number, state in enumerate(free)
                ]
        divided = replace(self, states=states)
        divided._require_enough()
        return divided

    def _earlier_and_later(self, state: StateExamples) -> list[StateExamples]:
        frames = np.unique(state.frames)
        if len(frames) < 2:
            raise InputError(
                f"{self.phases[state.main_phase]} has only the one frame of {state.name}, so "
                "nothing can be held out: give it a second frame or a second trajectory"
            )
        is_later = state.frames >= frames[-max(1, round(_HELD_OUT_SHARE * len(frames)))]
        return [state.part(~is_later, "train"), state.part(is_later, "validation")]

    def counts(self, split: Split) -> list[int]:
        """The sites of one split in each phase, and then its examples of unknown."""
        labels = [state.labels for state in self.states if state.split == split]
        return [sum(int(np.sum(own == n)) for own in labels) for n in range(len(self.phases) + 1)]

    def _require_enough(self) -> None:
        splits: dict[Split, int] = {"train": FEWEST_SITES, "validation": 1}
        for split, fewest in splits.items():
            counts = zip(self.phases, self.counts(split), strict=False)
            if short := [f"{name} has {count}" for name, count in counts if count < fewest]:
                raise InputError(
                    f"each phase needs at least {fewest} sites in the {split} split, but "
                    + listing(short)
                )


def read_examples(plan: Plan, base: Path, progress: Progress = silent) -> Examples:
    """Describe the trajectories of a plan, whose paths are relative to `base`."""
    opened = [
        read(
            base / source.path.expanduser(),
            topology=source.topology and base / source.topology.expanduser(),
            format=source.format,
        )[source.skip :]
        for source in plan.trajectory
    ]
    for source, frames in zip(plan.trajectory, opened, strict=True):
        if not len(frames):
            raise InputError(f"{source.path} has no frames after the {source.skip} to skip")
    describer = Describer(plan.descriptors, _species_names(plan, [frames[0] for frames in opened]))
    size = 4 * len(describer.names) * plan.sites_per_trajectory * len(opened)
    if size > MAX_TRAINING_BYTES:
        raise InputError(
            f"the descriptors could take {size / 2**30:.0f} GiB, beyond the limit of "
            f"{MAX_TRAINING_BYTES >> 30}: lower sites_per_trajectory"
        )
    random, states = np.random.default_rng(plan.seed), []
    for number, (source, frames) in enumerate(zip(plan.trajectory, opened, strict=True)):
        progress(f"describing {source.path}", number, len(opened))
        stride = math.ceil(
            len(frames) * _FEWEST_SITES_PER_FRAME / max(plan.sites_per_trajectory, 400)
        )
        per_frame = plan.sites_per_trajectory // len(frames[::stride])
        try:
            states.append(_state(plan, source, frames[::stride], per_frame, describer, random))
        except InputError as error:
            raise InputError(f"{source.path}: {error}") from error
    return Examples(plan.phase_names, describer.species, states)


def _species_names(plan: Plan, first_frames: list[Frame]) -> tuple[str, ...]:
    given = [source.species or plan.species or {} for source in plan.trajectory]
    if names := tuple(dict.fromkeys(name for species in given for name in species)):
        return names
    if any(source.labels == "types" for source in plan.trajectory):
        return _LONE_SPECIES
    found = [SiteSelector(None, (), frame).names for frame in first_frames]
    if all(len(names) == 1 for names in found):
        return _LONE_SPECIES
    return tuple(dict.fromkeys(name for names in found for name in names))


def _state(
    plan: Plan,
    source: Source,
    frames: Iterable[Frame],
    per_frame: int,
    describer: Describer,
    random: np.random.Generator,
) -> StateExamples:
    code_of = {name: code for code, name in enumerate(plan.phase_names)}
    vectors, labels, numbers = [], [], []
    for number, frame in enumerate(frames):
        species = source.species or plan.species or _own_species(frame, describer.species)
        described = describer.describe(frame, species)
        if source.labels == "types":
            types, index = np.unique(frame.types, return_inverse=True)
            names = [frame.type_names.get(type_, str(type_)) for type_ in types.tolist()]
            codes = np.array([code_of.get(name, NO_PHASE) for name in names])[index]
            codes = codes[SiteSelector(species, describer.species, frame).select(frame).rows]
        elif source.labels == "unknown":
            codes = np.full(len(described), len(code_of))
        else:
            codes = np.full(len(described), code_of.get(source.phase or "", NO_PHASE))
        chosen = random.permutation(len(codes))[:per_frame]
        vectors.append(described[chosen])
        labels.append(codes[chosen])
        numbers.append(np.full(len(chosen), number))
    arrays = np.concatenate(vectors), np.concatenate(labels), np.concatenate(numbers)
    return StateExamples(str(source.path), *arrays, source.split)


def _own_species(frame: Frame, known: tuple[str, ...]) -> Species:
    """Where the plan names no species, each type is one, unless the model has only one."""
    found = SiteSelector(None, (), frame).types
    return {known[0]: [t for types in found.values() for t in types]} if len(known) == 1 else found
