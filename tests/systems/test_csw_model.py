"""The shipped "csw" model on CSW states that it has not seen, and on other matter."""

import numpy as np
import pytest

from insitu import Classifier, Frame
from insitu.engines.driver import build
from insitu.names import ENGINES
from insitu.systems import System, starting_configuration
from tests.frames import SPECIES, gas, lattice, rotated, thermal, thermal_names
from tests.phases.test_ices import STRUCTURES, last_frame


@pytest.fixture(scope="module")
def csw():
    return Classifier.load("csw")


def at_density(frame, density):
    scale = np.cbrt(len(frame) / frame.volume / density)
    return Frame(frame.positions * scale, frame.box * scale)


@pytest.mark.parametrize("name", thermal_names())
def test_held_out_frames(csw, name):
    populations = csw.classify(rotated(thermal(name), seed=1), SPECIES).populations
    assert populations[name.split("_")[0]] >= 0.99


@pytest.mark.parametrize("start", ["I", "II"])
@pytest.mark.parametrize("system", [System(), System(alcohol="propanol", fraction=0.07)])
def test_the_first_frame_of_a_run_from_a_lattice(csw, system, start):
    frame = starting_configuration(system, start, seed=99).frame()
    assert csw.classify(frame).populations[start] >= 0.99


@pytest.mark.parametrize("engine", ENGINES)
def test_a_fresh_liquid(csw, engine):
    system = System(alcohol="methanol", fraction=0.03, molecules=300)
    start = starting_configuration(system, "melt", seed=99, density=0.18)
    with build(engine, system, start, temperature=0.5, pressure=0.03, seed=99) as driver:
        driver.run(600)
        assert csw.classify(driver.configuration().frame()).populations["LDL"] >= 0.99


@pytest.mark.parametrize("density", [0.19, 0.33, 0.42, 1.0])
@pytest.mark.parametrize("name", ["sc", "fcc", "hcp", "diamond", "gas"])
def test_other_structures_are_unknown_even_at_the_densities_of_csw(csw, name, density):
    frame = gas(500, seed=1) if name == "gas" else lattice(name, 5, noise=0.02)
    assert csw.classify(at_density(frame, density)).populations["unknown"] >= 0.9


@pytest.mark.parametrize("key", STRUCTURES)
def test_real_water_is_unknown(csw, shared, key):
    assert csw.classify(last_frame(shared, key), {"W": "OW"}).populations["unknown"] >= 0.9
