import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import xlogy

from insitu.errors import InputError
from insitu.series import pair_entropy

R = (np.arange(800) + 0.5) / 100


def liquid(r):
    return np.exp(-(r**-12) + np.exp(-r) * np.cos(6 * r))


def test_an_ideal_gas_has_none_and_a_hard_core_has_half_its_volume():
    assert pair_entropy(R, {("W", "W"): np.ones(800)}, {"W": 0.3}) == pytest.approx(0)
    assert pair_entropy(R, {("W", "W"): R > 1}, {"W": 0.3}) == pytest.approx(-0.3 * 2 * np.pi / 3)


def test_it_is_the_integral_even_if_the_bins_start_inside_the_core():
    integral = quad(lambda r: (xlogy(g := liquid(r), g) - g + 1) * r * r, 1e-3, 8, limit=200)[0]
    for r in (R, R[50:]):
        found = pair_entropy(r, {("W", "W"): liquid(r)}, {"W": 0.3})
        assert found == pytest.approx(-2 * np.pi * 0.3 * integral, rel=1e-3)


@pytest.mark.parametrize("share", [0, 0.01, 0.5])
def test_naming_some_particles_differently_changes_nothing(share):
    alike = dict.fromkeys([("W", "W"), ("A", "W"), ("A", "A")], liquid(R))
    mixed = pair_entropy(R, alike, {"W": 0.3 * (1 - share), "A": 0.3 * share})
    assert mixed == pytest.approx(pair_entropy(R, alike, {"W": 0.3}))


@pytest.mark.parametrize(
    ("r", "g", "densities", "message"),
    [
        (R[::-1], liquid(R), {"W": 1}, "increasing"),
        (R, liquid(R)[1:], {"W": 1}, "800 values"),
        (R, liquid(R), {"W": 1, "A": 1}, "no g"),
        (R, liquid(R), {"W": 0}, "all zero"),
    ],
)
def test_bad_input_is_named(r, g, densities, message):
    with pytest.raises(InputError, match=message):
        pair_entropy(r, {("W", "W"): g}, densities)
