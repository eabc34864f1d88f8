"""What a release wrote opens in every later one. The files are never written again."""

import shutil
from pathlib import Path

import pytest
from ase.build import molecule

import insitu
from tests.frames import thermal
from tests.runlog.test_restart import play

FORMAT_1 = Path(__file__).parent / "data" / "released" / "1"


def test_a_run_folder_of_format_1(tmp_path):
    run = insitu.open_run(FORMAT_1 / "run")
    assert list(run.samples.step) == list(range(570, 801, 10)) and len(run.parts) == 2
    assert [(one.onset_step, one.to_phase) for one in run.transitions] == [(600, "liquid")]
    assert (run.response.cp.value, run.s2) == pytest.approx((0.0650142, -0.8071), rel=1e-4)
    assert run.snapshot()[0].step == 800
    play(shutil.copytree(FORMAT_1 / "run", tmp_path / "run"), 800, 850)
    assert len(insitu.open_run(tmp_path / "run").samples) == 29


def test_a_sweep_of_format_1():
    sweep = insitu.open_sweep(FORMAT_1 / "sweep")
    assert list(sweep.points.phase) == ["I", "LDL"]
    assert list(sweep.points.density) == pytest.approx([0.18834635, 0.16851199])
    assert len(sweep.run(sweep.points.id[0]).samples)


def test_a_classifier_of_format_1():
    populations = (
        insitu.Classifier.load(FORMAT_1 / "model").classify(thermal("III_pure")).populations
    )
    assert populations["III"] == pytest.approx(0.9977, abs=0.003)


def test_a_committee_of_format_1():
    committee = insitu.potentials.Committee.load(FORMAT_1 / "committee.npz")
    assert committee.evaluate(molecule("H2O")).energy == pytest.approx(-0.92461, abs=1e-4)
