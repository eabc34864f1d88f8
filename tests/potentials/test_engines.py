import subprocess
import sys
from contextlib import closing
from copy import copy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.calculators.lj import LennardJones
from ase.constraints import FixAtoms, FixBondLength
from ase.neighborlist import neighbor_list

import insitu
from insitu import InputError
from insitu.engines.committee import atoms_now, elements_of, start_dynamics
from insitu.engines.driver import build
from insitu.engines.lammps.build import gathered
from insitu.engines.lammps.potential import _UnifiedKokkos, use_committee
from insitu.engines.potential_loop import label, learn_while_running
from insitu.potentials import Committee, ErrorMonitor, calibrate, compare_forces, train
from insitu.potentials.elements import atoms_of, frame_of
from insitu.potentials.labelling import pushed
from insitu.potentials.scores import rms
from insitu.potentials.structures import read_structure
from insitu.potentials.units import KCAL_PER_MOL
from insitu.protocols.committee import run_committee
from insitu.systems import ForceField
from insitu.trajectories.cells import centred
from tests.potentials.support import alloy, random_atoms, random_committee
from tests.processes import MPIRUN, mpi_environment

ENGINES = pytest.mark.parametrize("engine", ["lammps", "hoomd"])
BAR = 1.602176634e6  # per eV/Å³


@pytest.fixture
def committee(trained):
    return trained[1].committee


@pytest.mark.parametrize(
    ("units", "energy", "bar"), [("metal", 1, 1), ("real", KCAL_PER_MOL, 1.01325)]
)
def test_lammps_with_two_types_for_one_element(units, energy, bar):
    committee, frame = random_committee(("H", "O")), centred(frame_of(random_atoms(("H", "O"))))
    types = np.where(frame.types == "H", 2, 1 + 2 * (np.arange(len(frame)) % 2))
    wanted = committee.evaluate(frame)
    nothing = "pair_style zero 1\npair_coeff * *"
    field = ForceField(lammps=nothing, units=units, masses=[1, 1, 1], timestep=1e-3)
    typed = insitu.Frame(frame.positions, frame.box, types, origin=frame.origin)
    at_rest = {"temperature": 1, "pressure": None, "velocities": 0 * frame.positions}
    with build("lammps", field, typed, seed=1, **at_rest) as driver:
        lmp = driver.simulation
        with pytest.raises(InputError, match="no element Na"):
            use_committee(lmp, committee, "O H Na")
        use_committee(lmp, committee, "O H O")
        lmp.command("thermo_style custom pe pxx pxy pyz")
        lmp.command("run 0")
        assert gathered(lmp, "f") * energy == pytest.approx(wanted.forces, abs=2e-5)
        assert lmp.get_thermo("pe") * energy == pytest.approx(wanted.energy, abs=1e-4)
        pressures = [lmp.get_thermo(name) * bar for name in ("pxx", "pxy", "pyz")]
        tensor = wanted.virials.sum(axis=0) / frame.volume * BAR
        assert pressures == pytest.approx(tensor[[0, 0, 1], [0, 1, 2]], rel=1e-3)


def test_hoomd_forces_and_pressure():
    committee = random_committee(("H", "O"))
    dynamics = start_dynamics(committee, random_atoms(("H", "O")), engine="hoomd", ensemble="nve")
    dynamics.simulation.always_compute_pressure = True
    dynamics.run(2)
    force, wanted = (
        dynamics.simulation.operations.integrator.forces[0],
        committee.evaluate(atoms_now(dynamics, random_atoms(("H", "O")))),
    )
    assert force.forces == pytest.approx(wanted.forces, abs=2e-5)
    assert force.virials == pytest.approx(wanted.virials[:, *np.triu_indices(3)], abs=1e-4)


@ENGINES
def test_nve_conserves_energy(committee, engine):
    with closing(start_dynamics(committee, alloy(0.03), engine=engine, ensemble="nve")) as dynamics:
        energies = []
        for _ in range(30):
            dynamics.run(10)
            energies.append((dynamics.potential_energy(), dynamics.thermo().energy))
    assert np.ptp(np.array(energies)[:, 1]) < 2e-3 * np.ptp(np.array(energies)[:, 0])


@ENGINES
def test_npt_holds_its_set_points(committee, engine):
    conditions = {"ensemble": "npt", "pressure": 20_000.0, "temperature": 200, "timestep": 5}
    with closing(start_dynamics(committee, alloy(), engine=engine, **conditions)) as dynamics:
        dynamics.run(200)
        states = []
        for _ in range(80):
            dynamics.run(10)
            atoms = atoms_now(dynamics, alloy())
            atoms.calc = committee.calculator()
            stress = atoms.get_stress(include_ideal_gas=True)
            states.append((atoms.get_temperature(), -stress[:3].mean() * BAR))
    assert np.mean(states, axis=0) == pytest.approx([200, 20_000], rel=0.15)


def test_two_ranks(trained):
    command = [*MPIRUN, "2", sys.executable, "-m", "tests.potentials.ranks_script", trained[0]]
    root, environment = Path(__file__).parents[2], mpi_environment()
    done = subprocess.run(
        command, cwd=root, env=environment, capture_output=True, text=True, timeout=600
    )
    assert done.stdout.count("agreed") == 2, done.stderr


@ENGINES
def test_an_overheated_run_trips_the_alarm_and_is_stopped(committee, engine, tmp_path):
    for temperature in (200, 5000):
        dynamics = start_dynamics(
            committee, alloy(), engine=engine, temperature=temperature, timestep=4
        )
        monitor, folder = (
            ErrorMonitor(committee, stop=True, types=elements_of(dynamics)),
            tmp_path / str(temperature),
        )
        with insitu.attach(
            dynamics.simulation, every=10, log=folder, model=None, monitors=[monitor]
        ):
            dynamics.run(150)
        run = insitu.open_run(folder)
        alarms = [event for event in run.events if event["kind"] == "alarm"]
        assert (run.samples["force_error"] > 0).all()
        assert (len(alarms), dynamics.step == 150) == (
            (0, True) if temperature == 200 else (1, False)
        )
    saved = insitu.read(folder / "alarms.gsd")[0]
    assert alarms[0]["step"] == saved.step == dynamics.step
    errors = committee.evaluate(atoms_now(dynamics, alloy()), disagreement=True).disagreement
    rows = np.flatnonzero(errors * committee.calibration.factor > monitor.threshold)
    assert sorted(alarms[0]["ids"]) == (rows + (engine == "lammps")).tolist()


def test_a_cluster_in_vacuum_and_an_old_folder(committee, tmp_path):
    atoms = alloy()
    atoms.cell, atoms.pbc = None, False
    outcome = run_committee(committee, atoms, tmp_path, time=0.02, every=10, stop_after=0)
    assert committee.evaluate(outcome.final).energy == pytest.approx(
        committee.evaluate(insitu.read(tmp_path / "trajectory.gsd")[-1]).energy, abs=1e-3
    )
    assert read_structure(tmp_path / "final.xyz").get_temperature() > 0
    with pytest.raises(InputError, match="not an empty folder"):
        run_committee(committee, atoms, tmp_path)


class ShiftedEMT(EMT):
    """The data's method with another zero of energy."""

    calls = 0

    def calculate(self, *arguments, **keywords):
        super().calculate(*arguments, **keywords)
        self.results["energy"] += 1000
        self.calls += 1


def test_the_loop_learns_a_hotter_state(trained, committee, tmp_path):
    settings = {"time": 0.4, "temperature": 1800, "timestep": 4, "every": 5, "steps": 300}
    with pytest.raises(InputError, match="must be the method that made the data"):
        learn_while_running(trained[0], alloy(), LennardJones(sigma=2.3), tmp_path, **settings)
    reference = ShiftedEMT()
    learned = learn_while_running(trained[0], alloy(), reference, tmp_path, **settings)
    assert learned.finished
    assert learned.cycles[0].alarms > 0
    assert learned.cycles[-1].time == pytest.approx(0.4)
    hot = []
    with closing(
        start_dynamics(learned.committee, alloy(), temperature=1800, timestep=4, seed=7)
    ) as own:
        for _ in range(5):
            own.run(20)
            hot.append(label(frame_of(atoms_now(own, alloy())), EMT()))
    before, after = (compare_forces(own, hot) for own in (committee, learned.committee))
    assert after.force_error < 0.6 * before.force_error
    assert np.abs(after.energy_misses).max() < 0.01

    calls = reference.calls
    again = learn_while_running(trained[0], alloy(), reference, tmp_path, **settings)
    assert (again.cycles, reference.calls) == (learned.cycles, calls)


def test_an_uncalibrated_committee_says_so_and_still_raises_alarms(committee):
    with pytest.warns(UserWarning, match="not calibrated"):
        monitor = ErrorMonitor(Committee(committee.networks, committee.cutoff_shape))
    assert monitor.columns[:2] == ("force_disagreement", "largest_force_disagreement")
    assert monitor.measure(frame_of(alloy(0.05))).alarm is None
    assert monitor.threshold == 0.1
    assert monitor.measure(frame_of(alloy(0.3))).alarm.ids
    assert "on top" in monitor.measure(frame_of(alloy() + alloy()[:1])).alarm.message


@ENGINES
def test_fixed_atoms_stay_and_other_constraints_are_refused(committee, engine, tmp_path):
    atoms = alloy(0.05)
    atoms.set_constraint(FixAtoms(range(8)))
    atoms.info["REF_energy"] = -1.0
    run_committee(committee, atoms, tmp_path, time=0.05, engine=engine)
    frames = insitu.read(tmp_path / "trajectory.gsd")
    moves = np.linalg.norm(frames[-1].positions - frames[0].positions, axis=1)
    assert moves[:8].max() == 0 < moves[8:].min()
    final = read_structure(tmp_path / "final.xyz")
    assert (final.constraints[0].index.tolist(), final.info) == (list(range(8)), {})
    assert committee.evaluate(final).energy == pytest.approx(
        committee.evaluate(frames[-1]).energy, abs=1e-3
    )
    atoms.set_constraint(FixBondLength(0, 1))
    with pytest.raises(InputError, match="FixBondLength"):
        start_dynamics(committee, atoms, engine=engine)


def test_a_barostat_needs_a_founded_pressure(committee, examples):
    doubtful = copy(committee)
    doubtful.pressure_basis = "nothing"
    doubtful.calibration = committee.calibration._replace(pressure_error=None, pressure_factor=None)
    with pytest.raises(InputError, match=r"unfounded.*learn --pressure"):
        start_dynamics(doubtful, alloy(), ensemble="npt", pressure=1)
    with start_dynamics(doubtful, alloy()) as driver:
        with pytest.raises(InputError, match="unfounded"):
            driver.hold(300, 1)
        driver.simulation.command("fix squeeze all deform 1 x scale 0.99")
        with pytest.warns(UserWarning, match="the volume is changing"):
            driver.run(2)

    monitor, atoms = ErrorMonitor(doubtful), alloy(0.03)
    assert monitor.columns[2] == "pressure_disagreement"
    alarms = []
    for factor in (1, 1, 1.001, 1.001):
        atoms.set_cell(atoms.cell * factor, scale_atoms=True)
        alarms.append(monitor.measure(frame_of(atoms)).alarm is not None)
    assert alarms == [False, False, True, False]
    swollen = ErrorMonitor(committee, 1e3, volumes=(10, 12)).measure(frame_of(atoms))
    assert "volume has reached 12.9" in swollen.alarm.message


@pytest.fixture(scope="module")
def cold(tmp_path_factory):
    """A committee for four cold frames of copper without stresses, and the crystal."""
    folder, crystal, frames = tmp_path_factory.mktemp("cold"), bulk("Cu", cubic=True).repeat(2), []
    for seed in range(4):
        atoms = crystal.copy()
        atoms.rattle(0.03, seed=seed)
        frames.append(label(frame_of(atoms), EMT())._replace(stress=None))
    train(frames, folder, members=4, final_steps=400)
    return folder, crystal


def test_the_loop_gets_from_cold_frames_to_a_hot_state_at_constant_pressure(cold, tmp_path):
    state = {"ensemble": "npt", "pressure": 1, "temperature": 1800, "timestep": 4}
    learned = learn_while_running(*cold, EMT(), tmp_path, time=1.5, steps=800, **state)
    assert learned.finished
    assert max(cycle.threshold for cycle in learned.cycles) < 0.5
    last = read_structure(tmp_path / learned.cycles[-1].run / "final.xyz")
    assert neighbor_list("d", last, 3.0).min() > 1.7
    found = compare_forces(learned.committee, [label(frame_of(last), EMT())])
    assert found.score > 90
    assert rms(found.pressure_misses) < 10_000


def test_a_pushed_frame_has_harder_collisions():
    atoms = bulk("Cu", cubic=True).repeat(2)
    atoms.rattle(0.15, seed=1)
    before = label(frame_of(atoms), EMT())
    after = label(pushed(before), EMT())
    closest = [neighbor_list("d", atoms_of(one.frame), 3.0).min() for one in (before, after)]
    assert 0.87 < closest[1] / closest[0] < 0.95
    assert after.energy > before.energy


@pytest.mark.filterwarnings("ignore:member . failed to train")  # in so few steps
def test_a_stall_is_named(cold, tmp_path):
    settings = {"temperature": 1800, "threshold": 1e-4, "frames_per_cycle": 1, "every": 1}
    learned = learn_while_running(*cold, EMT(), tmp_path, time=1, steps=30, **settings)
    assert not learned.finished
    assert len(learned.cycles) < 20
    assert "stalled" in learned.ending


def test_any_calculators_are_a_committee(examples, committee, tmp_path):
    members = [EMT(), EMT(asap_cutoff=True), committee.calculator()]
    calibrated = calibrate(members, examples[:2])
    monitor = ErrorMonitor(calibrated, types=["Au", "Cu"])
    with start_dynamics(committee, alloy(0.05)) as driver:
        with insitu.attach(driver, every=2, model=None, monitors=[monitor]) as analyzer:
            driver.run(2)
            logged = analyzer.sample
        frame = frame_of(atoms_now(driver, alloy()))
    each = [label(frame, member) for member in members]
    spread = rms(np.std([own.forces for own in each], axis=0))
    assert logged["force_error"] == pytest.approx(calibrated.calibration.factor * spread, rel=1e-3)
    spread = np.std([own.stress.trace() / 3 * BAR for own in each])
    factor = calibrated.calibration.pressure_factor
    assert logged["pressure_error"] == pytest.approx(factor * spread, rel=0.02)
    with pytest.raises(InputError, match="twice"):
        ErrorMonitor([EMT()] * 2)


def test_a_plain_lammps_script(trained, committee, tmp_path):
    alloy(0.05).write(tmp_path / "start.data", format="lammps-data", masses=True)
    (tmp_path / "in.lmp").write_text(
        f"""units metal
        read_data start.data
        python committee_input input 3 SELF "{trained[0]}" "Au Cu" format pss &
            here "from insitu.engines.lammps.potential import committee_input"
        python committee_input invoke
        run 0
        print $(pe) file energy.txt
        """
    )
    done = subprocess.run(["lmp", "-in", "in.lmp"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    energy = float((tmp_path / "energy.txt").read_text())
    assert energy == pytest.approx(committee.evaluate(alloy(0.05)).energy, abs=1e-3)


def test_the_arrays_as_kokkos_hands_them_out(committee):
    """As in LAMMPS's mliap_unified_couple_kokkos.pyx. conda-forge has Kokkos only for GPUs."""
    atoms, forces = alloy(0.05), np.zeros((32, 3))
    first, second, vectors = neighbor_list("ijD", atoms, committee.cutoff)
    elements = committee.element_indices(frame_of(atoms))

    def update_pair_forces(gradients):
        np.add.at(forces, first, gradients)
        np.subtract.at(forces, second, gradients)

    atom_lists = {
        "nlistatoms": 32,
        "iatoms": np.arange(32),
        "ielems": elements,
        "eatoms": np.zeros(32),
    }
    pair_lists = {"npairs": len(first), "pair_i": first, "jelems": elements[second], "rij": vectors}
    data = SimpleNamespace(
        eflag=1, update_pair_forces=update_pair_forces, **atom_lists, **pair_lists
    )
    kept = data.eatoms
    with start_dynamics(committee, atoms) as driver:
        _UnifiedKokkos(driver.simulation, committee, 1.0, 1).compute_forces(data)
    wanted = committee.evaluate(atoms)
    assert forces == pytest.approx(wanted.forces, abs=1e-4)
    assert kept == pytest.approx(wanted.energies, abs=1e-5)
