"""Along isotherms and isobars: changes of phase, hysteresis, and peaks of response functions."""

import math
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from insitu.protocols.majority import MIXED
from insitu.sweep.store import share_column

AXES = {"temperature": "pressure", "pressure": "temperature"}
"""What moves along a cut, and what is then fixed."""

DISCONTINUOUS_JUMP = 2 / 3
"""The share of the sites that must change phase from one point to the next."""

PEAK_ERRORS = 3.0
"""The standard errors by which a peak must stand above the valleys on both sides."""

LEAST_RELIEF = 2.0
"""Short runs understate their errors, so a listed peak must also be this many median slopes."""

BOUNDARY_COLUMNS = (
    *("system", "path", "temperature", "pressure", "along", "below", "above", "jump", "character"),
    *("density_jump", "enthalpy_jump", "s2_jump", "arrested"),
)
PEAK_COLUMNS = (
    *("system", "path", "quantity", "along"),
    *("temperature", "pressure", "value", "density"),
)
HYSTERESIS_COLUMNS = (
    *("system", "along", "fixed", "rising", "falling", "width"),
    *("low_phase", "high_phase", "rising_path", "falling_path"),
)

_TINY = 1e-100
_DRAWS = 400
_OPPOSITES = {"temperature": ("heating", "cooling"), "pressure": ("compression", "decompression")}
_SLOPES = {
    "kappa_t": ("density", "pressure"),
    "alpha_p": ("density", "temperature"),
    "cp": ("enthalpy", "temperature"),
}

Cut = Mapping[str, NDArray]


def cuts(table: pd.DataFrame, along: str) -> Iterator[tuple[str, float, Cut]]:
    """The system, the fixed value and the columns of each cut, ascending `along` it.

    A cut keeps to one path, since the end of another would look like a transition.
    """
    ordered = table.sort_values(along)
    columns = {name: column.to_numpy() for name, column in ordered.items()}
    groups = ordered.groupby(["system", "path", AXES[along]]).indices
    for (system, _, fixed), rows in groups.items():
        yield system, fixed, {name: values[rows] for name, values in columns.items()}


def _changes(cut: Cut, along: str) -> Iterator[tuple[int, int, float]]:
    """The points on both sides of each change of phase, across any mixed ones, and its place."""
    phases, x = cut["phase"], cut[along]
    for first, last in pairwise(np.flatnonzero(phases != MIXED).tolist()):
        if phases[first] != phases[last] and all(phases[first : last + 1]):
            yield first, last, (x[first] + x[last]) / 2


def _character(lead: NDArray, has_crystal: bool) -> str:
    """`lead` is half of the new phase's share less the old one's, from one side to the other."""
    if has_crystal or np.diff(lead).max() >= DISCONTINUOUS_JUMP:  # symmetry changes at once
        return "discontinuous"
    # A mixed point between pure ones may be a box that was caught in the middle of a jump.
    return "unresolved" if lead[-1] - lead[0] >= DISCONTINUOUS_JUMP else "continuous"


def boundaries(branches: pd.DataFrame, crystals: Collection[str]) -> pd.DataFrame:
    rows = []
    for along in AXES:
        for system, fixed, cut in cuts(branches, along):
            for first, last, place in _changes(cut, along):
                below, above = cut["phase"][[first, last]]
                lead = (cut[share_column(above)] - cut[share_column(below)])[first : last + 1] / 2
                row = {"system": system, "path": cut["path"][0], "along": along}
                row |= {along: place, AXES[along]: fixed, "below": below, "above": above}
                row["jump"] = np.diff(lead).max()
                row["character"] = _character(lead, below in crystals or above in crystals)
                row["arrested"] = True in cut["arrested"][[first, last]].tolist()
                for name in ("density", "enthalpy", "s2"):
                    row[f"{name}_jump"] = cut[name][last] - cut[name][first]
                rows.append(row)
    return pd.DataFrame(rows, columns=BOUNDARY_COLUMNS)


def hysteresis(branches: pd.DataFrame, kinds: Mapping[str, str]) -> pd.DataFrame:
    rows: list[dict[str, Any]] = []
    done = branches[branches["status"] == "done"]
    for along, opposites in _OPPOSITES.items():
        rising, falling = (
            {
                path: {(system, fixed): cut for system, fixed, cut in cuts(table, along)}
                for path, table in done.groupby("path")
                if kinds.get(path) == kind
            }
            for kind in opposites
        )
        for up, down in ((up, down) for up in rising for down in falling):
            for system, fixed in sorted(rising[up].keys() & falling[down].keys()):
                where = {"system": system, "along": along, "fixed": fixed}
                where |= {"rising_path": up, "falling_path": down}
                pair = rising[up][system, fixed], falling[down][system, fixed]
                rows += [where | loop for loop in _loops(*pair, along)]
    return pd.DataFrame(rows, columns=HYSTERESIS_COLUMNS)


def _loops(rising: Cut, falling: Cut, along: str) -> Iterator[dict[str, Any]]:
    """For each pair of phases: where each direction first passed from one to the other."""
    ups, downs = (
        [(tuple(cut["phase"][[first, last]]), x) for first, last, x in _changes(cut, along)]
        for cut in (rising, falling)
    )
    first_up, first_down = dict(reversed(ups)), dict(downs)
    for low, high in {**dict(ups), **first_down}:
        up, down = (places.get((low, high), math.nan) for places in (first_up, first_down))
        yield {
            "rising": up,
            "falling": down,
            "width": up - down,
            "low_phase": low,
            "high_phase": high,
        }


class Peak(NamedTuple):
    """A peak's height is `sharpness` times its neighbours' mean, and `relief` times the median."""

    place: float
    value: float
    density: float
    sharpness: float
    relief: float


def _rising(cut: Cut, quantity: str) -> tuple[NDArray, NDArray, NDArray]:
    """The curve whose slope is a response function, and its errors."""
    name, along = _SLOPES[quantity]
    x, y, errors = cut[along], cut[name], cut[f"{name}_error"]
    if name == "density":
        y, errors = np.log(y) * (1 if along == "pressure" else -1), errors / y
    return x, y, errors


def error_of_highest_peak(cut: Cut, quantity: str) -> float:
    """The scatter of its place when the points are drawn again, and within its step of the grid."""
    x, y, errors = _rising(cut, quantity)
    draws = np.random.default_rng(0).normal(y, np.nan_to_num(errors), (_DRAWS, len(y)))
    steps = np.diff(x)
    highest = (np.diff(draws) / steps).argmax(axis=1)
    return float(np.sqrt((x[:-1] + steps / 2)[highest].var() + np.mean(steps[highest] ** 2) / 12))


def slope_peaks(cut: Cut, quantity: str) -> list[Peak]:
    """The peaks of a response function, taken as a slope between neighbouring points.

    Slopes hold the jumps at first-order boundaries, which fluctuations within one phase cannot
    show, and they are known from runs that are too short for a variance.
    """
    from scipy.signal import find_peaks

    x, y, errors = _rising(cut, quantity)
    middles, slopes = (x[1:] + x[:-1]) / 2, np.diff(y) / np.diff(x)
    slope_errors = np.hypot(errors[1:], errors[:-1]) / np.diff(x)
    heights = abs(slopes) if quantity == "alpha_p" else slopes  # water-like liquids have α_P < 0
    peaks = []
    for index in (
        find_peaks(heights, prominence=PEAK_ERRORS * slope_errors)[0] if len(x) > 3 else ()
    ):
        near = slice(index - 1, index + 2)
        curvature, tilt, _ = np.polyfit(middles[near] - middles[index], heights[near], 2)
        vertex = middles[index] - (tilt / (2 * curvature) if curvature < 0 else 0)
        sharpness = heights[index] / max(heights[[index - 1, index + 1]].mean(), _TINY)
        place = float(np.clip(vertex, x[index], x[index + 1]))
        relief = heights[index] / max(np.median(abs(heights)), _TINY)
        density = np.interp(place, x, cut["density"])
        peaks.append(Peak(place, slopes[index], density, sharpness, relief))
    return peaks


def peaks(branches: pd.DataFrame) -> pd.DataFrame:
    rows = [
        {"system": system, "path": cut["path"][0], "quantity": quantity, "along": along}
        | {along: peak.place, AXES[along]: fixed, "value": peak.value, "density": peak.density}
        for quantity, (_, along) in _SLOPES.items()
        for system, fixed, cut in cuts(branches[branches["status"] == "done"], along)
        for peak in slope_peaks(cut, quantity)
        if peak.relief >= LEAST_RELIEF
    ]
    return pd.DataFrame(rows, columns=PEAK_COLUMNS)
