import json

import numpy as np
import pytest

from insitu import InputError
from insitu.potentials import Committee, Example, compare_forces, train
from insitu.potentials.elements import frame_of
from insitu.potentials.scores import rms
from insitu.potentials.training import samples
from insitu.potentials.training.fit import Members
from insitu.potentials.training.gradient import ENERGY_WEIGHT, loss_and_gradient
from insitu.potentials.training.learning import training_data
from insitu.potentials.training.samples import Describer
from tests.potentials.support import alloy_examples, random_atoms

QUICK = {"members": 3, "frames_per_round": 4, "round_steps": 20, "final_steps": 20}


def test_the_loss_is_the_kernels_and_its_gradient_is_exact():
    rng, elements = np.random.default_rng(0), ("H", "C", "O")
    example = Example(frame_of(random_atoms(elements)), 9.0, rng.normal(0, 0.1, (18, 3)))
    describer = Describer(elements)
    describer.fit_scaling([example])
    members, sample = Members.random(describer, 3, rng), describer.sample(example)

    def kernels_loss():
        found = members.committee().evaluate(example.frame, disagreement=True)
        forces = np.square(found.member_forces - example.forces).mean(axis=(1, 2))
        return forces + ENERGY_WEIGHT * (found.member_energies - example.energy) ** 2 / 18

    loss, gradients = loss_and_gradient(members.layers, sample, np.full(3, example.energy))
    assert loss == pytest.approx(kernels_loss(), rel=1e-4)
    for layer, gradient in zip(sum(members.layers, []), gradients, strict=True):  # noqa: RUF017
        length = np.linalg.norm(gradient, axis=(1, 2))
        move = 2e-3 * gradient / length[:, None, None]
        layer += move
        above = kernels_loss()
        layer -= 2 * move
        assert (above - kernels_loss()) / 4e-3 == pytest.approx(length, rel=0.01)
        layer += move


def test_it_learns_and_knows_its_error(trained):
    folder, training = trained
    assert [past.frames for past in training.rounds] == [12, 24, 36, 36]
    committee = Committee.load(folder)
    found = compare_forces(committee, alloy_examples(14, seed=1))
    assert found.score > 97
    assert rms(found.energy_misses) < 2e-3
    assert (
        1 / 1.5 < committee.calibration.factor * rms(found.disagreement) / found.force_error < 1.5
    )
    fitted, held_out = training_data(folder)
    assert not {e.energy for e in fitted} & {e.energy for e in held_out}


def test_the_frames_with_most_disagreement_are_chosen(trained, examples):
    folder = trained[0]
    pool = [
        e
        for e in examples
        if all(abs(e.energy - h.energy) > 1e-9 for h in training_data(folder)[1])
    ]
    chosen = json.loads((folder / "training.json").read_text())["chosen"]
    first = Committee.load(folder / "rounds/001.npz")
    means = np.array([first.evaluate(e.frame, disagreement=True).disagreement.mean() for e in pool])
    assert means[chosen[12:24]].min() > means[chosen[24:]].max()


def test_it_stops_on_convergence_and_resumes_exactly(examples, tmp_path):
    settings = QUICK | {"tolerance": 0.9}
    whole = train(examples, tmp_path / "whole", **settings)
    assert whole.ending.startswith("converged")
    assert whole.rounds[-1].frames == 16

    def kill(text, done, total):
        if text.startswith("round 3"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(examples, tmp_path / "cut", progress=kill, **settings)
    texts = []
    resumed = train(examples, tmp_path / "cut", progress=lambda t, *_: texts.append(t), **settings)
    assert resumed.rounds == whole.rounds
    assert not any(text.startswith(("round 1", "round 2")) for text in texts)
    with pytest.raises(InputError, match="begun with other data"):
        train(examples[1:], tmp_path / "cut", **settings)


def test_constant_functions_and_frames_that_lack_an_element(examples, tmp_path):
    # One Au atom has no Au neighbour, so those functions are always zero.
    data = [e._replace(frame=e.frame.select(np.arange(32))) for e in examples[:8]]
    for index, example in enumerate(data):
        example.frame.types = np.array(["Cu"] * 31 + ["Au" if index == 7 else "Cu"])
    committee = train(data, tmp_path, **QUICK).committee
    assert committee.networks["Au"].scale.max() <= 1e4
    assert np.isfinite(committee.evaluate(examples[0].frame).forces).all()


def test_a_failed_member_is_named_and_the_others_are_kept(trained, examples, tmp_path):
    members = Members.of(trained[1].committee)
    members.layers[0][-1][2] = 1e30
    with pytest.warns(UserWarning, match="member 3 failed to train: its loss was not finite"):
        training = train(
            examples, tmp_path, start=members.committee(), selection="all", final_steps=30
        )
    assert Committee.load(tmp_path).members == 7
    assert len(training.failures) == 1


def test_too_much_data_is_refused_before_the_work(examples, tmp_path, monkeypatch):
    assert samples.available_memory() > 1 << 28
    monkeypatch.setattr(samples, "available_memory", lambda: 10_000_000)
    with pytest.raises(InputError, match=r"36 frames needs about 0\.02\d* GB.*to 1\d or less"):
        train(examples, tmp_path / "model")
    assert not (tmp_path / "model").exists()
