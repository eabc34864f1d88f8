"""`Estimate`: a number with its uncertainty, or the reason why there is none."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from insitu.series.checks import reading_record

CONFIDENCE = 0.95
_MOST_DECIMALS = 5


@dataclass(frozen=True)
class Estimate:
    """A value, its standard error and its 95% interval. Where `reason` is set, all are NaN.

    Example:
        >>> from insitu.series import Estimate
        >>> print(Estimate(2.5123, 0.024, interval=(2.46, 2.56)))
        2.512 ± 0.024
    """

    value: float = math.nan
    error: float = math.nan
    interval: tuple[float, float] = (math.nan, math.nan)
    reason: str | None = None

    @classmethod
    def unavailable(cls, reason: str) -> Self:
        """Return an estimate that holds only the reason why there is no number."""
        return cls(reason=reason)

    @property
    def available(self) -> bool:
        """Whether there is a number."""
        return self.reason is None

    def __str__(self) -> str:
        if not self.available:
            return f"not available: {self.reason}"
        return f"{self._rounded(self.value)} ± {self._rounded(self.error)}"

    def format_interval(self) -> str:
        """Return the interval as text, with the digits that the error allows."""
        return " to ".join(map(self._rounded, self.interval))

    def _rounded(self, number: float) -> str:
        """Return a number as text, down to the second digit of the error."""
        if not self.error or not number or not math.isfinite(number + self.error):
            return f"{number:g}"
        decimals = 1 - math.floor(math.log10(self.error))
        if 0 <= decimals <= _MOST_DECIMALS:
            return f"{number:.{decimals}f}"
        return f"{number:.{max(decimals + math.floor(math.log10(abs(number))), 0)}e}"

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON data, which holds no NaN."""
        if not self.available:
            return {"reason": self.reason}
        return {"value": self.value, "error": self.error, "interval": list(self.interval)}

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Invert `to_dict`."""
        with reading_record("an estimate"):
            if "reason" in record:
                return cls.unavailable(record["reason"])
            low, high = map(float, record["interval"])
            return cls(float(record["value"]), float(record["error"]), (low, high))


def student_quantile(degrees_of_freedom: Any) -> Any:
    """Return the half-width, in standard errors, of a 95% interval from Student's t."""
    from scipy.special import stdtrit

    return stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2)
