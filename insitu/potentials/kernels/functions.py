"""Sums and elementary functions of float32 vectors, good to about one part in ten million."""

import math
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from insitu.compute.jit import step
from insitu.compute.simd import (
    LANES,
    Pointer,
    Vector,
    lane,
    load,
    maximum,
    minimum,
    scratch,
    store,
    transpose,
)

_EXPONENT_LIMIT = 40.0  # keeps products clear of denormal numbers, which are slow
_MANTISSA_BITS = 23
_ROUNDER = 1.5 * 2**_MANTISSA_BITS + 127  # adding it leaves a biased exponent in the lowest bits
_LOG2_E = 1 / math.log(2)
_LN_2 = math.log(2)
_SQUARE = LANES * LANES


@intrinsic
def _low_bits_as_exponent(_: Any, vector: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        integers = ir.VectorType(ir.IntType(32), LANES)
        shift = integers([_MANTISSA_BITS] * LANES)
        shifted = builder.shl(builder.bitcast(values[0], integers), shift)
        return builder.bitcast(shifted, values[0].type)

    return vector(vector), generate


@step
def exp(x: Vector) -> Vector:
    """e^x. It levels off beyond ±40."""
    x = minimum(_EXPONENT_LIMIT, maximum(-_EXPONENT_LIMIT, x))
    rounded = x * _LOG2_E + _ROUNDER
    rest = x - (rounded - _ROUNDER) * _LN_2
    square = rest * rest
    high = (rest * (1 / 120) + 1 / 24) + square * (rest * (1 / 5040) + 1 / 720)
    series = (rest + 1) + square * ((rest * (1 / 6) + 0.5) + square * high)
    return series * _low_bits_as_exponent(rounded)  # type: ignore[call-arg]


@step
def tanh(x: Vector) -> Vector:
    return 1 - 2 / (exp(x + x) + 1)


@step
def lane_sum(v: Vector) -> float:
    a, b, c, d = lane(v, 0), lane(v, 1), lane(v, 2), lane(v, 3)
    for at in range(4, LANES, 4):
        a, b, c, d = a + lane(v, at), b + lane(v, at + 1), c + lane(v, at + 2), d + lane(v, at + 3)
    return (a + c) + (b + d)


@step
def add_to(memory: Pointer, at: int, vector: Vector) -> None:
    store(memory, at, load(memory, at) + vector)


@step
def add_lane_sums(source: Pointer, first: int, stride: int, target: Pointer, start: int) -> None:
    """Add the lane sums of LANES vectors, `stride` scalars apart, to consecutive scalars."""
    square = scratch(source[0], _SQUARE)
    transpose(source, first, stride, square, 0, LANES)
    total = load(target, start)
    for row in range(LANES):
        total += load(square, row * LANES)
    store(target, start, total)
