"""The mean squared displacement and the diffusion constant, while the run goes on."""

import math
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from insitu.errors import InputError
from insitu.series.checks import Array, finite_number
from insitu.series.estimate import Estimate, student_quantile
from insitu.series.unwrap import Unwrapper

N_LEVELS = 32
ORIGINS_PER_LEVEL = 3
N_GROUPS = 16  # of tracers, for the error
FEWEST_ORIGINS = 8
FIT_SPAN = 4  # the ratio of the two lags that give the slope
EXPONENT_TOLERANCE = 0.2  # of MSD ~ t^1
AGEING_CHANGE = 0.3  # of the MSD at one lag, from the first origin to the last
AGEING_LIMIT = 5.0  # standard errors

# A lag of 2^k calls has an origin every 2^(k-1) calls.
FEWEST_CALLS = FIT_SPAN // 2 * (FEWEST_ORIGINS + 1) + 1


@dataclass(frozen=True)
class DiffusionEstimate(Estimate):
    """A diffusion constant. A caged or ageing run has no value, but has an `upper_bound`."""

    upper_bound: float | None = None

    def __str__(self) -> str:
        if self.upper_bound is None:
            return super().__str__()
        return f"at most {self.upper_bound:.2g}: {self.reason}"

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON data."""
        return super().to_dict() | {"upper_bound": self.upper_bound}

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Invert `to_dict`."""
        return replace(super().from_dict(record), upper_bound=record.get("upper_bound"))


class _Lag:
    """Sums over the origins of one lag."""

    def __init__(self) -> None:
        self.n_origins = 0
        self.duration = 0.0
        self.msd = 0.0
        self._by_group: Array | float = 0.0
        self._rate = self._rate_squared = self._rate_by_order = 0.0

    def add(self, elapsed: float, by_group: Array, msd: float) -> None:
        rate = msd / elapsed  # so that a change of sampling interval is no trend
        self._rate += rate
        self._rate_squared += rate * rate
        self._rate_by_order += self.n_origins * rate
        self._by_group += by_group
        self.n_origins += 1
        self.duration += (elapsed - self.duration) / self.n_origins
        self.msd += (msd - self.msd) / self.n_origins

    @property
    def by_group(self) -> Array:
        return np.asarray(self._by_group) / self.n_origins

    def trend(self) -> tuple[float, float]:
        """Return the relative change of MSD / time across the origins, and its error."""
        n = self.n_origins
        mean, leverage = self._rate / n, n * (n * n - 1) / 12
        slope = (self._rate_by_order - (n - 1) / 2 * self._rate) / leverage
        scatter = max(self._rate_squared - n * mean**2 - slope**2 * leverage, 0) / (n - 2)
        return slope * n / mean, math.sqrt(scatter / leverage) * n / mean


class Diffusion:
    r"""Follows tracer particles, in memory that grows only with the logarithm of the run's length.

    The diffusion constant follows from Einstein's relation,

    .. math:: D = \frac{\mathrm{MSD}(4t) - \mathrm{MSD}(t)}{6 \cdot 3t}

    where 4 t is the longest lag that has eight time origins. The lags are 1, 2, 3, 4, 6, 8, 12, ...
    calls, since level k keeps its last three origins, 2^k calls apart.

    Example:
        Random steps with a variance of 0.01 along each axis give D = 0.005.

        >>> from insitu.series import Diffusion
        >>> moves = np.random.default_rng(0).normal(0, 0.1, (200, 1000, 3))
        >>> diffusion = Diffusion()
        >>> for time, positions in enumerate(moves.cumsum(axis=0)):
        ...     diffusion.add(time, positions % 10, box=[10, 10, 10])
        >>> round(diffusion.estimate().value, 3)
        0.005
    """

    def __init__(self) -> None:
        self._unwrapper = Unwrapper()
        self._origins: list[deque[tuple[float, Array]]] = [
            deque(maxlen=ORIGINS_PER_LEVEL) for _ in range(N_LEVELS)
        ]
        self._lags: defaultdict[int, _Lag] = defaultdict(_Lag)
        self._n_calls = 0
        self._time = -math.inf

    def __len__(self) -> int:
        return self._n_calls

    def add(
        self, time: float, positions: ArrayLike, box: ArrayLike, images: ArrayLike | None = None
    ) -> None:
        """Take the tracers at one time. A refused call changes nothing.

        Args:
            time: later than in the last call. The intervals need not be even.
            positions: (n, 3), the same tracers in the same order in every call.
            box: three lengths, or the cell vectors as rows.
            images: (n, 3) image flags. Without them each move is taken to the nearest image.
        """
        time = finite_number("time", time)
        if time <= self._time:
            raise InputError(f"time must increase, but {time} follows {self._time}")
        paths = self._unwrapper.advance(positions, box, images).ravel()
        if not self._n_calls:
            self._divide_into_groups(len(paths) // 3)
        for level, origins in enumerate(self._origins):
            if self._n_calls % (1 << level):
                break
            for age, (then, origin) in enumerate(reversed(origins), start=1):
                if age > 1 or level == 0:  # the level below has this lag, with more origins
                    self._record(age << level, time - then, paths - origin)
            origins.append((time, paths))
        self._n_calls += 1
        self._time = time

    def msd(self) -> tuple[Array, Array]:
        """Return the mean duration of each lag, and the mean squared displacement over it."""
        lags = sorted(self._lags.values(), key=lambda lag: lag.duration)
        return np.array([lag.duration for lag in lags]), np.array([lag.msd for lag in lags])

    def estimate(self) -> DiffusionEstimate:
        """Return the diffusion constant, an upper bound on it, or why there is neither."""
        if self._unwrapper.ambiguous:
            return DiffusionEstimate.unavailable(
                "tracers move too far between samples to be followed without image flags"
            )
        if self._n_calls < FEWEST_CALLS:
            return DiffusionEstimate.unavailable(
                f"too few samples ({self._n_calls} of at least {FEWEST_CALLS})"
            )
        calls = max(
            calls
            for calls, lag in self._lags.items()
            if calls % FIT_SPAN == 0 and lag.n_origins >= FEWEST_ORIGINS
        )
        return self._fit(self._lags[calls // FIT_SPAN], self._lags[calls])

    def _divide_into_groups(self, n_tracers: int) -> None:
        n_groups = min(N_GROUPS, n_tracers)
        edges = np.arange(n_groups + 1) * n_tracers // n_groups
        self._group_starts = 3 * edges[:-1]
        self._group_shares = np.diff(edges) / n_tracers
        # Removing the tracers' own centre takes 1/n of each one's MSD with it.
        self._group_scales = n_tracers / (n_tracers - 1) / np.diff(edges)

    def _record(self, calls: int, elapsed: float, moves: Array) -> None:
        by_group = np.add.reduceat(moves * moves, self._group_starts) * self._group_scales
        self._lags[calls].add(elapsed, by_group, float(by_group @ self._group_shares))

    def _fit(self, short: _Lag, long: _Lag) -> DiffusionEstimate:
        degrees_of_freedom = len(self._group_shares) - 1
        reach = float(student_quantile(degrees_of_freedom))

        def error_of(by_group: Array) -> float:
            return float(by_group.std()) / math.sqrt(degrees_of_freedom)

        # While the MSD bends down, its chord from the origin is steeper than it will ever be.
        bound = (long.msd + reach * error_of(long.by_group)) / (6 * long.duration)
        if short.msd == 0 or long.msd == 0:
            return DiffusionEstimate(reason="the tracers do not move", upper_bound=bound)
        exponent = math.log(long.msd / short.msd) / math.log(long.duration / short.duration)
        growth = f"the MSD grows as t^{exponent:.2f}"
        change, change_error = short.trend()
        changing = abs(change) > max(AGEING_CHANGE, AGEING_LIMIT * change_error)
        if changing and change > 0:
            return DiffusionEstimate.unavailable("the tracers are speeding up")
        if changing:
            return DiffusionEstimate(reason="the run is ageing", upper_bound=bound)
        if exponent < 1 - EXPONENT_TOLERANCE:
            return DiffusionEstimate(reason=f"the tracers are caged: {growth}", upper_bound=bound)
        if exponent > 1 + EXPONENT_TOLERANCE:
            return DiffusionEstimate.unavailable(f"the motion is not yet diffusive: {growth}")
        span = 6 * (long.duration - short.duration)
        value = (long.msd - short.msd) / span
        error = error_of(long.by_group - short.by_group) / span
        return DiffusionEstimate(value, error, (value - reach * error, value + reach * error))
