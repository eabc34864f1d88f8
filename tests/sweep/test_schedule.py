import numpy as np
import pytest
import signac
from scipy.ndimage import maximum_filter

from insitu.errors import InputError
from insitu.sweep import refinement
from tests.sweep.analytic import five_phases, state, sweep_of

COOLING = {"temperatures": [0.3, 0.5, 0.7], "pressures": [0.1, 0.2], "paths": {"kind": "cooling"}}


def links(tasks, sweep, column="temperature"):
    value_of = dict(zip(sweep.runs["id"], sweep.runs[column], strict=True))
    return [(t.parent and value_of[t.parent.name], getattr(t.point, column)) for t in tasks]


def test_equal_state_points_are_one_job(tmp_path):
    tasks = []
    for temperatures, pressures in (([0.1 + 0.2, 0.3], [1, 1.0]), (np.float32(0.3), np.int64(1))):
        sweep_of(
            five_phases, {"temperatures": temperatures, "pressures": pressures}, tmp_path, tasks
        )
    (job,) = signac.get_project(str(tmp_path))
    assert (len(tasks), job.sp.temperature, job.sp.pressure, job.doc.status) == (1, 0.3, 1, "done")


@pytest.mark.parametrize(
    ("kind", "column", "expected"),
    [
        ("cooling", "temperature", [(None, 3), (3, 2), (2, 1)]),
        ("heating", "temperature", [(None, 1), (1, 2), (2, 3)]),
        ("compression", "pressure", [(None, 1), (1, 2), (2, 3)]),
        ("decompression", "pressure", [(None, 3), (3, 2), (2, 1)]),
        ("independent", "pressure", [(None, 1), (None, 2), (None, 3)]),
    ],
)
def test_a_path_hands_its_configuration_on(tmp_path, kind, column, expected):
    plan = {"temperatures": 1, "pressures": 1, f"{column}s": [2, 1, 3], "paths": {"kind": kind}}
    tasks = []
    assert links(tasks, sweep_of(five_phases, plan, tmp_path, tasks), column) == expected


def test_replicas_have_their_own_seeds_and_paths(tmp_path):
    tasks = []
    sweep = sweep_of(five_phases, COOLING | {"replicas": 3}, tmp_path, tasks)
    assert len({task.point.seed(0) for task in tasks}) == len(sweep.runs) == 18
    assert all(parent in (None, own) for parent, own in links(tasks, sweep, "replica"))
    assert sweep.points["replicas"].tolist() == [3] * 6


def test_a_larger_grid_runs_only_what_is_new(tmp_path):
    sweep_of(five_phases, COOLING, tmp_path)
    tasks = []
    larger = COOLING | {"temperatures": [0.2, 0.3, 0.5, 0.6, 0.7], "pressures": 0.1}
    sweep = sweep_of(five_phases, larger, tmp_path, tasks)
    assert links(tasks, sweep) == [(0.7, 0.6), (0.3, 0.2)]
    assert len(sweep.points) == sweep.progress.done == 8


def test_a_path_goes_on_past_a_failure_which_is_tried_again_later(tmp_path):
    plan, tasks = COOLING | {"pressures": 0.1}, []
    sweep = sweep_of(lambda p: p.temperature != 0.5 and state("II"), plan, tmp_path, tasks)
    assert links(tasks, sweep) == [(None, 0.7), (0.7, 0.5), (0.7, 0.3)]
    assert sweep.failures["temperature"].tolist() == [0.5]
    assert sweep.diagram()[0.1].tolist() == ["II", "", "II"]
    tasks.clear()
    assert sweep_of(five_phases, plan, tmp_path, tasks).failures.empty
    assert len(tasks) == 1


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"molecules": 200}, "molecules"),
        ({"steps": {"most": 5000}}, "steps.most"),
        ({"seed": 1}, "seed"),
    ],
)
def test_results_of_other_settings_are_not_passed_off_as_these(tmp_path, change, key):
    sweep_of(five_phases, COOLING, tmp_path)
    with pytest.raises(InputError, match=f"{key} was"):
        sweep_of(five_phases, COOLING | change, tmp_path)


def test_another_signac_project_is_left_alone(tmp_path):
    signac.init_project(str(tmp_path)).open_job({"a": 1}).init()
    with pytest.raises(InputError, match="not a sweep's"):
        sweep_of(five_phases, COOLING, tmp_path)


def is_within_one_step(found, truth):
    return all(
        (maximum_filter(truth == name, 3) | (found != name)).all() for name in np.unique(found)
    )


def test_refinement_finds_the_boundaries_with_a_third_of_the_steps(tmp_path):
    grid = {
        "temperatures": {"from": 0.2, "to": 0.7, "count": 21},
        "pressures": {"from": 0.01, "to": 0.3, "count": 21},
        "paths": {"kind": "cooling"},
    }
    full, tasks = sweep_of(five_phases, grid, tmp_path / "full"), []
    refined = sweep_of(five_phases, grid | {"refine": {}}, tmp_path / "refined", tasks)
    assert refined.progress.steps <= full.progress.steps / 3
    assert is_within_one_step(refined.diagram().to_numpy(), full.diagram().to_numpy())
    assert set(refined.boundaries["below"]) == set(full.boundaries["below"])
    assert all(parent is None or parent > own for parent, own in links(tasks, refined))
    tasks.clear()
    sweep_of(five_phases, grid | {"refine": {}}, tmp_path / "refined", tasks)
    assert not tasks


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("tolerance", [0, 1])
def test_refinement_follows_any_straight_boundary_and_adds_nothing_far_from_it(seed, tolerance):
    rng = np.random.default_rng(seed)
    shape, angle = tuple(rng.integers(1, 40, 2).tolist()), rng.uniform(0, 2 * np.pi)
    offsets = np.indices(shape).T - rng.uniform(0, shape)
    distance = (offsets @ [np.cos(angle), np.sin(angle)]).T
    truth, known = np.where(distance > 0, "a", "b"), {}
    coarse = refinement.wanted(shape, {}, 4, tolerance)
    while fresh := refinement.wanted(shape, known, 4, tolerance):
        known |= {index: truth[index] for index in fresh}
    sources = refinement.stand_ins(shape, known, 4, tolerance)
    found = np.reshape([known[sources.get(index, index)] for index in np.ndindex(shape)], shape)
    assert is_within_one_step(found, truth) if tolerance else (found == truth).all()
    assert all(abs(distance[index]) < 4 * np.sqrt(2) for index in known.keys() - coarse)
