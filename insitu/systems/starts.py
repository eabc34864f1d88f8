"""Starting configurations: a melt or a crystal, with the alcohols placed at random."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeInt, PositiveFloat

from insitu.errors import InputError, listing
from insitu.frame import Frame
from insitu.settings import Settings
from insitu.systems.configuration import Configuration, unit_vectors
from insitu.systems.lattices import block, scaled, unit_cell
from insitu.systems.model import System
from insitu.systems.overlaps import periodic_tree, without_overlaps

# Within about 1% of crystals grown from the melt: see simulations/csw/measure_phase_ii.py.
CHAIN_SPACING = 1.843
CHAIN_BOND = 1.041
_BCC_DENSITY = 0.19

CRYSTALS = {
    "I": scaled(unit_cell("bcc"), np.cbrt(2 / _BCC_DENSITY / unit_cell("bcc").volume)),
    # Straight chains along z in a hexagonal array, with neighbouring chains level.
    "II": scaled(
        Frame([[0.0, 0.0, 0.0], [0.5, 0.5, 0.0]], [1, 1, 1]),
        [CHAIN_SPACING, np.sqrt(3) * CHAIN_SPACING, CHAIN_BOND],
    ),
}
STARTS = ("melt", *CRYSTALS)

_MELT_DENSITY = 0.22
# In mean distances. It keeps sites off each other's shoulders, whose energy would heat the melt.
_MELT_SPACING = 0.88
_CRYSTAL_SPACING = 0.95  # below the bond of a chain in II, so that chains stay as they are
_EXPANSION = 1.03
_TRIAL_AXES = 24


class _Request(Settings):
    seed: NonNegativeInt
    density: PositiveFloat | None = None


def starting_configuration(
    system: System, start: str, seed: int, density: float | None = None
) -> Configuration:
    """Place the molecules of a system so that no beads overlap.

    Args:
        system: a crystal takes the count nearest to `system.molecules` that fills a roughly
            cubic box with whole cells.
        start: "melt", or the crystal "I" or "II".
        seed: for the melt's positions, and the alcohols' places and directions.
        density: molecules per volume. By default that of the start, lowered if the tails need room.

    Example:
        >>> starting_configuration(System(molecules=432), "I", seed=1).frame()
    """
    name = {name.lower(): name for name in STARTS}.get(str(start).lower())
    if name is None:
        raise InputError(f"unknown start {start!r}; choose from {listing(STARTS)}")
    request = _Request.checked({"seed": seed, "density": density})
    rng = np.random.default_rng(request.seed)
    if name == "melt":
        box = np.full(3, np.cbrt(system.molecules / _MELT_DENSITY))
        sites = rng.uniform(-box / 2, box / 2, (system.molecules, 3))
    else:
        crystal = block(CRYSTALS[name], system.molecules)
        sites, box = crystal.positions, crystal.box.diagonal().copy()
    placed = _place_alcohols(system, sites, box, rng)
    if request.density is None:
        return _expanded_until_clear(placed, is_melt=name == "melt")
    squeezed = _scaled(placed, np.cbrt(placed.density / request.density))
    cleared = _cleared(squeezed, is_melt=name == "melt")
    if cleared is None:
        raise InputError(f"the molecules overlap at density {density}; lower it, or leave it out")
    return cleared


def with_alcohols(system: System, host: Configuration, seed: int) -> Configuration:
    """Return `system` on the sites of `host`, such as a crystal grown in pure water.

    Example:
        >>> host = starting_configuration(System(), "II", seed=1)
        >>> with_alcohols(System(alcohol="methanol", fraction=0.1), host, seed=1)
    """
    rng = np.random.default_rng(_Request.checked({"seed": seed}).seed)
    placed = _place_alcohols(system, host.positions, host.box, rng)
    return _expanded_until_clear(placed, is_melt=False)


def _place_alcohols(
    system: System, sites: NDArray[np.float64], box: NDArray[np.float64], rng: np.random.Generator
) -> Configuration:
    """Turn random sites into alcohols, each pointing along the roomiest of some random axes."""
    alcohols = rng.permutation(len(sites)) < round(system.fraction * len(sites))
    axes = np.tile([1.0, 0.0, 0.0], (len(sites), 1))
    if alcohols.any():
        trials = unit_vectors(rng.normal(size=(alcohols.sum(), _TRIAL_AXES, 3)))
        tails = sites[alcohols, None, None] + system.bead_offsets[1:, None] * trials[:, :, None]
        distances, nearest = periodic_tree(sites, box).query(tails, k=2)
        distances[nearest == np.flatnonzero(alcohols)[:, None, None, None]] = np.inf
        roomiest = distances.min(axis=(2, 3)).argmax(axis=1)
        axes[alcohols] = trials[np.arange(len(trials)), roomiest]
    return Configuration(system, box, sites, axes, alcohols)


def _scaled(configuration: Configuration, factor: float) -> Configuration:
    box, positions = factor * configuration.box, factor * configuration.positions
    return replace(configuration, box=box, positions=positions)


def _cleared(configuration: Configuration, *, is_melt: bool) -> Configuration | None:
    if not is_melt:
        return without_overlaps(configuration, _CRYSTAL_SPACING)
    spacing = _MELT_SPACING / np.cbrt(max(configuration.density, _MELT_DENSITY))
    return without_overlaps(configuration, max(spacing, 1.0))


def _expanded_until_clear(configuration: Configuration, *, is_melt: bool) -> Configuration:
    while (cleared := _cleared(configuration, is_melt=is_melt)) is None:
        configuration = _scaled(configuration, _EXPANSION)
    return cleared
