"""Restarts, other runs in the same folder, kills and full disks."""

import resource
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import insitu
from insitu.analyzer.options import Options
from insitu.analyzer.pipeline import Pipeline
from insitu.analyzer.state import Engine, Ensemble, Thermo
from tests.frames import gas, lattice, thermal
from tests.live import QUIET, Lammps

SETTINGS = {"every": 10, "slow_every": 1, "keep_frames": 4, **QUIET}
MELTS_AT = 600
WALK = np.random.default_rng(0).normal(0, 0.25, (200, 108, 3)).cumsum(axis=0)


def frame_at(step):
    """A crystal, then a random walk that is wrapped into a breathing box."""
    length = 4.8 * (1 + 0.01 * np.sin(step))
    if step < MELTS_AT:
        fractions = lattice("fcc", 3, noise=0.02, seed=step).positions / 3
    else:
        fractions = gas(108, 1).positions / 10 + WALK[step // 10] / 4.8
    images = np.floor(fractions).astype(int)
    return insitu.Frame((fractions - images) * length, [length] * 3, images=images, step=step)


def thermo_at(step):
    energy, volume = np.random.default_rng(step).normal(size=2)
    return Thermo(110 + volume, 108, Ensemble((1.0,), (2.0,)), 0.1, 1.0, 2.0, energy)


def play(folder, first, last, *, close=True, **settings):
    """Drive the pipeline as an engine does, through the same states whenever it is restarted."""
    options = Options.checked({"log": folder, **SETTINGS, **settings})
    classifier = insitu.Classifier.load(options.model)
    pipeline = Pipeline(options, classifier, Engine("test", {}), frame_at(first))
    for step in range(first + 2, last + 1, 2):
        pipeline.thermo_tick(step, lambda step=step: thermo_at(step))
        if step % 10 == 0:
            pipeline.sample_tick(step, lambda: None, lambda step=step: frame_at(step))
    pipeline.close() if close else pipeline.recorder.writer._close_files()
    return pipeline


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    play(folder, 0, 1500)
    return insitu.open_run(folder)


@pytest.mark.parametrize(
    "pieces",
    [
        [(0, 150), (100, 1500)],
        [(0, 700), (590, 640), (610, 900), (650, 1500)],  # around the transition
        [(0, 1200), (1000, 1100), (400, 1300), (1294, 1500)],  # back past an earlier restart
    ],
)
@pytest.mark.parametrize("close", [True, False])
def test_a_restart_continues_the_log_the_statistics_and_the_detector(
    unbroken, pieces, close, tmp_path
):
    before = {}
    for first, last in pieces:
        live = play(tmp_path, first, last, close=close or last == 1500)
        assert before.items() <= contents(tmp_path).items()
        before = contents(tmp_path)
    run = insitu.open_run(tmp_path)
    pd.testing.assert_frame_equal(run.samples, unbroken.samples)
    pd.testing.assert_frame_equal(run.thermo, unbroken.thermo)
    assert run.transitions == live.transitions == unbroken.transitions
    assert len(run.transitions) == 1 and run.transitions[0].onset_step == MELTS_AT
    for response in (run.response, live.estimates().response, run.transitions[0].after.response):
        assert response.cp.interval == pytest.approx(unbroken.response.cp.interval)
    pd.testing.assert_series_equal(run.msd, unbroken.msd)
    assert run.diffusion.value == pytest.approx(0.25**2 / 2, rel=0.2)
    assert run.s2 == pytest.approx(unbroken.s2, abs=0.02)


def test_a_new_run_leaves_the_old_one_whole(tmp_path, capfd):
    play(tmp_path, 0, 100)
    before = contents(tmp_path)
    play(tmp_path, 0, 30)
    play(tmp_path, 20, 50, model="crystals")
    assert before.items() <= contents(tmp_path).items()
    assert [len(insitu.open_run(tmp_path, part=part).samples) for part in (1, 2, None)] == [
        10,
        3,
        3,
    ]
    message = capfd.readouterr().err
    assert "part=1" in message and "another model" in message


def test_a_damaged_log_does_not_keep_the_simulation_from_starting(tmp_path, capfd):
    play(tmp_path, 0, 100)
    with (tmp_path / "samples.csv").open("r+b") as file:
        file.seek(300)
        file.write(b"\0" * 40)
    play(tmp_path, 100, 150)
    assert list(insitu.open_run(tmp_path).samples.step) == [110, 120, 130, 140, 150]
    assert "damaged" in capfd.readouterr().err


def test_a_folder_that_another_process_writes_to_is_refused(tmp_path):
    with insitu.attach(Lammps().engine, log=tmp_path, **QUIET):
        program = f"from tests.runlog.test_restart import play; play({str(tmp_path)!r}, 0, 10)"
        other = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "another running process is writing" in other.stderr


def test_two_writers_that_cannot_see_each_other_never_mix(tmp_path):
    simulations = [Lammps(), Lammps(temperature=0.6)]
    analyzers = [insitu.attach(one.engine, every=20, log=tmp_path, **QUIET) for one in simulations]
    for simulation in simulations * 2:
        simulation.run(40)
    for part, analyzer in enumerate(analyzers, 1):
        analyzer.close()
        run = insitu.open_run(tmp_path, part=part)
        assert list(run.samples.step) == [20, 40, 60, 80]
        assert run.thermo.set_temperature.nunique() == 1


def test_a_full_disk_stops_the_logging_loudly_and_not_the_run(make, tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr("insitu.analyzer.recorder.say", said.append)
    simulation = make()
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    with insitu.attach(simulation.engine, every=10, log=tmp_path, **QUIET) as analyzer:
        simulation.run(20)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1500, limits[1]))
        try:
            simulation.run(380)
            readable = len(insitu.open_run(tmp_path).samples)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)
        assert analyzer.step == 400 and 2 <= readable < 40
        assert sum("LOGGING HAS STOPPED" in message for message in said) == 1
        simulation.run(10)
    run = insitu.open_run(tmp_path)
    assert list(run.samples.step) == list(range(10, 411, 10)) and "works again" in said[-1]
    assert run.snapshot()[0].step == 410


@pytest.mark.parametrize(("start", "events"), [("LDL_pure", 0), ("II_pure", 1)])
def test_a_start_that_only_relaxes_into_another_liquid_is_no_transition(start, events):
    options, liquid = Options.checked({"quiet": True}), thermal("HDL_pure")
    pipeline = Pipeline(options, insitu.Classifier.load("csw"), Engine("test", {}), thermal(start))
    for step in range(1, 8):
        pipeline.sample_tick(step, lambda: thermo_at(0), lambda: liquid)
    assert len(pipeline.transitions) == events
