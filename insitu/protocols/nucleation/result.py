"""`NucleationRate`, and the file that holds it."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from insitu.protocols.stored import UNFINISHED, StoredResult
from insitu.series.estimate import Estimate
from insitu.units import unit_of

if TYPE_CHECKING:
    import pandas as pd

_TO_SI = {"metal": 1e42, "real": 1e45}


@dataclass
class NucleationRate(StoredResult):
    """What `nucleation_rate` found. Numbers are in the force field's units.

    Attributes:
        rate: nuclei that go on to crystallise, per volume and time; or why there is no rate.
        critical_size: where half of the clusters that get there go on. It depends on `order`.
        method: "sampling" or "waiting".
        order: how nuclei were measured, with all its settings.
        sites, volume: of the box of melt.
        basin: the size at or below which the melt has no nucleus.
        goal: the size that counts as a crystal.
        flux: per volume and time, from the basin to each size from 0 on, as far as it is known.
        stages: the rows of `interfaces`.
        families: the effective number of independent crystals that the rate rests on.
        steps: all that were run.
        gain: the steps that waiting would take for the same precision, over `steps`.
        overhead: the share of the processor time that was not spent in the engine's steps.
        paths: files in the folder, each a whole way from the melt to the crystal.
        histories: the steps and the sizes along each.
        notes: what the reader of the rate should know.
        setup: what must stay the same for the folder to be continued.

    Example:
        >>> r = insitu.NucleationRate.load("rate")
        >>> print(r.rate.value, r.rate_unit)
        2e-07 σ⁻³ τ⁻¹
    """

    _FILE, _NOUN, _ESTIMATES = "nucleation.json", "a nucleation rate", ("rate", "critical_size")

    temperature: float
    pressure: float | None
    units: str
    timestep: float
    setup: dict[str, Any] = field(repr=False)
    rate: Estimate = UNFINISHED
    critical_size: Estimate = UNFINISHED
    method: str = ""
    order: str = ""
    sites: int = 0
    volume: float = 0.0
    basin: int = 0
    goal: int = 0
    flux: list[float] = field(default_factory=list, repr=False)
    stages: list[dict[str, Any]] = field(default_factory=list, repr=False)
    families: float = 0.0
    steps: int = 0
    gain: float | None = None
    overhead: float | None = None
    paths: list[str] = field(default_factory=list)
    histories: list[list[list[int]]] = field(default_factory=list, repr=False)
    notes: list[str] = field(default_factory=list)

    @property
    def rate_unit(self) -> str:
        """The unit of `rate` and `flux`."""
        return unit_of("nucleation_rate", self.units)

    @property
    def committor(self) -> "pd.DataFrame":
        r"""By size, the `flux` that reaches it and the `committor`, the share that crystallises.

        .. math:: p_B(n) = J / \Phi(n)
        """
        import pandas as pd

        table = pd.DataFrame({"flux": self.flux}).rename_axis("size")[self.basin + 1 :]
        return table.assign(committor=self.rate.value / table["flux"])

    @property
    def interfaces(self) -> "pd.DataFrame":
        """By round and interface: the size, shots, successes, jumps, probability and steps."""
        import pandas as pd

        return pd.DataFrame(self.stages)

    def facts(self) -> dict[str, str]:
        """The results as text, each with its unit."""
        rate = self.rate
        if not rate.available:
            return {"rate": str(rate)}
        unit, (low, high) = self.rate_unit, rate.interval
        in_si = f" = {rate.value * _TO_SI[self.units]:.2g} m⁻³ s⁻¹" if self.units in _TO_SI else ""
        wait = 1 / (rate.value * self.volume * self.timestep)
        cost = f"{self.steps:,} steps"
        if self.method == "sampling" and self.gain:
            cost += f"; waiting would take {self.gain:.2g} times as many"
        how = "forward flux sampling" if self.method == "sampling" else "waiting"
        return {
            "rate": f"{rate.value:.2e} {unit}{in_si}",
            "95% interval": f"{low:.2e} to {high:.2e} {unit}",
            "mean wait": f"{wait:.2g} steps, in this box of {self.sites:,} sites",
            "critical size": "{:.0f} sites ({:.0f} to {:.0f})".format(
                self.critical_size.value, *self.critical_size.interval
            ),
            "solid sites": self.order,
            "method": f"{how}, from {math.floor(self.families)} independent crystals",
            "cost": cost,
        }

    def __str__(self) -> str:
        return "\n".join(
            [*(f"{key:<14} {text}" for key, text in self.facts().items()), *self.notes]
        )
