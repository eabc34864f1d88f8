"""`Transition`: the description of one change of phase."""

from collections.abc import Mapping
from dataclasses import MISSING, asdict, dataclass, field, fields
from typing import Any, Self

from insitu.series.checks import reading_record

OTHER = "other"  # the particles that the populations leave out
UNDECIDED = "?"  # where a change is going, while a run cannot yet tell


@dataclass(frozen=True)
class Transition:
    """A change of phase.

    Attributes:
        onset_step: the first sample that had left the old level.
        detected_step: the sample that raised the alarm. It identifies the event.
        from_phase: the phase that lost most.
        to_phase: the phase that gained most. In a run it is "?" until that is known.
        size: the fraction of all particles that changed phase.
        abrupt: whether most of the change took three sampling intervals or fewer.
        end_step: the sample at which the change last advanced.
        fluctuates: whether this is no single change, but the finding that the run goes back and
            forth between the two phases. It stands for all the later flips.
    """

    onset_step: int
    detected_step: int
    from_phase: str
    to_phase: str
    size: float
    abrupt: bool
    end_step: int | None = field(default=None, compare=False, kw_only=True)
    fluctuates: bool = field(default=False, kw_only=True)

    def __str__(self) -> str:
        if self.fluctuates:
            return (
                f"{self.from_phase} <-> {self.to_phase}: the run fluctuates between the two, in "
                f"up to {self.size:.0%} of the particles (detected at {self.detected_step:,})"
            )
        pace = "abrupt" if self.abrupt else "gradual"
        return (
            f"{self.from_phase} -> {self.to_phase}: "
            f"{'under way' if self.to_phase == UNDECIDED else pace}, "
            f"{self.size:.0%} of the particles, from step {self.onset_step:,} "
            f"(detected at {self.detected_step:,})"
        )

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON data."""
        return asdict(self)

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Invert `to_dict`. Other keys are ignored."""
        with reading_record("a transition"):
            known = (one for one in fields(cls) if one.name in record or one.default is MISSING)
            return cls(**{one.name: record[one.name] for one in known})
