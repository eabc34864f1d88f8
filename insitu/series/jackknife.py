"""Errors and intervals of functions of means, by leaving out one batch at a time."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from insitu.series.checks import Array
from insitu.series.estimate import Estimate, student_quantile

SKEW_GAIN = 1.0
KURT_GAIN = 1.0


def jackknife(
    statistics: Callable[[Array], Array],
    points: Array,
    n_batches: int,
    logarithmic: NDArray[np.bool_],
) -> list[Estimate]:
    """Estimate each row of `statistics(means)`, where `means` are those of the rows of `points`.

    With θ from all points and θ_i without batch i of B, the value is B θ - (B - 1) <θ_i>, which
    removes the bias of order 1/n, and the squared error is (B - 1) var(θ_i). Rows marked
    `logarithmic` are treated as log θ. The interval is Student's, widened where a few batches
    carry the error and on the side to which they are skewed, as heavy tails make them.
    """
    n = points.shape[1]
    edges = np.arange(n_batches + 1) * n // n_batches
    sums = np.add.reduceat(points, edges[:-1], axis=1)
    total = sums.sum(axis=1, keepdims=True)
    means = np.concatenate([total / n, (total - sums) / (n - np.diff(edges))], axis=1)
    results = statistics(means)
    results[logarithmic] = np.log(results[logarithmic])
    whole, partial = results[:, 0], results[:, 1:]

    value = n_batches * whole - (n_batches - 1) * partial.mean(axis=1)
    influence = partial.mean(axis=1, keepdims=True) - partial
    spread = np.sqrt((influence**2).mean(axis=1))
    error = np.sqrt(n_batches - 1) * spread
    below, above = _half_widths(influence / np.where(spread > 0, spread, 1)[:, None])
    numbers = np.array([value, value - below * error, value + above * error])
    numbers[:, logarithmic] = np.exp(numbers[:, logarithmic])
    error[logarithmic] *= numbers[0, logarithmic]
    return [
        Estimate(centre, standard_error, (low, high))
        for centre, low, high, standard_error in zip(*numbers.tolist(), error.tolist(), strict=True)
    ]


def _half_widths(influence: Array) -> tuple[Array, Array]:
    """Return the interval's reach below and above, in errors, from standardised influences."""
    n = influence.shape[1]
    squares = influence * influence
    skewness = (squares * influence).mean(axis=1)
    excess_kurtosis = np.maximum((squares * squares).mean(axis=1) - 3, 0)
    # Satterthwaite's degrees of freedom, and the first Cornish-Fisher term of a studentised mean.
    t = student_quantile(2 / (2 / (n - 1) + KURT_GAIN * excess_kurtosis / n))
    lean = SKEW_GAIN * skewness * (2 * t * t + 1) / (6 * np.sqrt(n))
    return t + np.maximum(-lean, 0), t + np.maximum(lean, 0)
