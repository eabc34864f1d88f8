import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from insitu.diagrams import run_sweep
from insitu.errors import InputError
from insitu.sweep.plan import load_plan
from insitu.sweep.slurm import job_script

GRID = {"temperatures": [0.5], "pressures": [0.1]}
FIELD = {"lammps": "pair_style zero 1", "masses": [1], "timestep": 1}
SIMULATIONS = Path(__file__).parents[2] / "simulations"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"temperature": [0.5]}, "unknown key 'temperature'.*'temperatures'"),
        ({"steps": {"mots": 5}}, "steps: unknown key 'mots'"),
        ({"temperatures": []}, "temperatures: the list is empty"),
        ({"pressures": {"from": 0.3, "to": 0.1, "step": 0.1}}, "pressures: .* is empty"),
        ({"pressures": {"from": 0.1, "to": 0.3, "step": 0}}, "pressures: .* is empty"),
        ({"pressures": {"from": 0.1, "to": 0.3, "count": 0}}, "pressures: count"),
        ({"pressures": {"start": 0.1, "to": 0.3, "step": 1}}, "pressures: .*start"),
        ({"pressures": {"from": 0, "to": 1, "step": 1e-9}}, "pressures: .*limit"),
        ({"pressures": None}, "pressures: give"),
        ({"temperatures": [0.5, -0.2]}, "temperatures: .*above 0, not -0.2"),
        ({"temperatures": [float("nan")]}, "temperatures: .*finite"),
        ({"temperatures": [10**400]}, "temperatures: .*finite"),
        ({"temperatures": "0.5"}, "temperatures: .*not a number"),
        ({"temperatures": [True]}, "temperatures: .*not a number"),
        ({"paths": [{"temperatures": -1}]}, "paths.0.temperatures"),
        ({"paths": [{"kind": "coling"}]}, "paths.0.kind.*cooling"),
        ({"paths": [{"start": "ice"}]}, "paths.start.*melt"),
        ({"paths": [{}, {}]}, "paths: two are called"),
        ({"paths": []}, "paths"),
        ({"systems": [{"alcohol": "butanol", "fractions": 0.1}]}, "alcohol.*ethanol"),
        ({"systems": [{"alcohol": "ethanol", "fractions": 1.5}]}, "fraction"),
        ({"systems": [{"alcohol": "ethanol"}]}, "mole fraction"),
        ({"systems": [{"parameters": {"a": 1}}]}, "parameters.*builder"),
        ({"densities": 1}, "one or the other"),
        ({"systems": {"vary": {"site.depth": [1, 2]}}}, "site: unknown key 'depth'"),
        ({"systems": {"force_field": FIELD, "vary": {"eps": 1}}}, "no parameter eps"),
        ({"systems": {"force_field": FIELD, "alcohol": "ethanol"}}, "unknown key 'alcohol'"),
        ({"systems": {"force_field": FIELD}, "engine": "hoomd"}, "no forces for hoomd"),
        ({"systems": {"force_field": FIELD}, "paths": {"start": "II"}}, "paths.start.*fcc"),
        ({"molecules": 3}, "molecules"),
        ({"steps": {"least": 5000, "most": 3000}}, "least"),
        ({"steps": {"most": 100}}, "most must be"),
        ({"replicas": 10**9}, "limit"),
        ({"engine": "gromacs"}, "engine.*lammps"),
        ({"model": "nothing"}, "no model 'nothing'"),
        ({"species": {"X": [1]}}, "species"),
        ({"builder": "nowhere.py:build"}, "builder: .*exists"),
        ({"builder": f"{__file__}:absent"}, "no function 'absent'"),
        ({"builder": print, "molecules": 100}, "molecules: with a builder"),
        ({"slurm": {"partition": "a\nrm -r x"}}, "slurm.partition"),
        ({"slurm": {"time": "1:00\n"}}, "slurm.time"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        run_sweep(GRID | change, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_ranges_hold_both_ends_and_no_rounding_error():
    ranges = {
        "temperatures": {"from": 0.7, "to": 0.2, "step": -0.1},
        "pressures": {"from": -0.3, "to": 0.3, "count": 7},
    }
    plan = load_plan(ranges)
    assert plan.temperatures == (0.2, 0.3, 0.4, 0.5, 0.6, 0.7)
    assert plan.pressures == (-0.3, -0.2, -0.1, 0.0, 0.1, 0.2, 0.3)


def test_single_precision_gives_the_same_state_points():
    values = np.random.default_rng(0).integers(1, 10**5, 2000) / 10.0 ** np.arange(8).repeat(250)
    single = load_plan(GRID | {"pressures": values.astype(np.float32)})
    assert single.pressures == tuple(np.unique(values))


def test_a_path_takes_the_steps_that_it_does_not_give():
    plan = load_plan(
        GRID | {"steps": {"every": 10, "most": 900}, "paths": {"steps": {"most": 100}}}
    )
    steps = plan.steps_of(plan.paths[0])
    assert (steps.every, steps.most) == (10, 100)


def test_the_shipped_sweeps_cover_what_they_say():
    paper = load_plan(SIMULATIONS / "paper" / "cooling.toml")
    assert len(paper.members()) == 10 and [path.kind for path in paper.paths] == ["cooling"]
    assert len(paper.temperatures) * len(paper.pressures) >= 195
    assert len(load_plan(SIMULATIONS / "paper" / "cooling_small.toml").members()) == 10
    assert load_plan(SIMULATIONS / "equilibrium_csw.toml").equilibrium
    assert load_plan(SIMULATIONS / "sweep_quick.toml").name == "sweep_quick"


def test_the_job_script_passes_names_on_as_text(tmp_path):
    plan, out = tmp_path / "it's $(touch a) `touch b`.toml", tmp_path / "x\n#SBATCH; touch c"
    settings = {"nodes": 4, "partition": "long", "setup": ["export LOADED=yes"]}
    script = job_script(load_plan(GRID | {"slurm": settings}).slurm, plan, out)
    assert "#SBATCH --nodes=4\n" in script
    assert "#SBATCH --partition=long\n" in script
    srun = tmp_path / "srun"
    srun.write_text('#!/bin/sh\nprintf "%s\\0" "$LOADED" "$@"\n')
    srun.chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    words = subprocess.check_output(
        ["bash", "-c", script], cwd=tmp_path, env=environment, text=True
    )
    loaded, _, *arguments, _ = words.split("\0")
    assert (loaded, arguments) == ("yes", ["-m", "insitu", "sweep", str(plan), "--out", str(out)])
    assert list(tmp_path.iterdir()) == [srun]
