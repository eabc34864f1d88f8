"""What ASE and MDAnalysis read, and their objects, beside those libraries' own values."""

import gc
import gzip
import subprocess
import warnings

import ase.build
import ase.io
import gsd.hoomd
import MDAnalysis
import numpy as np
import pytest

import insitu
from insitu import Frame, InputError

# Its writers tell of each field that our files leave out.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:MDAnalysis.*")

ASE_FILES = {
    "POSCAR": "vasp",
    "a.vasp": "vasp",
    "XDATCAR": "vasp-xdatcar",
    "a.cif": "cif",
    "a.cfg": "cfg",
    "a.traj": "traj",
    "a.nc": "netcdftrajectory",
    "a.xsf": "xsf",
    "geometry.in": "aims",
    "CONFIG": "dlp4",
    "a.gen": "gen",
}


def alloy(seed=0):
    atoms = ase.build.bulk("Cu").repeat((3, 2, 2))
    atoms.symbols[:4] = "Au"
    atoms.rattle(0.05, seed)
    return atoms


@pytest.mark.parametrize("name", ASE_FILES)
def test_formats_of_ase(tmp_path, name):
    path, format = tmp_path / name, ASE_FILES[name]
    is_single = ase.io.formats.ioformats[format].single
    ase.io.write(path, alloy() if is_single else [alloy(), alloy(1)], format)
    (packed := tmp_path / f"{name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    for frames in (insitu.read(path), insitu.read(packed), insitu.read(path, format=format)):
        for frame, atoms in zip(frames, ase.io.read(path, ":", format), strict=True):
            np.testing.assert_array_equal(frame.positions, atoms.positions)
            np.testing.assert_array_equal(frame.box, atoms.cell.array)
            assert frame.types.tolist() == atoms.get_chemical_symbols()
            assert frame.periodic.all() and frame.volume == pytest.approx(
                alloy().get_volume(), 1e-4
            )


def test_what_ase_says_of_its_own_future_is_not_passed_on(tmp_path):
    ase.io.write(path := tmp_path / "geometry.in", alloy())
    with warnings.catch_warnings(action="error"):
        assert len(insitu.read(path)[0]) == 12


@pytest.fixture
def water():
    universe = MDAnalysis.Universe.empty(6, trajectory=True)
    universe.add_TopologyAttr("names", ["OW", "HW1", "HW2"] * 2)
    positions = np.random.default_rng(0).random((3, 6, 3), np.float32) * 9
    return universe.load_new(positions, order="fac", dimensions=[10, 11, 12, 80, 95, 100])


@pytest.mark.parametrize("suffix", ["gro", "pdb", "ncdf", "nc", "h5md", "xtc", "trr", "dcd", "trz"])
def test_formats_of_mdanalysis(tmp_path, water, suffix):
    water.atoms.write(topology := tmp_path / "top.gro")
    if suffix == "trz":  # which holds only upright cells
        water.trajectory.dimensions_array[:, 3:] = 90
    path, has_names = tmp_path / f"a.{suffix}", suffix in ("gro", "pdb")
    water.atoms.write(
        path, frames=None if suffix == "gro" else "all", convert_units=suffix != "h5md"
    )
    frames = list(insitu.read(path, topology=None if has_names else topology))
    universe = MDAnalysis.Universe(topology, path, convert_units=suffix != "h5md")
    for frame, state in zip(frames, universe.trajectory, strict=True):
        np.testing.assert_allclose(frame.positions, state.positions, rtol=1e-6)
        cell = (water.trajectory.ts if suffix == "pdb" else state).triclinic_dimensions
        np.testing.assert_allclose(frame.box, cell, atol=1e-5)
        assert frame.types.tolist() == universe.atoms.names.tolist()
    if not has_names:
        with pytest.raises(InputError, match="give a topology"):
            insitu.read(path)


def test_frames_that_a_library_would_drop_are_not_lost_in_silence(tmp_path, water):
    water.atoms.write(path := tmp_path / "a.gro")
    path.write_text(path.read_text() * 2)
    with pytest.raises(InputError, match="several frames"):
        insitu.read(path)
    ase.io.write(path := tmp_path / "a.pdb", alloy())
    lines = [line for line in path.read_text().splitlines(True) if "MODEL" not in line]
    path.write_text("".join(lines).replace("ENDMDL", "END") * 3)
    assert len(insitu.read(path)) == 3


def test_a_format_that_cannot_hold_a_cell_is_not_taken_for_a_cluster(tmp_path, water):
    water.atoms.write(path := tmp_path / "a.crd")
    with pytest.raises(InputError, match="gives no cell"):
        insitu.read(path)[0]
    assert insitu.read(path, cell=[9, 9, 9])[0].periodic.all()


def test_other_dumps_of_lammps(tmp_path):
    script = """
        units metal
        atom_modify sort 1 2.0
        lattice fcc 3.6
        region cell block -1 1 0 2 1 4
        create_box 2 cell
        create_atoms 1 box
        set type 1 type/ratio 2 0.3 7
        mass * 60
        velocity all create 300 1
        fix motion all nve
        dump text all custom 10 a.dump id type x y z
        dump netcdf all netcdf 10 a.nc id type x y z
        dump h5md all h5md 10 a.h5md position species
        dump cfg all cfg 10 a.*.cfg mass type xs ys zs id
        dump_modify cfg element Cu Zr
        run 20 post no
        write_data a.data
    """
    command = ["lmp", "-log", "none", "-screen", "none"]
    subprocess.run(command, input=script, text=True, check=True, cwd=tmp_path)
    for name, topology in {"a.nc": None, "a.h5md": "a.data", "a.*.cfg": None}.items():
        frames = insitu.read(tmp_path / name, topology=topology and tmp_path / topology)
        for frame, expected in zip(frames, insitu.read(tmp_path / "a.dump"), strict=True):
            frame = frame.select(np.argsort(frame.ids))
            shifts = (frame.positions - expected.positions) / np.diag(expected.box)
            shifts -= shifts[0]
            np.testing.assert_allclose(shifts, shifts.round(), atol=1e-4, err_msg=name)
            np.testing.assert_allclose(frame.box, expected.box, atol=1e-4)
            types = np.array(["", "Cu", "Zr"])[expected.types] if "cfg" in name else expected.types
            np.testing.assert_array_equal(frame.types, types, err_msg=name)


def test_a_frame_of_ase_atoms():
    frame = Frame.of(atoms := alloy())
    np.testing.assert_array_equal(frame.positions, atoms.positions)
    np.testing.assert_array_equal(frame.box, atoms.cell.array)
    assert frame.types.tolist() == atoms.get_chemical_symbols() and Frame.of(frame) is frame
    assert not np.shares_memory(frame.positions, atoms.positions)
    molecule = Frame.of(ase.build.molecule("C6H6"))
    assert molecule.volume > 0 and not molecule.periodic.any()
    with pytest.raises(InputError, match="not of a str"):
        Frame.of("POSCAR")


def test_a_frame_of_an_mdanalysis_group(water):
    water.trajectory[2]
    frame = Frame.of(group := water.select_atoms("name OW"))
    np.testing.assert_array_equal(frame.positions, group.positions)
    assert frame.volume == pytest.approx(water.trajectory.ts.volume, rel=1e-6)
    assert (frame.types.tolist(), frame.ids.tolist(), frame.step) == (["OW", "OW"], [0, 3], 2)
    assert len(Frame.of(water)) == 6


def test_a_frame_of_a_gsd_frame_and_of_a_snapshot():
    import hoomd

    stored, box = gsd.hoomd.Frame(), hoomd.Box(4, 5, 6, 0.1, -0.2, 0.3)
    stored.configuration.box, stored.configuration.step = [*box.L, *box.tilts], 7
    particles = stored.particles
    particles.N, particles.types, particles.typeid = 2, ["A", "Big"], [1, 0]
    particles.position, particles.image = [[0, 0, 0], [1, 1, 1]], [[0, 0, 0], [1, 0, 0]]
    unsaved = Frame.of(stored)
    snapshot = hoomd.Snapshot.from_gsd_frame(stored, hoomd.communicator.Communicator())
    for frame in (unsaved, Frame.of(snapshot)):
        np.testing.assert_allclose(frame.box, box.to_matrix().T, atol=1e-6)
        np.testing.assert_array_equal(frame.positions, particles.position)
        assert [frame.type_names[each] for each in frame.types] == ["Big", "A"]
    assert unsaved.step == 7 and frame.images[1, 0] == 1


@pytest.mark.parametrize("line", [0, 3], ids=["cell", "atom"])
@pytest.mark.parametrize("spoilt", ["\x1b[31m{}\x1b[0m", " {}", "\ufeff{}"])
def test_a_pdb_record_that_would_be_skipped_is_refused(tmp_path, line, spoilt):
    ase.io.write(path := tmp_path / "a.pdb", alloy())
    lines = path.read_text().splitlines()
    path.write_text("\n".join(["\ufeffREMARK \x1b[31mATOM", "", *lines]), "utf-8")
    assert len(insitu.read(path)[0]) == 12
    lines[line] = spoilt.format(lines[line])
    path.write_text("\n".join(lines), "utf-8")
    with pytest.raises(InputError, match=f"line {line + 1}: colour codes"):
        insitu.read(path)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("suffix", ["xtc", "trr", "dcd", "ncdf", "h5md"])
def test_a_corrupt_file_gives_our_error_and_no_traceback_after_it(tmp_path, water, suffix):
    water.atoms.write(topology := tmp_path / "top.gro")
    (path := tmp_path / f"a.{suffix}").write_text("not a trajectory\n" * 50)
    with pytest.raises(InputError, match="cannot be read"):
        insitu.read(path, topology=topology)
    gc.collect()
