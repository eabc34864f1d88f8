"""What a monitor is, and what it returns: `attach(sim, monitors=...)`."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from numpy.typing import ArrayLike

from insitu.compute.ranks import Ranks

_NOTHING: Mapping[str, Any] = MappingProxyType({})


class Alarm(NamedTuple):
    """Something that the user should hear of. It is logged and its frame is saved.

    Attributes:
        message: what happened.
        ids: the particles concerned.
        stop: whether the run should end here.
    """

    message: str
    ids: Sequence[int] = ()
    stop: bool = False


class Reading(NamedTuple):
    """What a monitor measured on one sample.

    Attributes:
        values: a number for each of the monitor's `columns`, the same on every rank.
        per_site: for each of its `site_columns`, a number for each of this rank's sites or
            particles. They are stored with the saved frames, and offered to the engine's output.
        curves: arrays that are the same on every rank. Each is averaged over the samples since the
            last transition or change of set points.
    """

    values: Mapping[str, float] = _NOTHING
    alarm: Alarm | None = None
    per_site: Mapping[str, ArrayLike] = _NOTHING
    curves: Mapping[str, Any] = _NOTHING


class Monitor(Protocol):
    """Anything with `columns` and `measure`. Its columns join those of `run.samples`.

    A monitor with per-site values names them in `site_columns`. One that remembers earlier samples
    has `state()`, which returns plain JSON data, and `restore(state)`, which a restart calls.

    Example:
        >>> from insitu.monitor import Reading
        >>> class Volume:
        ...     columns = ["box_volume"]
        ...
        ...     def measure(self, frame, ranks):
        ...         return Reading({"box_volume": frame.volume})
    """

    @property
    def columns(self) -> Sequence[str]: ...

    def measure(self, frame: Any, ranks: Ranks) -> Reading:
        """Measure a `Sample` of this rank's own particles."""
        ...
