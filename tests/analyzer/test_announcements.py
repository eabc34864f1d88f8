"""An announcement names a destination only once that is known."""

import pytest

import insitu
from tests.frames import gas, lattice

CRYSTAL, DETOUR, MELTED = 8, 4, 4  # frames


def melting(monkeypatch):
    """Frames whose populations are those of a superheated crystal, which first reads as hcp."""
    shares = [{"fcc": 1.0}] * CRYSTAL + [{"fcc": 0.55, "hcp": 0.3, "unknown": 0.15}] * DETOUR
    shares += [{"fcc": 0.1, "liquid": 0.9}] * MELTED
    zeros = dict.fromkeys(insitu.Classifier.load("crystals").labels, 0.0)
    monkeypatch.setattr(insitu.Sample, "populations", property(lambda s: zeros | shares[s.step]))
    frames = [lattice("fcc", 3, noise=0.02, seed=step) for step in range(len(shares))]
    for step, frame in enumerate(frames):
        frame.step = step
    return frames


def test_a_run_that_stops_on_the_way_names_no_destination(monkeypatch, tmp_path, capfd):
    insitu.replay(melting(monkeypatch), model="crystals", log=tmp_path, stop_on_transition=True)
    [stopped] = insitu.open_run(tmp_path).transitions
    assert (stopped.from_phase, stopped.to_phase) == ("fcc", "?")
    assert stopped.detected_step == CRYSTAL + 2  # the third sample, as ever
    assert "transition fcc -> ?: under way" in capfd.readouterr().err


def test_the_destination_is_named_before_the_change_is_complete(monkeypatch, tmp_path):
    insitu.replay(melting(monkeypatch), model="crystals", log=tmp_path, quiet=True)
    events = [one for one in insitu.open_run(tmp_path).events if "to_phase" in one]
    assert [one["to_phase"] for one in events] == ["?", "liquid", "liquid"]
    assert events[1]["step"] == CRYSTAL + DETOUR + 2


@pytest.mark.parametrize("model", ["order", "crystals"])
def test_a_sudden_melting_is_named_at_once(model):
    frames = [lattice("fcc", 4, noise=0.02, seed=seed) for seed in range(8)]
    frames += [gas(256, seed) for seed in range(3)]
    seen = []
    insitu.replay(frames, model=model, unknown=False, on_transition=seen.append, quiet=True)
    assert [one.to_phase for one in seen] == ["liquid"]
