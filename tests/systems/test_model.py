import numpy as np
import pytest

from insitu.errors import InputError
from insitu.systems import System
from insitu.systems.pairs import pair_potentials
from tests.systems.plain import SYSTEMS


@pytest.mark.parametrize(
    ("alcohol", "offsets"),
    [("Methanol", [0, 1]), ("ethanol", [0, 0.6, 1.2]), ("PROPANOL", [0, 0.6, 1.2, 1.8])],
)
def test_shapes_of_the_alcohols(alcohol, offsets):
    system = System(alcohol=alcohol, fraction=0.1)
    assert system.bead_offsets == pytest.approx(offsets)


def test_time_steps():
    assert System().dt == 0.01
    assert System(alcohol="ethanol", fraction=0.1).dt == 0.008
    assert System(timestep=0.002).dt == 0.002


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"alcohol": "butanol", "fraction": 0.1}, "methanol, ethanol, propanol"),
        ({"fraction": 0.1}, "needs an alcohol"),
        ({"alcohol": "ethanol"}, "needs a mole fraction"),
        ({"alcohol": "ethanol", "fraction": 10}, "less than or equal to 1"),
        ({"tail": {"epsilom": 1}}, "is it 'epsilon'"),
        ({"tail": {"repulsion": 6}}, "larger than 'attraction'"),
        ({"tail": {"sigma": 3}}, "'cutoff' must be larger"),
        ({"timestep": float("nan")}, "timestep"),
        ({"molecules": 10**9}, "molecules"),
    ],
)
def test_bad_settings_name_the_cause(values, message):
    with pytest.raises(InputError, match=message):
        System.checked(values)


@pytest.mark.parametrize("name", ["propanol", "overridden"])
def test_forces_are_the_slopes_of_the_energies(name):
    for pair in pair_potentials(SYSTEMS[name]):
        r = np.linspace(pair.table_start, pair.cutoff, 200)
        below, above = (pair.energy_and_force(r + h)[0] for h in (-1e-6, 1e-6))
        assert pair.energy_and_force(r)[1] == pytest.approx((below - above) / 2e-6, 1e-6, 1e-7)


def test_mie_wells_are_epsilon_deep():
    r = np.linspace(1, 1.3, 3001)
    depths = [pair.energy_and_force(r)[0].min() for pair in pair_potentials(System())[1:]]
    assert depths == pytest.approx([-0.316, -0.1], 1e-5)
