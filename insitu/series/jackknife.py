"""Errors and intervals of functions of means, by leaving out one batch at a time."""

from collections.abc import Callable

import numpy as np

from insitu.series.checks import Array
from insitu.series.estimate import Estimate, student_quantile

BATCH_LENGTH = 5  # in correlation times
FEWEST_BATCHES, MOST_BATCHES = 8, 20
# Batches miss the correlation across their edges: 1/2 of a correlation time in a mean of
# exponentially correlated points, and 1/4 in a variance.
EDGE_LOSS = 1 / 3


def jackknife(
    statistics: Callable[[Array], Array],
    points: Array,
    inefficiencies: Array,
    knees: Array,
) -> list[Estimate]:
    """Estimate each row of `statistics(means)`, where `means` are those of the rows of `points`.

    With θ from all points and θ_i without batch i of B, the value is B θ - (B - 1) <θ_i>, which
    removes the bias of order 1/n, and the squared error is (B - 1) var(θ_i). The interval
    is Student's, widened where a few batches carry the error and on the side to which they are
    skewed, as heavy tails make them. The largest of the statistics' `inefficiencies` sets B.

    The error of a second moment grows with its value. So a row with a finite knee is treated as
    asinh(θ / knee), which is linear below the knee and logarithmic above it.
    """
    n = points.shape[1]
    n_batches = min(max(int(n / inefficiencies.max() / BATCH_LENGTH), FEWEST_BATCHES), MOST_BATCHES)
    edges = np.arange(n_batches + 1) * n // n_batches
    sums = np.add.reduceat(points, edges[:-1], axis=1)
    total = sums.sum(axis=1, keepdims=True)
    means = np.concatenate([total / n, (total - sums) / (n - np.diff(edges))], axis=1)
    results = statistics(means)
    bent = np.isfinite(knees)
    results[bent] = np.arcsinh(results[bent] / knees[bent, None])
    whole, partial = results[:, 0], results[:, 1:]

    value = n_batches * whole - (n_batches - 1) * partial.mean(axis=1)
    influence = partial.mean(axis=1, keepdims=True) - partial
    spread = np.sqrt((influence**2).mean(axis=1))
    missed = EDGE_LOSS * (inefficiencies - 1) * n_batches / n
    error = np.sqrt((n_batches - 1) / (1 - missed)) * spread
    below, above = _half_widths(influence / np.where(spread > 0, spread, 1)[:, None])
    numbers = np.array([value, value - below * error, value + above * error])
    numbers[:, bent] = knees[bent] * np.sinh(numbers[:, bent])
    error[bent] *= np.hypot(knees[bent], numbers[0, bent])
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
    t = student_quantile(2 / (2 / (n - 1) + excess_kurtosis / n))
    lean = skewness * (2 * t * t + 1) / (6 * np.sqrt(n))
    return t + np.maximum(-lean, 0), t + np.maximum(lean, 0)
