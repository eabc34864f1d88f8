"""`System`: the molecules and every parameter of their model, in reduced units."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, field_validator, model_validator

from insitu.errors import InputError, listing
from insitu.frame import Frame
from insitu.names import BEAD_TYPES, HYDROXYL, TAIL, WATER
from insitu.settings import Settings
from insitu.systems.forcefield import Damping
from insitu.systems.molecules import Molecules

_WATER_TIMESTEP = 0.01
_MIXTURE_TIMESTEP = 0.008


class Alcohol(NamedTuple):
    tail_beads: int
    bond_length: float


ALCOHOLS = {"methanol": Alcohol(1, 1.0), "ethanol": Alcohol(2, 0.6), "propanol": Alcohol(3, 0.6)}


class Site(Settings):
    """The core-softened site: a water molecule, or the hydroxyl of an alcohol.

    U(r) = h / (1 + exp(s (r - R))) - d exp(-(r - W)² / 2w²) + r^-n, where h, s and R are the
    shoulder's height, steepness and radius, d, W and w² the well's depth, radius and variance,
    and n is `repulsion`.
    """

    water_mass: PositiveFloat = 1.0
    hydroxyl_mass: PositiveFloat = 1.0
    cutoff: float = Field(3.5, gt=2.0)
    shoulder_height: float = 2.0
    shoulder_steepness: PositiveFloat = 15.0
    shoulder_radius: PositiveFloat = 1.6
    well_depth: float = 1.0
    well_radius: PositiveFloat = 2.0
    well_variance: PositiveFloat = 0.1
    repulsion: float = Field(24.0, gt=0, le=100)


class Tail(Settings):
    """The Mie beads of an alcohol. The paper does not print these: they are our assumptions."""

    mass: PositiveFloat = 1.0
    bond_length: PositiveFloat | None = None
    sigma: PositiveFloat = 1.0
    epsilon: PositiveFloat = 0.1
    site_sigma: PositiveFloat = 1.0
    site_epsilon: PositiveFloat = 0.316
    repulsion: float = Field(24.0, gt=0, le=100)
    attraction: PositiveFloat = 6.0
    cutoff: PositiveFloat = 2.5
    shifted: bool = False

    @model_validator(mode="after")
    def _has_a_core(self) -> Self:
        if self.repulsion <= self.attraction:
            raise ValueError("the exponent 'repulsion' must be larger than 'attraction'")
        if self.cutoff <= max(self.sigma, self.site_sigma):
            raise ValueError("'cutoff' must be larger than 'sigma' and 'site_sigma'")
        return self


class System(Settings):
    r"""Core-softened (CSW) water, pure or with one rigid alcohol, in reduced units.

    It is the system of Hernandes, Marques and Bordin, "Phase classification using neural networks:
    application to supercooled, polymorphic core-softened mixtures" (2021). By default, two sites
    interact by

    .. math:: U(r) = \frac{2}{1 + e^{15 (r - 1.6)}} - e^{-(r - 2)^2 / 0.2} + r^{-24}

    The beads of an alcohol's tail interact with each other and with sites by a Mie potential, by
    default with n = 24 and m = 6:

    .. math:: U(r) = \frac{n \epsilon}{n - m} \Big(\frac{n}{m}\Big)^{m / (n - m)}
        \big[ (\sigma / r)^n - (\sigma / r)^m \big]

    Attributes:
        alcohol: "methanol", "ethanol" or "propanol".
        fraction: the alcohol's mole fraction.
        molecules: how many there are. A crystal takes the nearest count that fills whole cells.
        timestep: by default 0.01, or 0.008 with an alcohol.
        site, tail, damping: tables of further settings, which the manual's page on systems lists.

    Example:
        >>> System(alcohol="ethanol", fraction=0.1, tail={"epsilon": 0.2})
    """

    highest_density: ClassVar[float] = 0.47  # just above the amorphous solid at P = 0.3

    alcohol: str | None = None
    fraction: float = Field(0.0, ge=0, le=1)
    molecules: int = Field(1000, ge=16, le=10_000_000)
    timestep: PositiveFloat | None = None
    site: Site = Field(default_factory=Site)
    tail: Tail = Field(default_factory=Tail)
    damping: Damping = Field(default_factory=Damping)

    @field_validator("alcohol", mode="before")
    @classmethod
    def _known_alcohol(cls, given: Any) -> str | None:
        name = str(given).lower()
        if name == "none":
            return None
        if name not in ALCOHOLS:
            raise ValueError(f"unknown alcohol {given!r}; choose from {listing(ALCOHOLS)}, none")
        return name

    @model_validator(mode="after")
    def _alcohol_goes_with_fraction(self) -> Self:
        if self.fraction and not self.alcohol:
            raise ValueError(f"a fraction needs an alcohol; choose from {listing(ALCOHOLS)}")
        if self.alcohol and "fraction" not in self.model_fields_set:
            raise ValueError(f"{self.alcohol} needs a mole fraction, from 0 to 1")
        return self

    @property
    def dt(self) -> float:
        """The time step: `timestep`, or the default for this composition."""
        return self.timestep or (_MIXTURE_TIMESTEP if self.fraction else _WATER_TIMESTEP)

    @property
    def bead_offsets(self) -> NDArray[np.float64]:
        """How far along an alcohol's axis its beads lie. The hydroxyl comes first, at 0."""
        if self.alcohol is None:
            return np.zeros(1)
        shape = ALCOHOLS[self.alcohol]
        return np.arange(1.0 + shape.tail_beads) * (self.tail.bond_length or shape.bond_length)

    @property
    def masses(self) -> dict[str, float]:
        """The mass of each type of bead."""
        site = self.site
        return {WATER: site.water_mass, HYDROXYL: site.hydroxyl_mass, TAIL: self.tail.mass}

    def identity(self) -> dict[str, Any]:
        """Plain data that changes when the model does."""
        return self.model_dump(mode="json")

    def molecules_of(self, frame: Frame, types: NDArray[np.integer]) -> Molecules:
        """Each site is a molecule, and the tails belong to the hydroxyls in their order."""
        is_tail, tails = types == BEAD_TYPES[TAIL], len(self.bead_offsets) - 1
        numbers = np.cumsum(~is_tail) - 1
        owners = numbers[types == BEAD_TYPES[HYDROXYL]]
        if len(owners) * tails != is_tail.sum() or (len(owners) and not tails):
            raise InputError("the configuration was made for another alcohol")
        numbers[is_tail] = owners.repeat(tails)
        shape = np.outer(self.bead_offsets, [1.0, 0.0, 0.0])
        return Molecules.of(frame, types, numbers, list(self.masses.values()), shape)
