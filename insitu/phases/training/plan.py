"""The settings of a training, as a TOML file gives them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from insitu.errors import listing
from insitu.phases.model import Header, Name, PhaseName
from insitu.phases.network import MAX_WIDTH
from insitu.settings import Settings, with_lower_keys
from insitu.structure.descriptors import Descriptors

Types = int | str | tuple[int | str, ...]
Split = Literal["train", "validation", "test"]

_RECIPES: dict[str, dict[str, dict[str, Any]]] = {
    "default": {
        "descriptors": {
            "channels": False,
            "lengths": "relative",
            "composition": True,
            "vacuum": "open",
        },
        "network": {},
    },
    "paper": {
        "descriptors": {},
        "network": {"layers": (180, 90, 30), "epochs": 40, "batch": 32, "plain": True},
    },
}


class Source(Settings):
    """One trajectory, which stands for one state.

    Attributes:
        path, topology, format: as for `insitu.read`.
        phase: the phase of all its sites.
        labels: "types" if each particle's type name is its phase; other names have no phase.
            "none" for a state between phases, which is only kept from being called unknown.
            "unknown" for a structure that is none of the phases, and must not pass for one.
        species: in place of the plan's.
        skip: the frames to leave out at its start.
        split: what it is used for. By default some of each phase is held out for validation.
    """

    path: Path
    phase: PhaseName | None = None
    labels: Literal["phase", "types", "none", "unknown"] = "phase"
    topology: Path | None = None
    format: str | None = None
    species: dict[Name, Types] | None = None
    skip: int = Field(default=0, ge=0)
    split: Split | None = None

    @model_validator(mode="after")
    def _has_one_kind_of_label(self) -> Self:
        if (self.phase is None) == (self.labels == "phase"):
            raise ValueError(
                f'{self.path} needs either a phase, or labels = "types", "none" or "unknown"'
            )
        return self


class NetworkSettings(Settings):
    """The hidden layers and their training.

    Attributes:
        balanced: every phase weighs the same, however many sites it has.
        plain: as in the paper: raw inputs, a constant learning rate, phases not balanced.
    """

    layers: tuple[Annotated[int, Field(ge=1, le=MAX_WIDTH)], ...] = Field((64, 32), max_length=16)
    epochs: int = Field(default=30, ge=1, le=10_000)
    batch: int = Field(default=256, ge=1)
    learning_rate: float = Field(default=1e-3, gt=0)
    weight_decay: float = Field(default=0.0, ge=0)
    balanced: bool = True
    plain: bool = False


class NoveltySettings(Settings):
    """The regions outside which a site is unknown.

    Attributes:
        regions: ellipsoids for each phase.
        false_rate: the share of validation sites left outside, before the margin. At most as many
            again are lost to a network that has learnt from examples of unknown.
        margin: the factor by which the regions are then widened.
        least_spread: added to a region's width along every axis, in standardised inputs.
    """

    regions: int = Field(default=4, ge=1, le=64)
    false_rate: float = Field(default=1e-3, gt=0, lt=0.5)
    margin: float = Field(default=1.5, gt=0)
    least_spread: float = Field(default=0.03, gt=0)


class Recipe(Settings):
    """How a model is made from examples.

    Attributes:
        name: the model's name, as run logs show it.
        phases: in the order of the model's outputs. By default, as the trajectories name them.
        crystals: the phases that count towards the largest crystal cluster.
        melt: a phase that needs room. Thin films of it between crystals are unknown.
        recipe: "paper" is that of Hernandes, Marques and Bordin (2021).
        notes: for the card: where the data came from, and the range that it covers.
    """

    name: Name = "custom"
    phases: tuple[PhaseName, ...] = ()
    crystals: tuple[PhaseName, ...] = ()
    melt: PhaseName | None = None
    recipe: Literal["default", "paper"] = "default"
    descriptors: Descriptors
    network: NetworkSettings
    novelty: NoveltySettings = NoveltySettings()
    seed: int = Field(default=0, ge=0, lt=2**32)
    notes: str = ""

    @model_validator(mode="before")
    @classmethod
    def _start_from_recipe(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        merged = with_lower_keys(values)
        recipe = str(merged.get("recipe", "default")).lower()
        for part, defaults in _RECIPES.get(recipe, _RECIPES["default"]).items():
            if isinstance(changes := merged.get(part, {}), Mapping):
                merged[part] = defaults | with_lower_keys(changes)
        return merged

    def header(self, phases: tuple[str, ...], species: tuple[str, ...]) -> Header:
        values = {"name": self.name, "phases": phases, "crystals": self.crystals, "melt": self.melt}
        return Header.checked(values | {"species": species, "descriptors": self.descriptors})


class Plan(Recipe):
    """A recipe and its data.

    Attributes:
        trajectory: the labelled trajectories.
        species: the particle types of each species. Not needed where there is one type.
        sites_per_trajectory: a longer one is sampled evenly down to this.
    """

    trajectory: tuple[Source, ...] = Field(min_length=1)
    species: dict[Name, Types] | None = None
    sites_per_trajectory: int = Field(default=20_000, ge=100)

    @property
    def phase_names(self) -> tuple[str, ...]:
        named = (source.phase for source in self.trajectory if source.phase)
        return self.phases or tuple(dict.fromkeys(named))

    @model_validator(mode="after")
    def _can_work(self) -> Self:
        phases = self.phase_names
        if len(phases) < 2:
            raise ValueError(f"a classifier needs at least two phases, not [{listing(phases)}]")
        if len({name.lower() for name in phases}) < len(phases):
            raise ValueError(f"of the phases {listing(phases)}, two differ only in letter case")
        named = {source.phase for source in self.trajectory if source.phase} | set(self.crystals)
        if strangers := sorted(named - set(phases)):
            raise ValueError(f"{listing(strangers)} is not among the phases {listing(phases)}")
        paths = [source.path for source in self.trajectory]
        if twice := sorted({path for path in paths if paths.count(path) > 1}):
            raise ValueError(f"{listing(twice)} is listed twice, but a trajectory has one phase")
        return self
