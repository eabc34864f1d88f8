"""Behler's symmetry functions: what they are, the generic set, and their tables for the kernel."""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.compute.simd import LANES
from insitu.errors import InputError
from insitu.potentials.kernels.angular import FAMILY_SIZE, USUAL_ZETA, AngularFamily
from insitu.potentials.kernels.shell import DEGREE, ENVELOPE_COLUMNS, Basis
from insitu.potentials.units import BOHR

MOST_ELEMENTS = 8
_MOST_ZETA = 32
_LONGEST_CUTOFF = 30.0
_CLOSEST = 0.08  # of the cutoff; the fit spends no accuracy on distances below this
_GENTLE = 0.6  # the largest η r_c² / power that the polynomial absorbs

# A cutoff is root(t) ** power, where t = 1 - r / r_c.
CUTOFF_SHAPES: dict[str, tuple[Callable[[NDArray], NDArray], int]] = {
    "tanh": (np.tanh, 3),
    "normalised tanh": (lambda t: np.tanh(t) / np.tanh(1), 3),
    "cosine": (lambda t: np.sin(np.pi / 2 * t), 2),
}


class Function(NamedTuple):
    """One symmetry function, in Å, with f the cutoff function.

    radial: Σ_j exp(-η (r_j - shift)²) f_j
    wide:   2^(1-ζ) Σ_{j<k} (1 + sign cos θ)^ζ g_j g_k, with g = exp(-η (r - shift)²) f
    narrow: the same with a further g_jk
    """

    kind: Literal["radial", "narrow", "wide"]
    neighbours: tuple[str, ...]
    cutoff: float
    eta: float
    shift: float = 0.0
    zeta: int = 1
    sign: int = 1


def generic_functions(elements: Sequence[str]) -> list[Function]:
    """The set of Schran et al. (2021): 10 radial per neighbour, 4 angular per pair of them."""
    cutoff = 12 * BOHR
    radial = [
        Function("radial", (element,), cutoff, 0.307789 / BOHR**2, float(shift) * BOHR)
        for element in elements
        for shift in np.linspace(0.2645, 11.7355, 10)
    ]
    return radial + [
        Function("narrow", pair, cutoff, 0.011912 / BOHR**2, zeta=zeta, sign=sign)
        for pair in combinations_with_replacement(elements, 2)
        for zeta in (1, 4)
        for sign in (1, -1)
    ]


def tabulate(
    elements: Sequence[str],
    functions: Sequence[Sequence[Function]],
    gains: Sequence[NDArray[np.float64]],
    shape: str,
) -> tuple[Basis, list[NDArray[np.intp]]]:
    """The kernel's tables, and per element the channel of each of its functions.

    A channel holds its function times exp(gain).
    """
    envelopes: dict[tuple[float, ...], int] = {}
    radial: list[tuple[int, int]] = []
    gaussians: list[tuple[float, float, float]] = []
    families: list[tuple[int, ...]] = []
    radial_start, family_start, channels = [0], [0], []
    every = [function for own in functions for function in own]
    longest = max(function.cutoff for function in every)
    zones = sorted({longest, *(f.cutoff for f in every if f.kind != "radial")}, reverse=True)

    def envelope(cutoff: float, eta: float = 0.0, shift: float = 0.0, gain: float = 0.0) -> int:
        return envelopes.setdefault((cutoff, eta, shift, gain), len(envelopes))

    for own, gain in zip(functions, gains, strict=True):
        channel = np.empty(len(own), np.intp)
        radial_count = sum(function.kind == "radial" for function in own)
        zetas_of: dict[tuple[int, ...], list[int]] = {}
        angular = []
        # ζ = 1 comes last, since any family of the same envelope supplies it.
        for index, function in sorted(enumerate(own), key=lambda item: -item[1].zeta):
            _check(function, elements)
            others = sorted(elements.index(name) for name in function.neighbours)
            gaussian = function.eta, function.shift, gain[index]
            if function.kind == "radial":
                channel[index] = len(radial) - radial_start[-1]
                radial.append((others[0], envelope(function.cutoff)))
                gaussians.append(gaussian)
                continue
            zone = zones.index(function.cutoff) * len(elements)
            kin = (*others, envelope(function.cutoff, *gaussian), function.kind == "narrow", zone)
            zetas = zetas_of.setdefault(kin, [])
            zeta = function.zeta if function.zeta > 1 else next(iter(zetas), USUAL_ZETA)
            zetas += [zeta] * (zeta not in zetas)
            angular.append((index, kin, zeta, 2 * (function.zeta > 1) + (function.sign < 0)))
        rows = [(kin, zeta) for kin, zetas in zetas_of.items() for zeta in zetas]
        for index, kin, zeta, within in angular:
            channel[index] = radial_count + FAMILY_SIZE * rows.index((kin, zeta)) + within
        for kin, zeta in rows:
            siblings = len(zetas_of[kin]) * (zeta == zetas_of[kin][0])
            families.append((*kin[:3], zeta, *kin[3:], siblings))
        radial_start.append(len(radial))
        family_start.append(len(families))
        channels.append(channel)

    table = np.array([_fit_envelope(shape, *key) for key in envelopes], np.float32)
    basis = Basis(
        np.repeat(table.reshape(-1, ENVELOPE_COLUMNS, 1), LANES, axis=2),
        np.array(radial_start, np.int32),
        np.array(radial, np.int32).reshape(-1, 2),
        np.array(gaussians, np.float32).reshape(-1, 3),
        np.array(family_start, np.int32),
        np.array(families, np.int32).reshape(-1, len(AngularFamily._fields)),
        np.square(zones[1:], dtype=np.float64),
    )
    return basis, channels


def _check(function: Function, elements: Sequence[str]) -> None:
    is_radial = function.kind == "radial"
    rules = {
        "a kind of radial, narrow or wide": function.kind in ("radial", "narrow", "wide"),
        f"neighbours among {', '.join(elements)}": set(function.neighbours) <= set(elements)
        and len(function.neighbours) == (1 if is_radial else 2),
        f"a cutoff of up to {_LONGEST_CUTOFF:g} Å": 0 < function.cutoff <= _LONGEST_CUTOFF,
        "a finite η of at least 0": 0 <= function.eta < np.inf,
        f"a whole ζ from 1 to {_MOST_ZETA}": function.zeta in range(1, _MOST_ZETA + 1),
        "λ of 1 or -1": function.sign in (1, -1),
        "a finite shift": np.isfinite(function.shift),
    }
    for rule, holds in rules.items():
        if not holds:
            raise InputError(f"a symmetry function must have {rule}, unlike {function}")


def _fit_envelope(shape: str, cutoff: float, eta: float, shift: float, gain: float) -> list[float]:
    root, power = CUTOFF_SHAPES[shape]
    absorbed = eta if eta * cutoff**2 / power <= _GENTLE and not (shift or gain) else 0.0

    def over_t(t: NDArray) -> NDArray:
        return root(t) / t * np.exp(-absorbed * (cutoff * (1 - t)) ** 2 / power)

    series = np.polynomial.Chebyshev.interpolate(over_t, DEGREE - 1, domain=[0, 1 - _CLOSEST])
    coefficients = series.convert(kind=np.polynomial.Polynomial).coef
    return [1 / cutoff, power, eta - absorbed, shift, gain, *coefficients]
