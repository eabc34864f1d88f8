"""Nuclei in a run's log, its saved frames and its report."""

import pickle

import gsd.fl
import numpy as np
import pytest

import insitu
from insitu import Frame, InputError
from insitu.monitors.sample import Sampler
from insitu.report import report_page, run_charts
from insitu.report.nuclei_charts import greatest_nuclei, size_distribution
from insitu.report.timeline import Timeline
from insitu.structure.species import SiteSelector
from tests import frames
from tests.live import HOT, Lammps

COUNT = insitu.SolidBonds()


def growing(step, radii):
    """Balls of fcc at x = 0 and x = 7, among sites that are shaken to a gas."""
    frame, random = frames.lattice("fcc", (14, 7, 7), 0.02), np.random.default_rng(step)
    lengths, is_kept = frame.box.diagonal(), np.zeros(len(frame), bool)
    for x, radius in zip((0, 7), radii, strict=True):
        arms = (frame.positions - [x, 3.5, 3.5] + lengths / 2) % lengths - lengths / 2
        is_kept |= np.linalg.norm(arms, axis=1) < radius
    shake = random.uniform(-0.35, 0.35, frame.positions.shape) * ~is_kept[:, None]
    order = random.permutation(len(frame))
    return Frame((frame.positions + shake)[order], frame.box, ids=order, step=step)


@pytest.mark.parametrize("nuclei", [True, "close-packed"])
def test_the_largest_nucleus_is_followed(nuclei, tmp_path):
    radii = [(0, 0), (2, 0), (2.4, 1.8), (1.9, 2.5), (0, 2.8), (20, 20)]
    melt = [growing(step, pair) for step, pair in enumerate(radii)]
    settings = {"model": "crystals", "nuclei": nuclei, "quiet": True, "log": tmp_path / "run"}
    insitu.replay(melt, **settings)
    run = insitu.open_run(tmp_path / "run")
    history = run.nucleus.set_index("step").loc[1:]
    assert np.diff(history["nucleus"]).tolist() == [0, 1, 0, 0]
    assert (history["x"].to_numpy()[:4] + 1) % 14 - 1 == pytest.approx([0, 0, 7, 7], abs=0.4)
    column = "cluster:crystal" if nuclei is True else "cluster:nucleus"
    assert history["size"].tolist() == run.samples[column][1:].tolist()
    assert (run.cluster_sizes.query("step == 2")["size"] > 10).sum() == 2
    with gsd.fl.open(tmp_path / "run/snapshots.gsd", "r") as file:
        for index in range(file.nframes):
            ids, step = (
                file.read_chunk(index, name)
                for name in ("log/particles/cluster", "configuration/step")
            )
            assert (ids == 0).sum() == run.samples[column][step[0]]
    assert any("its radius" in one.title for one in run_charts.history(Timeline(run)).panels)
    assert size_distribution(run) and greatest_nuclei(run)[-1][1:] == (3, 5, len(melt[0]))
    assert report_page(run).html()


def test_a_run_stops_below_a_size(make, tmp_path):
    simulation = make("npt", temperature=HOT)
    settings = {"nuclei": "close-packed", "stop_at_cluster": 1000, "stop_below_cluster": 30}
    with insitu.attach(simulation.engine, 20, model=None, log=tmp_path, **settings) as analyzer:
        simulation.run(5000)
        stopped = simulation.step
        assert "the largest nucleus cluster has" in analyzer.stopped
        simulation.run(40)
    sizes = insitu.open_run(tmp_path).samples.set_index("step")["cluster:nucleus"]
    assert sizes.iloc[0] > 30 and sizes[sizes < 30].index[0] == stopped == simulation.step - 40


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"nuclei": "cubic"}, "close-packed, tetrahedral"),
        ({"nuclei": {"treshold": 0.6}}, "is it 'threshold'"),
        ({"stop_at_cluster": 10, "stop_below_cluster": 20}, "must not be above"),
        ({"model": None, "stop_below_cluster": {"nucleus": 5}}, "needs a count"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        insitu.attach(Lammps().engine, **settings)


@pytest.mark.parametrize(("nuclei", "is_found"), [(True, True), (False, False), (COUNT, False)])
def test_another_process_finds_only_the_nuclei_that_are_followed(nuclei, is_found):
    frame = growing(0, (2, 0))
    sampler = Sampler(
        insitu.Classifier.load("crystals"), SiteSelector(None, (), frame), nuclei=nuclei
    )
    known = insitu.Sample(frame, pickle.loads(pickle.dumps(sampler))).costly_results()
    assert ("nuclei" in known) == is_found


def test_the_count_stays_the_last_column_so_that_earlier_logs_are_continued(tmp_path):
    insitu.replay([growing(0, (2, 0))], model=None, nuclei=COUNT, monitors={"n": len}, log=tmp_path)
    assert insitu.open_run(tmp_path).header.columns[-2:] == ("n", "cluster:nucleus")
