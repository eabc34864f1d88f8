"""A run is left as it is, stopped when asked, and not taken for another."""

import numpy as np
import pandas as pd
import pytest

import insitu
from tests.frames import lattice
from tests.live import HOT, PRESSURE, QUIET, Hoomd, Lammps, without_python

# At this temperature a change in the last bit moves the particles by a diameter within 2,500 steps.
CHAOTIC, LONG = 3.0, 2500


def hoomd_methods():
    import hoomd

    methods, everyone = hoomd.md.methods, hoomd.filter.All()
    thermostats = methods.thermostats
    return {
        "nve": methods.ConstantVolume(everyone),
        "bussi": methods.ConstantVolume(everyone, thermostats.Bussi(CHAOTIC, 0.1)),
        "mttk": methods.ConstantVolume(everyone, thermostats.MTTK(CHAOTIC, 0.1)),
        "berendsen": methods.ConstantVolume(everyone, thermostats.Berendsen(CHAOTIC, 0.1)),
        "npt": methods.ConstantPressure(everyone, 10, 0.5, "xyz", thermostats.MTTK(CHAOTIC, 0.1)),
        "langevin": methods.Langevin(everyone, CHAOTIC),
        "brownian": methods.Brownian(everyone, CHAOTIC, default_gamma=100),
        "capped": methods.DisplacementCapped(everyone, 0.02),
    }


def small_hoomd(method):
    pytest.importorskip("hoomd")
    simulation = Hoomd("nve", CHAOTIC, frame=lattice("fcc", 3, scale=1.7))
    integrator = simulation.engine.operations.integrator
    integrator.methods, integrator.forces[0].tail_correction = [hoomd_methods()[method]], True
    return simulation


@pytest.mark.parametrize(
    "method", ["nve", "bussi", "mttk", "berendsen", "npt", "langevin", "brownian", "capped"]
)
def test_hoomds_trajectory_stays_the_same_and_the_pressure_is_the_engines(method, tmp_path):
    import hoomd

    plain, watched, asking = (small_hoomd(method) for _ in range(3))
    with insitu.attach(watched.engine, every=100, log=tmp_path, **QUIET):
        for simulation in (plain, watched):
            simulation.run(500)
            simulation.run(LONG - 500)
    assert np.array_equal(plain.state(), watched.state())
    asking.engine.always_compute_pressure = method != "npt"
    asking.engine.operations += (
        own := hoomd.md.compute.ThermodynamicQuantities(hoomd.filter.All())
    )
    asking.run(100)
    assert insitu.open_run(tmp_path).samples.pressure[0] == pytest.approx(own.pressure, rel=1e-9)


def test_a_second_analyzer_and_the_users_compute_get_the_engines_pressure_too():
    import hoomd

    plain, watched, asking = simulations = [small_hoomd("bussi") for _ in range(3)]
    computes = [hoomd.md.compute.ThermodynamicQuantities(hoomd.filter.All()) for _ in range(2)]
    watched.engine.operations += computes[0]
    asking.engine.operations += computes[1]
    asking.engine.always_compute_pressure = True
    with (
        insitu.attach(watched.engine, every=50, **QUIET) as first,
        insitu.attach(watched.engine, every=25, **QUIET) as second,
    ):
        for simulation in simulations:
            simulation.run(100)
        pressures = [first.sample["pressure"], second.sample["pressure"]]
        assert pressures == pytest.approx([computes[1].pressure] * 2, rel=1e-9)
        assert computes[0].pressure_tensor == pytest.approx(computes[1].pressure_tensor, rel=1e-8)
        plain.run(LONG)
        watched.run(LONG)
    assert np.array_equal(plain.state(), watched.state())


def test_that_length_shows_a_change_in_hoomds_last_bit():
    plain, nudged = small_hoomd("bussi"), small_hoomd("bussi")
    for simulation, factor in ((plain, 1), (nudged, 1 + 1e-15)):
        simulation.move(0, simulation.state()[0, :3] * 0.99 * factor)
        simulation.run(LONG)
    assert np.abs(plain.state() - nudged.state())[:, 3:].mean() > 0.1


@pytest.mark.parametrize("thermostat", [True, False])
def test_rigid_bodies_on_hoomd_stay_the_same(thermostat):
    hoomd, states = pytest.importorskip("hoomd"), []
    for is_watched in (False, True):
        simulation = Hoomd("nvt", 2.0, frame=lattice("fcc", 2, scale=3.2), types=("centre", "A"))
        engine, snapshot = simulation.engine, simulation.engine.state.get_snapshot()
        snapshot.particles.typeid[:], snapshot.particles.moment_inertia[:] = 0, (0, 1, 1)
        engine.state.set_snapshot(snapshot)
        rigid, movers = hoomd.md.constrain.Rigid(), hoomd.filter.Rigid(("center", "free"))
        rigid.body["centre"] = {
            "constituent_types": ["A"],
            "positions": [(0.7, 0, 0)],
            "orientations": [(1, 0, 0, 0)],
        }
        rigid.create_bodies(engine.state)
        pair = hoomd.md.pair.LJ(hoomd.md.nlist.Cell(0.3, ["body"]), 2.0, mode="shift")
        pair.params.default = {"epsilon": 1, "sigma": 1}
        methods = hoomd.md.methods
        held = methods.ConstantVolume(movers, methods.thermostats.MTTK(2.0, 0.2))
        method = held if thermostat else methods.Langevin(movers, 2.0)
        engine.operations.integrator = hoomd.md.Integrator(0.003, True, [pair], [], [method], rigid)
        if is_watched:
            analyzer = insitu.attach(engine, every=500, **QUIET)
        simulation.run(LONG)
        states.append(simulation.state())
    analyzer.close()
    assert np.array_equal(*states) and np.isnan(analyzer.sample["pressure"]) == thermostat


@pytest.mark.parametrize(
    "fixes",
    [
        "fix 1 all nvt temp 3 3 0.1",
        "fix 1 all npt temp 3 3 0.1 aniso 10 10 0.5",
        "fix 1 all nve\nfix 2 all langevin 3 3 0.1 7",
        "fix 1 all nve\nfix 2 all temp/csvr 3 3 0.1 7\nfix 3 all press/berendsen iso 9 9 5",
    ],
)
def test_lammps_trajectory_stays_the_same_and_all_builds_give_one_log(fixes, tmp_path):
    plain, first, second = simulations = [Lammps("nve", CHAOTIC) for _ in range(3)]
    settings = {"every": 250, "thermo_every": 20, **QUIET}
    with (
        insitu.attach(first.engine, log=tmp_path / "first", labels=True, **settings),
        insitu.attach(without_python(second.engine), log=tmp_path / "second", **settings),
    ):
        for simulation in simulations:
            simulation.do(f"unfix 1\n{fixes}\nrun 500\nrun {LONG - 500}")
    assert np.array_equal(plain.state(), first.state())
    assert np.array_equal(plain.state(), second.state())
    one, other = (insitu.open_run(tmp_path / name) for name in ("first", "second"))
    pd.testing.assert_frame_equal(one.samples, other.samples)
    pd.testing.assert_frame_equal(one.thermo, other.thermo)
    assert (len(one.samples), len(one.thermo)) == (10, 125)


def test_readings_for_kokkos_give_the_same_log_through_the_fixs_host_twin(tmp_path, monkeypatch):
    from insitu.engines.lammps.hooks import DeviceHooks

    simulations = {name: Lammps() for name in ("host", "device")}
    engine = simulations["device"].engine
    if not (hasattr(engine, "addstep_compute_all") and engine.has_package("PYTHON")):
        pytest.skip("this LAMMPS reads the energy through a host fix")
    for name, simulation in simulations.items():
        with insitu.attach(simulation.engine, every=100, log=tmp_path / name, **QUIET):
            simulation.do("run 130\nrun 120 pre no\nreset_timestep 0\nrun 100")
            names = simulation.engine.available_ids("fix")
            assert any(fix.endswith("_device") for fix in names) == (name == "device")
            simulation.do("velocity all set 0 0 0\nunfix 1\nrun 100")  # which that fix cannot bear
        monkeypatch.setattr(DeviceHooks, "suffix", "")
        monkeypatch.setattr(DeviceHooks, "fit", lambda lmp: True)
    host, device = (insitu.open_run(tmp_path / name) for name in simulations)
    pd.testing.assert_frame_equal(host.thermo, device.thermo)
    assert np.array_equal(*(simulation.state() for simulation in simulations.values()))


def keep_state(simulation):
    """Returns the function that puts the positions back, and leaves the step counter alone."""
    engine = simulation.engine
    if simulation.name == "hoomd":
        snapshot = engine.state.get_snapshot()
        return lambda: engine.state.set_snapshot(snapshot)
    positions, images = engine.gather_atoms("x", 1, 3), engine.gather_atoms("image", 0, 3)

    def restore():
        engine.scatter_atoms("x", 1, 3, positions)
        engine.scatter_atoms("image", 0, 3, images)

    return restore


def test_a_stop_at_a_cluster_is_armed_again_for_each_restored_state(make):
    simulation = make("nvt", temperature=20)
    restore = keep_state(simulation)
    with insitu.attach(simulation.engine, 100, stop_at_cluster={"liquid": 50}, **QUIET) as analyzer:
        for shot in range(1, 4):
            restore()
            simulation.run(300)
            assert simulation.step == 100 * shot and "liquid cluster" in analyzer.stopped
        if make is Lammps:
            simulation.do("write_data /dev/null")  # it wraps the atoms, which is no other state
        simulation.run(200)
        assert simulation.step == 500 and analyzer.stopped is None


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("", None),
        ("replicate 2 1 1", "number of sites"),
        ("change_box all x scale 1.02 remap", "volume"),
        ("velocity all create 9 1\nfix 1 all nvt temp 9 9 .1\nrun 300\nreset_timestep 50", "phase"),
    ],
)
def test_another_system_in_the_same_folder_is_a_new_run(change, reason, tmp_path, capfd):
    for step, commands in ((0, ""), (50, change)):
        simulation = Lammps("nvt", step=step)
        simulation.do(commands)
        with insitu.attach(simulation.engine, every=20, log=tmp_path, **QUIET):
            simulation.do("run 100 upto")
    assert insitu.open_run(tmp_path).samples.step[0] == (60 if reason else 20)
    assert not reason or f"another {reason}" in capfd.readouterr().err
    assert len(insitu.open_run(tmp_path, part=1).samples) == 5


def test_steps_that_a_script_only_minimised_through_are_no_restart(tmp_path):
    from tests.live import bare_lammps, setup_script

    for steps in (3, 30):
        with insitu.attach(lmp := bare_lammps(), every=10, log=tmp_path, **QUIET):
            lmp.commands_string(f"""{setup_script()}displace_atoms all random .1 .1 .1 1 units box
minimize 0 0 {steps} 1000
fix 1 all npt temp {HOT} {HOT} 0.1 iso {PRESSURE} {PRESSURE} 5
run 40""")
    assert insitu.open_run(tmp_path).samples.step[0] > 20
