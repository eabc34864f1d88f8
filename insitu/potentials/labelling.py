"""Having a reference method compute frames. Labels are expensive, so each is saved at once."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from insitu.errors import InputError
from insitu.frame import Frame
from insitu.potentials.committee import Committee
from insitu.potentials.elements import atoms_of, frame_of
from insitu.potentials.ensemble import stress_of
from insitu.potentials.examples import Example, ase_frames, plain_text, write_examples
from insitu.potentials.labels import Keys, labelled
from insitu.potentials.pairs import pairs_within
from insitu.potentials.scores import rms
from insitu.progress import Progress

_PUSH = 0.06  # of the shortest distance in a frame: the furthest that an atom is moved
_PUSHED_SHARE = 0.1  # of the atoms go that far
_NEAREST = 4.0  # Å, at the most


def label(frame: Frame, calculator: Any) -> Example:
    """Have an ASE calculator compute a frame whose types are element symbols.

    The example has a stress if the calculator gives one.
    """
    atoms = atoms_of(frame)
    atoms.calc = calculator
    stress = stress_of(atoms)  # first, since the rest then comes with it
    example = Example(frame_of(atoms), atoms.get_potential_energy(), atoms.get_forces(), stress)
    if not all(np.isfinite(part).all() for part in example[1:] if part is not None):
        raise InputError("the reference gave an energy, a force or a stress that is not finite")
    return example


def pushed(example: Example) -> Frame:
    """The frame with its atoms moved against their forces, so that each collision is harder.

    A long run meets closer encounters than a short one, and a network is soon wrong beyond the
    closest that it has seen.
    """
    atoms, forces = atoms_of(example.frame), example.forces
    batches = pairs_within(example.frame, _NEAREST)
    shortest = min(np.linalg.norm(batch[2], axis=1).min(initial=_NEAREST) for batch in batches)
    sizes = np.linalg.norm(forces, axis=1, keepdims=True)
    strong = np.maximum(sizes, max(np.quantile(sizes, 1 - _PUSHED_SHARE), np.finfo(float).tiny))
    atoms.positions -= _PUSH * shortest * forces / strong
    return frame_of(atoms)


def energy_shift(committee: Committee, known: Example, again: Example) -> float:
    """Per atom, what brings the reference to the data's zero of energy, if their forces agree."""
    differences = again.forces - known.forces
    difference = rms(differences[~np.isnan(differences)])
    if committee.calibration and difference > 2 * committee.calibration.force_error:
        raise InputError(
            f"on a frame of the training data, the reference's forces differ by {difference:.3g} "
            f"eV/Å, and the committee's by {committee.calibration.force_error:.3g}: the reference "
            "must be the method that made the data"
        )
    return float(known.energy - again.energy) / len(known.frame)


def label_into(
    path: Path, frames: Sequence[Frame], calculator: Any, shift: float, progress: Progress
) -> list[Example]:
    """Label those frames that the file does not hold yet, and return all as the file has them."""

    def saved() -> list[Example]:
        found = ase_frames(plain_text(path), "extxyz") if path.exists() else []
        return [labelled(atoms, step, None, Keys()) for step, atoms in enumerate(found)]

    examples = saved()
    for frame in frames[len(examples) :]:
        progress("labelling", len(examples), len(frames))
        example = label(frame, calculator)
        examples.append(example._replace(energy=example.energy + shift * len(frame)))
        write_examples(path, examples)
    return saved()
