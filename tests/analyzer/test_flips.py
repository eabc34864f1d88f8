"""What a run's transitions say: flips are one finding, and each side is one state."""

import math

import numpy as np
import pytest

import insitu
from insitu.analyzer.detection import RunDetector
from insitu.engines.driver import build
from insitu.runlog.layout import RunHeader
from insitu.systems import System, starting_configuration
from tests.live import COLD, HOT, PRESSURE, QUIET


def events(shares, phase="LDL", temperatures=0.6):
    """Of a run in which HDL gives way to so much of another phase, for 60 samples each."""
    rng, detector, found = np.random.default_rng(1), RunDetector(RunHeader(crystals=("II",))), []
    temperatures = np.repeat(np.broadcast_to(temperatures, len(shares)), 60)
    for number, share in enumerate(rng.binomial(1000, np.repeat(shares, 60)) / 1000):
        populations = {"HDL": 1 - share, phase: share}
        step = 20_000 + 100 * number
        if event := detector.update(step, populations, 0.3, 0.1, temperatures[number]):
            assert event.detected_step == step
            found.append("fluctuates" if event.fluctuates else event.to_phase)
    return found


@pytest.mark.parametrize(("phase", "size"), [("LDL", 0.95), ("III", 0.4), ("II", 0.95)])
def test_flips_are_two_events_and_a_finding(phase, size):
    assert events([0.01, size] * 6, phase) == [phase, "HDL", "fluctuates"]


def test_cycles_of_the_set_points_are_all_transitions():
    assert events([0.01, 0.95] * 4, "II", [0.7, 0.4] * 4) == (["II", "HDL"] * 4)[:7]
    assert events([0.01, 0.95] * 4, "LDL", math.nan) == (["LDL", "HDL"] * 4)[:7]


def test_a_change_of_set_points_after_flips_gives_a_transition_again():
    found = events([0.01, 0.95] * 4, temperatures=[0.6] * 7 + [0.7])
    assert found == ["LDL", "HDL", "fluctuates", "LDL"]


def test_a_nucleus_that_grows_after_others_have_dissolved_is_a_transition():
    assert events([0, 0.3, 0, 0.3, 0, 0.3, 0.6, 1], "II") == ["II", "HDL", "fluctuates", "II"]


def test_on_the_widom_line_the_response_functions_span_the_flips(tmp_path):
    system, state = System(molecules=250), {"temperature": 0.66, "pressure": 0.155}
    start = starting_configuration(system, "melt", seed=2)
    with build("lammps", system, start, **state, seed=2) as driver:
        driver.run(2000)
        for steps in (15_000, 35_000):
            with insitu.attach(driver, every=100, log=tmp_path, quiet=True) as live:
                driver.run(steps)
    run = insitu.open_run(tmp_path)
    between = [one for one in run.transitions if {one.from_phase, one.to_phase} == {"LDL", "HDL"}]
    assert [one.fluctuates for one in between] == [False, False, True]
    assert "fluctuates between" in str(between[-1]) and live.transitions == run.transitions
    for one in between:
        assert (one.after.density > one.before.density) == (one.to_phase == "HDL")
    whole = insitu.response_functions(
        run.thermo.energy, run.thermo.volume, **state, n_molecules=250
    )
    assert str(live.response) == str(run.response) == str(whole)


def test_a_transition_on_a_ramp_has_its_set_points_and_one_state_on_each_side(make, tmp_path):
    simulation, steps = make(), 3000
    with insitu.attach(simulation.engine, every=20, log=tmp_path, **QUIET) as live:
        simulation.run(1000)
        simulation.hold("npt", COLD, HOT, steps)
        simulation.run(steps)
        simulation.hold("npt", HOT)
        simulation.run(1500)
    run = insitu.open_run(tmp_path)
    [transition], [described] = run.transitions, live.transitions
    assert transition.to_dict() == described.to_dict()
    held = run.thermo.set_index("step").set_temperature
    assert (transition.temperature, transition.pressure) == (held[transition.onset_step], PRESSURE)
    assert f"T = {transition.temperature:g} ε/k, P = 1 ε/σ³" in str(transition)
    before, after, samples = transition.before, transition.after, run.samples.set_index("step")
    assert COLD < before.temperature < transition.temperature < after.temperature < HOT
    for side in (before, after):
        assert side.density == samples.density[held.index[held == side.temperature].item()]
        assert not side.response.available
    assert "did not stay" in after.response.reason


def test_each_side_of_a_jump_in_the_set_points_has_its_own_response(make):
    simulation = make()
    with insitu.attach(simulation.engine, every=500, thermo_every=10, **QUIET) as live:
        simulation.run(3000)
        cold = live.response
        simulation.hold("npt", 2 * HOT)
        simulation.run(4000)
    [transition] = live.transitions
    before, after = transition.before, transition.after
    assert (before.temperature, transition.temperature) == (COLD, 2 * HOT)
    assert str(before.response) == str(cold) and after.temperature == 2 * HOT


def test_a_summary_of_several_stages_says_which_is_which(tmp_path, capsys):
    from insitu.cli.run_results import finish
    from tests.live import Lammps

    simulation = Lammps()
    with insitu.attach(simulation.engine, every=100, log=tmp_path, **QUIET):
        simulation.run(300)
        simulation.do("reset_timestep 0")
        simulation.hold("npt", 2 * HOT)
        simulation.run(1500)
    summary = insitu.open_run(tmp_path).summary()
    first, second = summary["stages"]
    assert (first["stage"], first["step"], first["state"]["temperature"]) == (0, 300, COLD)
    assert (second["stage"], second["step"], second["state"]["temperature"]) == (1, 1500, 2 * HOT)
    assert first["populations"]["solid"] > 0.9 > 0.1 > second["populations"]["solid"]
    assert [one["stage"] for one in summary["transitions"]] == [1] and summary["stage"] == 1
    finish(tmp_path, None, False)
    _, cold, hot = capsys.readouterr().out.split("Stage ")
    assert "No transition" in cold and "T = 0.4" in cold and "solid -> liquid" in hot
