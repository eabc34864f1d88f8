"""One frame, divided into domains: melt, vapour, lattices that we know, and other crystals."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from insitu.frame import Frame
from insitu.phases.classifier import Classifier
from insitu.structure.neighbours import voronoi

LIQUID, VAPOUR, FOREIGN = "liquid", "vapour", ""
NO_DOMAIN = -1
ORDER_COLUMNS = slice(30)  # q_3 to q_12, plain and after each averaging

# Stacking faults turn one of a family into the other, without making a new phase.
FAMILIES = (("fcc", "hcp"), ("diamond", "hex_diamond"), ("bcc",), ("sc",))

_FEWEST_SITES = 25  # in a domain's core
_PURE = 0.9  # share of a site's surroundings
_LEAST_KNOWN_SHARE = 0.1  # of the crystalline sites: less is chance, in a foreign crystal
_WIDTH = 0.08  # of one crystal in the space of averaged q_l
_MOST_CRYSTALS = 6  # in one frame
_VAPOUR_VOLUME = 6.0  # in volumes of the condensed sites
_GAS_SPREAD = 0.3  # of log volumes: 0.42 in an ideal gas, and under 0.2 in a liquid

shipped = cache(Classifier.load)


class Domain(NamedTuple):
    """Sites of one frame that have one structure.

    Attributes:
        name: a known lattice, LIQUID, VAPOUR or FOREIGN.
        core: the rows that have only this structure round them, the deepest first.
        rows: the core and its rim.
        host: the name to fall back on, if nothing shows that `name` is a phase of its own.
    """

    name: str
    core: NDArray[np.intp]
    rows: NDArray[np.intp]
    spacing: float
    host: str | None = None


def sites_alone(frame: Frame, positions: NDArray | None = None) -> Frame:
    """A frame without types: phases are told by where the sites are."""
    places = frame.positions if positions is None else positions
    return Frame(places, frame.box, periodic=frame.periodic, ids=frame.ids)


def describe(frame: Frame, threads: int | None) -> NDArray[np.float32]:
    """The descriptors of "crystals", which see neither units nor density."""
    return shipped("crystals").model.describer.describe(frame, threads=threads)


def solid_sites(frame: Frame, threads: int | None) -> NDArray[np.bool_]:
    return shipped("order").classify(frame, threads=threads).codes == 0


class _Shells:
    """Means over neighbours."""

    def __init__(self, frame: Frame, threads: int | None) -> None:
        bonds = voronoi(frame, threads=threads)
        self.volumes = bonds.volumes
        lengths = np.linalg.norm(bonds.vectors, axis=1)
        first, second = bonds.pairs[lengths < 1.7 * np.median(lengths)].T
        everyone = np.arange(len(frame))
        first, second = np.append(first, everyone), np.append(second, everyone)
        weights = (1 / np.bincount(first)).astype(np.float32)[first]
        self._matrix = csr_array((weights, (first, second)))

    def mean(self, values: NDArray, shells: int) -> NDArray[np.float32]:
        values = values.astype(np.float32)
        for _ in range(shells):
            values = self._matrix @ values
        return values


def domains(
    frame: Frame, vectors: NDArray, is_counted: NDArray[np.bool_], threads: int | None
) -> list[Domain]:
    """Divide a frame of one type. Sites in no domain are defects, or parts of something small."""
    shells, is_solid = _Shells(frame, threads), solid_sites(frame, threads)
    labels = shipped("crystals").classify(frame, threads=threads).labels
    volumes = shells.volumes
    is_condensed = volumes < _VAPOUR_VOLUME * np.quantile(volumes, 0.1, method="lower")
    is_inner = is_counted & is_condensed
    solidity = shells.mean(is_solid, 2)
    is_deep = is_inner & (solidity > _PURE)
    found: list[tuple[str, NDArray[np.bool_], NDArray[np.bool_], str | None]] = []

    is_foreign = is_deep.copy()
    for family in FAMILIES:
        is_core = is_deep & (shells.mean(np.isin(labels, family), 2) > _PURE)
        if is_core.sum() >= max(_FEWEST_SITES, _LEAST_KNOWN_SHARE * is_deep.sum()):
            is_foreign &= shells.mean(is_core, 2) == 0
            main = max(family, key=lambda name: np.sum(labels[is_core] == name))
            for name in family:
                is_own = labels == name
                is_bulk = np.sum(is_core & (shells.mean(is_own, 2) > _PURE)) >= _FEWEST_SITES
                found.append(
                    (name, is_core & is_own, is_own, None if is_bulk or name == main else main)
                )
    if is_foreign.sum() >= _FEWEST_SITES:
        is_rim = is_solid & ~np.isin(labels, [name for name, *_ in found])
        found += [(FOREIGN, core, is_rim, None) for core in _crystals(is_foreign, vectors, shells)]

    is_fluid = is_counted & (solidity < 1 - _PURE)
    if is_condensed.mean() > 0.95 and np.log(volumes[is_condensed]).std() > _GAS_SPREAD:
        found.append((VAPOUR, is_fluid, ~is_solid, LIQUID))
    else:
        denseness = shells.mean(is_condensed, 1)
        found.append((LIQUID, is_fluid & (denseness > _PURE), ~is_solid, None))
        found.append((VAPOUR, is_fluid & (denseness == 0), ~is_condensed, None))
    found = [each for each in found if each[1].sum() >= (1 if each[3] else _FEWEST_SITES)]
    if not found:
        return []

    # A site outside the cores joins the nearest that it could belong to, or else the nearest.
    cores = np.column_stack([is_core for _, is_core, _, _ in found])
    nearness = shells.mean(cores, 3)
    pull = np.where(np.column_stack([rim for _, _, rim, _ in found]), nearness, 1e-6 * nearness)
    owner = np.where(is_counted & pull.any(axis=1), (pull + 2 * cores).argmax(axis=1), NO_DOMAIN)
    result = []
    for number, (name, is_core, _, host) in enumerate(found):
        core = np.flatnonzero(is_core)
        core = core[np.argsort(-shells.mean(nearness[:, number], 4)[core], kind="stable")]
        spacing = float(np.cbrt(volumes[core].mean()))
        result.append(Domain(name, core, np.flatnonzero(owner == number), spacing, host))
    return result


def _crystals(is_foreign: NDArray[np.bool_], vectors: NDArray, shells: _Shells) -> list[NDArray]:
    """The cores of the foreign crystals. Kinds of site that interleave are parts of one."""
    order = shells.mean(vectors[:, ORDER_COLUMNS] * is_foreign[:, None], 3)
    order = order[is_foreign] / shells.mean(is_foreign, 3)[is_foreign, None]
    rows = np.flatnonzero(is_foreign)
    cores = [np.isin(np.arange(len(vectors)), rows[members]) for members in _modes(order)]
    cores = [core for core in cores if np.sum(shells.mean(core, 3) > _PURE) >= _FEWEST_SITES]
    return cores if len(cores) > 1 else [is_foreign]


def _modes(points: NDArray) -> list[NDArray[np.intp]]:
    """Take the densest clump of points away, again and again."""
    free = np.arange(len(points))
    clumps: list[NDArray[np.intp]] = []
    while len(free) >= _FEWEST_SITES and len(clumps) < _MOST_CRYSTALS:
        some = points[free[:: len(free) // 500 + 1]]
        is_near = cdist(some, some) < _WIDTH / 2
        centre = some[is_near[is_near.sum(axis=1).argmax()]].mean(axis=0)
        distances = np.linalg.norm(points[free] - centre, axis=1)
        if np.sum(distances < _WIDTH) < _FEWEST_SITES:
            break
        clumps.append(free[distances < _WIDTH])
        free = free[distances > 1.5 * _WIDTH]
    return clumps
