import importlib.util
import json
import pickle
import sys

import numpy as np
import pytest

from insitu.errors import InputError
from insitu.series import Transition, TransitionDetector
from tests.series.streams import (
    CHANGE,
    CHANGING,
    QUIET,
    converted,
    counted,
    detect,
    flips,
    rise,
    samples,
    shifted,
)

SHORT = np.arange(800)
ALWAYS = np.ones(800)


def generators(count):
    return [np.random.default_rng(seed) for seed in range(count)]


def paths(events):
    return [(event.from_phase, event.to_phase) for event in events]


@pytest.mark.parametrize("kind", QUIET)
def test_quiet_series_raise_no_alarm(kind):
    assert [event for rng in generators(15) for event in detect(QUIET[kind](rng))[0]] == []


@pytest.mark.parametrize(
    ("kind", "delay"),
    [(kind, 2 if kind == "20σ step" else 6 if "step" in kind else -1) for kind in CHANGING],
)
def test_a_change_is_one_event_and_is_found_in_time(kind, delay):
    found = [detect(CHANGING[kind](rng))[0] for rng in generators(15)]
    assert max(map(len, found)) == 1
    delays = [events[0].detected_step - CHANGE for events in found if events]
    assert len(delays) >= 14
    assert np.median(delays) <= delay


def test_the_outside_signals(shared, monkeypatch):
    spec = importlib.util.spec_from_file_location("signals", shared / "signals.py")
    signals = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "signals", signals)
    spec.loader.exec_module(signals)

    def alarms(signal):
        return [event.detected_step for event in detect({"B": signal.values})[0]]

    seeds = range(15)
    for make in (signals.two_timescale, signals.heavy_tailed, signals.blips, signals.relaxation):
        assert not any(alarms(make(seed)) for seed in seeds)
    assert not any(alarms(signals.stationary(seed, tau=80)) for seed in seeds)
    assert all(alarms(signals.step(seed, size=20, tau=10)) == [1002] for seed in seeds)
    assert all(alarms(signals.sigmoid(seed))[0] <= 1000 for seed in seeds)


def test_an_event_is_described():
    rng = np.random.default_rng(0)
    _, [step] = detect(shifted(rng, -15 * (SHORT >= 400)))
    assert (step.onset_step, step.detected_step, step.abrupt) == (400, 402, True)
    assert paths([step]) == [("B", "A")]
    assert step.size == pytest.approx(0.15, abs=0.025)

    [announced], [growth] = detect(converted(rng, rise(60, 400, 800)))
    assert paths([announced, growth]) == [("LDL", "II")] * 2
    assert 320 < growth.onset_step < growth.detected_step < 400
    assert announced.size < 0.4 < 0.9 < growth.size
    assert not growth.abrupt


RELAXATIONS = {
    "constant": lambda rng: {"I": ALWAYS, "II": 0 * ALWAYS},
    "fast": lambda rng: shifted(rng, 20 * np.exp(-SHORT / 5)),
    "slow": lambda rng: shifted(rng, -15 * np.exp(-SHORT / 300)),
    "wild first sample": lambda rng: shifted(rng, 55 * (SHORT == 0) + 20 * np.exp(-SHORT / 100)),
    "one wild sample": lambda rng: shifted(rng, 80 * (SHORT == 400)),
    "from no phase": lambda rng: counted(rng, {"HDL": ALWAYS}, unknown=9 * np.exp(-SHORT / 3)),
    "a lattice warms up": lambda rng: counted(
        rng, {"I": ALWAYS}, unknown=0.05 * (1 - np.exp(-SHORT / 10))
    ),
    "a defect forms": lambda rng: counted(
        rng, {"II": ALWAYS}, unknown=0.03 * (SHORT > 400), scatter=0.1
    ),
}


@pytest.mark.parametrize("kind", RELAXATIONS)
def test_settling_is_no_transition(kind):
    assert all(detect(RELAXATIONS[kind](rng)) == ([], []) for rng in generators(8))


CONVERSIONS = {
    "before the second sample": 1.0 * (SHORT > 0),
    "at once": 1 - np.exp(-SHORT / 2),
    "from the start, slowly": 1 - np.exp(-SHORT / 100),
    "early": rise(6, 15, 800),
    "through the whole of a ramp": SHORT / 800,
    "with a stall": 0.4 * rise(10, 300, 800) + 0.6 * rise(10, 400, 800),
    "with late annealing": 0.7 * rise(10, 100, 800) + 0.3 * rise(10, 700, 800),
}


@pytest.mark.parametrize("kind", CONVERSIONS)
def test_one_conversion_is_one_event(kind):
    for rng in generators(8):
        announced, final = detect(converted(rng, CONVERSIONS[kind], scatter=0.1))
        assert len(announced) == 1
        assert paths(final) == [("LDL", "II")]
        assert final[0].size > 0.6


def test_melting_through_unknown_is_named_by_its_ends():
    left, arrived = rise(5, 400, 800), rise(5, 420, 800)
    shares = {"I": 1 - left, "LDL": arrived}
    announced, final = detect(counted(np.random.default_rng(0), shares, unknown=left - arrived))
    assert len(announced) == 1
    assert paths(final) == [("I", "LDL")]


def test_a_glass_that_crystallises_later_is_reported():
    progress = rise(20, 400, 800)
    assert paths(detect({"II": progress, "unknown": 1 - progress})[1]) == [("unknown", "II")]


def test_a_start_from_no_phase_hides_no_later_transition():
    start, frozen = np.exp(-SHORT / 2), rise(5, 40, 800)
    stream = {"HDL": (1 - start) * (1 - frozen), "II": (1 - start) * frozen, "unknown": start}
    assert paths(detect(stream)[1]) == [("HDL", "II")]


def test_two_transitions_in_a_row_are_two_events():
    first, second = rise(5, 400, 800), rise(10, 450, 800)
    shares = {"LDL": 1 - first, "HDL": first - np.minimum(first, second), "II": second}
    for rng in generators(8):
        assert paths(detect(counted(rng, shares))[1]) == [("LDL", "HDL"), ("HDL", "II")]


@pytest.mark.parametrize("size", [10, 70])
def test_every_flip_is_an_event(size):
    for rng in generators(6):
        state = np.concatenate([np.zeros(200, int), flips(rng, dwell=80, shortest=25, n=1000)])
        state = np.pad(state, (0, 30), mode="edge")
        changes = np.flatnonzero(np.diff(state)) + 1
        _, final = detect(shifted(rng, size * state))
        assert [event.to_phase for event in final] == ["AB"[state[i]] for i in changes]
        assert [event.onset_step for event in final] == pytest.approx(changes, abs=4)


@pytest.mark.parametrize("first", [2**31 - 500, 2**32 - 500, 2**63 + 1])
def test_large_steps_stay_exact(first):
    detector = TransitionDetector()
    steps = np.uint64(first) + 7 * np.arange(200, dtype=np.uint64)
    found = [detector.update(step, {"I" if i < 100 else "LDL": 1}) for i, step in enumerate(steps)]
    [event] = filter(None, found)
    assert (event.onset_step, event.detected_step) == (first + 700, first + 714)
    assert paths([event]) == [("I", "LDL")]
    assert Transition.from_dict(json.loads(json.dumps(event.to_dict()))) == event


def test_missing_samples_are_skipped():
    stream = shifted(np.random.default_rng(0), 20 * (SHORT >= 400))
    stream["B"][[0, 100, 401]] = np.nan
    assert [(e.onset_step, e.detected_step) for e in detect(stream)[0]] == [(400, 403)]
    assert TransitionDetector().update(0, {}) is None


@pytest.mark.parametrize(
    ("step", "populations", "message"),
    [
        (0.5, {"I": 1}, "whole number"),
        (0, [0.5, 0.5], "map phases to numbers"),
        (0, {"I": 97}, "fractions from 0 to 1, but I is 97"),
    ],
)
def test_bad_input_is_named(step, populations, message):
    with pytest.raises(InputError, match=message):
        TransitionDetector().update(step, populations)


def test_memory_is_bounded():
    rng, detector, sizes = np.random.default_rng(0), TransitionDetector(), []
    for step, populations in enumerate(samples(shifted(rng, 30 * flips(rng, 500, n=40_000)))):
        detector.update(step, populations)
        if step % 1000 == 999:
            sizes.append(len(pickle.dumps(detector)))
    assert max(sizes[20:]) < 1.2 * max(sizes[:4])


@pytest.mark.parametrize("seed", range(30))
def test_any_history_gives_consistent_events_that_a_copy_repeats(seed):
    rng = np.random.default_rng(seed)
    levels = rng.dirichlet(np.full(4, rng.choice([0.1, 1, 10])), 12)
    shares = levels.repeat(rng.integers(1, 80, 12), axis=0).T + 1e-9
    stream = counted(rng, dict(zip(["I", "II", "LDL"], shares, strict=False)), unknown=shares[3])
    # Phases may be left out while they are empty.
    rows = [{phase: x for phase, x in row.items() if x} for row in samples(stream)]
    detector, copy, announced = TransitionDetector(), None, []
    for step, row in enumerate(rows):
        event = detector.update(step, row)
        assert copy is None or copy.update(step, row) == event
        if step == len(rows) // 2:
            copy = pickle.loads(pickle.dumps(detector))
        if event:
            assert event.onset_step <= event.detected_step == step
            announced.append(step)
        for known in filter(None, (event, detector.ongoing, detector.settled)):
            assert known.detected_step in announced
            assert known.from_phase != known.to_phase
            assert 0 < known.size <= 1


def test_flips_are_found_in_noise_that_fills_the_range():
    for rng in generators(8):
        state = np.arange(600) // 60 % 2
        shares = {"LDL": 0.03 + (1 - state), "HDL": 0.03 + state}
        announced, _ = detect(counted(rng, shares, scatter=1.0, tau=3))
        late = np.array([event.detected_step for event in announced]) - np.arange(60, 600, 60)
        assert [event.to_phase for event in announced] == ["HDL", "LDL"] * 4 + ["HDL"]
        assert late.max() <= 8


def test_a_small_change_long_ago_hides_no_large_one():
    for rng in generators(8):
        announced, _ = detect(shifted(rng, 10 * (SHORT >= 200) + 60 * (SHORT >= 700)))
        assert [event.detected_step for event in announced] == [202, 702]
