import ase.build
import ase.io
import numpy as np
import pytest

import insitu
from insitu import InputError


def test_files_of_ase(tmp_path):
    slab = ase.build.fcc111("Cu", (3, 3, 4), vacuum=5.0)
    slab.symbols[:4] = "Au"
    slab.set_momenta(np.ones((len(slab), 3)))
    slab.info["note"] = 'a "quoted" = comment'
    crystal = ase.build.bulk("Mg").repeat(2)
    crystal.rotate(31, (1, 2, 3), rotate_cell=True)
    ase.io.write(tmp_path / "two.extxyz", [slab, crystal])
    frames = insitu.read(tmp_path / "two.extxyz")
    for step, (frame, atoms) in enumerate(zip(frames, [slab, crystal], strict=True)):
        np.testing.assert_allclose(frame.box, atoms.cell.array)
        np.testing.assert_allclose(frame.positions, atoms.positions, atol=1e-8)
        assert frame.types.tolist() == atoms.get_chemical_symbols()
        assert frame.periodic.tolist() == atoms.pbc.tolist()
        assert frame.step == step


def test_a_cluster_gets_a_cell_that_holds_it(tmp_path):
    ase.io.write(tmp_path / "benzene.xyz", ase.build.molecule("C6H6"))
    frame = insitu.read(tmp_path / "benzene.xyz")[0]
    fractions = (frame.positions - frame.origin) @ np.linalg.inv(frame.box)
    assert not frame.periodic.any()
    assert fractions.min() > -1e-9 and fractions.max() < 1 + 1e-9


@pytest.mark.parametrize("key", ["Lattice", "lattice", "LATTICE"])
def test_keys_in_any_letter_case_and_species_that_are_no_elements(tmp_path, key):
    (tmp_path / "a.xyz").write_text(f'1\n{key}="4 0 0 1 5 0 2 3 6" Step=7\nbead 1 2 3\n')
    frame = insitu.read(tmp_path / "a.xyz")[0]
    assert frame.box.tolist() == [[4, 0, 0], [1, 5, 0], [2, 3, 6]]
    assert (frame.step, frame.types[0]) == (7, "bead")


@pytest.mark.parametrize(
    ("comment", "row", "cause"),
    [
        ("", "H 0 0 0", "gives no cell"),
        ('Lattice="4 4 4"', "H 0 0 0", "Lattice"),
        ('pbc="F F F" Properties=species:S:1', "H", "no pos:R:3"),
        ('pbc="F F F" Properties=pos:R', "0 0 0", "triples"),
        ('pbc="F F F" Properties=pos:R:999999999999', "0 0 0", "columns"),
        ('pbc="F F F"', "H 0 0,5 0", "0,5"),
        ('pbc="F F F"', "H 0 0", "should have 4 columns"),
    ],
)
def test_refusals_name_the_cause(tmp_path, comment, row, cause):
    (tmp_path / "a.xyz").write_text(f"1\n{comment}\n{row}\n")
    with pytest.raises(InputError, match=cause):
        list(insitu.read(tmp_path / "a.xyz"))
