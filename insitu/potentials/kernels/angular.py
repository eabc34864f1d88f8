"""Angular symmetry functions: sums over pairs of bonds (j, k) of g_j g_k g_jk (1 ± cos)^ζ.

The lanes hold bonds k while j runs over the others. Pairs too far apart come out as zero,
which is cheaper than sorting them out. Everything about one atom is done in one visit, so ranks
and threads exchange nothing. The pass for the values leaves what the gradient needs on a tape.
"""

from typing import NamedTuple

import numpy as np

from insitu.compute.jit import step
from insitu.compute.simd import (
    LANES,
    Pointer,
    Vector,
    lane_numbers,
    load,
    maximum,
    select,
    splat,
    sqrt,
    store,
)
from insitu.potentials.kernels.functions import add_lane_sums, add_to, exp, lane_sum
from insitu.potentials.kernels.shell import (
    GAIN,
    SHIFT,
    STEEPNESS,
    Envelope,
    Shell,
    envelope_at,
    load_envelope,
)

FAMILY_SIZE = 4
TAPE_STEP = 3 * LANES  # the cosine, the product of envelopes, and its fall with r_jk
PARTIAL_STEP = 4 * LANES  # per bond j, its gradient before the lanes are summed
USUAL_ZETA = 4
_LEAST_SQUARE = 1e-6  # a bond paired with itself must stay finite

Sums = tuple[Vector, Vector, Vector, Vector]


class AngularFamily(NamedTuple):
    """A row of `Basis.families`. Those that differ only in ζ are siblings, and share triangles."""

    first: int
    second: int
    envelope: int
    zeta: int
    narrow: bool  # whether the distance between the two neighbours has an envelope too
    zone: int  # where its zone begins in `Shell.stop`
    siblings: int  # in the first of them, how many rows they are; else 0


@step
def family_at(rows: Pointer, index: int) -> AngularFamily:
    at = 7 * index
    first, second, envelope, zeta = rows[at], rows[at + 1], rows[at + 2], rows[at + 3]
    return AngularFamily(
        first, second, envelope, zeta, rows[at + 4] != 0, rows[at + 5], rows[at + 6]
    )


@step
def _partners_stop(shell: Shell, family: AngularFamily, block: int) -> int:
    stop = shell.stop[family.zone + family.second]
    return min(stop, block + LANES - 1) if family.first == family.second else stop


@step
def tape_length(shell: Shell, family: AngularFamily) -> int:
    steps = 0
    for block in range(shell.start[family.first], shell.stop[family.zone + family.first], LANES):
        steps += _partners_stop(shell, family, block) - shell.start[family.second]
    return steps * TAPE_STEP if family.siblings else 0


@step
def _power(base: Vector, exponent: int) -> Vector:
    result = base if exponent & 1 else splat(np.float32(1))
    while exponent > 1:
        base, exponent = base * base, exponent >> 1
        if exponent & 1:
            result *= base
    return result


@step
def _measure_triangles(
    shell: Shell, family: AngularFamily, block: int, tape: Pointer, at: int
) -> int:
    """Tape each cosine, g_j g_k and r_jk, for the bonds k of one block."""
    row, start = family.envelope * shell.room, shell.start[family.second]
    x, y, z = load(shell.x, block), load(shell.y, block), load(shell.z, block)
    length, envelope = load(shell.length, block), load(shell.envelope, row + block)
    square, twice = length * length, length + length
    # Between like neighbours, each pair counts once.
    later = lane_numbers() + (block if family.first == family.second else shell.room) - start
    for j in range(start, _partners_stop(shell, family, block)):
        cosine = x * shell.x[j] + y * shell.y[j] + z * shell.z[j]
        apart = (shell.length[j] - twice * cosine) * shell.length[j] + square
        both = select(later > 0, envelope * shell.envelope[row + j], 0)
        store(tape, at, cosine)
        store(tape, at + LANES, both)
        store(tape, at + 2 * LANES, sqrt(maximum(_LEAST_SQUARE, apart)))
        later -= 1
        at += TAPE_STEP
    return at


@step
def _close_triangles(envelope: Envelope, tape: Pointer, at: int, stop: int) -> None:
    while at < stop:
        both, apart = load(tape, at + LANES), load(tape, at + 2 * LANES)
        value, fall = envelope_at(envelope, apart, both)
        store(tape, at + LANES, value)
        store(tape, at + 2 * LANES, fall)
        at += TAPE_STEP


@step
def _close_steep_triangles(
    shell: Shell,
    family: AngularFamily,
    block: int,
    envelope: Envelope,
    tape: Pointer,
    first: int,
    stop: int,
) -> None:
    """The sides' exponents are added up first: each Gaussian alone may be beyond float32."""
    eta, shift = envelope.table[STEEPNESS * LANES], envelope.table[SHIFT * LANES]
    to_k, j = load(shell.length, block) - shift, shell.start[family.second]
    for at in range(first, stop, TAPE_STEP):
        value, apart = load(tape, at + LANES), load(tape, at + 2 * LANES)
        to_j, fall = shell.length[j] - shift, splat(np.float32(0))
        squares = to_k * to_k + to_j * to_j
        if family.narrow:
            value, fall = envelope_at(envelope, apart, value)
            fall += value * (apart - shift) * (eta + eta) / apart
            squares += (apart - shift) * (apart - shift)
        gaussian = exp(envelope.table[GAIN * LANES] - squares * eta)
        store(tape, at + LANES, value * gaussian)
        store(tape, at + 2 * LANES, fall * gaussian)
        j += 1


@step
def _sum_triangles(zeta: int, tape: Pointer, at: int, stop: int) -> Sums:
    plus_1 = minus_1 = plus_zeta = minus_zeta = splat(np.float32(0))
    while at < stop:
        cosine, weight = load(tape, at), load(tape, at + LANES)
        plus, minus = 1 + cosine, 1 - cosine
        plus_1 += weight * plus
        minus_1 += weight * minus
        if zeta == USUAL_ZETA:
            plus_zeta += weight * _power(plus * plus, 2)
            minus_zeta += weight * _power(minus * minus, 2)
        else:
            plus_zeta += weight * _power(plus, zeta)
            minus_zeta += weight * _power(minus, zeta)
        at += TAPE_STEP
    return plus_1, minus_1, plus_zeta, minus_zeta


@step
def tape_triangles(
    shell: Shell, family: AngularFamily, table: Pointer, tape: Pointer, stop: int
) -> int:
    """Returns where the family's stretch of the tape ends.

    Three short loops overlap better in the processor than one long one. Their constant arguments
    let the compiler make a version of its own for the usual case.
    """
    zero, envelope = splat(np.float32(0)), load_envelope(table)
    for block in range(shell.start[family.first], shell.stop[family.zone + family.first], LANES):
        first, stop = stop, _measure_triangles(shell, family, block, tape, stop)
        if table[STEEPNESS * LANES] > 0:
            _close_steep_triangles(shell, family, block, envelope, tape, first, stop)
        elif family.narrow:
            _close_triangles(envelope, tape, first, stop)
        else:
            for at in range(first, stop, TAPE_STEP):
                store(tape, at + 2 * LANES, zero)
    return stop


@step
def angular_values(
    zeta: int, tape: Pointer, first: int, stop: int, values: Pointer, channel: int
) -> None:
    """Write a family's four channels."""
    if zeta == USUAL_ZETA:
        sums = _sum_triangles(USUAL_ZETA, tape, first, stop)
    else:
        sums = _sum_triangles(zeta, tape, first, stop)
    for index in range(FAMILY_SIZE):
        values[channel + index] = lane_sum(sums[index]) * (1 if index < 2 else 2 / (1 << zeta))


@step
def _weigh_triangles(
    zeta: int,
    weights: Pointer,
    channel: int,
    tape: Pointer,
    first: int,
    stop: int,
    into: Pointer,
    adds: bool,
) -> None:
    """Per triangle: its energy, its fall with r_jk over r_jk, and its derivative by the cosine."""
    norm = np.float32(2 / (1 << zeta))
    plus_1, minus_1 = weights[channel], weights[channel + 1]
    plus_zeta, minus_zeta = weights[channel + 2] * norm, weights[channel + 3] * norm
    correction = (plus_1 - minus_1) * np.float32(1 - zeta)
    for at in range(first, stop, TAPE_STEP):
        cosine, weight = load(tape, at), load(tape, at + LANES)
        plus, minus = 1 + cosine, 1 - cosine
        rising = _power(plus, zeta - 1) * plus_zeta + plus_1
        falling = _power(minus, zeta - 1) * minus_zeta + minus_1
        angular = rising * plus + falling * minus
        energy, fall = weight * angular, load(tape, at + 2 * LANES) * angular
        by_cosine = weight * ((rising - falling) * zeta + correction)
        for place, term in enumerate((energy, fall, by_cosine)):
            if adds:
                add_to(into, at - first + place * LANES, term)
            else:
                store(into, at - first + place * LANES, term)


@step
def is_weighed(weights: Pointer, channel: int, families: int) -> bool:
    found = False
    for index in range(channel, channel + families * FAMILY_SIZE):
        found |= weights[index] != 0
    return found


@step
def add_angular_gradient(
    shell: Shell,
    rows: Pointer,
    index: int,
    weights: Pointer,
    channel: int,
    tape: Pointer,
    at: int,
    weighed: Pointer,
    partial: Pointer,
) -> None:
    """Add the gradient of the weighted channels of some siblings to `shell` and to `partial`."""
    family = family_at(rows, index)
    row, start = family.envelope * shell.room, shell.start[family.second]
    for block in range(shell.start[family.first], shell.stop[family.zone + family.first], LANES):
        stop = _partners_stop(shell, family, block)
        end = at + (stop - start) * TAPE_STEP
        if family.zeta == USUAL_ZETA:
            _weigh_triangles(USUAL_ZETA, weights, channel, tape, at, end, weighed, False)
        else:
            _weigh_triangles(family.zeta, weights, channel, tape, at, end, weighed, False)
        for sibling in range(1, family.siblings):
            zeta, own = family_at(rows, index + sibling).zeta, channel + sibling * FAMILY_SIZE
            if is_weighed(weights, own, 1):
                _weigh_triangles(zeta, weights, own, tape, at, end, weighed, True)
        x, y, z = load(shell.x, block), load(shell.y, block), load(shell.z, block)
        length = load(shell.length, block)
        energies = falls = bends = sum_x = sum_y = sum_z = splat(np.float32(0))
        for j in range(start, stop):
            here, mine = (j - start) * TAPE_STEP, j * PARTIAL_STEP
            energy, fall = load(weighed, here), load(weighed, here + LANES)
            by_cosine = load(weighed, here + 2 * LANES)
            bend, pull = by_cosine * load(tape, at + here), fall * shell.length[j]
            turn = by_cosine + pull * length
            energies += energy
            falls += fall
            bends += bend
            sum_x += turn * shell.x[j]
            sum_y += turn * shell.y[j]
            sum_z += turn * shell.z[j]
            along = load(partial, mine) - pull + energy * shell.log_slope[row + j]
            store(partial, mine, along - bend * shell.per_length[j])
            add_to(partial, mine + LANES, turn * x)
            add_to(partial, mine + 2 * LANES, turn * y)
            add_to(partial, mine + 3 * LANES, turn * z)
        along = energies * load(shell.log_slope, row + block) - falls * length
        add_to(shell.along, block, along - bends * load(shell.per_length, block))
        add_to(shell.across_x, block, sum_x)
        add_to(shell.across_y, block, sum_y)
        add_to(shell.across_z, block, sum_z)
        at = end


@step
def collect_partial(shell: Shell, size: int, partial: Pointer) -> None:
    """Move the lane sums of `partial` into the shell's gradient, and leave it zero."""
    for block in range(0, size, LANES):
        first = block * PARTIAL_STEP
        add_lane_sums(partial, first, PARTIAL_STEP, shell.along, block)
        add_lane_sums(partial, first + LANES, PARTIAL_STEP, shell.across_x, block)
        add_lane_sums(partial, first + 2 * LANES, PARTIAL_STEP, shell.across_y, block)
        add_lane_sums(partial, first + 3 * LANES, PARTIAL_STEP, shell.across_z, block)
        for at in range(first, first + LANES * PARTIAL_STEP, LANES):
            store(partial, at, splat(np.float32(0)))
