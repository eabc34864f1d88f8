"""Descriptors: which are computed, in which order, and `describe`."""

from functools import cache, cached_property
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from insitu.compute.jit import step
from insitu.compute.parallel import parallel
from insitu.compute.ranks import ALONE, Ranks
from insitu.compute.simd import (
    LANES,
    Vector,
    gather,
    lane,
    lane_numbers,
    load,
    minimum,
    pointer,
    select,
)
from insitu.compute.workspace import Workspace, borrowed_workspace
from insitu.errors import InputError
from insitu.frame import Frame
from insitu.settings import Settings
from insitu.structure.bond_order import (
    LENGTH_COLUMNS,
    MAX_SPECIES,
    ROW_PIECE,
    RowRecipe,
    average_rows,
    first_level,
    invariants_of_rows,
)
from insitu.structure.cells import FIRST_RADIUS
from insitu.structure.harmonics import MAX_DEGREE, harmonic_tables
from insitu.structure.species import SiteSelector, Species
from insitu.structure.tessellation import Tessellation, tessellate

PAPER_SPECIES = ("W", "A")

_EVERYONE = -1
_OPEN_VOLUME = np.pi / 6 * FIRST_RADIUS**3  # of the ball that holds the faces of an open cell
_LENGTH_NAMES = ("r", "r2", "r-2", "r-6", "volume")

Degree = Annotated[int, Field(ge=1, le=MAX_DEGREE)]


class Descriptors(Settings):
    """What describes a site. The defaults give the paper's vector.

    Attributes:
        degrees: the l of q_l. Even ones from 4 on also give w_l.
        averages: how often the harmonics are averaged over a site and its neighbours.
        weighting: "equal" for every bond, or by face "area", which does not jump as faces vanish.
        channels: also describe each site by its bonds to its own species alone.
        lengths: add bond-length moments and the cell volume, as they are or as scale-free ratios.
        composition: add the share of each species, at every level.
        surfaces: "skip" leaves sites that face vacuum out of their neighbours' averages.
        vacuum: "open" gives those sites only their near bonds, which is many times faster than to
            "bridge" the gap with exact cells.
    """

    degrees: tuple[Degree, ...] = Field(default=tuple(range(3, 13)), min_length=1)
    averages: int = Field(default=2, ge=0, le=4)
    weighting: Literal["equal", "area"] = "equal"
    channels: bool = True
    lengths: Literal["none", "absolute", "relative"] = "none"
    composition: bool = False
    surfaces: Literal["keep", "skip"] = "keep"
    # Left unwritten at its default, so that models from before this setting keep their digests.
    vacuum: Literal["bridge", "open"] = Field(default="bridge", exclude_if="bridge".__eq__)

    @model_validator(mode="after")
    def _degrees_ascend(self) -> Self:
        if list(self.degrees) != sorted(set(self.degrees)):
            raise ValueError(f"degrees must ascend without repeats, not {list(self.degrees)}")
        return self

    @property
    def w_degrees(self) -> tuple[int, ...]:
        return tuple(degree for degree in self.degrees if degree >= 4 and degree % 2 == 0)


class Columns(NamedTuple):
    """Column c of a site's vector is feature `source[c]`, or 0 if `owner[c]` is another species."""

    source: NDArray[np.int32]
    owner: NDArray[np.int32]


class Features(NamedTuple):
    """The descriptors of the owned slots, valid for as long as their tessellation."""

    blocks: NDArray[np.float32]  # (slots / LANES, features, LANES)
    kinds: NDArray[np.int32]  # per slot
    columns: Columns


@step
def column_vector(features: Features, block: int, column: int, kinds: Vector) -> Vector:
    """One column for a block of sites."""
    at = block * features.blocks.shape[1] + pointer(features.columns.source)[column]
    values, owner = (
        load(pointer(features.blocks), at * LANES),
        pointer(features.columns.owner)[column],
    )
    return values if owner == _EVERYONE else select(kinds == owner, values, 0)


@step
def kinds_of_block(features: Features, start: int, stop: int) -> Vector:
    return gather(pointer(features.kinds), minimum(lane_numbers() + start, stop - 1))


@parallel
def _unblock(features: Features, site: NDArray, vectors: NDArray, first: int, stop: int) -> None:
    for start in range(first, stop, LANES):
        kinds = kinds_of_block(features, start, stop)
        for column in range(vectors.shape[1]):
            values = column_vector(features, start // LANES, column, kinds)
            for number in range(min(LANES, stop - start)):
                pointer(vectors)[site[start + number] * vectors.shape[1] + column] = lane(
                    values, number
                )


class Describer:
    """Computes one choice of descriptors for a given list of species."""

    def __init__(self, settings: Descriptors, species: tuple[str, ...]) -> None:
        if len(species) > MAX_SPECIES:
            raise InputError(f"{len(species)} species exceed the limit of {MAX_SPECIES}")
        self.settings, self.species = settings, species
        self._extras = [*_LENGTH_NAMES] if settings.lengths != "none" else []
        assert len(_LENGTH_NAMES) == LENGTH_COLUMNS
        if settings.composition:
            self._extras += [f"share of {name}" for name in species[1:]]
        self._invariants = [
            [f"q{n}" for n in settings.degrees],
            [f"w{n}" for n in settings.w_degrees],
        ]
        self._per_level = sum(map(len, self._invariants)) + len(self._extras)
        self._levels = settings.averages + 1
        self._recipe = RowRecipe(
            harmonic_tables(settings.degrees, settings.w_degrees),
            len(self._extras),
            has_lengths=settings.lengths != "none",
            is_scale_free=settings.lengths == "relative",
            weigh_by_area=settings.weighting == "area",
            skip_surfaces=settings.surfaces == "skip",
            open_volume=np.inf if self.bridges_vacuum else _OPEN_VOLUME,
        )

    @cached_property
    def _layout(self) -> list[tuple[str, int, int]]:
        """(name, source, owner) of each column: q as [channel][level][l], then w, then extras."""
        channels = [("", 0, _EVERYONE)]
        if self.settings.channels:
            offset = self._levels * self._per_level
            channels += [
                (f" {name}-{name}", offset, kind) for kind, name in enumerate(self.species)
            ]
        layout, start = [], 0
        for group in [*self._invariants, self._extras]:
            for suffix, offset, owner in channels[:1] if group is self._extras else channels:
                layout += [
                    (f"{name} level {level}{suffix}", offset + level * self._per_level + at, owner)
                    for level in range(self._levels)
                    for at, name in enumerate(group, start)
                ]
            start += len(group)
        return layout

    @property
    def names(self) -> list[str]:
        """The name of each column."""
        return [name for name, _, _ in self._layout]

    @cached_property
    def _columns(self) -> tuple[Columns, Columns]:
        """For a mixture; and for one species, whose bonds to its like are all of its bonds."""
        _, source, owner = (np.array(column) for column in zip(*self._layout, strict=True))
        source, owner = source.astype(np.int32), owner.astype(np.int32)
        return Columns(source, owner), Columns(source % (self._levels * self._per_level), owner)

    @property
    def bridges_vacuum(self) -> bool:
        """Whether the tessellations that it describes have to be exact across vacuum."""
        return self.settings.vacuum == "bridge"

    def features(
        self, tessellation: Tessellation, kinds: NDArray, workspace: Workspace, ranks: Ranks = ALONE
    ) -> Features:
        """Describe the owned sites, whose species `kinds` gives in the frame's order."""
        cells, halo, owned = tessellation.cells, tessellation.halo, len(kinds)
        if len(self.species) == 1 and self.settings.channels:  # the caller may tell more apart
            kinds = np.zeros_like(kinds)
        per_pass, lanes, settings = self._levels * self._per_level, workspace.lanes, self.settings
        is_mixed = settings.channels and (ranks.size > 1 or bool(kinds.min() < kinds.max()))
        presence = len(self._recipe.harmonics.source) + 1  # the column that precedes the extras
        pieces = -(-(presence + 1 + self._recipe.extras) // ROW_PIECE[lanes])  # in a row
        with ranks.together():
            blocks = workspace.array("features", (-(-owned // lanes), per_pass << is_mixed, lanes))
            slot_kinds = workspace.array("kinds", (tessellation.slots,), np.int32)
            if settings.channels or settings.composition:
                workspace.take(kinds, tessellation.site, slot_kinds)
            # Only the last two levels' rows are kept.
            shape = tessellation.slots, pieces * ROW_PIECE[lanes]
            rows = [workspace.array(f"rows {n}", shape) for n in range(min(2, self._levels))]
        if settings.channels:
            halo.fill(slot_kinds)
        recipe = workspace.constant(self._recipe)
        for like_only in (False, True)[: 1 + is_mixed]:
            common, column = (cells, slot_kinds, like_only), like_only * per_pass
            spacing = tessellation.spacing
            workspace.run(first_level, owned, *common, spacing, recipe, rows[0], blocks, column)
            for level in range(1, self._levels):
                source, averages = rows[(level - 1) % 2], rows[level % 2]
                halo.fill(source)
                workspace.run(average_rows, owned * pieces, *common, presence, source, averages)
                column += self._per_level
                workspace.run(invariants_of_rows, owned, recipe, averages, blocks, column)
        return Features(blocks, slot_kinds, workspace.constant(self._columns[not is_mixed]))

    def describe(
        self, frame: Frame, species: Species | None = None, threads: int | None = None
    ) -> NDArray[np.float32]:
        """One row for each site, in the frame's order."""
        sites = SiteSelector(species, self.species, frame).select(frame)
        with borrowed_workspace(threads) as workspace:
            tessellation = tessellate(sites.frame, workspace, bridge_vacuum=self.bridges_vacuum)
            return self.vectors(tessellation, sites.kinds, workspace)

    def vectors(
        self, tessellation: Tessellation, kinds: NDArray, workspace: Workspace, ranks: Ranks = ALONE
    ) -> NDArray[np.float32]:
        """One row for each owned site of a tessellation, in the frame's order."""
        vectors = workspace.fresh((len(kinds), len(self._layout)))
        features = self.features(tessellation, kinds, workspace, ranks)
        workspace.run(_unblock, len(kinds), features, tessellation.site, vectors)
        return workspace.fetch(vectors)


@cache
def _paper_describer(weighting: str) -> Describer:
    return Describer(Descriptors.checked({"weighting": weighting}, "describe"), PAPER_SPECIES)


def describe(
    frame: Frame,
    species: Species | None = None,
    *,
    weighting: Literal["equal", "area"] = "equal",
    threads: int | None = None,
) -> NDArray[np.float32]:
    r"""The 135 descriptors of Hernandes, Marques and Bordin (2021) for each site.

    Let :math:`q_{lm}` be the mean of :math:`Y_{lm}` over a site's Voronoi bonds (level 0), or the
    mean of that over the site and its neighbours, taken once (level 1) or twice (level 2). Then

    .. math:: q_l = \sqrt{\frac{4\pi}{2l + 1} \sum_m |q_{lm}|^2}

    for l = 3 to 12, and, with Wigner's 3j symbol, for l = 4, 6, 8, 10 and 12,

    .. math:: w_l = \sum_{m_1 + m_2 + m_3 = 0}
        \begin{pmatrix} l & l & l \\ m_1 & m_2 & m_3 \end{pmatrix}
        \frac{q_{lm_1} q_{lm_2} q_{lm_3}}{(\sum_m |q_{lm}|^2)^{3/2}}

    The invariants are those of Steinhardt, Nelson and Ronchetti, Phys. Rev. B 28, 784 (1983), and
    the average is that of Lechner and Dellago, J. Chem. Phys. 129, 114707 (2008).

    The columns are q as [channel][level][l], then w likewise. The channels are all bonds, W-W
    bonds and A-A bonds; a channel that is not the site's own, or has no bonds, is 0.

    Args:
        frame: the particles.
        species: the types of "W" and "A". A lone type is W.
        weighting: "area" weighs each bond by its face.
        threads: by default, the cores that the process may use.

    Example:
        >>> vectors = insitu.describe(insitu.Frame.of(ase.build.bulk("Cu").repeat(3)))
        >>> vectors.shape
        (27, 135)
        >>> print(f"q4 = {vectors[0, 1]:.3f}, q6 = {vectors[0, 3]:.3f}")
        q4 = 0.191, q6 = 0.575
    """
    return _paper_describer(weighting).describe(frame, species, threads)
