import json

import numpy as np
import pytest

from insitu import Frame, InputError
from insitu.potentials import Committee, Example, compare_forces, train
from insitu.potentials.elements import frame_of
from insitu.potentials.pressure import unfounded
from insitu.potentials.scores import rms
from insitu.potentials.symmetry import generic_functions
from insitu.potentials.training import samples
from insitu.potentials.training.fit import Members
from insitu.potentials.training.gradient import Loss, loss_and_gradient
from insitu.potentials.training.learning import training_data
from insitu.potentials.training.recipes import paper_recipe, suited_recipe
from insitu.potentials.training.samples import Inputs
from tests.potentials.support import alloy, alloy_examples, random_atoms

pytestmark = pytest.mark.filterwarnings("ignore:the stresses were not learned")

QUICK = {
    "members": 3,
    "selection": "committee",
    "frames_per_round": 4,
    "round_steps": 20,
    "final_steps": 20,
}


@pytest.mark.parametrize("is_robust", [False, True])
def test_the_loss_is_the_kernels_and_its_gradient_is_exact(is_robust):
    rng, elements = np.random.default_rng(0), ("H", "C", "O")
    forces, stress = rng.normal(0, 0.1, (18, 3)), rng.normal(0, 0.01, (3, 3))
    forces[4] = np.nan
    example = Example(frame_of(random_atoms(elements)), 9.0, forces, stress + stress.T)
    recipe = suited_recipe(elements, [example]) if is_robust else paper_recipe(elements)
    recipe = recipe._replace(loss=Loss(is_robust, 0.3, 0.2, unit=0.5), is_whitened=False)
    inputs = Inputs(elements, recipe.functions, recipe.cutoff_shape)
    inputs.survey([example])
    sample = inputs.describe(example)
    members = Members.random(inputs, recipe, 3, [sample], rng)

    def kernels_loss():
        found = members.committee().evaluate(example.frame, disagreement=True)
        force = np.nan_to_num(np.square((found.member_forces - forces) / 0.5).mean(axis=2))
        virial = found.member_virials + example.stress * example.frame.volume
        virial = np.square(virial / 0.5).mean(axis=(1, 2))
        energy = ((found.member_energies - example.energy) / 0.5) ** 2
        if is_robust:
            force, energy = np.sqrt(force + 0.015**2), np.sqrt(energy + (18 * 0.002) ** 2)
            virial = np.sqrt(virial + (18 * 0.02) ** 2)
        return (force.sum(axis=1) + 0.3 * energy + 0.2 * virial) / 18

    energies = np.full(3, example.energy)
    loss, gradients = loss_and_gradient(members.layers, sample, energies, recipe.loss)
    assert loss == pytest.approx(kernels_loss(), rel=1e-4)
    for layer, gradient in zip(sum(members.layers, []), gradients, strict=True):  # noqa: RUF017
        length = np.linalg.norm(gradient, axis=(1, 2))
        move = 2e-3 * gradient / length[:, None, None]
        layer += move
        above = kernels_loss()
        layer -= 2 * move
        assert (above - kernels_loss()) / 4e-3 == pytest.approx(length, rel=0.01)
        layer += move


def test_much_data_of_one_element_gets_shells_whose_gradients_are_the_kernels():
    rng, atoms = np.random.default_rng(0), random_atoms(("Si",), (3, 3, 3))
    example = Example(frame_of(atoms), 0.0, rng.normal(0, 0.1, (27, 3)))
    few, recipe = (suited_recipe(["Si"], [example] * count) for count in (4, 200))
    assert (len(few.functions), len(recipe.functions)) == (62, 102)
    recipe = recipe._replace(loss=Loss(False, 0, 0), has_core=False)
    inputs = Inputs(["Si"], recipe.functions, recipe.cutoff_shape)
    inputs.survey([example])
    members = Members.random(inputs, recipe, 2, [sample := inputs.describe(example)], rng)
    found = members.committee().evaluate(atoms, disagreement=True).member_forces
    loss = loss_and_gradient(members.layers, sample, np.zeros(2), recipe.loss)[0]
    assert loss == pytest.approx(np.square(found - example.forces).mean(axis=(1, 2)), rel=1e-3)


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
    assert rms(found.pressure_misses) < 500
    estimate = committee.calibration.pressure_factor * rms(found.pressure_disagreement)
    assert 1 / 3 < estimate / rms(found.pressure_misses) < 3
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
    start = Committee.load(trained[0])
    start.networks["Cu"].weights[-1][2] = 1e30
    with pytest.warns(UserWarning, match="member 3 failed to train: its loss was not finite"):
        training = train(examples, tmp_path, start=start, selection="all", final_steps=30)
    assert Committee.load(tmp_path).members == 7
    assert len(training.failures) == 1


def test_too_much_data_is_refused_before_the_work(examples, tmp_path, monkeypatch):
    assert samples.available_memory() > 1 << 28
    monkeypatch.setattr(samples, "available_memory", lambda: 10_000_000)
    with pytest.raises(InputError, match=r"36 frames needs about 0\.0\d* GB.*to \d+ or less"):
        train(examples, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_the_papers_recipe_and_a_training_of_format_1_resume(examples, tmp_path):
    settings = {"members": 2, "round_steps": 5, "final_steps": 5}
    whole = train(examples[:9], tmp_path, recipe="paper", **settings)
    network = whole.committee.networks["Cu"]
    assert network.functions == generic_functions(("Cu", "Au"))
    assert [bias.shape[1] for bias in network.biases] == [20, 20, 1]
    assert (whole.committee.core_radii, whole.committee.pressure_basis) == (None, "nothing")

    record = json.loads((tmp_path / "training.json").read_text())
    older = {"selection": "committee", "frames_per_round": 20, "max_frames": 320, "seed": 0}
    record |= {"settings": settings | older | {"tolerance": 0.02}, "rounds": record["rounds"][:1]}
    (tmp_path / "training.json").write_text(json.dumps(record))
    assert train(examples[:9], tmp_path, **settings).rounds == whole.rounds


def test_absurd_frames_and_lone_atoms_are_neither_fitted_nor_held_out(examples, tmp_path):
    crushed = examples[9]._replace(forces=1e4 * examples[9].forces)
    lone = Example(Frame([[0, 0, 0]], [0, 0, 0], ["Cu"], periodic=False), -1.0, np.zeros((1, 3)))
    with pytest.warns(UserWarning, match="frames (1|10, 11) are left out") as said:
        training = train([lone, *examples[:8], crushed, crushed], tmp_path, final_steps=50)
    assert len(said) >= 2
    assert sum(map(len, training_data(tmp_path))) == 8
    assert training.committee.calibration.force_error < 1


def test_stresses_of_the_wrong_sign_are_noticed(examples, tmp_path):
    flipped = [example._replace(stress=-example.stress) for example in examples[:20]]
    with pytest.warns(UserWarning, match="stresses were not learned"):
        committee = train(flipped, tmp_path, members=2, final_steps=300).committee
    assert "did not reproduce" in unfounded(committee)


def test_the_core_spares_the_data_and_repels_beyond_it(trained, examples):
    committee = trained[1].committee
    bare = Committee(committee.networks, committee.cutoff_shape)
    for example in examples[::4]:
        assert committee.evaluate(example.frame).energy == bare.evaluate(example.frame).energy
    atoms, energies = alloy(), []
    for share in np.linspace(0.8, 0.05, 16):
        atoms.set_distance(1, 2, 2.63 * share, fix=1)
        energies.append(committee.evaluate(atoms).energy)
    assert (np.diff(energies) > 0).all()

    atoms.set_distance(1, 2, 1.6, fix=1)
    found, along = (
        committee.evaluate(atoms, disagreement=True),
        atoms.get_distance(1, 2, vector=True),
    )
    assert found.forces == pytest.approx(committee.evaluate(atoms).forces, abs=1e-3)
    assert found.disagreement[1] > 1
    ends = []
    for step in (-1e-3, 2e-3):
        atoms.positions[2] += step * along
        ends.append(committee.evaluate(atoms).energy)
    assert (ends[0] - ends[1]) / 2e-3 == pytest.approx(found.forces[2] @ along, rel=2e-3)
