"""Adaptive refinement on a grid of phases: which points to add, and what the others are.

Cells of the coarse grid are halved while the points known on their rims disagree, so a boundary
that is found in one cell is followed into its neighbours.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise, product

Index = tuple[int, int]
Span = tuple[int, int]


def _coarse_spans(length: int, stride: int) -> list[Span]:
    return list(pairwise([*range(0, length - 1, stride), length - 1])) or [(0, 0)]


def _halves(span: Span, widest: int) -> list[Span]:
    first, last = span
    middle = (first + last) // 2
    return [span] if last - first <= widest else [(first, middle), (middle, last)]


def _inside(cell: tuple[Span, Span]) -> Iterator[Index]:
    (top, bottom), (left, right) = cell
    return product(range(top, bottom + 1), range(left, right + 1))


def _cells(
    shape: Index, known: Mapping[Index, str], stride: int, tolerance: int
) -> Iterator[tuple[Span, Span]]:
    """The cells that need no halving, as far as is known."""
    waiting = list(product(_coarse_spans(shape[0], stride), _coarse_spans(shape[1], stride)))
    while waiting:
        cell = waiting.pop()
        phases = {known[index] for index in _inside(cell) if known.get(index)}
        parts = list(product(_halves(cell[0], tolerance + 1), _halves(cell[1], tolerance + 1)))
        if len(phases) > 1 and len(parts) > 1:
            waiting += parts
        else:
            yield cell


def wanted(shape: Index, known: Mapping[Index, str], stride: int, tolerance: int) -> set[Index]:
    """The points to run next. `known` has the phase of each that has ended, or "" if it failed."""
    cells = _cells(shape, known, stride, tolerance)
    return {(i, j) for rows, columns in cells for i in rows for j in columns} - set(known)


def stand_ins(
    shape: Index, known: Mapping[Index, str], stride: int, tolerance: int
) -> dict[Index, Index]:
    """For each point that was skipped, the nearest point of its cell that has a phase."""
    nearest: dict[Index, tuple[float, Index]] = {}
    for cell in _cells(shape, known, stride, tolerance):
        sources = [index for index in _inside(cell) if known.get(index)]
        for index, source in product(set(_inside(cell)) - set(known), sources):
            choice = math.dist(index, source), source
            nearest[index] = min(nearest.get(index, choice), choice)
    return {index: source for index, (_, source) in nearest.items()}
