"""Response functions from the fluctuations of energy and volume."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from insitu.errors import InputError
from insitu.series.blocks import (
    MEANS,
    SECOND_MOMENTS,
    VARIANCES,
    BlockMoments,
    moments_about,
    products,
)
from insitu.series.checks import Array, finite_array, finite_number, positive_number, reading_record
from insitu.series.estimate import Estimate
from insitu.series.jackknife import jackknife
from insitu.series.stationarity import equilibration_point, inefficiency, unsteadiness

FEWEST_SAMPLES = 40
FEWEST_INDEPENDENT = 22
LARGEST_RELATIVE_ERROR = 0.6  # of a variance: beyond it, one excursion makes most of the number
ROUNDING = 1e-13  # relative fluctuations below this are no fluctuations
LEAST_UNEXPLAINED = 1e-9  # share of var(H) that must be independent of V for there to be a C_V

RESPONSES = ("cp", "cv", "kappa_t", "alpha_p")
QUANTITIES = (*RESPONSES, "volume", "enthalpy")
_VARIANCE_LIKE = ("cp", "cv", "kappa_t")
_COUNTS = ("n_samples", "n_discarded", "n_effective")
_NO_PRESSURE = "it needs a run at constant pressure"


@dataclass(frozen=True)
class Response:
    """What the fluctuations say, in the units of the input.

    Attributes:
        cp, cv: the heat capacities per molecule, in energy / temperature.
        kappa_t: the isothermal compressibility, in 1 / pressure.
        alpha_p: the thermal expansion coefficient, in 1 / temperature.
        volume, enthalpy: the means per molecule.
        n_samples: the samples used.
        n_discarded: the samples before them, discarded as equilibration.
        n_effective: how many independent samples the used ones are worth.
    """

    cp: Estimate
    cv: Estimate
    kappa_t: Estimate
    alpha_p: Estimate
    volume: Estimate
    enthalpy: Estimate
    n_samples: int = 0
    n_discarded: int = 0
    n_effective: float = 0.0

    @classmethod
    def unavailable(cls, reason: str) -> Self:
        """Return a response in which every quantity is not available, for this reason."""
        missing = Estimate.unavailable(reason)
        return cls(missing, missing, missing, missing, missing, missing)

    @property
    def available(self) -> bool:
        """Whether any of the four response functions has a number."""
        return any(getattr(self, name).available for name in RESPONSES)

    @property
    def reason(self) -> str | None:
        """Why none of the four has a number, or None. Each has a `reason` of its own too."""
        leading = self.cv if self.kappa_t.reason == _NO_PRESSURE else self.kappa_t
        return None if self.available else leading.reason

    def without(self, reasons: Mapping[str, str]) -> Self:
        """Return a copy in which these quantities, if the ensemble has them, are withheld."""
        withheld: dict[str, Any] = {
            name: Estimate.unavailable(reason)
            for name, reason in reasons.items()
            if getattr(self, name).reason != _NO_PRESSURE
        }
        return replace(self, **withheld)

    @property
    def estimates(self) -> dict[str, Estimate]:
        """The six quantities by name."""
        return {name: getattr(self, name) for name in QUANTITIES}

    def __str__(self) -> str:
        if not any(estimate.available for estimate in self.estimates.values()):
            return f"not available: {self.reason}"
        lines = [
            f"{name:<9} {estimate!s:<22} 95%: {estimate.format_interval()}"
            if estimate.available
            else f"{name:<9} {estimate}"
            for name, estimate in self.estimates.items()
        ]
        worth = f"{self.n_samples:,} samples, worth {self.n_effective:,.0f} independent ones"
        return "\n".join([*lines, f"from {worth}, after {self.n_discarded:,} of equilibration"])

    def is_known_to(self, precision: float) -> bool:
        """Whether C_P and κ_T, or C_V where there is neither, have at most this relative error."""
        wanted = [one for one in (self.cp, self.kappa_t) if one.available] or [self.cv]
        return all(estimate.error <= precision * estimate.value for estimate in wanted)

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON data."""
        estimates = {name: estimate.to_dict() for name, estimate in self.estimates.items()}
        return estimates | {name: getattr(self, name) for name in _COUNTS}

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Invert `to_dict`."""
        with reading_record("a response"):
            estimates = {name: Estimate.from_dict(record[name]) for name in QUANTITIES}
            fields: dict[str, Any] = estimates | {name: record[name] for name in _COUNTS}
            return cls(**fields)


class Fluctuations:
    """Collects energy and volume in bounded memory, and gives response functions at any time.

    `response_functions` has the formulas and the meaning of the arguments.

    Example:
        >>> from insitu.series import Fluctuations
        >>> gas = Fluctuations(temperature=1, pressure=None, n_molecules=100)
        >>> for energy in np.random.default_rng(0).gamma(150, size=20_000):
        ...     gas.add(energy, volume=100)
        >>> round(gas.response().cv.value, 1)
        1.5
    """

    def __init__(
        self,
        *,
        temperature: float,
        pressure: float | None,
        n_molecules: int,
        boltzmann: float = 1.0,
        pv_to_energy: float = 1.0,
    ) -> None:
        self.temperature = positive_number("temperature", temperature)
        self.pressure = None if pressure is None else finite_number("pressure", pressure)
        self.n_molecules = positive_number("n_molecules", n_molecules)
        self.boltzmann = positive_number("boltzmann", boltzmann)
        self.pv_to_energy = positive_number("pv_to_energy", pv_to_energy)
        self._work_per_volume = (self.pressure or 0.0) * self.pv_to_energy
        self._moments = BlockMoments()

    def __len__(self) -> int:
        return len(self._moments)

    def add(self, energy: float, volume: float) -> None:
        """Take the total energy and volume at one time. A refused sample changes nothing."""
        energy, volume = finite_number("energy", energy), positive_number("volume", volume)
        self._moments.add(energy + self._work_per_volume * volume, volume)

    def extend(self, energies: ArrayLike, volumes: ArrayLike) -> None:
        """Take many samples, as `add` would one by one. A fixed volume may be a single number."""
        energy, volume = finite_array("energy", energies), finite_array("volume", volumes)
        if energy.ndim != 1 or volume.shape not in (energy.shape, ()):
            raise InputError(
                "energy and volume must be series of the same length, "
                f"not of shapes {energy.shape} and {volume.shape}"
            )
        positive_number("volume", volume.min(initial=1.0))
        enthalpy = energy + self._work_per_volume * volume
        self._moments.extend(np.array(np.broadcast_arrays(enthalpy, volume)))

    def response(self) -> Response:
        """Return the response functions of the equilibrated part of the samples so far."""
        if len(self) < FEWEST_SAMPLES:
            reason = f"too few samples ({len(self)} of at least {FEWEST_SAMPLES})"
            return replace(Response.unavailable(reason), n_samples=len(self))
        blocks, length = self._moments.blocks, self._moments.block_length
        start = equilibration_point(blocks[: len(self._names)])
        return replace(
            self._analyse(blocks[:, start:]),
            n_samples=(blocks.shape[1] - start) * length,
            n_discarded=start * length,
        )

    @property
    def _names(self) -> tuple[str, ...]:
        """The series that should fluctuate."""
        return ("energy",) if self.pressure is None else ("enthalpy", "volume")

    def _analyse(self, blocks: Array) -> Response:
        centre = blocks[MEANS].mean(axis=1)
        points = moments_about(blocks, centre)
        variances = points[VARIANCES].mean(axis=1)
        if reason := self._wrong_ensemble(variances > (ROUNDING * centre) ** 2):
            return Response.unavailable(reason)

        n_series, n_blocks = len(self._names), blocks.shape[1]
        levels = points[MEANS][:n_series] / np.sqrt(variances[:n_series, None])
        squares = points[VARIANCES][:n_series] / variances[:n_series, None]
        if fault := unsteadiness(np.concatenate([levels, np.sqrt(squares)])):
            names = [*self._names, *(f"spread of the {name}" for name in self._names)]
            return Response.unavailable(f"not in equilibrium: the {names[fault[0]]} {fault[1]}")

        # An oscillation averages out of the mean long before it does out of the variance.
        g = inefficiency(np.concatenate([levels, squares]))
        variance_of_mean = (g[:n_series] * levels.var(axis=1)).max() / n_blocks
        n_effective = 1 / max(float(variance_of_mean), 1 / (n_blocks * self._moments.block_length))
        n_stretches = n_blocks / float(g.max())
        if (fewest := min(n_effective, n_stretches)) < FEWEST_INDEPENDENT:
            reason = (
                f"too few independent samples ({math.floor(fewest)} of at least "
                f"{FEWEST_INDEPENDENT}): the run is too short, or not yet in equilibrium"
            )
            return replace(Response.unavailable(reason), n_effective=fewest)
        return replace(self._estimate(points, centre, g), n_effective=n_effective)

    def _wrong_ensemble(self, fluctuates: np.ndarray) -> str | None:
        energy_fluctuates, volume_fluctuates = fluctuates
        if self.pressure is None and volume_fluctuates:
            return "the volume changes, but no pressure was given"
        if self.pressure is not None and not volume_fluctuates:
            return "the volume is constant, so this is not a run at constant pressure"
        if not energy_fluctuates:
            return f"the {self._names[0]} is constant, so this is not a run at constant temperature"
        return None

    def _estimate(self, points: Array, centre: Array, g: Array) -> Response:
        """`g` has the inefficiency of each series, and then that of its square."""
        names = ("cv", "volume") if self.pressure is None else QUANTITIES

        of_means = dict(zip(self._names, g, strict=False))
        slowness = np.array([of_means.get(name, g.max()) for name in names])

        def statistics(means: Array) -> Array:
            quantities = self._quantities(means, centre)
            return np.array([quantities[name] for name in names])

        with np.errstate(all="ignore"):  # what is not finite is refused below
            knees = self._knees(points.mean(axis=1, keepdims=True), centre)
            rows = jackknife(statistics, points, slowness, np.array([knees[n] for n in names]))
        found = dict(zip(names, rows, strict=True))
        for name in ("cv",) if self.pressure is None else ("cp", "kappa_t"):
            if not found[name].error < LARGEST_RELATIVE_ERROR * found[name].value:
                return Response.unavailable("one excursion dominates the fluctuations")
        if not found["cv"].value > LEAST_UNEXPLAINED * found.get("cp", found["cv"]).value:
            found["cv"] = Estimate.unavailable("the energy follows the volume exactly")
        elif "cp" in found:
            found["cv"] = _at_most(found["cv"], found["cp"])
        estimates: dict[str, Any] = Response.unavailable(_NO_PRESSURE).estimates | found
        return Response(**estimates)

    def _knees(self, means: Array, centre: Array) -> dict[str, float]:
        """Return for each quantity the size above which its error grows in proportion to it."""
        whole = {name: row[0] for name, row in self._quantities(means, centre).items()}
        # For normal fluctuations, the variance of α is proportional to α² + knee².
        unexplained = whole["cv"] * whole["kappa_t"] / (self.temperature * whole["volume"])
        alpha_p = np.sqrt(max(unexplained, 0) / (2 * self.pv_to_energy))
        knees = dict.fromkeys(_VARIANCE_LIKE, 0.0) | {"alpha_p": alpha_p}
        return {
            name: max(knees.get(name, math.inf), ROUNDING * abs(value))
            for name, value in whole.items()
        }

    def _quantities(self, means: Array, centre: Array) -> dict[str, Array]:
        """Apply the formulas to columns of moments about `centre`."""
        enthalpy, volume = means[MEANS] + centre[:, None]
        var_h, var_v, covariance = means[SECOND_MOMENTS] - products(means[MEANS])
        kt = self.boltzmann * self.temperature
        to_heat_capacity = 1 / (self.n_molecules * kt * self.temperature)
        from_volume = 0 if self.pressure is None else covariance**2 / var_v
        return {
            "cp": var_h * to_heat_capacity,
            "cv": (var_h - from_volume) * to_heat_capacity,
            "kappa_t": var_v * self.pv_to_energy / (kt * volume),
            "alpha_p": covariance / (kt * self.temperature * volume),
            "volume": volume / self.n_molecules,
            "enthalpy": enthalpy / self.n_molecules,
        }


def _at_most(cv: Estimate, cp: Estimate) -> Estimate:
    """Where α_P is within its error of 0, the corrections for bias can lift C_V above C_P."""
    low, high = map(min, cv.interval, cp.interval)
    return Estimate(min(cv.value, cp.value), cv.error, (low, high))


def response_functions(
    energy: ArrayLike,
    volume: ArrayLike,
    *,
    temperature: float,
    pressure: float | None,
    n_molecules: int,
    boltzmann: float = 1.0,
    pv_to_energy: float = 1.0,
) -> Response:
    r"""Return the response functions of evenly spaced total energies and volumes.

    With the enthalpy H = E + P V, the heat capacities per molecule, the compressibility and the
    thermal expansion coefficient are

    .. math:: C_P = \frac{\mathrm{var}(H)}{N k T^2}, \qquad
        C_V = C_P - \frac{T \langle V \rangle \alpha_P^2}{N \kappa_T}

    .. math:: \kappa_T = \frac{\mathrm{var}(V)}{k T \langle V \rangle}, \qquad
        \alpha_P = \frac{\mathrm{cov}(V, H)}{k T^2 \langle V \rangle}

    At constant volume there is only :math:`C_V = \mathrm{var}(E) / N k T^2`. The start is discarded
    by the rule of White, Simulation 69, 323 (1997). The errors come from a jackknife, and allow for
    the correlation time of Geyer, Statistical Science 7, 473 (1992).

    Args:
        energy: E, kinetic plus potential, of the whole system.
        volume: V at the same times. A fixed volume may be a single number.
        temperature: the set temperature T.
        pressure: the set pressure P, or None for a run at constant volume.
        n_molecules: the N of the formulas.
        boltzmann: k, in energy / temperature.
        pv_to_energy: the energy of one unit of pressure times one unit of volume.

    Example:
        An ideal gas of 100 atoms at T = P = 1 has a heat capacity of 5/2.

        >>> random = np.random.default_rng(0)
        >>> E, V = random.gamma(150, size=20_000), random.gamma(101, size=20_000)
        >>> found = insitu.response_functions(E, V, temperature=1, pressure=1, n_molecules=100)
        >>> round(found.cp.value, 1), round(found.cp.error, 2)
        (2.5, 0.02)
    """
    fluctuations = Fluctuations(
        temperature=temperature,
        pressure=pressure,
        n_molecules=n_molecules,
        boltzmann=boltzmann,
        pv_to_energy=pv_to_energy,
    )
    fluctuations.extend(energy, volume)
    return fluctuations.response()
