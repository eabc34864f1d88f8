import numpy as np
import pytest
from ase import Atoms
from scipy.spatial.transform import Rotation

from insitu import Frame, FrameError, InputError
from insitu.potentials import Committee
from tests.potentials.support import (
    plain_energies,
    random_atoms,
    random_committee,
    unusual_functions,
)

FOUR = ("H", "C", "N", "O")
TWO = ("H", "O")


@pytest.mark.parametrize(
    ("elements", "counts", "pbc"),
    [
        (FOUR, (3, 3, 2), True),
        (FOUR, (3, 2, 3), (True, False, True)),
        (FOUR, (3, 3, 3), False),
        (TWO, (2, 1, 1), True),  # far smaller than the cutoff
        (("Si",), (1, 1, 1), True),
        (TWO, (1, 1, 1), False),
    ],
)
def test_energies_follow_the_definitions(elements, counts, pbc):
    committee, atoms = random_committee(elements), random_atoms(elements, counts, pbc=pbc)
    prediction, plain = committee.evaluate(atoms), plain_energies(committee, atoms)
    assert prediction.energies == pytest.approx(plain.mean(axis=1), abs=1e-5)
    assert prediction.member_energies == pytest.approx(plain.sum(axis=0), abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"members": 11, "hidden": (3, 9, 4)},
        {"functions": unusual_functions(TWO), "shape": "cosine", "hidden": (7,)},
        {"functions": unusual_functions(TWO), "shape": "normalised tanh"},
    ],
)
def test_forces_and_virials_match_finite_differences(options):
    committee, atoms = random_committee(TWO, **options), random_atoms(TWO, (2, 2, 2))
    prediction = committee.evaluate(atoms, disagreement=True)
    rng, size = np.random.default_rng(1), 1e-5

    def slope(move, strain):
        energies = []
        for sign in (size, -size):
            moved = atoms.copy()
            moved.set_cell(atoms.cell @ (np.eye(3) + sign * strain), scale_atoms=True)
            moved.positions += sign * move
            energies.append(plain_energies(committee, moved).sum(axis=0))
        return (energies[0] - energies[1]) / (2 * size)

    move, strain = rng.normal(size=(len(atoms), 3)), rng.normal(size=(3, 3))
    by_member = (prediction.member_forces * move).sum(axis=(1, 2))
    assert -by_member == pytest.approx(slope(move, 0 * strain), rel=2e-4, abs=1e-4)
    mean = committee.evaluate(atoms)
    assert -(mean.virials * strain).sum() == pytest.approx(slope(0 * move, strain).mean(), rel=2e-4)
    assert mean.forces == pytest.approx(prediction.member_forces.mean(axis=0), abs=1e-5)
    spread = prediction.member_forces.std(axis=0)
    assert prediction.disagreement == pytest.approx(np.sqrt((spread**2).mean(axis=1)))
    assert mean.disagreement is None


@pytest.mark.parametrize("seed", range(3))
def test_symmetries(seed):
    committee, atoms = random_committee(FOUR), random_atoms(FOUR, seed=seed)
    before, rng = committee.evaluate(atoms), np.random.default_rng(seed)
    turn, order = Rotation.random(rng=rng).as_matrix(), rng.permutation(len(atoms))
    moved = atoms[order]
    moved.positions += rng.integers(-3, 4, (len(atoms), 3)) @ atoms.cell + 500
    moved.cell = np.array([[1, 2, 0], [0, 1, 0], [-1, 0, 1]]) @ atoms.cell @ turn
    moved.positions = moved.positions @ turn
    after = committee.evaluate(moved)
    assert after.forces == pytest.approx(before.forces[order] @ turn, abs=2e-5)
    assert after.virials == pytest.approx(turn.T @ before.virials[order] @ turn, abs=1e-4)
    larger = committee.evaluate(atoms.repeat((3, 3, 4)), threads=1)
    assert larger.forces == pytest.approx(np.tile(before.forces, (36, 1)), abs=2e-5)
    assert (committee.evaluate(atoms.repeat((3, 3, 4)), threads=3).forces == larger.forces).all()


def test_numbered_types_in_any_order_and_two_for_one_element():
    committee, atoms = random_committee(TWO), random_atoms(TWO)
    numbers = np.where(atoms.symbols == "O", 2, 1 + 2 * (np.arange(len(atoms)) % 2))
    frame, wanted = Frame(atoms.positions, atoms.cell, numbers), committee.evaluate(atoms).forces
    for types in ("H,O,H", {2: "o", 1: "H", 3: "H"}):
        assert (committee.evaluate(frame, types=types).forces == wanted).all()
    named = Frame(atoms.positions, atoms.cell, numbers % 2, type_names={0: "O", 1: "H"})
    for types in (None, ["O", "H"], ["H", "O"]):
        assert (committee.evaluate(named, types=types).forces == wanted).all()
    with pytest.raises(InputError, match="type 3 names no element"):
        committee.evaluate(frame, types="H,O")


def test_frames_that_cannot_be_evaluated():
    committee, atoms = random_committee(TWO), random_atoms(TWO)
    with pytest.raises(InputError, match="no element Na; it knows H, O"):
        committee.evaluate(atoms + Atoms("Na"))
    with pytest.raises(FrameError, match="atoms 4, 18 lie on top"):
        committee.evaluate(atoms + atoms[4:5])
    with pytest.raises(FrameError, match="really in Å"):
        committee.evaluate(Frame(atoms.positions / 10, atoms.cell / 10, list(atoms.symbols)))
    atoms.positions[7, 1] = np.nan
    with pytest.raises(FrameError, match="atoms 7 have no finite"):
        committee.evaluate(atoms)
    assert committee.evaluate(Atoms()).energy == 0


def test_calculator():
    committee, atoms = random_committee(TWO), random_atoms(TWO)
    atoms.calc = committee.calculator()
    stress, energy = atoms.get_stress(voigt=False), atoms.get_potential_energy()
    assert "disagreement" not in atoms.calc.results
    assert atoms.calc.get_property("disagreement", atoms).shape == (len(atoms),)
    atoms.set_cell(atoms.cell * 1.001, scale_atoms=True)
    stress = (stress + atoms.get_stress(voigt=False)) / 2
    work = np.trace(stress) * 0.001 * atoms.get_volume()
    assert atoms.get_potential_energy() - energy == pytest.approx(work, rel=0.02)


def test_a_committee_is_saved_under_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    random_committee(TWO).save("~/model.npz")
    assert Committee.load(tmp_path / "home/model.npz").elements == tuple(TWO)


def test_saving_and_damaged_files(tmp_path):
    committee, atoms, path = random_committee(TWO), random_atoms(TWO), tmp_path / "model.npz"
    committee.save(path)
    assert (Committee.load(path).evaluate(atoms).forces == committee.evaluate(atoms).forces).all()
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {"H.weights.0": arrays["H.weights.0"][:, 1:]})
    with pytest.raises(InputError, match="for H do not fit"):
        Committee.load(path)
    np.savez(path, other=[1.0])
    with pytest.raises(InputError, match="not a committee"):
        Committee.load(path)
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(InputError, match="cannot read"):
        Committee.load(path)
