"""`SteadyState`: the fluctuations of a stretch of a run whose set points stay the same."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.series.response import Fluctuations, Response

# How far a measured mean may be from its set point, beyond its own uncertainty.
_TEMPERATURE_TOLERANCE = 0.02  # of the set point
_PRESSURE_TOLERANCE = 0.25  # of the pressure's standard deviation
_STANDARD_ERRORS = 5.0


@dataclass(frozen=True)
class Units:
    """An engine's units: their name, k in energy / temperature, and the energy of a unit P V."""

    name: str = "reduced"
    boltzmann: float = 1.0
    pv_to_energy: float = 1.0


class SetPoints(NamedTuple):
    """What a run is held at. There is no pressure at constant volume."""

    temperature: float
    pressure: float | None
    molecules: int

    @classmethod
    def logged(cls, temperature: float, pressure: float, molecules: float) -> "SetPoints":
        """From a row of the log, where no pressure is NaN."""
        return cls(temperature, None if math.isnan(pressure) else pressure, int(molecules))


class SteadyState:
    """Gives response functions only if the run really is at its set points."""

    def __init__(self, set_points: SetPoints, units: Units) -> None:
        self.set_points = set_points
        self._fluctuations = Fluctuations(
            temperature=set_points.temperature,
            pressure=set_points.pressure,
            n_molecules=set_points.molecules,
            boltzmann=units.boltzmann,
            pv_to_energy=units.pv_to_energy,
        )
        self._targets = set_points.temperature, set_points.pressure or 0.0
        self._offsets, self._squares = [0.0, 0.0], [0.0, 0.0]

    def __len__(self) -> int:
        return len(self._fluctuations)

    def add(self, temperature: float, pressure: float, volume: float, energy: float) -> None:
        self._fluctuations.add(energy, volume)
        for n, value in enumerate((temperature, pressure)):
            self._offsets[n] += value - self._targets[n]
            self._squares[n] += (value - self._targets[n]) ** 2

    def extend(
        self, temperature: NDArray, pressure: NDArray, volume: NDArray, energy: NDArray
    ) -> None:
        self._fluctuations.extend(energy, volume)
        for n, values in enumerate((temperature, pressure)):
            self._offsets[n] += float(np.sum(values - self._targets[n]))
            self._squares[n] += float(np.sum((values - self._targets[n]) ** 2))

    def response(self) -> Response:
        response = self._fluctuations.response()
        if not response.volume.available:
            return response
        for n, name in enumerate(("temperature", "pressure")[: 1 + response.cp.available]):
            offset = self._offsets[n] / len(self)
            spread = math.sqrt(max(self._squares[n] / len(self) - offset**2, 0))
            allowed = (
                _PRESSURE_TOLERANCE * spread if n else _TEMPERATURE_TOLERANCE * self._targets[0]
            )
            if abs(offset) > allowed + _STANDARD_ERRORS * spread / math.sqrt(len(self)):
                return Response.unavailable(
                    f"the mean {name}, {self._targets[n] + offset:.4g}, is not the set point, "
                    f"{self._targets[n]:.4g}: check {name}= and the thermostat and barostat"
                )
        return response
