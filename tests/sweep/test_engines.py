"""Sweeps on the real engines, in this process."""

import json

import numpy as np
import pytest

from insitu.sweep import store, worker
from insitu.sweep.frames import saved_frames
from tests.sweep import builders
from tests.sweep.analytic import run_here

LENNARD_JONES = {"builder": builders.lennard_jones, "model": "order", "pressures": 1}


def folders(sweep):
    return [sweep.folder(name).parent for name in sweep.runs["id"]]


@pytest.mark.parametrize("engine", ["lammps", "hoomd"])
def test_a_mixture_is_heated_along_a_path(tmp_path, engine):
    plan = {
        "engine": engine,
        "systems": {"alcohol": "methanol", "fractions": 0.02, "molecules": 432},
        "temperatures": [0.2, 0.25],
        "pressures": 0.02,
        "paths": {"kind": "heating", "start": "I"},
        "steps": {"ramp": 100, "most": 500, "every": 50},
    }
    sweep = run_here(plan, tmp_path, worker.run_point)
    assert sweep.failures.empty, sweep.failures["error"][0]
    points = sweep.points
    assert points["phase"].tolist() == points["thermodynamic_phase"].tolist() == ["I", "I"]
    assert (points["steps"].tolist(), points["sites"].tolist()) == ([500, 600], [432, 432])
    assert points["density"].tolist() == pytest.approx([0.187, 0.187], abs=0.008)
    assert (points["contacts"] < 0.1).all()
    run = sweep.run(points["id"][1])
    assert run.samples["step"].iloc[[0, -1]].tolist() == [650, 1100]
    assert set(run.thermo["set_temperature"]) == {0.25}
    late = run.thermo.iloc[len(run.thermo) // 2 :]
    assert points["enthalpy"][1] == pytest.approx(
        (late["energy"] + 0.02 * late["volume"]).mean() / 432
    )


@pytest.fixture(scope="module")
def heated(tmp_path_factory):
    steps = {"every": 50, "most": 8000, "response_error": 0.3}
    plan = LENNARD_JONES | {
        "temperatures": [0.2, 1.0],
        "paths": {"kind": "heating"},
        "steps": steps,
    }
    return plan, run_here(plan, tmp_path_factory.mktemp("heated"), worker.run_point)


def test_a_builders_points_stop_once_converged(heated):
    points = heated[1].points
    assert points["thermodynamic_phase"].tolist() == ["crystal", "liquid"]
    assert points["agrees"].all()
    assert (points["stopped"] == "converged").all() and (points["steps"] < 8000).all()
    assert (points["cp_error"] < 0.4 * points["cp"]).all()
    assert points["cp"][0] == pytest.approx(3, abs=3 * points["cp_error"][0])  # Dulong and Petit
    assert points["s2"][0] < 2 * points["s2"][1] < 0


def test_a_builder_is_given_the_previous_frame(heated):
    cold, hot = folders(heated[1])
    assert not (cold / "previous.npy").exists()
    assert np.array_equal(np.load(hot / "previous.npy"), saved_frames(cold)[-1].positions)


def test_another_model_needs_no_new_simulation(heated):
    plan, sweep = heated
    again = run_here(plan | {"model": "crystals"}, sweep.path, work=None)
    assert again.points["phase"].tolist() == ["fcc", "liquid"]
    assert again.points.equals(sweep.relabelled("crystals").points)


def test_replicas_run_until_they_melt(tmp_path):
    steps = {"every": 20, "most": 1500, "until": "transition"}
    plan = LENNARD_JONES | {"temperatures": [0.2, 1.0], "replicas": 3, "steps": steps}
    sweep = run_here(plan, tmp_path, worker.run_point)
    cold, hot = sweep.rates.itertuples()
    assert (cold.events, cold.time, hot.events) == (0, pytest.approx(3 * 1500 * 0.005), 3)
    assert cold.high < hot.rate
    melted = sweep.runs[3:]
    assert (melted["stopped"] == "transition").all() and (melted["phase"] == "liquid").all()
    assert melted["enthalpy"].nunique() == 3
    assert (melted["transition_time"] < melted["time"]).all()


def test_a_builder_may_use_hoomd(tmp_path):
    plan = LENNARD_JONES | {"builder": builders.on_hoomd, "temperatures": 0.2}
    sweep = run_here(plan | {"steps": {"every": 20, "most": 300}}, tmp_path, worker.run_point)
    assert sweep.points[["thermodynamic_phase", "agrees", "steps"]].values.tolist() == [
        ["crystal", True, 300]
    ]


def test_a_builder_that_returns_nothing_is_told(tmp_path):
    plan = LENNARD_JONES | {"builder": lambda point: None, "temperatures": 1}
    sweep = run_here(plan, tmp_path, worker.run_point)
    assert "must return a hoomd.Simulation" in sweep.failures["error"][0]
    assert "Traceback" in json.loads((folders(sweep)[0] / store.RESULT).read_text())["traceback"]
