"""What is fitted, and how: the paper's recipe, or one that is made to suit the data."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from insitu.potentials.examples import Example
from insitu.potentials.pairs import pairs_within
from insitu.potentials.symmetry import Function, generic_functions
from insitu.potentials.training.gradient import Loss

_PROBED_FRAMES = 20
_MOLECULAR = 1.2  # Å; if most atoms have a neighbour this close, they are in molecules
_PROBE = 6.0  # Å, within which neighbours are counted for a density
_SPACINGS = 1.87  # the longest angular cutoff in mean spacings, for about 27 neighbours
_CUTOFF_RANGE = (4.5, 6.35)
_RADIAL_REACH = 1.3  # times that: radial functions cost little
_FIRST_SHIFT = 0.65  # of the nearest neighbour's distance
_INNERMOST = 1.35  # the shortest angular cutoff, likewise
_LEAST_FORCE = 0.02  # eV/Å

# One element also gets angular functions in shells, if there are atoms enough to fit them. Their
# radii and their cutoff are in units of the longest angular cutoff.
_SHELLS, _SHELL_CUTOFF, _SHELL_ZETAS = np.linspace(0.45, 0.9, 5), 1.1, (1, 3, 6, 12)
_ATOMS_FOR_SHELLS = 5000

# By the number of elements, whose pairs multiply them: the kind of each angular family, where its
# cutoff lies from the innermost (0) to the longest (1), its η r_c², and its ζ besides 1.
_FAMILIES: dict[int, list[tuple[Any, float, float, tuple[int, ...]]]] = {
    1: [
        *(("wide", place, 0, (3, 5, 8)) for place in (0, 0.28, 0.6, 1)),
        ("narrow", 0.45, 0, (3,)),
        ("narrow", 1, 0, (3,)),
        ("narrow", 1, 2.7, (3,)),
    ],
    2: [
        ("wide", 0, 0, (3, 6)),
        ("wide", 0.45, 0, (3, 6)),
        ("wide", 1, 0, (4,)),
        ("narrow", 0.45, 0, (4,)),
        ("narrow", 1, 0, (4,)),
    ],
    3: [("wide", 0.1, 0, (4,)), ("wide", 0.6, 0, (4,)), ("narrow", 1, 0, (4,))],
    5: [("wide", 0.3, 0, (4,)), ("narrow", 1, 0, (4,))],
    7: [("narrow", 1, 0, (4,))],
}


class FitRecipe(NamedTuple):
    functions: Sequence[Function]
    cutoff_shape: str
    hidden: tuple[int, ...]
    loss: Loss
    is_whitened: bool
    has_core: bool
    first_gain: float = 2.0  # of the random weights, over 1 / sqrt(inputs)
    learning_rate: float = 0.015
    weight_decay: float = 0.003
    late_energy_factor: float = 1.0  # on the energy's weight, once the forces are mostly learned


def paper_recipe(elements: Sequence[str]) -> FitRecipe:
    """The functions and networks of Schran et al. (2021), fitted to energies and forces alone."""
    loss = Loss(is_robust=False, energy_weight=0.03, stress_weight=0.0)
    return FitRecipe(
        generic_functions(elements), "tanh", (20, 20), loss, is_whitened=False, has_core=False
    )


def suited_recipe(
    elements: Sequence[str], examples: Sequence[Example], cutoff: float | None = None
) -> FitRecipe:
    """Lengths follow the spacing of the data's atoms, and the loss the size of its forces."""
    nearest, spacing = _spacings(examples)
    if nearest < _MOLECULAR and not cutoff:
        # Stiff bonds sample few of the distances that a long run meets. Richer functions fit such
        # data hardly better, and let a molecule fall apart within picoseconds.
        paper = paper_recipe(elements)
        return paper._replace(loss=paper.loss._replace(stress_weight=0.05), has_core=True)
    inner = float(np.clip(round(_SPACINGS * spacing, 2), *_CUTOFF_RANGE))
    outer = round(_RADIAL_REACH * inner, 2)
    if cutoff:
        outer, inner = cutoff, cutoff * inner / outer
    innermost = min(max(_INNERMOST * nearest, inner / 2), 0.75 * inner)
    first = min(_FIRST_SHIFT * nearest, outer / 2)
    shifts, gap = np.linspace(first, 0.95 * outer, 18 if len(elements) == 1 else 14, retstep=True)
    functions = [
        Function("radial", (element,), float(outer), float(0.5 / gap**2), shift)
        for element in elements
        for shift in shifts.tolist()
    ]
    for kind, place, eta, zetas in _FAMILIES[max(n for n in _FAMILIES if n <= len(elements))]:
        reach = float(innermost * (1 - place) + inner * place)
        functions += [
            Function(kind, pair, reach, eta / reach**2, zeta=zeta, sign=sign)
            for pair in combinations_with_replacement(elements, 2)
            for zeta in (1, *zetas)
            for sign in (1, -1)
        ]
    forces = np.concatenate([example.forces for example in examples])
    if len(elements) == 1 and len(forces) >= _ATOMS_FOR_SHELLS:
        functions += _shells(elements[0], inner)
    unit = float(np.sqrt(np.square(forces[~np.isnan(forces)]).sum() / forces.size))
    loss = Loss(is_robust=True, energy_weight=1.5, stress_weight=0.2, unit=max(unit, _LEAST_FORCE))
    return FitRecipe(
        functions,
        "cosine",
        (64, 48) if len(elements) == 1 else (32, 32),
        loss,
        is_whitened=True,
        has_core=True,
        first_gain=3.0,
        learning_rate=0.012,
        weight_decay=0.007,
        late_energy_factor=4.0,
    )


def _shells(element: str, scale: float) -> list[Function]:
    """They tell an angle between near neighbours from the same angle between far ones."""
    eta = float(0.5 / (scale * (_SHELLS[1] - _SHELLS[0])) ** 2)
    return [
        Function("wide", (element, element), _SHELL_CUTOFF * scale, eta, radius, zeta, sign)
        for radius in (scale * _SHELLS).tolist()
        for zeta in _SHELL_ZETAS
        for sign in (1, -1)
    ]


def _spacings(examples: Sequence[Example]) -> tuple[float, float]:
    """The usual distance to the nearest atom, and the mean spacing.

    They are taken around each atom, so a vacuum does not count.
    """
    parts = []
    for example in examples[:: -(-len(examples) // _PROBED_FRAMES)]:
        frame = example.frame
        nearest, counts = np.full(len(frame), _PROBE), np.ones(len(frame))
        for first, _, vectors in pairs_within(frame, _PROBE):
            np.minimum.at(nearest, first, np.linalg.norm(vectors, axis=1))
            counts += np.bincount(first, minlength=len(frame))
        parts.append([nearest, _PROBE * (4 / 3 * np.pi / counts) ** (1 / 3)])
    return tuple(np.median(np.hstack(parts), axis=1).tolist())
