"""Coexistence lines and triple points: where free energies cross."""

from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import pandas as pd

from insitu.diagrams.equilibrium.energies import DECISIVE, FreeEnergies
from insitu.diagrams.equilibrium.surface import Array
from insitu.diagrams.equilibrium.survival import MELT, Fate

_PLACE = ("temperature", "temperature_error", "pressure", "pressure_error")
LINE_COLUMNS = (
    *("system", "phase", "other", "piece", *_PLACE),
    *("enthalpy_jump", "volume_jump", "stability"),
)
TRIPLE_COLUMNS = ("system", "phase", "other", "third", *_PLACE, "stability")

_MESH = 60  # lines across each axis, at least
_NEWTON_STEPS = 3


def mesh_of(energies: FreeEnergies) -> Array:
    """The states of a fine grid that has the sweep's own among them."""
    axes = []
    for axis in energies.survival.axes:
        step = np.ptp(axis) / _MESH
        parts = (np.linspace(a, b, int((b - a) / step) + 1, False) for a, b in pairwise(axis))
        axes.append(np.concatenate([*parts, axis[-1:]]))
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)


def _crossings(gaps: Array, mesh: Array) -> tuple[Array, Array]:
    """The zeros along the first axis, in order along their lines, and the line that each is on."""
    row, column = np.nonzero(np.isfinite(np.diff(gaps, axis=0)) & np.diff(gaps > 0, axis=0))
    rising = gaps[row, column] <= 0
    order = np.lexsort([row, column, rising])
    row, column, rising = row[order], column[order], rising[order]
    share = (gaps[row, column] / (gaps[row, column] - gaps[row + 1, column]))[:, None]
    states = mesh[row, column] + share * (mesh[row + 1, column] - mesh[row, column])
    is_new = (np.diff(column, prepend=-2) != 1) | np.diff(rising, prepend=False)
    return states, np.cumsum(is_new) - 1


def lines(energies: FreeEnergies) -> pd.DataFrame:
    """`phase` is a crystal, and `other` the melt or a later crystal."""
    mesh, tables = mesh_of(energies), []
    levels = energies.levels(mesh.reshape(-1, 2))[0].reshape(-1, *mesh.shape[:2])
    levels[np.isinf(levels)] = np.nan
    for names in combinations([*energies.anchored, MELT], 2):
        pair = [*map(energies.phases.index, names)]
        gaps = levels[pair[0]] - levels[pair[1]]
        # A melting line has one temperature at each pressure. Others may lie either way.
        ways = [_crossings(gaps, mesh), _crossings(gaps.T, mesh.swapaxes(0, 1))]
        states, pieces = ways[0] if MELT in names else max(ways, key=lambda way: len(way[1]))
        if not len(states) or not _differ(energies, pair, gaps, mesh):
            continue
        at = np.tile(pair, (len(states), 1)), states
        slopes, kt = energies.slopes(*at), energies.units.boltzmann * states[:, 0]
        errors = energies.errors(*at)[:, None] / abs(slopes).clip(1e-100)
        columns: dict[str, Any] = {"phase": names[0], "other": names[1], "piece": pieces}
        columns |= zip(
            _PLACE, (states[:, 0], errors[:, 0], states[:, 1], errors[:, 1]), strict=True
        )
        columns["enthalpy_jump"] = slopes[:, 0] * kt * states[:, 0]
        columns["volume_jump"] = -slopes[:, 1] * kt / energies.units.pressure_volume
        tables.append(pd.DataFrame(columns | {"stability": energies.stability(names, states)}))
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    return table.assign(system=energies.survival.comparison.system).reindex(columns=LINE_COLUMNS)


def _differ(energies: FreeEnergies, pair: list[int], gaps: Array, mesh: Array) -> bool:
    """Two crystals have a line only if each is surely the lower somewhere. Else it may be noise."""
    ends = [np.nanargmin(gaps), np.nanargmax(gaps)]
    errors = energies.errors(np.array([pair, pair]), mesh.reshape(-1, 2)[ends])
    is_sure = (abs(gaps.ravel()[ends]) > DECISIVE * errors).all()
    return 0 in pair or bool(is_sure and not energies.alike[*pair])


def triple_points(energies: FreeEnergies, coexistence: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Where a third phase crosses a line between two crystals."""
    order = [*energies.anchored, MELT]
    solid = coexistence[coexistence["other"] != MELT]
    for (phase, other, _), line in solid.groupby(["phase", "other", "piece"]):
        states = line[["temperature", "pressure"]].to_numpy(float)
        for third in order[order.index(other) + 1 :]:
            names = phase, other, third
            a, b, c = map(energies.phases.index, names)
            pairs = np.array([[a, b], [a, c]])
            gaps = energies.gaps(np.tile(pairs[1], (len(states), 1)), states)
            for state in states[:-1][np.diff(gaps > 0)]:
                for _ in range(_NEWTON_STEPS):
                    at = pairs, np.array([state, state])
                    inverse = np.linalg.pinv(energies.slopes(*at), rcond=0)
                    state = state - inverse @ energies.gaps(*at)
                if all(energies.survival.around(one, state[None]) == Fate.HOLDS for one in names):
                    errors = np.sqrt((inverse @ energies.covariance(*at) @ inverse.T).diagonal())
                    values = *names, state[0], errors[0], state[1], errors[1]
                    stability = str(energies.stability(names, state[None])[0])
                    system = energies.survival.comparison.system
                    yield dict(zip(TRIPLE_COLUMNS, (system, *values, stability), strict=True))
