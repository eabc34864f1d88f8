"""Tables for real spherical harmonics and their invariants.

A site's *row* holds, for each degree l, the 2l + 1 real components c_lm scaled so that
q_l² = Σ_m c_lm². Further columns hold what is averaged along with them.
"""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_DEGREE = 16
TRIANGLE = (MAX_DEGREE + 1) * (MAX_DEGREE + 2)
"""Room for a cosine and a sine sum for every 0 <= m <= l."""


class Harmonics(NamedTuple):
    """Sums over bonds run through m = 0..highest and, within each m, l = m..highest."""

    highest: int
    recurrence: NDArray[np.float32]  # b in p_(l+1) = z p_l - b p_(l-1), in that order
    source: NDArray[np.int32]  # per component, its sum
    scale: NDArray[np.float32]
    start: NDArray[np.int32]  # per degree, its first component; then their total
    term_start: NDArray[np.int32]  # per degree, its first term of w_l; then their total
    term_columns: NDArray[np.int32]  # (terms, 6): real and imaginary part of m1, m2 and m1 + m2
    term_weight: NDArray[np.float32]


def _wigner_3j(degree: int, m1: int, m2: int) -> float:
    """(l l l; m1 m2 -m1-m2), from Racah's formula in exact arithmetic."""
    f, m3 = math.factorial, -m1 - m2
    total = sum(
        Fraction(
            (-1) ** k,
            f(k) * f(degree - k) * f(degree - m1 - k) * f(degree + m2 - k) * f(m1 + k) * f(k - m2),
        )
        for k in range(max(0, -m1, m2), min(degree, degree - m1, degree + m2) + 1)
    )
    square = Fraction(f(degree) ** 3, f(3 * degree + 1)) * total**2
    square *= math.prod(f(degree + m) * f(degree - m) for m in (m1, m2, m3))
    return (-1) ** abs(m3) * math.copysign(math.sqrt(square), total)


def _component_scale(degree: int, m: int) -> float:
    """From the monic polynomial in z to the Schmidt semi-normalised Legendre function."""
    f = math.factorial
    leading = f(2 * degree) / (2**degree * f(degree) * f(degree - m))
    return leading * math.sqrt((2 if m else 1) * f(degree - m) / f(degree + m))


def _w_terms(degree: int, start: int, zero_column: int) -> list[tuple[list[int], float]]:
    """w_l as Σ weight Re(c_m1 c_m2 conj(c_m1+m2)) over m1 <= m2, which symmetry allows."""
    terms = []
    for m1, m2 in itertools.combinations_with_replacement(range(degree + 1), 2):
        orders = (m1, m2, m1 + m2)
        if orders[2] <= degree:
            signed = [(m1, m2, -m1 - m2), (-m1, -m2, m1 + m2)]
            alike = len({order for triple in signed for order in itertools.permutations(triple)})
            weight = alike * (-1) ** orders[2] * _wigner_3j(degree, m1, m2)
            parts = [
                (start + 2 * m - 1, start + 2 * m) if m else (start, zero_column) for m in orders
            ]
            terms.append(([*itertools.chain(*parts)], weight / 2 ** (sum(map(bool, orders)) / 2)))
    return terms


def harmonic_tables(degrees: Sequence[int], w_degrees: Sequence[int]) -> Harmonics:
    """The column after the last component must be left zero: it is the sine part of m = 0."""
    highest = max(degrees)
    order = [(n, m) for m in range(highest + 1) for n in range(m, highest + 1)]
    components = [
        (2 * order.index((n, m)) + is_sine, _component_scale(n, m))
        for n in degrees
        for m in range(n + 1)
        for is_sine in range(2 if m else 1)
    ]
    start = np.cumsum([0, *(2 * n + 1 for n in degrees)], dtype=np.int32)
    terms = [
        _w_terms(n, first, start[-1]) if n in w_degrees else []
        for n, first in zip(degrees, start.tolist(), strict=False)
    ]
    flat = [*itertools.chain(*terms)]
    return Harmonics(
        highest,
        np.array([(n * n - m * m) / (4 * n * n - 1) for n, m in order], np.float32),
        np.array([source for source, _ in components], np.int32),
        np.array([scale for _, scale in components], np.float32),
        start,
        np.cumsum([0, *map(len, terms)], dtype=np.int32),
        np.array([columns for columns, _ in flat], np.int32).reshape(-1, 6),
        np.array([weight for _, weight in flat], np.float32),
    )
