"""Asking a LAMMPS pair style where its energy jumps. Only between runs."""

import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu.compute.ranks import Ranks
from insitu.engines.cutoffs import Jump
from insitu.engines.lammps.fixes import info, written
from insitu.series.checks import Array

_POINTS = 1000
_ROUNDING = 1e-6  # of an energy
_INNERMOST = 0.02  # of the range
_TABLE_STRIDE = 0.85  # a table has an inner end, and a probe below that is an error
_OFF_GRID = 1 + math.pi / 1e4  # keeps a probe from falling on a round cutoff

Probe = Callable[[float, float], Array]
"""Gives the rows r, U and F between two distances."""


def probed_jumps(
    lmp: Any, ranks: Ranks, types: list[int], *, is_table: bool, has_charges: bool
) -> Iterator[Jump]:
    """The jumps between these types, from tables that `pair_write` makes."""

    def write(pair: tuple[int, int], charge: int, inner: float, outer: float) -> Array:
        table = f"{pair[0]} {pair[1]} {_POINTS} r {inner:.17g} {outer:.17g}"
        lines = written(lmp, ranks, f"pair_write {table} {{}} PAIR {charge} {charge}").splitlines()
        return np.loadtxt(lines[-_POINTS:], usecols=(1, 2, 3), unpack=True)

    write((1, 1), 0, 1e30, 2e30)  # LAMMPS works out its ranges only when it is first asked
    ranges = re.findall(r"Communication cutoff = (\S+)", info(lmp, ranks, "communication"))
    reach, search = _OFF_GRID * float(ranges[0]), _outer_jump if is_table else _jumps
    known: dict[tuple[float, float], float] = {}
    for pair in combinations_with_replacement(types, 2):
        neutral = partial(write, pair, 0)
        yield from (Jump(pair, *jump) for jump in search(neutral, reach, known))
        if has_charges:
            coulomb = partial(_difference, partial(write, pair, 1), neutral)
            yield from (Jump(pair, *jump, True) for jump in search(coulomb, reach, known))


def lennard_jones_terms(lmp: Any, ranks: Ranks) -> dict[int, list[Jump]]:
    """Of a style with ε, σ and a cutoff for each pair: by the power of r², each term's factor."""
    lines = written(lmp, ranks, "write_coeff {}").splitlines()
    rows = [line.split()[1:] for line in lines if "pair_c" in line]
    terms: dict[int, list[Jump]] = {-6: [], -3: []}
    for first, second, *numbers in rows:
        pair, (epsilon, sigma, cutoff) = (int(first), int(second)), map(float, numbers)
        terms[-6].append(Jump(pair, cutoff, 4 * epsilon * sigma**12))
        terms[-3].append(Jump(pair, cutoff, -4 * epsilon * sigma**6))
    return terms


def _difference(first: Probe, second: Probe, inner: float, outer: float) -> Array:
    (r, *values), neutral = first(inner, outer), second(inner, outer)[1:]
    values = values - neutral
    is_rounding = (abs(values[0]) > 0) & (abs(values[0]) < _ROUNDING * abs(neutral[0]))
    return np.vstack([r, np.where(is_rounding, np.nan, values)])


def _discontinuities(table: Array) -> tuple[NDArray, Array]:
    """The intervals in which the energy changes by more than a kink explains, and the excess."""
    r, energy, force = table
    step = r[1] - r[0]
    with np.errstate(all="ignore"):  # a core may be infinite
        excess = -np.diff(energy) - step * (force[1:] + force[:-1]) / 2
        kinks = np.convolve(abs(np.diff(force)), [1, 1, 1], "same") * step
        rounding = _ROUNDING * abs(energy[1:])
        return np.flatnonzero(abs(excess) > kinks + rounding), excess


def _located(
    probe: Probe, table: Array, index: int, known: dict[tuple[float, float], float]
) -> tuple[float, float]:
    """The radius and height of the jump in an interval. Most pairs of types share their radii."""
    r, energy, force = table[:, index : index + 2]
    if (interval := (r[0], r[1])) not in known:
        finer = probe(*interval)
        at = abs(_discontinuities(finer)[1]).argmax()
        known[interval] = finer[0, at : at + 2].mean()
    inside, outside = energy - force * (known[interval] - r)
    return known[interval], inside - outside


def _jumps(probe: Probe, reach: float, known: dict) -> Iterator[tuple[float, float]]:
    table = probe(_INNERMOST * reach, reach)
    return (_located(probe, table, index, known) for index in _discontinuities(table)[0])


def _outer_jump(probe: Probe, reach: float, known: dict) -> Iterator[tuple[float, float]]:
    """Work inwards, and no further than the cutoff."""
    for outer in reach * _TABLE_STRIDE ** np.arange(math.log(_INNERMOST, _TABLE_STRIDE)):
        table = probe(_TABLE_STRIDE * outer, outer)
        if len(inside := np.flatnonzero(table[1:].any(axis=0))):
            if inside[-1] in _discontinuities(table)[0]:
                yield _located(probe, table, inside[-1], known)
            return
