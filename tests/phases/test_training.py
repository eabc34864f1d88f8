import json
import re

import numpy as np
import pytest
from typer.testing import CliRunner

import insitu
from insitu import Classifier, Frame, InputError
from insitu.phases.model import standardised
from insitu.phases.training.examples import NO_PHASE, Examples, StateExamples, read_examples
from insitu.phases.training.learning import keras_network
from insitu.phases.training.plan import Plan
from insitu.trajectories import LabelWriter
from tests.frames import gas, lattice, rotated

PLAN = """
name = "cubic"
crystals = ["fcc", "bcc"]

[network]
epochs = 8

[[trajectory]]
path = "fcc.gsd"
phase = "fcc"

[[trajectory]]
path = "bcc.dump"
phase = "bcc"

[[trajectory]]
path = "gas.xyz"
phase = "gas <b>|"
"""
GAS = "gas <b>|"


def one_type(frame):
    return Frame(frame.positions, frame.box)


def write(path, frames):
    with LabelWriter(path, ["any"]) as writer:
        for frame in frames:
            writer.append(frame, np.zeros(len(frame), int))


def sources(folder, **phases):
    return [{"path": folder / f"{name}.gsd", "phase": phase} for name, phase in phases.items()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    write(folder / "fcc.gsd", [lattice("fcc", 4, 0.05, seed) for seed in range(8)])
    write(folder / "more.gsd", [lattice("fcc", 4, 0.05, seed) for seed in range(8, 16)])
    write(folder / "bcc.dump", [lattice("bcc", 5, 0.06, seed) for seed in range(8)])
    write(folder / "gas.xyz", [one_type(gas(250, seed)) for seed in range(8)])
    write(folder / "sc.gsd", [lattice("sc", 6, 0.07, seed) for seed in range(8)])
    write(folder / "single.gsd", [lattice("sc", 6, 0.07)])
    write(folder / "tiny.gsd", [lattice("sc", 3, 0.07, seed) for seed in range(3)])
    (folder / "plan.toml").write_text(PLAN)
    return folder


@pytest.fixture(scope="module")
def trained(folder):
    return insitu.train(folder / "plan.toml", folder / "model")


def test_a_saved_model_knows_new_frames_in_any_units(folder, trained):
    classifier = Classifier.load(folder / "model")
    assert classifier.digest == trained.classifier.digest
    assert (classifier.phases, classifier.crystals) == (("fcc", "bcc", GAS), ("fcc", "bcc"))
    for name, noise in [("fcc", 0.05), ("bcc", 0.06)]:
        frame = rotated(lattice(name, 6, noise, seed=99, scale=3.6), seed=1)
        assert classifier.classify(frame).populations[name] > 0.99


def test_a_structure_that_was_not_trained_on_is_unknown(trained):
    for name in ("sc", "diamond"):
        assert trained.classifier.classify(lattice(name, 5, 0.02)).populations["unknown"] > 0.99


def test_the_record_counts_the_later_frames(folder, trained):
    assert trained.confusion.sum(axis=1).tolist() == [2 * 256, 2 * 250, 2 * 250]
    assert trained.accuracy > 0.99
    assert len(trained.curves) == 8 and trained.curves["loss"].is_monotonic_decreasing
    written = {path.name for path in (folder / "model").iterdir()}
    assert {"card.md", "confusion.csv", "confusion.png", "learning.csv", "learning.png"} <= written
    assert r"gas \<b\>\|" in trained.classifier.card and GAS not in trained.classifier.card


def test_the_kernel_equals_keras(trained):
    model, frame = trained.model, lattice("fcc", 4, 0.1, seed=50)
    network = keras_network(len(model.mean), [len(biases) for _, biases in model.layers])
    network.set_weights([array for layer in model.layers for array in layer])
    logits = network(standardised(model.describer.describe(frame), model.mean, model.scale))
    weights = np.exp(np.asarray(logits, float))
    expected = weights / weights.sum(axis=1, keepdims=True)
    assert expected.max(axis=1).min() < 0.9
    np.testing.assert_allclose(
        trained.classifier.classify(frame).probabilities, expected, atol=1e-5
    )


def test_the_command_repeats_the_model_and_overwrites_only_when_told(folder, trained):
    from insitu.cli import app

    arguments = ["train", str(folder / "plan.toml"), "--out", str(folder / "model"), "--json"]
    with pytest.raises(InputError, match="already holds a model"):
        insitu.train(folder / "plan.toml", folder / "model")
    # As Windows saves it.
    (folder / "plan.toml").write_bytes(b"\xef\xbb\xbf" + PLAN.replace("\n", "\r\n").encode())
    result = CliRunner().invoke(app, [*arguments, "--overwrite"])
    assert json.loads(result.stdout)["accuracy"] == trained.accuracy
    assert Classifier.load(folder / "model").digest == trained.classifier.digest


def test_examples_of_unknown_are_learnt_where_distance_would_not_tell(folder):
    listed = [*sources(folder, fcc="fcc"), {"path": folder / "gas.xyz", "phase": "gas"}]
    listed.append({"path": folder / "sc.gsd", "labels": "unknown"})
    plan = {"trajectory": listed, "network": {"epochs": 8}, "novelty": {"margin": 1000}}
    trained = insitu.train(plan, folder / "wary")
    frame = lattice("sc", 7, 0.07, seed=99)
    result = Classifier.load(folder / "wary").classify(frame)
    assert trained.accuracy > 0.99 and result.populations["unknown"] > 0.99
    assert result.probabilities.shape == (len(frame), 2)
    assert (
        Classifier.load(folder / "wary", unknown=False).classify(frame).populations["unknown"] == 0
    )


def test_species_tell_apart_what_geometry_cannot(tmp_path):
    def alloy(seed, is_ordered):
        frame = lattice("bcc", 5, 0.04, seed)
        types = np.tile(["Cu", "Zn"], len(frame) // 2)
        shuffled = np.random.default_rng(seed).permutation(types)
        return Frame(frame.positions, frame.box, types if is_ordered else shuffled)

    write(tmp_path / "ordered.gsd", [alloy(seed, True) for seed in range(8)])
    write(tmp_path / "random.gsd", [alloy(seed, False) for seed in range(8, 16)])
    plan = {"trajectory": sources(tmp_path, ordered="B2", random="A2")}
    classifier = insitu.train(plan | {"descriptors": {"channels": True}}).classifier
    species = {"Cu": "Cu", "Zn": "Zn"}
    assert classifier.classify(alloy(99, True), species).populations["B2"] > 0.95
    assert classifier.classify(alloy(99, False), species).populations["A2"] > 0.95
    with pytest.raises(InputError, match="do not fit the model, which knows Cu, Zn"):
        classifier.classify(alloy(99, True), {"W": "Cu", "A": "Zn"})


def test_two_names_for_one_phase_are_refused(folder, tmp_path):
    with pytest.raises(InputError, match=r"(one|other) cannot be told from (one|other)"):
        insitu.train({"trajectory": sources(folder, fcc="one", more="other")}, tmp_path)
    assert not list(tmp_path.iterdir())


def test_whole_states_are_held_out_where_a_phase_has_several():
    def state(name, phase):
        return StateExamples(
            name, np.zeros((400, 1), "f4"), np.full(400, phase), np.arange(400) // 100
        )

    states = [*(state(f"a{n}", 0) for n in range(8)), state("b", 1), state("c", NO_PHASE)]
    divided = Examples(("a", "b"), ("site",), states).divided().states
    held_out = {s.name: set(s.frames.tolist()) for s in divided if s.split == "validation"}
    trained_on = {s.name: set(s.frames.tolist()) for s in divided if s.split == "train"}
    assert held_out == {"a2": {0, 1, 2, 3}, "a6": {0, 1, 2, 3}, "b": {3}}
    assert set(trained_on) == {"a0", "a1", "a3", "a4", "a5", "a7", "b", "c"}
    assert trained_on["b"] == {0, 1, 2}


def test_labels_from_types_skipped_frames_and_sampling(tmp_path):
    frame = lattice("fcc", 4, 0.05)
    frame.types = np.repeat(["left", "right", "between", "left"], 64)
    write(tmp_path / "mixed.gsd", [frame] * 5)
    source = {"path": "mixed.gsd", "labels": "types", "skip": 2}
    values = {"phases": ["left", "right"], "trajectory": [source]}
    (state,) = read_examples(Plan.checked(values), tmp_path).states
    assert np.bincount(state.labels - NO_PHASE).tolist() == [3 * 64, 3 * 128, 3 * 64]
    (state,) = read_examples(Plan.checked(values | {"sites_per_trajectory": 100}), tmp_path).states
    assert len(state.labels) == 100 and len(set(state.frames)) == 2


@pytest.mark.parametrize(
    ("phases", "settings", "cause"),
    [
        ({"fcc": "a"}, {}, "at least two phases"),
        ({"fcc": "ice", "sc": "Ice"}, {}, "differ only in letter case"),
        ({"fcc": "a", "sc": "unknown"}, {}, "no phase can be called 'unknown'"),
        ({"fcc": "a", "absent": "b"}, {}, "absent.gsd does not exist"),
        ({"fcc": "a", "single": "b"}, {}, "b has only the one frame"),
        ({"fcc": "a", "tiny": "b"}, {}, "at least 100 sites in the train split, but b has 54"),
        ({"fcc": "a", "sc": "b"}, {"phases": ["a", "b", "c"]}, "c has 0"),
        ({"fcc": "a", "sc": "b"}, {"crystals": ["c"]}, "c is not among the phases a, b"),
        ({"fcc": "a", "sc": "b"}, {"species": {"O": "OW"}}, "the types found are 1"),
        ({"fcc": "a", "sc": "b"}, {"network": {"epoch": 3}}, "is it 'epochs'"),
        ({"fcc": "a", "sc": "b"}, {"descriptors": {"degrees": [6, 4]}}, "must ascend"),
        ({"fcc": "a", "sc": "b"}, {"sites_per_trajectory": 10**9}, "lower sites_per_trajectory"),
    ],
)
def test_a_plan_that_cannot_work_is_refused(folder, phases, settings, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        insitu.train({"trajectory": sources(folder, **phases), **settings})


def test_a_plan_in_the_home_folder_is_found(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "plan.toml").write_text("[[trajectory]]\npath = 'a.gsd'\nphase = 'A'\n")
    with pytest.raises(InputError, match="at least two phases"):
        insitu.train("~/plan.toml")
