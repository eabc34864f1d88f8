"""Seeded energies and volumes whose response functions are known exactly."""

import numpy as np
from scipy.signal import lfilter

from insitu.series import response_functions
from tests.series.streams import correlated, student

STATE = {"temperature": 0.6, "pressure": 0.2, "n_molecules": 500}
MEAN_H, MEAN_V, SPREAD_H, SPREAD_V, CORRELATION = 900.0, 1500.0, 25.0, 12.0, 0.6


def _truth(temperature, pressure, n_molecules):
    cp = SPREAD_H**2 / (n_molecules * temperature**2)
    return {
        "cp": cp,
        "cv": cp * (1 - CORRELATION**2),
        "kappa_t": SPREAD_V**2 / (temperature * MEAN_V),
        "alpha_p": CORRELATION * SPREAD_H * SPREAD_V / (temperature**2 * MEAN_V),
        "volume": MEAN_V / n_molecules,
        "enthalpy": MEAN_H / n_molecules,
    }


TRUTH = _truth(**STATE)


def heavy_tails(rng, n, tau):
    """Return correlated noise that is driven by Student's t with 5 degrees of freedom."""
    return correlated(rng, n, tau, kicks=student(rng, n))


def two_times(rng, n, tau):
    """Return noise that is half white and half slow."""
    return (correlated(rng, n, tau) + rng.standard_normal(n)) / np.sqrt(2)


def ringing(rng, n, tau):
    """Return a damped oscillation of period `tau`, as a barostat makes."""
    radius, burn_in = np.exp(-1 / tau), int(10 * tau)
    first, second = 2 * radius * np.cos(2 * np.pi / tau), -(radius**2)
    variance = (1 - second) / ((1 + second) * ((1 - second) ** 2 - first**2))
    series = lfilter([1], [1, -first, -second], rng.standard_normal(n + burn_in))
    return series[burn_in:] / np.sqrt(variance)


def energy_and_volume(rng, n, tau, noise=correlated):
    """Return `n` samples at `STATE`."""
    shared, own = noise(rng, n, tau), noise(rng, n, tau)
    volume = MEAN_V + SPREAD_V * shared
    enthalpy = MEAN_H + SPREAD_H * (CORRELATION * shared + np.sqrt(1 - CORRELATION**2) * own)
    return enthalpy - STATE["pressure"] * volume, volume


def relaxing(rng, n, tau):
    """Return noise that starts 10 standard deviations off and relaxes in a 50th of the run."""
    return correlated(rng, n, tau) + 10 * np.exp(-50 * np.arange(n) / n)


def coverage(rng, repeats, n, tau, noise=correlated):
    """Return the share of runs that gave numbers, and of those the share that held each truth."""
    responses = [
        response_functions(*energy_and_volume(rng, n, tau, noise), **STATE) for _ in range(repeats)
    ]
    given = [response.estimates for response in responses if response.cp.available]
    held = {
        name: np.mean([e[name].interval[0] <= truth <= e[name].interval[1] for e in given])
        for name, truth in TRUTH.items()
        if given
    }
    return len(given) / repeats, held
