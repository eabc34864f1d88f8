"""`SolidBonds`: the settings of the standard count. They are checked without waiting for Numba."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, PositiveFloat

from insitu.errors import InputError, listing
from insitu.settings import Settings

# For each kind of crystal: the cutoff in spacings, and the solid-like bonds of a solid site.
STANDARD = {"close-packed": (1.47, 8), "tetrahedral": (1.13, 3)}


class SolidBonds(Settings):
    r"""The criterion of ten Wolde, Ruiz-Montero and Frenkel, J. Chem. Phys. 104, 9932 (1996).

    Sites within `cutoff` are neighbours. With :math:`q_{lm}(i)` the mean of :math:`Y_{lm}` over the
    bonds of site i, the bond from i to j is solid-like if

    .. math:: d_{ij} = \frac{\sum_m q_{lm}(i) \, q_{lm}^*(j)}
        {\sqrt{\sum_m |q_{lm}(i)|^2 \sum_m |q_{lm}(j)|^2}}

    is above `threshold`. A site with at least `bonds` of them is solid, and solid neighbours are in
    the same cluster.

    Attributes:
        crystal: "close-packed", for fcc, hcp and bcc, or "tetrahedral", for diamond and ice I.
        cutoff: by default 1.47 or 1.13 times the cube root of the volume per site.
        degree: the l of the harmonics.
        threshold: if it is negative, :math:`d_{ij}` must be below it.
        bonds: by default 8 or 3.

    Example:
        >>> frame = insitu.Frame.of(ase.build.bulk("Cu").repeat(4))
        >>> count = insitu.SolidBonds(cutoff=3.1, threshold=0.7, bonds=7)
        >>> insitu.Classifier.load("order").classify(frame).clusters(count).largest
        64
    """

    crystal: Literal["close-packed", "tetrahedral"] = "close-packed"
    cutoff: PositiveFloat | None = None
    degree: int = Field(default=6, ge=1, le=12)
    threshold: float = Field(default=0.5, gt=-1, lt=1)
    bonds: int | None = Field(default=None, ge=1, le=100)

    def fixed_for(self, spacing: float) -> "SolidBonds":
        """The same, with the defaults written out for sites that are so far apart."""
        reach, bonds = STANDARD[self.crystal]
        chosen = {"cutoff": self.cutoff or reach * spacing, "bonds": self.bonds or bonds}
        return self.model_copy(update=chosen)


def as_count(of: object) -> SolidBonds | None:
    """The standard count that is given, named or described by a table, if one is."""
    if isinstance(of, str) and (name := of.lower().replace("_", "-")) in STANDARD:
        return SolidBonds.checked({"crystal": name})
    if isinstance(of, Mapping):
        return SolidBonds.checked(of, "the count")
    return of if isinstance(of, SolidBonds) else None


def _switch_or_count(given: Any) -> bool | SolidBonds:
    if isinstance(given, bool):
        return given
    if count := as_count(given):
        return count
    raise InputError(f"give {listing(STANDARD)}, a SolidBonds, or false, not {given!r:.60}")


NucleiSetting = Annotated[bool | SolidBonds, PlainValidator(_switch_or_count)]
"""Whether to follow the model's crystals, or the count to follow in their place."""
