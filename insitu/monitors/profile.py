"""The phases along an axis, and the two interfaces of a slab."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.compute.ranks import ALONE, Ranks
from insitu.errors import InputError, listing
from insitu.frame import Frame
from insitu.monitor import Reading
from insitu.monitors.sample import Sample

Array = NDArray[np.float64]

_AXES = ("x", "y", "z")
_EMPTY = 0.1  # of the mean count: a bin with fewer sites is vapour
_LEAST_CONTRAST = 0.5  # between the shares inside and outside a slab


def heights(frame: Frame, axis: int) -> Array:
    """How far each particle is along a cell vector, from 0 to 1."""
    along = (frame.positions - frame.origin) @ np.linalg.inv(frame.box)[:, axis]
    return along % 1 if frame.periodic[axis] else along.clip(0, 1)


def phase_profile(sample: Sample, axis: int, bins: int, ranks: Ranks = ALONE) -> Array:
    """The sites of each label in each of `bins` layers, as rows in the order of the labels.

    A site is shared between the two nearest layers, so that lattice planes do not beat with them.
    """
    place = heights(sample.sites.frame, axis) * bins - 0.5
    lower, labels = np.floor(place).astype(int), len(sample.classifier.labels)
    counts = np.zeros(labels * bins)
    for layer, weight in ((lower, lower + 1 - place), (lower + 1, place - lower)):
        inside = layer % bins if sample.periodic[axis] else layer.clip(0, bins - 1)
        counts += np.bincount(sample.codes.astype(int) * bins + inside, weight, len(counts))
    return ranks.total(counts).reshape(labels, bins)


class Interfaces(NamedTuple):
    """The ends of a slab, as shares of the cell. `upper` passes 1 if it crosses the boundary."""

    lower: float = math.nan
    upper: float = math.nan

    @classmethod
    def of(cls, shares: Array, *, is_periodic: bool = True) -> "Interfaces":
        """Find where a phase's share of the layers passes half way, around its thickest slab."""
        bins, level = len(shares), (shares.max() + shares.min()) / 2
        if not np.ptp(shares) >= _LEAST_CONTRAST:
            return cls()
        first = int(shares.argmin()) if is_periodic else -1
        line = np.append(np.roll(shares, -first), shares[first])
        line = line if is_periodic else np.pad(shares, 1)
        before = np.flatnonzero(np.diff(line > level))
        crossings = before + (level - line[before]) / (line[before + 1] - line[before])
        slabs = (crossings.reshape(-1, 2) + first + 0.5) / bins
        lower, upper = slabs[np.diff(slabs).argmax()].tolist()
        turns = math.floor(lower) if is_periodic else 0
        return cls(lower - turns, upper - turns)


class PhaseProfile:
    r"""Follows a slab of one phase: where its two faces are, and how fast they advance.

    The columns are `interface_lower` and `interface_upper`, measured from the cell's corner along
    the normal, `slab_thickness` L, and `interface_speed`:

    .. math:: v = \frac{1}{2} \frac{dL}{dt}

    The slope is fitted to the last samples. It is positive for growth, and blind to a drift of the
    whole slab. All columns are NaN while there is no slab. The curves `profile_<label>` hold each
    label's share of each layer, and `profile_density` its sites per volume.

    Args:
        axis: "x", "y" or "z": the layers are parallel to the other two cell vectors.
        phases: the labels that make up the slab. By default they are all crystals.
        bins: the number of layers. By default each is about one mean spacing thick.
        window: the samples that the speed is fitted to.

    Example:
        >>> insitu.attach(sim, model="crystals", monitors=[PhaseProfile("z")])
    """

    columns = ("interface_lower", "interface_upper", "slab_thickness", "interface_speed")

    def __init__(
        self,
        axis: str = "z",
        phases: str | Sequence[str] | None = None,
        bins: int | None = None,
        window: int = 10,
    ) -> None:
        if str(axis).lower() not in _AXES:
            raise InputError(f"axis must be one of {listing(_AXES)}, not {axis!r}")
        if window < 2 or (bins is not None and bins < 2):
            raise InputError("a profile needs 2 or more bins, and a window of 2 or more samples")
        self._axis, self._bins, self._window = _AXES.index(axis.lower()), bins, window
        self._phases = (phases,) if isinstance(phases, str) else phases
        self._recent: list[list[float]] = []  # times and thicknesses

    def measure(self, frame: Sample, ranks: Ranks) -> Reading:
        labels, width = frame.classifier.labels, float(frame.widths[self._axis])
        phases = self._phases or frame.classifier.crystals
        if not phases or not set(phases) <= set(labels):
            raise InputError(f"the slab's phases must be among {listing(labels)}, not {phases}")
        spacing = np.cbrt(frame.volume / frame.counts.sum())
        bins = self._bins = self._bins or max(int(width / spacing), 2)
        counts = phase_profile(frame, self._axis, bins, ranks)
        sites = counts.sum(axis=0)
        shares = counts / np.where(sites > _EMPTY * sites.mean(), sites, np.inf)
        own = shares[np.isin(labels, phases)].sum(axis=0)
        ends = Interfaces.of(own, is_periodic=bool(frame.periodic[self._axis]))
        thickness = (ends.upper - ends.lower) * width
        upper = ends.upper % 1 if frame.periodic[self._axis] else ends.upper
        values = ends.lower * width, upper * width, thickness, self._speed(frame, thickness)
        curves = {f"profile_{label}": row for label, row in zip(labels, shares, strict=True)}
        curves["profile_density"] = sites * bins / frame.volume
        return Reading(dict(zip(self.columns, values, strict=True)), curves=curves)

    def _speed(self, frame: Sample, thickness: float) -> float:
        now = frame.time if math.isfinite(frame.time) else frame.step
        earlier = [point for point in self._recent[1 - self._window :] if point[0] < now]
        self._recent = [*earlier, [now, thickness]] if math.isfinite(thickness) else []
        if len(self._recent) < 2:
            return math.nan
        times, thicknesses = np.transpose(self._recent)
        return float(np.polyfit(times - now, thicknesses, 1)[0] / 2)

    def state(self) -> dict[str, Any]:
        return {"bins": self._bins, "recent": self._recent}

    def restore(self, state: dict[str, Any]) -> None:
        self._bins, self._recent = state["bins"], state["recent"]
