"""The settings of `attach` and `replay`."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from insitu.clusters.criterion import NucleiSetting
from insitu.monitors.functions import named_monitors
from insitu.runlog.layout import ALL_CRYSTALS, COUNTED, cluster_column
from insitu.settings import Settings

DEFAULT_MODEL = "csw"

_DEFAULT_EVERY = 1000
_FINEST_UNDER_BUDGET = 100
_THERMO_RANGE = (10, 100)
_LONGEST_PERIOD = 2**31 - 1

Callbacks = Annotated[
    tuple[Callable[..., Any], ...], BeforeValidator(lambda one: (one,) if callable(one) else one)
]


class ClusterLimit(NamedTuple):
    """A size of the largest cluster at which, or below which, a run ends."""

    of: str
    size: int
    is_upper: bool

    def is_met(self, sample: Mapping[str, float]) -> bool:
        found = sample.get(cluster_column(self.of), math.nan)
        return found >= self.size if self.is_upper else found < self.size


class Options(Settings):
    """docs/attach.md describes each."""

    every: int | None = Field(default=None, ge=1, le=_LONGEST_PERIOD)
    log: Path | None = None
    model: Any = DEFAULT_MODEL
    species: Any = None
    unknown: bool = True
    nuclei: NucleiSetting = True

    temperature: PositiveFloat | Callable[[int], float] | None = None
    pressure: float | Callable[[int], float | None] | None = None
    ensemble: Literal["npt", "nvt"] | None = None
    shifted: bool = False
    molecules: PositiveInt | None = None
    thermo_every: int | None = Field(default=None, ge=1, le=_LONGEST_PERIOD)
    slow_every: PositiveInt = 5

    on_transition: Callbacks = ()
    on_sample: Callbacks = ()
    stop_on_transition: bool = False
    stop_at_cluster: PositiveInt | dict[str, PositiveInt] | None = None
    stop_below_cluster: PositiveInt | dict[str, PositiveInt] | None = None
    stop_at_precision: float | None = Field(default=None, gt=0, lt=1)
    keep_frames: int | None = Field(default=None, ge=0, le=10_000)
    labels: bool = False
    monitors: Annotated[dict[str, Any], BeforeValidator(named_monitors)] = Field(
        default_factory=dict
    )

    budget: float | None = Field(default=None, gt=0, lt=1)
    background: bool = False
    threads: PositiveInt | None = None
    device: Literal["cpu", "gpu"] | None = None
    communicator: Any = None
    quiet: bool = False

    @field_validator("log")
    @classmethod
    def _from_here(cls, log: Path | None) -> Path | None:
        """A script may change the working directory before its first run."""
        return log and log.expanduser().absolute()

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        of_phases = any(limit.of != COUNTED for limit in self.cluster_limits)
        if self.model is None and (self.stop_on_transition or of_phases or self.labels):
            raise ValueError("without a model there are no labels, clusters or transitions")
        tops = {limit.of: limit.size for limit in self.cluster_limits if limit.is_upper}
        if any(size > tops.get(of, size) for of, size, _ in self.cluster_limits):
            raise ValueError("stop_below_cluster must not be above stop_at_cluster")
        if self.labels and self.background:
            raise ValueError("labels must be ready at once, so they cannot go with background")
        if self.device == "gpu" and self.background:
            raise ValueError("background analyses on the processor, so it cannot go with a GPU")
        return self

    @property
    def sample_period(self) -> int:
        return self.every or (_FINEST_UNDER_BUDGET if self.budget else _DEFAULT_EVERY)

    @property
    def thermo_period(self) -> int:
        finest, coarsest = _THERMO_RANGE
        usual = min(max(self.sample_period // 2, finest), coarsest, self.sample_period)
        return self.thermo_every or usual

    @property
    def may_stop(self) -> bool:
        """Whether any setting or function of the user's can end a run."""
        stops = self.stop_on_transition, self.cluster_limits, self.stop_at_precision
        return any((*stops, self.on_sample, self.on_transition, self.monitors))

    @property
    def cluster_limits(self) -> list[ClusterLimit]:
        """A plain size is that of the nuclei that are followed."""
        usual = ALL_CRYSTALS if isinstance(self.nuclei, bool) else COUNTED
        return [
            ClusterLimit(*pair, is_upper)
            for given, is_upper in ((self.stop_at_cluster, True), (self.stop_below_cluster, False))
            for pair in ({usual: given} if isinstance(given, int) else given or {}).items()
        ]

    def recorded(self) -> dict[str, Any]:
        """The settings that are plain data, for the log's header."""
        plain = {key: value for key, value in self if isinstance(value, int | float | str)}
        plain |= {} if isinstance(self.nuclei, bool) else {"nuclei": str(self.nuclei)}
        return plain | {"every": self.sample_period, "thermo_every": self.thermo_period}
