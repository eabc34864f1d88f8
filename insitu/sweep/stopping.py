"""When a point has run long enough, and when it left the phase that it began in."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.series import Response
from insitu.sweep.majority import MAJORITY
from insitu.sweep.measures import mean_and_error
from insitu.sweep.plan import FEWEST_SAMPLES, Steps

CONFIRMING_SAMPLES = 3


class Crossing(NamedTuple):
    """The first sample in a new phase, and the indices of the old and the new phase."""

    sample: int
    old: int
    new: int


def first_crossing(populations: NDArray) -> Crossing | None:
    """Where a second phase takes the majority, and keeps it for `CONFIRMING_SAMPLES` samples.

    Args:
        populations: (samples, labels). The last label, "unknown", is no phase.
    """
    phases = populations[:, :-1]
    holders = np.where(phases.max(axis=1) >= MAJORITY, phases.argmax(axis=1), -1)
    if len(holders) < CONFIRMING_SAMPLES or (holders < 0).all():
        return None
    old = holders[holders >= 0][0]
    windows = np.lib.stride_tricks.sliding_window_view(holders, CONFIRMING_SAMPLES)
    is_new = (windows == windows[:, :1]).all(axis=1) & (windows[:, 0] >= 0) & (windows[:, 0] != old)
    if not is_new.any():
        return None
    sample = int(is_new.argmax())
    return Crossing(sample, int(old), int(holders[sample]))


def has_converged(populations: NDArray, response: Response, steps: Steps) -> bool:
    """Whether the populations of the second half are steady and precise, and C_P and κ_T too."""
    if len(populations) < FEWEST_SAMPLES:
        return False
    late = populations[len(populations) // 2 :].T
    earlier, later = (part.mean(axis=1) for part in np.array_split(late, 2, axis=1))
    # The means of two halves differ by twice the standard error of the whole.
    error = max(mean_and_error(late)[1].max(), abs(later - earlier).max() / 2)
    return error <= steps.population_error and response.is_known_to(steps.response_error)
