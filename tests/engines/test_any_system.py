"""Force fields on the driver: starts, ensembles, groups, rigid molecules and copies."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

import insitu
from insitu import Frame, InputError
from insitu.engines.driver import build, restore
from insitu.frame import unwrapped
from insitu.protocols.starting import starting_frame
from insitu.systems import ForceField, System
from insitu.systems.lattices import repeated, scaled, unit_cell
from tests.engines.test_build import averages, each_engine, started
from tests.systems.plain import SYSTEMS, melt


def lennard_jones_forces(epsilon=1.0, sigma=1.0):
    import hoomd

    pair = hoomd.md.pair.LJ(hoomd.md.nlist.Cell(0.3 * sigma), 2.5 * sigma, mode="shift")
    pair.params.default = {"epsilon": epsilon, "sigma": sigma}
    return [pair]


def lennard_jones(epsilon=1.0, sigma=1.0, **settings):
    return ForceField(
        lammps="pair_style lj/cut $(2.5*v_sigma)\npair_modify shift yes\n"
        "pair_coeff * * ${epsilon} ${sigma}",
        hoomd=lennard_jones_forces,
        parameters={"epsilon": epsilon, "sigma": sigma},
        **{"masses": [1], "timestep": 0.005, "molecules": 256} | settings,
    )


LJ = lennard_jones()
CRYSTAL = repeated(scaled(unit_cell("fcc"), 1.13), (4, 4, 4))
TRIANGLE = np.array([[0, 0, 0], [0.6, 0, 0], [-0.2, 0.5, 0]])


def crystal(engine, temperature=0.5, pressure=None, **options):
    return build(engine, LJ, CRYSTAL, temperature=temperature, pressure=pressure, seed=1, **options)


def plain_energy(frame, molecules):
    positions = frame.positions @ np.linalg.inv(frame.box)
    i, j = np.nonzero(molecules[:, None] < molecules)
    gaps = positions[i] - positions[j]
    r = np.linalg.norm((gaps - np.rint(gaps)) @ frame.box, axis=1)
    r = r[r < 2.5]
    return 4 * (r**-12 - r**-6 - 2.5**-12 + 2.5**-6).sum()


@each_engine
def test_a_tilted_turned_cell_has_the_plain_energy(engine):
    primitive = Frame([[0, 0, 0]], 0.8 * (1 - np.eye(3)) @ Rotation.random(rng=1).as_matrix())
    start = repeated(primitive, (7, 7, 7))
    with build(engine, LJ, start, temperature=0.5, pressure=1, seed=1) as driver:
        assert driver.potential_energy() == pytest.approx(plain_energy(start, np.arange(343)))
        driver.run(100)
        now = driver.frame()
        assert driver.potential_energy() == pytest.approx(plain_energy(now, np.arange(343)))
    assert now.volume != pytest.approx(start.volume) and now.step == 100


@each_engine
def test_metal_units_are_reduced_units_rescaled(engine):
    epsilon, sigma, kelvin, bar = 0.0103, 3.4, 1 / 8.617333e-5, 1.602177e6
    argon = lennard_jones(epsilon, sigma, units="metal", masses=[40], timestep=0.01)
    state = {"temperature": 0.5 * epsilon * kelvin, "pressure": 2 * epsilon / sigma**3 * bar}
    with build(engine, argon, scaled(CRYSTAL, sigma), **state, seed=1) as driver:
        driver.run(1000)
        temperature, pressure, volume, _ = averages(driver, 150)
        speeds = driver.velocities() * 100  # m/s
    assert (temperature, pressure) == pytest.approx(tuple(state.values()), rel=0.08)
    assert 256 * sigma**3 / volume == pytest.approx(1.02, rel=0.01)
    assert speeds.std() == pytest.approx(np.sqrt(8.314 * temperature / 0.040), rel=0.12)


@each_engine
def test_enthalpy_is_conserved_with_one_free_axis(engine):
    with crystal(engine) as driver:
        driver.run(300)
        pressure = averages(driver, 20)[1]
        driver.hold(None, pressure, "z")
        states = np.array([(driver.run(20), driver.thermo())[1] for _ in range(50)])
        lengths = driver.frame().box.diagonal()
    # Only the piston's energy of a few kT is left out. A thermostat would give a range of 40.
    assert np.ptp(states[:, 3] + pressure * states[:, 2]) < 5
    assert lengths[:2] == pytest.approx(CRYSTAL.box.diagonal()[:2]) and np.ptp(lengths) > 1e-6


@each_engine
@pytest.mark.parametrize("name", ["lj", "propanol"])
def test_a_group_stands_still_or_has_its_own_temperature(engine, name):
    with crystal(engine) if name == "lj" else started(engine, melt(SYSTEMS[name]), 0.5) as driver:
        driver.run(20)
        before, molecules = driver.frame(), driver.molecules
        half = (before.positions[molecules.first, 2] > 0)[molecules.numbers]
        driver.hold_group(half)
        with pytest.raises(InputError, match="fixed volume"):
            driver.hold(0.5, 1.0)
        driver.run(400)
        driver.restore(driver.copy())
        assert averages(driver, 40)[0] == pytest.approx(0.5, rel=0.15)
        moves = np.linalg.norm(unwrapped(driver.frame()) - unwrapped(before), axis=1)
        assert moves[half].max() < 1e-9 < moves[~half].min()
        driver.hold_group(half, 3.0)
        driver.run(200)
        velocities = np.array([(driver.run(20), driver.velocities())[1] for _ in range(10)])
        points = ~molecules.is_body[molecules.numbers]
        assert velocities[:, half & points].std() > 1.15 * velocities[:, ~half & points].std()
        driver.hold_group([])
        driver.run(600)
        assert averages(driver, 30)[0] == pytest.approx(0.5, rel=0.15)


@each_engine
@pytest.mark.parametrize("name", ["lj", "pure"])
def test_a_copy_is_exact_and_a_new_seed_leads_elsewhere(engine, name):
    def after_a_shot(seed=None, **options):
        driver.restore(pickle.loads(pickle.dumps(copy)))
        if seed:
            driver.reseed(seed, **options)
        driver.run(70)
        driver.run(80, untouched=True)
        return unwrapped(driver.frame())

    pure = melt(SYSTEMS["pure"])
    with (
        crystal(engine, pressure=2)
        if name == "lj"
        else started(engine, pure, pressure=0.1) as driver
    ):
        driver.run(101)
        copy, simulation = driver.copy(), driver.simulation
        driver.run(150)
        original = unwrapped(driver.frame())
        driver.hold(2.0, None)
        assert after_a_shot() == pytest.approx(original, abs=1e-9)
        assert driver.step == 251 and driver.simulation is simulation
        assert np.array_equal(after_a_shot(5), after_a_shot(5))
        assert abs(after_a_shot(6) - after_a_shot(5)).max() > 0.1
        if name == "lj":
            assert abs(after_a_shot(6, velocities=False) - original).max() > 1e-4


@each_engine
def test_bent_molecules_stay_rigid_and_have_six_degrees_of_freedom(engine):
    field = lennard_jones(masses=[4, 1], rigid=3, timestep=0.002)
    turned = TRIANGLE @ Rotation.random(rng=2).as_matrix()
    cell = Frame(turned % 1.9, [1.9] * 3, [1, 2, 2])  # wrapped, as in many files
    start = starting_frame(engine, field, cell, temperature=1, pressure=None, seed=1)
    with build(engine, field, start, temperature=1, pressure=None, seed=1) as driver:
        numbers = driver.molecules.numbers
        assert driver.potential_energy() == pytest.approx(plain_energy(start, numbers))
        driver.run(200)
        driver.reseed(3)
        driver.run(100)
        now, thermo = driver.frame(), driver.thermo()
        kinetic = thermo.energy - driver.potential_energy()
        assert driver.potential_energy() == pytest.approx(plain_energy(now, numbers))
    shapes = np.array([pdist(one) for one in unwrapped(now).reshape(-1, 3, 3)])
    assert abs(shapes - pdist(TRIANGLE)).max() < 1e-6
    assert 2 * kinetic / thermo.temperature == pytest.approx(2 * len(now), abs=3.01)


@each_engine
def test_a_lattice_finds_its_spacing_and_a_melt_is_liquid(engine):
    field, state = lennard_jones(molecules=500), {"temperature": 0.6, "pressure": 0, "seed": 1}
    lattice, liquid = (starting_frame(engine, field, name, **state) for name in ("FCC", "melt"))
    assert len(lattice) == 500 and 500 / lattice.volume == pytest.approx(1.07, rel=0.025)
    assert insitu.Classifier.load("crystals").classify(liquid).populations["liquid"] > 0.9


def test_a_mixture_on_a_lattice_has_its_composition():
    field = lennard_jones(masses=[1, 2], composition=[3, 1])
    frame = starting_frame(None, field, "fcc", temperature=1, pressure=None, seed=1, density=0.9)
    assert list(np.bincount(frame.types)) == [0, 192, 64] and frame.volume == pytest.approx(
        256 / 0.9
    )


SALT = """
import hoomd

def forces():
    pair = hoomd.md.pair.ReactionField(hoomd.md.nlist.Cell(0.3), 2.5)
    pair.params.default = {"epsilon": 1, "eps_rf": 1, "use_charge": True}
    return [pair]
"""


@each_engine
def test_charges_and_forces_from_a_file(engine, tmp_path):
    (tmp_path / "salt.py").write_text(SALT)
    salt = ForceField(
        lammps="pair_style coul/cut 2.5\npair_coeff * *",
        hoomd="salt.py:forces",
        masses=[1, 2],
        charges=[1, -1],
        timestep=0.005,
        folder=tmp_path,
    )
    sites = np.indices((8, 8, 8)).reshape(3, -1).T
    start = Frame(sites, [8] * 3, 1 + sites.sum(axis=1) % 2)
    shells = {1: -6, 2: 12, 3: -8, 4: 6, 5: -24, 6: 24}  # charge by squared distance in rock salt
    expected = 512 / 2 * sum(charge / np.sqrt(square) for square, charge in shells.items())
    with build(engine, salt, start, temperature=0.1, pressure=None, seed=1) as driver:
        assert driver.potential_energy() == pytest.approx(expected)


def test_what_a_function_takes_from_outside_is_part_of_the_model():
    def field(depths=(1.0,), cutoff=2.5, table=0):
        given, grid = {"depths": list(depths)}, np.arange(3) + table

        def helper(reach=cutoff):
            return given, grid, reach, helper

        return ForceField(hoomd=lambda: helper(), masses=[1], timestep=0.005).identity()["hoomd"]

    assert field() == field()
    assert len({field(), field(depths=(2.0,)), field(cutoff=3), field(table=1)}) == 4


def test_a_changed_potential_file_is_noticed(tmp_path):
    folder = tmp_path / "a #b"
    folder.mkdir()
    field = ForceField(
        lammps="pair_style lj/cut 2.5\r\n  include pair.in",
        masses=[1],
        timestep=0.005,
        folder=folder,
    )
    (folder / "pair.in").write_text("pair_coeff 1 1 1 1\n")
    with build(None, field, CRYSTAL, temperature=1, pressure=None, seed=1) as driver:
        driver.save(tmp_path / "state.npz")
    restore(None, field, tmp_path / "state.npz").close()
    (folder / "pair.in").write_text("pair_coeff 1 1 2 1\n")
    with pytest.raises(InputError, match="another system"):
        restore(None, field, tmp_path / "state.npz")


@pytest.mark.parametrize(
    ("engine", "changes", "message"),
    [
        (None, {"lammps": "fix 1 all nvt temp 1 1 1"}, "leave out `fix 1 all nvt`"),
        (None, {"lammps": "pair_style nonsense"}, "cannot use the force field.*nonsense"),
        (None, {"lammps": "pair_style lj/cut 2.5"}, "failed at step 0.*coeffs"),
        (None, {}, "give the forces"),
        ("hoomd", {"lammps": "pair_style zero 1"}, "no forces for hoomd"),
        (None, {"hoomd": lambda: 3}, "list of forces"),
        (None, {"hoomd": lennard_jones_forces, "rigid": 3}, "no whole molecules"),
        (None, {"hoomd": lennard_jones_forces, "rigid": 2}, "differ in their shapes"),
    ],
)
def test_bad_force_fields_are_named(engine, changes, message):
    with pytest.raises(ValueError, match=message):
        field = ForceField(masses=[1], timestep=0.005, **changes)
        start = CRYSTAL.select(np.random.default_rng(1).permutation(256))
        build(engine, field, start, temperature=1, pressure=None, seed=1)


@each_engine
def test_a_checkpoint_of_format_1_carries_on_as_the_release_did(engine):
    folder = Path(__file__).parents[1] / "data" / "released" / "1"
    system = System(alcohol="ethanol", fraction=0.1, molecules=300)
    with restore(engine, system, folder / f"checkpoint-{engine}.npz") as driver:
        driver.run(50)
        found = driver.step, *driver.thermo()
    assert found == pytest.approx(RELEASED[engine], rel=1e-5)


# The step and the thermodynamics that release 1 reached 50 steps after its own checkpoint.
RELEASED = {
    "hoomd": (150, 0.75901455, -0.123438, 1760.8961, -706.33753),
    "lammps": (150, 0.72957383, -0.099626629, 1600.3405, -733.68968),
}


@each_engine
def test_an_analyzer_stays_attached_through_copies_and_groups(engine):
    with (
        crystal(engine) as driver,
        insitu.attach(driver, 20, model="order", thermo_every=2) as analyzer,
    ):
        copy = driver.copy()
        driver.run(60)
        energy = analyzer.sample["energy"]
        driver.run(40)
        driver.restore(copy)
        driver.run(60, untouched=True)
        assert (analyzer.step, analyzer.sample["energy"]) == (60, pytest.approx(energy, rel=1e-9))
        driver.hold_group(np.arange(20), 0.55)
        driver.run(100)
        assert "temperature" in analyzer.response.cp.reason
