"""`FreeEnergies`: the phases of one system, tied together by melting points."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations, compress, permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu.diagrams.equilibrium.surface import Array, Surface, bordered
from insitu.diagrams.equilibrium.survival import MELT, Fate, Survival
from insitu.sweep.anchors import Anchor
from insitu.systems.forcefield import UNITS

DECISIVE = 2.0
"""The standard errors by which a phase must lie below another to be called the stable one."""

DISTINCT = 3.0
"""The standard errors by which two crystals must differ somewhere, to be told apart anywhere.

The free energies of polytypes run side by side, so one chance error would decide a whole field.
"""

DISAGREEMENT = 3.0
"""The standard errors by which one melting point may miss the line through the others."""

_FEWEST_RUNS, _FEWEST_TEMPERATURES = 3, 2
_CHUNK = 256  # states at a time
_NUDGE = 1e-4

Pairs = NDArray[np.int_]
"""For each state, the indices of two phases. It stands for G / kT of the first less the second."""


class FreeEnergies:
    """States are rows of temperature and pressure.

    Attributes:
        anchored: the crystals whose free energy is known beside the melt's.
        withheld: why each other phase's is not.
        checks: a row for each melting point, with what the others predict for it.
    """

    def __init__(self, survival: Survival, anchors: Sequence[Anchor], units: str) -> None:
        self.survival, self.phases = survival, survival.phases
        self.units = UNITS[units]
        self.withheld: dict[str, str] = {}
        self.checks: list[dict[str, Any]] = []
        self._surfaces: dict[int, Surface] = {}
        holders = survival.holders(survival.runs)
        for index, phase in enumerate(self.phases):
            runs = survival.runs[holders == phase]
            known = runs.dropna(subset=["enthalpy", "enthalpy_error", "density_error"])
            if (
                len(known) >= _FEWEST_RUNS
                and known["temperature"].nunique() >= _FEWEST_TEMPERATURES
            ):
                self._surfaces[index] = Surface(known, self.units)
            elif len(known) < len(runs):
                self.withheld[phase] = "its enthalpy is not known: shift the pair potential"
            else:
                self.withheld[phase] = f"it lasted in {len(runs)} runs, too few: add temperatures"
        sound = [
            anchor
            for crystal in self.phases[1:]
            for anchor in self._checked(crystal, [one for one in anchors if one.crystal == crystal])
        ]
        self.anchored = [*dict.fromkeys(anchor.crystal for anchor in sound)]
        if sound:
            self._tie(sound)

    def _checked(self, crystal: str, anchors: Sequence[Anchor]) -> list[Anchor]:
        """The melting points to build on, which are none if they contradict each other."""
        flaws = {anchor.pressure: self._flaw(anchor) for anchor in anchors}
        sound = [anchor for anchor in anchors if not flaws[anchor.pressure]]
        for anchor in anchors:
            found, flaw = anchor.temperature, flaws[anchor.pressure]
            row = {"crystal": crystal, "pressure": anchor.pressure, "note": flaw or ""}
            row |= {"temperature": found.value, "temperature_error": found.error}
            if not flaw and (others := [one for one in sound if one is not anchor]):
                self._tie(others)
                at = self._places([anchor])
                rise, miss = self.slopes(*at)[0, 0], self.gaps(*at)[0]
                value, error = found.value - miss / rise, self.errors(*at)[0] / rise
                row |= {"predicted": value, "predicted_error": error}
                if abs(value - found.value) > DISAGREEMENT * np.hypot(error, found.error):
                    self.withheld[crystal] = (
                        f"at P = {anchor.pressure:g} it melts at {found}, but its free energy says "
                        f"{value:.4g} ± {error:.2g}: run longer, or on a finer grid"
                    )
            elif not flaw and len(self.survival.axes[1]) > 1:
                row["note"] = "no second melting point checks it"
            self.checks.append(row)
        if not sound:
            reasons = "; ".join(f"at P = {pressure:g}, {flaw}" for pressure, flaw in flaws.items())
            self.withheld.setdefault(
                crystal, f"it has no melting point: {reasons or 'none was run'}"
            )
        return [] if crystal in self.withheld else sound

    def _flaw(self, anchor: Anchor) -> str | None:
        if not anchor.temperature.available:
            return anchor.temperature.reason
        pairs, state = self._places([anchor])
        for index, phase in zip(pairs[0], (anchor.crystal, MELT), strict=True):
            if index not in self._surfaces or self.survival.around(phase, state)[0] < Fate.HOLDS:
                return f"the sweep has too few runs of {phase} near T = {state[0, 0]:.4g}"
        is_warmer = self._slopes(self._raw, pairs, state)[0, 0] > 0
        return None if is_warmer else "the sweep's melt has no more enthalpy than its crystal"

    def _places(self, anchors: Sequence[Anchor]) -> tuple[Pairs, Array]:
        pairs = [(self.phases.index(anchor.crystal), 0) for anchor in anchors]
        return np.array(pairs), np.array([(a.temperature.value, a.pressure) for a in anchors])

    def _signs(self, pairs: Pairs) -> Array:
        """For each phase, how it enters each difference."""
        own = np.arange(len(self.phases))[:, None]
        return (pairs[:, 0] == own) * 1.0 - (pairs[:, 1] == own)

    def _raw(self, pairs: Pairs, states: Array) -> Array:
        signs, total = self._signs(pairs), np.zeros(len(states))
        for index in np.unique(pairs):
            total += signs[index] * self._surfaces[index].values(states)
        return total

    def _raw_covariance(self, many: tuple[Pairs, Array], few: tuple[Pairs, Array]) -> Array:
        left, right = self._signs(many[0]), self._signs(few[0])
        total = np.zeros((len(many[0]), len(few[0])))
        for index in np.unique(many[0]):
            own = self._surfaces[index].covariance(many[1], few[1])
            total += np.outer(left[index], right[index]) * own
        return total

    def _tie(self, anchors: Sequence[Anchor]) -> None:
        """Require each gap to be 0 at its melting points, with an unknown constant a crystal."""
        self._ties = at = self._places(anchors)
        self._tied = np.unique(at[0][:, 0])
        noise = self._slopes(self._raw, *at)[:, 0] * [one.temperature.error for one in anchors]
        covariance = self._raw_covariance(at, at) + np.diag(noise**2)
        self._inverse = np.linalg.inv(bordered(covariance, self._signs(at[0])[self._tied].T))
        self._weights = self._inverse @ np.pad(-self._raw(*at), (0, len(self._tied)))

    def _links(self, pairs: Pairs, states: Array) -> Array:
        covariance = self._raw_covariance((pairs, states), self._ties)
        return np.hstack([covariance, self._signs(pairs)[self._tied].T])

    def gaps(self, pairs: Pairs, states: Array) -> Array:
        """The differences of G / kT per molecule."""
        parts = (self._raw(*at) + self._links(*at) @ self._weights for at in _chunks(pairs, states))
        return np.concatenate([[], *parts])

    def covariance(self, pairs: Pairs, states: Array) -> Array:
        """That of the `gaps`."""
        at, links = (pairs, states), self._links(pairs, states)
        return self._raw_covariance(at, at) - links @ self._inverse @ links.T

    def errors(self, pairs: Pairs, states: Array) -> Array:
        parts = (self.covariance(*at).diagonal() for at in _chunks(pairs, states))
        return np.sqrt(np.concatenate([[], *parts]).clip(0))

    def slopes(self, pairs: Pairs, states: Array) -> Array:
        """Of each gap, by temperature and by pressure."""
        return self._slopes(self.gaps, pairs, states)

    def _slopes(self, gaps: Any, pairs: Pairs, states: Array) -> Array:
        temperatures, pressures = self.survival.axes
        steps = _NUDGE * np.array([temperatures[0], np.ptp(pressures) or abs(pressures[0]) or 1])
        rises = [gaps(pairs, states + d) - gaps(pairs, states - d) for d in np.diag(steps)]
        return np.transpose(rises) / (2 * steps)

    @cached_property
    def alike(self) -> NDArray[np.bool_]:
        """For each two phases, whether they are crystals that cannot be told apart."""
        grid = np.stack(np.meshgrid(*self.survival.axes, indexing="ij"), axis=-1)
        alike = np.zeros((len(self.phases),) * 2, bool)
        for names in combinations(self.anchored, 2):
            first, second = map(self.phases.index, names)
            states = grid[np.all([self.survival.fates[one] == Fate.HOLDS for one in names], axis=0)]
            at = np.tile([first, second], (len(states), 1)), states
            is_alike = len(states) and (abs(self.gaps(*at)) < DISTINCT * self.errors(*at)).all()
            alike[first, second] = alike[second, first] = is_alike
        return alike

    def levels(self, states: Array) -> tuple[Array, NDArray[np.bool_]]:
        """For each phase and state, G / kT above the melt's, and whether it is a rival without one.

        The level is infinite where the phase does not last, or has no free energy.
        """
        fates = np.array([self.survival.around(phase, states) for phase in self.phases])
        levels = np.full(fates.shape, np.inf)
        levels[0, fates[0] == Fate.HOLDS] = 0
        for index in map(self.phases.index, self.anchored):
            own = fates[index] == Fate.HOLDS
            levels[index, own] = self.gaps(np.tile([index, 0], (own.sum(), 1)), states[own])
        is_rival = np.isinf(levels) & (fates != Fate.LOST)
        if (is_cold := fates[0] == Fate.SUPERCOOLED).any():
            is_rival[0, is_cold] = ~self._is_beaten_above(states[is_cold])
        for index in map(self.phases.index, self.anchored):
            if (own := is_rival[index].copy()).any():
                is_rival[index, own] = ~self._is_superheated(index, states[own])
        return levels, is_rival

    def _is_superheated(self, index: int, states: Array) -> NDArray[np.bool_]:
        """Whether each state is hotter than a point of the crystal's own melting line."""
        temperatures, pressures = self.survival.axes
        holds, flows = (self.survival.fates[self.phases[n]] == Fate.HOLDS for n in (index, 0))
        isobars = abs(states[:, 1:] - pressures).argmin(axis=1)
        hottest = np.column_stack([temperatures[-1 - (holds & flows)[::-1].argmax(0)], pressures])
        gaps = self.gaps(np.tile([index, 0], (len(pressures), 1)), hottest)
        is_beaten = (holds & flows).any(axis=0) & (gaps > 0)
        return is_beaten[isobars] & (states[:, 0] >= hottest[isobars, 0])

    def _is_beaten_above(self, states: Array) -> NDArray[np.bool_]:
        """Having more enthalpy, a melt that is metastable where it last flows stays so below."""
        temperatures, pressures = self.survival.axes
        flows = self.survival.fates[MELT] == Fate.HOLDS
        isobars = abs(states[:, 1:] - pressures).argmin(axis=1)
        coldest = np.column_stack([temperatures[flows.argmax(axis=0)], pressures])
        is_beaten, has_melt = np.zeros(len(pressures), bool), flows.any(axis=0)
        is_beaten[has_melt] = self.levels(coldest[has_melt])[0].min(axis=0) < 0
        return (is_beaten[isobars]) & (states[:, 0] <= coldest[isobars, 0])

    def stable(self, states: Array) -> list[list[str]]:
        """At each state, the phases that nothing rules out, with the melt last."""
        levels, is_left = self.levels(states)
        is_left |= np.isfinite(levels)
        for upper, lower in permutations(range(len(levels)), 2):
            if self.alike[upper, lower]:
                continue
            own = np.flatnonzero(np.isfinite(levels[upper]) & (levels[upper] > levels[lower]))
            errors = self.errors(np.tile([upper, lower], (len(own), 1)), states[own])
            is_left[upper, own] &= levels[upper, own] - levels[lower, own] < DECISIVE * errors
        return [[*compress([*self.phases[1:], MELT], own)] for own in np.roll(is_left, -1, 0).T]

    def stability(self, phases: Sequence[str], states: Array) -> NDArray[np.str_]:
        """Whether the lowest of these phases is "stable" or "metastable", or that is "unknown"."""
        levels, is_rival = self.levels(states)
        is_own = np.isin(self.phases, phases)
        is_twin = self.alike[is_own].any(axis=0) & ~is_own
        is_rival[is_twin] |= np.isfinite(levels[is_twin])
        rows = is_own, ~is_own & ~is_twin
        own, others = (levels[chosen].min(axis=0, initial=np.inf) for chosen in rows)
        is_open = is_rival[is_own].all(axis=0)
        cases = [is_open, others < own, is_rival[~is_own].any(axis=0) | np.isinf(own)]
        return np.select(cases, ["unknown", "metastable", "unknown"], "stable")


def _chunks(pairs: Pairs, states: Array) -> list[tuple[Pairs, Array]]:
    starts = range(0, len(states), _CHUNK)
    return [(pairs[at : at + _CHUNK], states[at : at + _CHUNK]) for at in starts]
