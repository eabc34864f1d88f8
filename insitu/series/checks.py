"""Input checks that the series share."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike, NDArray

from insitu.errors import InputError

Array = NDArray[np.float64]


def finite_number(name: str, value: float) -> float:
    """Return `value` as a float."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, not {value!r}") from None
    if not math.isfinite(number):
        raise InputError(f"{name} must be finite, not {number}")
    return number


def positive_number(name: str, value: float) -> float:
    """Return `value` as a float above zero."""
    number = finite_number(name, value)
    if number <= 0:
        raise InputError(f"{name} must be positive, not {value}")
    return number


def finite_array(name: str, values: ArrayLike) -> Array:
    """Return `values` as an array of floats."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    finite = np.isfinite(array)
    if not finite.all():
        row = np.argwhere(np.atleast_1d(~finite))[0, 0]
        raise InputError(f"{name} must be finite, but row {row} is {np.atleast_1d(array)[row]}")
    return array


@contextmanager
def reading_record(kind: str) -> Iterator[None]:
    """Turn the failures of reading a JSON record into an `InputError`."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"the record of {kind} lacks {error}") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"not a record of {kind}: {error}") from None
