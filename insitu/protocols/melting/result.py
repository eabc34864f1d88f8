"""`MeltingPoint`, the `Slab`s that it rests on, and the file that holds both."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from insitu.protocols.stored import UNFINISHED, StoredResult
from insitu.series.checks import Array
from insitu.series.estimate import Estimate
from insitu.units import unit_of

QUANTITIES = ("temperature", "latent_heat", "crystal_density", "melt_density")
STEEPEST_GAIN = 1.2

_FREE_RANGE = 0.13


@dataclass
class Slab:
    """One attempt to hold crystal and melt in contact.

    At each look the set temperature is `guess` exp(`gain` (share - `target`)). Far from the
    target it changes more steeply, so that neither phase gets thin.

    Attributes:
        is_search: whether it only served to improve the guess.
        variance: of ln T, if the interfaces move freely.
        look: the steps between looks.
        cell: the unstrained crystal's, at `guess`.
        melt, crystal: in each alone, the share labelled solid, then each reflection's amplitude.
        shares: of the crystal at each look, by the labels, from 0 in the melt to 1 in the crystal.
        strangers: at each look, that share less the share that is on the given lattice.
        profile: the molecules labelled solid, and all, in each layer, summed over the looks.
        length: the box's, summed likewise.
        area: the box's, across its length.
        estimate: its own melting point and standard error, if it has them.
        setback: why it gives no melting point.
        next_guess: is set once it has ended.
    """

    guess: float
    is_search: bool
    look: int
    gain: float = 0.0
    target: float = 0.5
    variance: float = 0.0
    cell: list[list[float]] = field(default_factory=list)
    melt: list[float] = field(default_factory=list)
    crystal: list[float] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)
    strangers: list[float] = field(default_factory=list)
    profile: list[list[float]] = field(default_factory=list)
    length: float = 0.0
    area: float = 0.0
    estimate: list[float] = field(default_factory=list)
    setback: str | None = None
    next_guess: float | None = None

    @property
    def steps(self) -> int:
        """Those for which the two phases were held."""
        return self.look * max(len(self.shares) - 1, 0)

    @property
    def walk(self) -> Array:
        """The logarithm of the set temperature at each look."""
        return self.log_temperature(np.array(self.shares))

    @property
    def linear_walk(self) -> Array:
        """The same with the steep parts spread evenly: they would pass for a mobile interface."""
        linear = self.gain * np.array(self.shares)
        return linear + (self.walk - linear).mean()

    @property
    def is_cornered(self) -> bool:
        """Whether it has come to rest on a steep part, which shows only that the guess is off."""
        return bool(abs(np.mean(self.shares[len(self.shares) // 2 :]) - self.target) > _FREE_RANGE)

    def log_temperature(self, share: Any) -> Any:
        """What the feedback sets at a share of crystal."""
        offset = share - self.target
        beyond = offset - np.clip(offset, -_FREE_RANGE, _FREE_RANGE)
        return math.log(self.guess) + self.gain * offset + (STEEPEST_GAIN - self.gain) * beyond


@dataclass
class MeltingPoint(StoredResult):
    """What `melting_point` found. Numbers are in the force field's units.

    Attributes:
        temperature: the melting point, or the reason why there is none.
        latent_heat: the melt's enthalpy less the crystal's, per molecule.
        crystal_density, melt_density: in molecules per volume.
        pressure: as it was given.
        units: "lj", "metal" or "real".
        molecules: in each slab.
        particle_steps: the cost: particles times steps, over all runs.
        slabs: every attempt, in order.
        counted: the indices of those that the result rests on.
        note: why the error is larger than was asked for, if it is.
        setup: what must stay the same for the folder to be continued.

    Example:
        >>> m = insitu.MeltingPoint.load("tm")
        >>> print(m.temperature, m.unit("temperature"))
        1325.0 ± 4.2 K
    """

    _FILE, _NOUN, _ESTIMATES = "melting.json", "a melting point", QUANTITIES

    pressure: float
    units: str
    molecules: int
    setup: dict[str, Any] = field(repr=False)
    temperature: Estimate = UNFINISHED
    latent_heat: Estimate = UNFINISHED
    crystal_density: Estimate = UNFINISHED
    melt_density: Estimate = UNFINISHED
    particle_steps: int = 0
    slabs: list[Slab] = field(default_factory=list, repr=False)
    counted: list[int] = field(default_factory=list)
    note: str | None = None

    def unit(self, quantity: str) -> str:
        """The unit of an attribute, or of "length"."""
        return unit_of(quantity.removeprefix("crystal_").removeprefix("melt_"), self.units)

    def facts(self) -> dict[str, str]:
        """The results as text, each with its unit."""
        names = ("melting point", "latent heat", "crystal density", "melt density")
        facts = {"pressure": f"{self.pressure:g} {self.unit('pressure')}"}
        for name, key in zip(names, QUANTITIES, strict=True):
            estimate = getattr(self, key)
            unit = self.unit(key) + " per molecule" * (key == "latent_heat")
            facts[name] = f"{estimate} {unit}" if estimate.available else str(estimate)
            if not self.temperature.available:
                break
            if key == "temperature":
                facts["95% interval"] = f"{estimate.format_interval()} {self.unit(key)}"
        return facts

    def __str__(self) -> str:
        lines = [f"{name:<16} {text}" for name, text in self.facts().items()]
        return "\n".join([*lines, *filter(None, [self.note])])

    @classmethod
    def _revived(cls, record: dict[str, Any]) -> dict[str, Any]:
        return super()._revived(record) | {"slabs": [Slab(**slab) for slab in record["slabs"]]}
