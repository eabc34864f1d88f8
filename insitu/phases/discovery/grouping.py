"""From domains to phases: which of them are one structure, at other temperatures and densities."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial.distance import cdist

from insitu.frame import Frame
from insitu.phases.discovery.domains import (
    FOREIGN,
    LIQUID,
    ORDER_COLUMNS,
    VAPOUR,
    Domain,
    describe,
    domains,
    shipped,
    sites_alone,
    solid_sites,
)
from insitu.phases.discovery.lattice import BALL_RADIUS, UnitCell, unit_cell
from insitu.phases.discovery.pieces import Ball, ball_round

FEWEST_SITES = 150  # of a phase, in all frames together

_SHAKES = (0.03, 0.06, 0.09, 0.12)  # along each axis, in spacings
_KEPT_SITES = (60, 1500)  # of a domain: the fewer, the more states there are
_ALL_KEPT_SITES = 200_000
_KEPT_BALLS = 40  # of a structure
_KEPT_DOMAINS = 8  # of a variety
_COMPARED = 9  # varieties of a group
_CELL_TRIALS = 3
# Distances between mean q_l, after the colder of two crystals is shaken to match the other.
_SAME_STATE = 0.04
_ALIKE = 0.05
_NEAR = 0.15
_FAR = 0.3  # as far as strain takes a crystal with a small cell
_SMALL_CELL = 4  # sites
_LAST_TRICLINIC, _LAST_MONOCLINIC = 2, 15


@dataclass
class Variety:
    """One structure as one state has it.

    Attributes:
        track: its mean q_l, as it is and as it is shaken ever harder.
        vectors: descriptors of some sites, from each of some frames, in order along one axis.
        shaken: descriptors of the shaken sites, which stand for hotter states.
        share: the most of a frame that it filled.
        csw_label: what "csw" calls most of its sites.
    """

    state: int
    name: str
    host: str | None
    track: list[NDArray]
    cell: UnitCell | None = None
    csw_label: str = ""
    sites: int = 0
    share: float = 0.0
    vectors: list[NDArray] = field(default_factory=list)
    shaken: list[NDArray] = field(default_factory=list)
    balls: list[Ball] = field(default_factory=list)

    @property
    def is_crystal(self) -> bool:
        return self.name not in (LIQUID, VAPOUR)


class Collector:
    """Collects the varieties of frames, and of each no more sites than training needs."""

    def __init__(self, states: int, threads: int | None) -> None:
        self._kept = int(np.clip(_ALL_KEPT_SITES // states, *_KEPT_SITES))
        self._portrayed: Counter[object] = Counter()
        self.varieties: list[Variety] = []
        self._threads, self._random = threads, np.random.default_rng(0)

    def add(self, state: int, frame: Frame, is_counted: NDArray[np.bool_]) -> None:
        bare = sites_alone(frame)
        vectors = describe(bare, self._threads)
        for domain in domains(bare, vectors, is_counted, self._threads):
            order = vectors[domain.core, ORDER_COLUMNS].mean(axis=0)
            variety = self._seen(state, domain, order)
            if variety is None:
                self.varieties.append(variety := Variety(state, domain.name, domain.host, [order]))
                if variety.is_crystal:
                    self._shake(variety, bare, domain)
                    labels = shipped("csw").classify(bare, threads=self._threads).labels
                    variety.csw_label = Counter(labels[domain.core].tolist()).most_common(1)[0][0]
            variety.sites += len(domain.rows)
            variety.share = max(variety.share, len(domain.rows) / is_counted.sum())
            if len(variety.vectors) < _KEPT_DOMAINS:
                rows = self._random.permutation(domain.rows)[: self._kept]
                variety.vectors.append(vectors[rows[np.argsort(frame.positions[rows, 0])]])
                self._look_closely(variety, frame, domain)

    def _seen(self, state: int, domain: Domain, order: NDArray) -> Variety | None:
        kind = state, domain.name, domain.host
        kin = (v for v in self.varieties if (v.state, v.name, v.host) == kind)
        return next((v for v in kin if np.linalg.norm(v.track[0] - order) < _SAME_STATE), None)

    def _shake(self, variety: Variety, frame: Frame, domain: Domain) -> None:
        """Follow a crystal as noise stands in for heat, for as long as it stays a crystal."""
        rows = self._random.permutation(domain.core)[: self._kept // 3]
        for amplitude in _SHAKES:
            hot = sites_alone(
                frame, self._random.normal(frame.positions, amplitude * domain.spacing)
            )
            if solid_sites(hot, self._threads)[domain.core].mean() < 0.99:
                break
            vectors = describe(hot, self._threads)
            variety.track.append(vectors[domain.core, ORDER_COLUMNS].mean(axis=0))
            variety.shaken.append(vectors[rows])
        del variety.shaken[-1:]  # the last is on the brink

    def _look_closely(self, variety: Variety, frame: Frame, domain: Domain) -> None:
        """Find the cell, and keep a piece for the page."""
        if variety.host or not np.isfinite(domain.spacing):
            return
        if variety.name and self._portrayed[variety.name] >= _KEPT_BALLS:
            return
        is_own = np.zeros(len(frame), bool)
        is_own[domain.rows] = True
        centres = domain.core[np.linspace(0, len(domain.core) // 2, _CELL_TRIALS, dtype=int)]
        balls = [ball_round(frame, c, is_own, domain.spacing, BALL_RADIUS) for c in centres]
        if variety.is_crystal and not variety.cell and len(variety.vectors) <= 2:
            variety.cell = next(filter(None, map(unit_cell, balls)), None)
        structure = variety.name or (variety.cell and variety.cell.pearson)
        self._portrayed[structure] += 1
        if self._portrayed[structure] <= _KEPT_BALLS:
            variety.balls.append(balls[0])


def distance(one: Variety, other: Variety) -> float:
    """How near either comes to the other when it is shaken."""

    def path(track: list[NDArray]) -> NDArray:
        return np.vstack(
            [track[0], *np.linspace(track[:-1], track[1:], 6).reshape(-1, len(track[0]))]
        )

    pairs = (one, other), (other, one)
    return min(float(cdist(path(cold.track), hot.track[:1]).min()) for cold, hot in pairs)


def _known_name(cell: UnitCell) -> str:
    frame = Frame(np.array(cell.fractions) @ cell.vectors, cell.vectors)
    crystals = shipped("crystals")
    populations = crystals.classify(frame, threads=1).populations
    return next((name for name in crystals.crystals if populations[name] == 1), FOREIGN)


def _are_one(one: Variety, other: Variety) -> bool:
    """Whether two foreign crystals that have cells are one phase."""
    assert one.cell and other.cell
    if one.cell.primitive_sites != other.cell.primitive_sites:
        return one.cell.rough_sites == other.cell.rough_sites and distance(one, other) < _ALIKE
    is_soft = one.cell.number == other.cell.number and one.cell.primitive_sites <= _SMALL_CELL
    return distance(one, other) < (_FAR if is_soft else _NEAR)


def _is_skewed(variety: Variety) -> bool:
    """A simple crystal that grew askew in its box has hardly any symmetry left."""
    cell = variety.cell
    return bool(cell and cell.number <= _LAST_MONOCLINIC and cell.primitive_sites <= _SMALL_CELL)


def _settle_names(varieties: Sequence[Variety]) -> None:
    for variety in varieties:
        if variety.cell and variety.cell.number <= _LAST_TRICLINIC and variety.share < 0.5:
            variety.cell = None  # more likely a defect than a crystal
        if variety.name == FOREIGN and variety.cell:
            variety.name = _known_name(variety.cell)
    support: Counter[str] = Counter()
    for variety in varieties:
        support[variety.name] += variety.sites * (variety.host is None)
    for variety in varieties:
        if variety.host and support[variety.name] < FEWEST_SITES:
            variety.name = variety.host


def phases_of(varieties: Sequence[Variety]) -> list[list[Variety]]:
    """Group the varieties, the commonest crystal first. Those of no phase are left out."""
    _settle_names(varieties)
    names = dict.fromkeys(variety.name for variety in varieties if variety.name)
    groups = [[variety for variety in varieties if variety.name == name] for name in names]
    known = [group for group in groups if group[0].is_crystal]

    celled = [v for v in varieties if v.name == FOREIGN and v.cell]
    sets = DisjointSet(range(len(celled)))
    for (i, one), (j, other) in combinations(enumerate(celled), 2):
        is_bridge = _is_skewed(one) != _is_skewed(other)  # it could join two different crystals
        if not (is_bridge or sets.connected(i, j)) and _are_one(one, other):
            sets.merge(i, j)
    foreign = [[celled[i] for i in sorted(subset)] for subset in sets.subsets()]
    for members in sorted(foreign, key=lambda members: _is_skewed(members[0])):
        group = _nearest(members, known, _NEAR if _is_skewed(members[0]) else _ALIKE)
        if _is_skewed(members[0]):
            group = _nearest(members, [*filter(None, [group]), *groups[len(names) :]], _FAR)
        if group is None:
            groups.append(group := [])
        group += members

    # What has no cell is a damaged piece of a crystal that has, or else must fill most of a frame.
    rest = [v for v in varieties if v.name == FOREIGN and not v.cell]
    for variety in sorted(rest, key=lambda v: -v.share):
        crystals, is_main = [group for group in groups if group[0].is_crystal], variety.share > 0.5
        if (group := _nearest([variety], crystals, _FAR if is_main else _NEAR)) is not None:
            group.append(variety)
        elif is_main:
            groups.append([variety])
    groups = [group for group in groups if sum(v.sites for v in group) >= FEWEST_SITES]
    return sorted(groups, key=lambda g: (not g[0].is_crystal, -sum(v.sites for v in g)))


def _nearest(
    members: list[Variety], groups: list[list[Variety]], limit: float
) -> list[Variety] | None:
    """The group that most of some varieties are near: one that is caught changing is no guide."""
    members = sorted(members, key=lambda variety: -variety.sites)[:_COMPARED]
    gaps = [
        np.median([min(distance(one, other) for other in group) for one in members])
        for group in groups
    ]
    return groups[int(np.argmin(gaps))] if gaps and min(gaps) < limit else None
