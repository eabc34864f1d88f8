"""The thermodynamic phase diagram. It is given `MEASURED`, and so nothing from the network."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from insitu.diagrams.cuts import cuts, error_of_highest_peak, slope_peaks
from insitu.systems import phase_rules

MEASURED = (
    *("system", "path", "temperature", "pressure", "density", "density_error", "enthalpy"),
    *("mobility", "bragg", "contacts", "sites", "time"),
)
CRYSTAL, GLASS, LIQUID = "crystal", "glass", "liquid"

LEAST_BRAGG = 0.1
NOISE_BRAGG = 25
"""A crystal's S(k) / N is above the first, and its S(k) above the second, which is about the
most that chance gives among the wave vectors of one frozen, disordered configuration."""

LEAST_REDUCED_DIFFUSION = 0.003
"""Of D ρ^(1/3) / sqrt(kT / m): a tenth of what simple liquids have when they freeze."""

LEAST_SQUARED_TRAVEL = 0.2
"""In squared spacings, over half a run. It takes the place of that where the mass is not known."""

_FEWEST_FOR_A_TREND = 4


def states_of(runs: pd.DataFrame, custom: Collection[str]) -> pd.Series:
    """Crystal, glass or liquid, or "" for a run that has not been measured."""
    density, diffusion = runs["density"], runs["mobility"]
    is_arrested = np.where(
        runs["system"].isin(custom),
        6 * diffusion * (runs["time"] / 2) * density ** (2 / 3) < LEAST_SQUARED_TRAVEL,
        diffusion * np.cbrt(density) / np.sqrt(runs["temperature"]) < LEAST_REDUCED_DIFFUSION,
    )
    is_crystal = runs["bragg"] > np.maximum(LEAST_BRAGG, NOISE_BRAGG / runs["sites"])
    conditions = [is_crystal, is_arrested, diffusion.notna()]
    return pd.Series(np.select(conditions, [CRYSTAL, GLASS, LIQUID], ""), runs.index, str)


def liquid_states(runs: pd.DataFrame, states: pd.Series, axis: str) -> pd.DataFrame:
    """The density of the liquid at each point of each path, over the replicas that are liquid.

    Where the density is set, and not the pressure, there are none.
    """
    groups = runs[(states == LIQUID) & (axis == "pressure")].groupby(
        ["system", "path", "temperature", "pressure"]
    )
    table = groups[["density", "density_error"]].mean()
    table["density_error"] /= np.sqrt(groups.size())
    return table.reset_index()


def compressibility_maxima(liquids: pd.DataFrame) -> pd.DataFrame:
    """For each isotherm of the liquid, its highest peak of κ_T: a jump, or the Widom line."""
    rows = []
    for system, temperature, cut in cuts(liquids, "pressure"):
        if found := slope_peaks(cut, "kappa_t"):
            peak = max(found, key=lambda peak: peak.value)
            error = error_of_highest_peak(cut, "kappa_t")
            row = peak.place, error, peak.density, peak.value, peak.sharpness
            rows.append((system, temperature, *row, len(cut["pressure"])))
    columns = ["system", "temperature", "pressure", "pressure_error", "density", "kappa_t"]
    columns += ["sharpness", "points"]
    table = pd.DataFrame(rows, columns=columns).sort_values("points", kind="stable")
    fullest = table.drop_duplicates(["system", "temperature"], keep="last").drop(columns="points")
    return fullest.sort_values(["system", "temperature"], ignore_index=True)


def phases_of(runs: pd.DataFrame, custom: Collection[str], axis: str) -> pd.Series:
    """Name the states of built-in systems. Other systems stay crystal, glass or liquid."""
    from scipy.stats import theilslopes

    runs = runs[list(MEASURED)]
    states = states_of(runs, custom)
    is_dense = runs["contacts"] >= phase_rules.DENSE_CONTACTS
    is_dense_liquid = is_dense.copy()  # g(r) has to decide where no isotherm has a peak
    liquids = liquid_states(runs, states, axis)
    for system, maxima in compressibility_maxima(liquids).groupby("system"):
        own = runs[runs["system"] == system]
        dividing = maxima["density"].median()
        if len(maxima) >= _FEWEST_FOR_A_TREND:
            line = theilslopes(maxima["density"], maxima["temperature"], method="joint")
            held = own["temperature"].clip(*maxima["temperature"].agg(["min", "max"]))
            dividing = line.intercept + line.slope * held
        is_dense_liquid[own.index] = own["density"] > dividing
    is_dense = is_dense_liquid.where(states == LIQUID, is_dense)
    forms = (phase_rules.NAMES.get(state, ("", "")) for state in states)
    names = [pair[dense] for pair, dense in zip(forms, is_dense.tolist(), strict=True)]
    return states.where(runs["system"].isin(custom), names)
