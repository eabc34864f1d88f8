import json
import pickle

import numpy as np
import pytest

from insitu.errors import InputError
from insitu.series import Estimate, Fluctuations, Response, response_functions
from insitu.series.stationarity import inefficiency
from tests.series.ensembles import (
    STATE,
    TRUTH,
    coverage,
    energy_and_volume,
    heavy_tails,
    ringing,
    two_times,
)
from tests.series.streams import correlated

AT_FIXED_VOLUME = STATE | {"pressure": None}


def run(seed=0, n=4000, tau=10):
    return energy_and_volume(np.random.default_rng(seed), n, tau)


def agrees(estimate, truth):
    return abs(estimate.value - truth) < 4 * estimate.error


def test_values_are_those_of_the_formulas():
    energy, volume = run(n=8192)
    t, p, n = STATE.values()
    (var_h, covariance), (_, var_v) = np.cov(energy + p * volume, volume)
    plain = {
        "cp": var_h / (n * t**2),
        "cv": (var_h - covariance**2 / var_v) / (n * t**2),
        "kappa_t": var_v / (t * volume.mean()),
        "alpha_p": covariance / (t**2 * volume.mean()),
        "volume": volume.mean() / n,
        "enthalpy": (energy + p * volume).mean() / n,
    }
    for name, estimate in response_functions(energy, volume, **STATE).estimates.items():
        assert estimate.value == pytest.approx(plain[name], abs=0.15 * estimate.error)
        assert estimate.interval[0] < estimate.value < estimate.interval[1]


def test_an_ideal_gas_in_joules_and_bar():
    rng, n, temperature, bar, k = np.random.default_rng(1), 200, 300.0, 2.0, 1.380649e-23
    energy = rng.gamma(1.5 * n, k * temperature, 200_000)
    volume = rng.gamma(n + 1, k * temperature / (1e5 * bar), 200_000)
    state = {"temperature": temperature, "pressure": bar, "n_molecules": n}
    found = response_functions(energy, volume, **state, boltzmann=k, pv_to_energy=1e5)
    exact = {"cp": (2.5 + 1 / n) * k, "cv": 1.5 * k, "kappa_t": 1 / bar, "alpha_p": 1 / temperature}
    for name, truth in exact.items():
        assert agrees(found.estimates[name], truth)
        assert found.estimates[name].error < 0.01 * truth


@pytest.mark.parametrize(
    ("noise", "n", "tau"),
    [(correlated, 1000, 10), (heavy_tails, 2000, 10), (two_times, 5000, 50), (ringing, 2000, 20)],
)
def test_intervals_hold_the_truth(noise, n, tau):
    given, held = coverage(np.random.default_rng(7), 500, n, tau, noise)
    assert given > 0.98
    assert 0.93 < np.mean(list(held.values())) < 0.97
    assert min(held.values()) > 0.92


@pytest.mark.parametrize("tau", [1, 10, 50])
def test_inefficiency_is_the_correlation_time(tau):
    series = correlated(np.random.default_rng(tau), 200_000, tau)
    assert inefficiency(series[None])[0] == pytest.approx(tau, rel=0.15)


@pytest.mark.parametrize("seed", range(5))
def test_live_and_offline_agree_however_the_samples_arrive(seed):
    rng = np.random.default_rng(seed)
    energy, volume = run(seed, n=int(rng.integers(700, 6000)), tau=3)
    live = Fluctuations(**STATE)
    for part in np.split(np.arange(len(energy)), np.sort(rng.integers(0, len(energy), 8))):
        if rng.random() < 0.5:
            live.extend(energy[part], volume[part])
        else:
            for i in part:
                live.add(energy[i], volume[i])
        live.response()
    assert len(live) == len(energy)
    for name, estimate in response_functions(energy, volume, **STATE).estimates.items():
        assert live.response().estimates[name].interval == pytest.approx(estimate.interval)


@pytest.mark.parametrize("seed", range(5))
def test_neither_the_units_nor_the_zero_of_energy_matter(seed):
    joule, litre, kelvin = 10 ** np.random.default_rng(seed).uniform(-20, 20, 3)
    energy, volume = run(seed)
    plain = response_functions(energy, volume, **STATE)
    scaled = response_functions(
        (energy - 1e9) * joule,
        volume * litre,
        temperature=STATE["temperature"] * kelvin,
        pressure=STATE["pressure"],
        n_molecules=STATE["n_molecules"],
        boltzmann=joule / kelvin,
        pv_to_energy=joule / litre,
    )
    units = {"cp": joule / kelvin, "cv": joule / kelvin, "kappa_t": 1, "alpha_p": 1 / kelvin}
    for name, unit in units.items():
        interval = np.array(scaled.estimates[name].interval) / unit
        assert interval == pytest.approx(plain.estimates[name].interval, rel=1e-5)


def test_memory_is_bounded():
    fluctuations, sizes = Fluctuations(**STATE), []
    for n in (2000, 500_000):
        fluctuations.extend(*run(n=n))
        sizes.append(len(pickle.dumps(fluctuations)))
    assert sizes[1] < sizes[0] + 100
    assert agrees(fluctuations.response().cp, TRUTH["cp"])


@pytest.mark.parametrize("wild", [0, 1e4, 1e15])
@pytest.mark.parametrize("seed", range(3))
def test_a_wild_first_sample_and_a_slow_relaxation_are_discarded(wild, seed):
    energy, volume = run(seed, n=10_000)
    energy += 250 * np.exp(-np.arange(10_000) / 300)  # below the noise after 700 samples
    energy[0] += wild
    found = response_functions(energy, volume, **STATE)
    assert 700 < found.n_discarded < 2500
    assert all(agrees(found.estimates[name], truth) for name, truth in TRUTH.items())


def test_a_wild_first_sample_alone_costs_little():
    energy, volume = run()
    energy[0] = 1e12
    found = response_functions(energy, volume, **STATE)
    assert 0 < found.n_discarded < 200
    assert agrees(found.cp, TRUTH["cp"])


def test_equilibrium_is_rarely_trimmed():
    trimmed = [response_functions(*run(seed), **STATE).n_discarded > 0 for seed in range(100)]
    assert sum(trimmed) <= 3


def test_a_fixed_volume_gives_only_cv():
    energy, _ = run()
    found = response_functions(energy, 1500.0, **AT_FIXED_VOLUME)
    assert agrees(found.cv, energy.var() / (500 * 0.6**2))
    assert str(found.volume) == "3 ± 0"
    for estimate in (found.cp, found.kappa_t, found.alpha_p):
        assert "constant pressure" in estimate.reason


RAMP = np.linspace(0, 1, 4000)
REFUSED = {
    "empty": (lambda e, v: (e[:0], v[:0]), "too few samples"),
    "short": (lambda e, v: (e[:10], v[:10]), "too few samples"),
    "oversampled": (lambda e, v: (e[:80].repeat(50), v[:80].repeat(50)), "too few independent"),
    "constant": (lambda e, v: (0 * e + 0.1, 0 * v + 0.3), "volume is constant"),
    "constant enthalpy": (lambda e, v: (900 - 0.2 * v, v), "enthalpy is constant"),
    "ramp": (lambda e, v: (e + 150 * RAMP, v), "not in equilibrium"),
    "late transition": (lambda e, v: (e, v - 100 * (RAMP > 0.7)), "not in equilibrium"),
    "last-moment transition": (lambda e, v: (e, v - 200 * (RAMP > 0.99)), "not in equilibrium"),
    "spike": (lambda e, v: (e + 1e5 * (RAMP[3000] == RAMP), v), "excursion"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_an_unfit_run_gets_a_reason_and_no_number(case):
    alter, reason = REFUSED[case]
    found = response_functions(*alter(*run()), **STATE)
    for estimate in found.estimates.values():
        assert reason in estimate.reason
        assert np.isnan([estimate.value, estimate.error, *estimate.interval]).all()


def test_the_wrong_ensemble_at_fixed_volume_is_named():
    energy, volume = run()
    assert "no pressure" in response_functions(energy, volume, **AT_FIXED_VOLUME).cv.reason
    assert "energy is constant" in response_functions(0 * energy, 9, **AT_FIXED_VOLUME).cv.reason


@pytest.mark.parametrize(
    ("energy", "volume", "settings", "message"),
    [
        ([1, np.nan], [1, 1], {}, "energy must be finite, but row 1"),
        ([1, 2], [1, 1, 1], {}, "same length"),
        ([[1, 2]], [[1, 1]], {}, "same length"),
        (["a"], [1], {}, "array of numbers"),
        ([1, 2], [1, -1], {}, "volume must be positive"),
        ([1], [1], {"temperature": 0}, "temperature must be positive"),
        ([1], [1], {"pressure": "high"}, "pressure must be a number"),
    ],
)
def test_bad_input_is_named(energy, volume, settings, message):
    with pytest.raises(InputError, match=message):
        response_functions(energy, volume, **(STATE | settings))


def test_a_refused_sample_changes_nothing():
    fluctuations = Fluctuations(**STATE)
    fluctuations.extend(*run())
    before = fluctuations.response()
    with pytest.raises(InputError):
        fluctuations.add(np.inf, 1.0)
    assert (len(fluctuations), fluctuations.response()) == (4000, before)


@pytest.mark.parametrize("state", [STATE, AT_FIXED_VOLUME])
def test_a_response_survives_json(state):
    energy, volume = run()
    record = response_functions(energy, volume if state["pressure"] else 9, **state).to_dict()
    assert Response.from_dict(json.loads(json.dumps(record, allow_nan=False))).to_dict() == record
    with pytest.raises(InputError, match="lacks 'cp'"):
        Response.from_dict({})


def test_an_estimate_prints_the_digits_that_its_error_allows():
    assert str(Estimate(3.14159, 0.0234, (3.1, 3.2))) == "3.142 ± 0.023"
    assert str(Estimate.unavailable("a ramp")) == "not available: a ramp"
    assert str(Estimate(2.5, 0.1, (2.3, 2.7))) == "2.50 ± 0.10"
    assert str(Estimate(1.2345e-7, 2.1e-9, (0, 1))) == "1.235e-07 ± 2.1e-09"


def test_a_response_prints_as_a_table_or_as_one_reason():
    found = response_functions(run()[0], 1500.0, **AT_FIXED_VOLUME)
    lines = str(found).splitlines()
    assert lines[0].split()[:3] == ["cp", "not", "available:"]
    assert str(found.cv) in lines[1]
    assert lines[1].endswith(found.cv.format_interval())
    assert "4,000 samples" in lines[-1]
    assert str(Response.unavailable("a ramp")) == "not available: a ramp"
