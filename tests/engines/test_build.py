"""The same physics on both engines, and the traps of each."""

import tempfile
from dataclasses import replace

import numpy as np
import pytest

from insitu.engines.driver import build
from insitu.errors import InputError
from insitu.names import ENGINES
from insitu.systems import System, starting_configuration
from insitu.systems.configuration import wrap
from tests.systems.plain import SYSTEMS, energy_and_forces, melt

each_engine = pytest.mark.parametrize("engine", ENGINES)


def started(engine, start, temperature=0.6, pressure=None, seed=1, **options):
    set_points = {"temperature": temperature, "pressure": pressure}
    return build(engine, start.system, start, **set_points, seed=seed, **options)


def engine_beads(driver, configuration):
    """The engine's own potential energy, bead positions and forces, in `bead_layout` order."""
    simulation = driver.simulation
    if driver.engine == "lammps":
        x, f = (np.reshape(simulation.gather_atoms(name, 1, 3), (-1, 3)) for name in "xf")
        return simulation.extract_compute("thermo_pe", 0, 0), x, f
    count, alcohols = len(configuration), configuration.alcohols
    chains = count + np.arange(alcohols.sum() * len(driver.system.bead_offsets))
    chains = chains.reshape(-1, len(driver.system.bead_offsets))
    sites = np.arange(count)
    sites[alcohols] = chains[:, 0]
    tags = np.concatenate([sites, chains[:, 1:].ravel()])
    table = simulation.operations.integrator.forces[0]
    positions = simulation.state.get_snapshot().particles.position[tags]
    return table.energy, positions, table.forces[tags]


def averages(driver, samples):
    return np.mean([(driver.run(10), driver.thermo())[1] for _ in range(samples)], axis=0)


@pytest.mark.parametrize("name", SYSTEMS)
def test_both_engines_give_the_plain_energy_and_forces(name):
    with started("lammps", melt(SYSTEMS[name])) as driver:
        driver.run(100)
        thermal = driver.configuration()
    energy, forces = energy_and_forces(thermal)
    for engine in ENGINES:
        with started(engine, thermal) as driver:
            found_energy, _, found_forces = engine_beads(driver, thermal)
        assert found_energy == pytest.approx(energy, rel=2e-5)
        assert found_forces == pytest.approx(forces, abs=2e-4 * abs(forces).max())


@each_engine
@pytest.mark.parametrize("name", ["methanol", "propanol", "overridden"])
def test_molecules_stay_rigid_while_they_turn(engine, name):
    start = melt(SYSTEMS[name])
    with started(engine, start, pressure=0.1) as driver:
        for steps in [1] * 60 + [240]:  # LAMMPS by default takes each run's shapes from its atoms
            driver.run(steps)
        now = driver.configuration()
        beads = engine_beads(driver, now)[1]
    assert abs(wrap(beads - now.frame().positions, now.box)[0]).max() < 3e-4
    assert (now.axes * start.axes).sum(axis=1)[now.alcohols].mean() < 0.95
    moves = np.linalg.norm(now.positions / now.box - start.positions / start.box, axis=1)
    assert 0 < moves.min() < moves.max() < 0.5


@each_engine
def test_axes_survive_the_engine_even_when_opposite_to_the_body_axis(engine):
    start = melt(System(alcohol="ethanol", fraction=0.01, molecules=300))
    axes = start.axes.copy()
    axes[start.alcohols] = [[-1, 0, 0], [1, 0, 0], [0, 0, 1]]
    sparse = replace(start, box=3 * start.box, positions=3 * start.positions + 100, axes=axes)
    with started(engine, sparse) as driver:
        found = driver.configuration()
    assert found.positions == pytest.approx(sparse.positions)
    assert found.axes[found.alcohols] == pytest.approx(axes[start.alcohols], abs=1e-9)


@each_engine
def test_an_alcohol_has_five_degrees_of_freedom(engine):
    start = melt(SYSTEMS["propanol"])
    with started(engine, start) as driver:
        driver.run(10)
        thermo = driver.thermo()
        kinetic = thermo.energy - engine_beads(driver, start)[0]
    assert 2 * kinetic / thermo.temperature == pytest.approx(3 * 270 + 5 * 30, abs=3.01)


@each_engine
@pytest.mark.parametrize("name", ["pure", "propanol"])
def test_set_points_are_held(engine, name):
    start = starting_configuration(SYSTEMS[name], "melt", 1, density=0.34)
    with started(engine, start) as driver:
        driver.run(300)
        driver.hold(0.6, 0.25)
        driver.run(700)
        temperature, pressure, volume, _ = averages(driver, 150)
    assert temperature == pytest.approx(0.6, rel=0.03)
    assert pressure == pytest.approx(0.25, rel=0.05)
    assert len(start) / volume == pytest.approx(0.34, rel=0.05)


@each_engine
def test_every_particle_moves_with_a_single_alcohol(engine):
    start = melt(System(alcohol="methanol", fraction=0.004, molecules=300))
    with started(engine, start, pressure=0.1) as driver:
        driver.run(300)
        now = driver.configuration()
    assert now.alcohols.sum() == 1
    assert np.linalg.norm(now.positions / now.box - start.positions / start.box, axis=1).min() > 0
    assert 0.15 < now.density < 0.25


@each_engine
@pytest.mark.parametrize(("coupling", "keeps_shape"), [("isotropic", True), ("per-axis", False)])
def test_coupling(engine, coupling, keeps_shape):
    start = starting_configuration(System(molecules=400), "II", 1)
    with started(engine, start, 0.3, 0.14, coupling=coupling) as driver:
        driver.run(100)
        scales = driver.configuration().box / start.box
    assert (np.ptp(scales) < 1e-9) == keeps_shape
    assert abs(scales - 1).max() > 1e-4


def test_hoomd_refuses_a_box_that_would_shrink_too_far():
    with pytest.raises(InputError, match=r"use at least \d+, or LAMMPS"):
        started("hoomd", melt(System(molecules=200)), pressure=0.3)


def test_lammps_takes_a_scratch_folder_with_odd_characters(tmp_path, monkeypatch):
    folder = tmp_path / "a b$c#d'e"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    start = melt(SYSTEMS["pure"])
    with started("lammps", start) as driver:
        assert driver.configuration().positions == pytest.approx(start.positions)
    assert not list(folder.iterdir())
