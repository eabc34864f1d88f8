import json
import pickle

import numpy as np
import pytest

from insitu.errors import InputError
from insitu.series import Diffusion, DiffusionEstimate
from tests.series.streams import correlated

D = 0.05
CELL = np.array([[10.0, 0, 0], [3, 9, 0], [-2, 1, 8]])


def walk(seed=0, n=200, tracers=100, pace=1.0):
    rng = np.random.default_rng(seed)
    moves = rng.normal(0, np.sqrt(2 * D), (n, tracers, 3)) * np.reshape(pace, (-1, 1, 1))
    return rng.random((tracers, 3)) @ CELL + moves.cumsum(axis=0)


def wrapped(positions, cell=CELL):
    images = np.floor(positions @ np.linalg.inv(cell))
    return positions - images @ cell, cell, images.astype(int)


def follow(frames, times=None):
    diffusion = Diffusion()
    for index, frame in enumerate(frames):
        diffusion.add(index if times is None else times[index], *frame)
    return diffusion


def msd(frames):
    return follow(frames).msd()[1]


def test_the_msd_is_that_of_a_plain_loop():
    paths = walk()
    lags, found = follow(map(wrapped, paths)).msd()
    paths -= paths.mean(axis=1, keepdims=True)
    for lag in (1, 2, 3):
        plain = ((paths[lag:] - paths[:-lag]) ** 2).sum(axis=2).mean() * 100 / 99
        assert (lags[lag - 1], found[lag - 1]) == pytest.approx((lag, plain))


def test_intervals_hold_the_truth():
    estimates = [follow(map(wrapped, walk(seed, n=40))).estimate() for seed in range(150)]
    assert 0.91 < np.mean([e.interval[0] < D < e.interval[1] for e in estimates]) < 0.99
    assert np.mean([e.value for e in estimates]) == pytest.approx(D, rel=0.02)


@pytest.mark.parametrize("flags", [True, False])
def test_a_breathing_cell_far_from_the_origin_moves_nothing(flags):
    paths = walk() + 1000 * CELL[0]
    scales = 1 + 0.02 * np.sin(np.arange(len(paths)))
    frames = [wrapped(x * s, CELL * s)[: 2 + flags] for x, s in zip(paths, scales, strict=True)]
    assert msd(frames) == pytest.approx(msd(map(wrapped, paths)), rel=0.01)


def test_image_flags_that_a_restart_resets_move_nothing():
    frames = [wrapped(x) for x in walk()]
    restarted = frames[:100] + [(x, cell, n - frames[99][2]) for x, cell, n in frames[100:]]
    assert msd(restarted) == pytest.approx(msd(frames))


def test_a_flip_of_the_cell_moves_nothing():
    flipped = np.array([[1, 0, 0], [-1, 1, 0], [0, 0, 1]]) @ CELL
    frames = [wrapped(x, flipped if i > 90 else CELL) for i, x in enumerate(walk())]
    assert msd(frames) == pytest.approx(msd(map(wrapped, walk())))


def test_a_drift_of_the_whole_system_moves_nothing():
    drifting = walk() + 0.3 * np.arange(200)[:, None, None]
    assert msd(map(wrapped, drifting)) == pytest.approx(msd(map(wrapped, walk())))


def test_long_moves_need_image_flags():
    frames = [wrapped(x) for x in walk(pace=20)]
    estimate = follow(frames).estimate()
    assert abs(estimate.value - 400 * D) < 3 * estimate.error
    assert "image flags" in follow(frame[:2] for frame in frames).estimate().reason


def test_the_sampling_interval_may_change():
    intervals = np.repeat([1.0, 3.0], 100)
    estimate = follow(map(wrapped, walk(pace=np.sqrt(intervals))), intervals.cumsum()).estimate()
    assert abs(estimate.value - D) < 3 * estimate.error


def test_a_caged_run_gives_only_an_upper_bound():
    rattle = 0.2 * correlated(np.random.default_rng(1), 300 * 200, 3).reshape(100, 3, 200)
    estimate = follow(map(wrapped, walk(pace=0.03) + rattle.transpose(2, 0, 1))).estimate()
    assert "caged" in estimate.reason
    assert np.isnan(estimate.value)
    assert 0.03**2 * D < estimate.upper_bound < 0.05 * D
    assert str(estimate).startswith("at most")
    record = json.loads(json.dumps(estimate.to_dict(), allow_nan=False))
    assert DiffusionEstimate.from_dict(record).to_dict() == record


def test_an_ageing_run_gives_only_an_upper_bound():
    pace = (1 + np.arange(200) / 20) ** -0.5
    estimate = follow(map(wrapped, walk(pace=pace))).estimate()
    assert "ageing" in estimate.reason
    assert np.isnan(estimate.value)
    assert D * pace[-1] ** 2 < estimate.upper_bound < D


def test_runs_that_do_not_diffuse_say_why():
    start, velocities = walk()[0], walk(1)[1] - walk(1)[0]
    assert "do not move" in follow([wrapped(start)] * 50).estimate().reason
    flight = follow(wrapped(start + t * velocities) for t in range(50))
    assert "not yet diffusive" in flight.estimate().reason
    assert "too few samples" in follow(map(wrapped, walk(n=5))).estimate().reason


def test_memory_grows_with_the_logarithm_of_the_length():
    short, long = (len(pickle.dumps(follow(map(wrapped, walk(n=n))))) for n in (200, 2000))
    assert long < 1.7 * short


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, np.ones((100, 3)), CELL), "time must increase"),
        ((99, np.ones((7, 3)), CELL), "7 tracers"),
        ((99, np.full((100, 3), np.nan), CELL), "must be finite"),
        ((99, np.ones((100, 3)), [1, 1, 0]), "enclose a volume"),
    ],
)
def test_a_refused_call_changes_nothing(arguments, message):
    diffusion = follow(map(wrapped, walk(n=30)))
    before = pickle.dumps(diffusion)
    with pytest.raises(InputError, match=message):
        diffusion.add(*arguments)
    assert pickle.dumps(diffusion) == before
