import shutil

import numpy as np
import pytest

from benchmarks.potential_n2p2 import write_data
from insitu import InputError
from insitu.potentials import read_source
from insitu.potentials.examples import write_examples


def assert_same(found, wanted):
    assert len(found) == len(wanted)
    for a, b in zip(found, wanted, strict=True):
        assert a.frame.types.tolist() == b.frame.types.tolist()
        assert a.frame.positions == pytest.approx(b.frame.positions, abs=1e-7)
        assert a.frame.box == pytest.approx(b.frame.box)
        assert a.energy == pytest.approx(b.energy)
        assert a.forces == pytest.approx(b.forces, abs=1e-7)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: (
            "\n"
            + text.replace("\nbegin", "\n\nBEGIN set=train\ncomment we begin\n").replace(
                "\n32\n", "\n\n32\n"
            )
        ),
    ],
)
def test_both_units_give_the_same_data(tmp_path, examples, saved):
    write_data(tmp_path / "input.data", examples[:3])
    write_examples(tmp_path / "data.xyz", examples[:3])
    for name, units in (("input.data", "Hartree, Bohr"), ("data.xyz", None)):
        (tmp_path / name).write_bytes(saved((tmp_path / name).read_text()).encode())
        source = read_source(tmp_path / name, units=units)
        assert_same(source.examples, examples[:3])
        assert (units or "Å and eV") in source.reading


def test_units_are_never_guessed_and_faults_are_named(tmp_path, examples):
    path = tmp_path / "input.data"
    write_data(path, examples[:3])
    with pytest.raises(InputError, match="records no units"):
        read_source(path)
    with pytest.raises(InputError, match="Lengths: bohr"):
        read_source(path, units="bohr")
    with pytest.warns(UserWarning, match="are the units right"):
        read_source(path, units="angstrom,eV")
    path.write_text(path.read_text()[:-500])
    with pytest.raises(InputError, match="is it cut"):
        read_source(path, units="bohr,hartree")
    write_examples(path, [examples[0], examples[1]._replace(energy=np.nan)])
    with pytest.raises(InputError, match="frame 2 has an energy that is not finite"):
        read_source(path)
    path.write_text("1\n\nH 0 0 0\n")
    with pytest.raises(InputError, match="needs one of energy"):
        read_source(path)


def test_cp2k(shared, tmp_path):
    source = read_source(shared / "data/cp2k/with-velocities")
    frame, energy, forces = source.examples[0]
    assert (len(source.examples), frame.step, source.timestep) == (3, 20, 1.0)
    assert frame.box == pytest.approx(12.6 * np.eye(3))
    assert frame.positions[0, 0] == 6.3316694013
    assert energy == pytest.approx(-68.9778215227 * 27.211386, rel=1e-7)
    assert forces[0, 0] == pytest.approx(0.0102121326 * 51.422067, rel=1e-7)

    for file in (shared / "data/cp2k/with-velocities").glob("*.xyz"):
        shutil.copyfile(file, tmp_path / file.name)
    with pytest.raises(InputError, match="--cell"):
        read_source(tmp_path)
    cut = tmp_path / "H2O_restart-frc-1.xyz"
    cut.write_text("".join(cut.read_text().splitlines(keepends=True)[14:]))
    with pytest.warns(UserWarning, match="1 frames have no forces"):
        assert_same(read_source(tmp_path, cell="12.6,12.6,12.6").examples, source.examples[1:])
    cut.write_text(cut.read_text()[:-4])
    with pytest.warns(UserWarning, match="last frame is cut|no forces"):
        assert_same(read_source(tmp_path, cell=[12.6] * 3).examples, source.examples[1:2])


def test_deepmd(shared):
    folder = shared / "data/water-deepmd"
    examples = read_source(folder).examples
    assert len(examples) == 400
    assert examples[0].frame.types.tolist() == ["O"] * 64 + ["H"] * 128
    assert (examples[0].forces.ravel() == np.load(folder / "data_0/set.000/force.npy")[0]).all()
