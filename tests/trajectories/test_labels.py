import ase.io
import gsd.hoomd
import numpy as np
import pytest

import insitu
from insitu import Frame, InputError
from insitu.trajectories import LabelWriter
from tests.trajectories.conftest import unwrapped

PHASES = ("fcc", "ice Ih", "unknown")
SUFFIXES = [".gsd", ".xyz", ".dump", ".extxyz.gz", ".lammpstrj.gz"]


def labelled_frame(seed, n=20):
    """Any cell: turned, tilted, and left-handed half of the time."""
    rng = np.random.default_rng(seed)
    box = 5 * np.eye(3) + rng.normal(size=(3, 3))
    box[0] *= (-1) ** seed
    frame = Frame(
        rng.normal(size=(n, 3)) * 4,
        box,
        rng.integers(1, 3, n),
        periodic=[True, True, seed % 3 > 0],
        ids=np.arange(n) * 3 + 1,
        images=rng.integers(-2, 3, (n, 3)),
        step=2**33 + seed,
        type_names={1: "Cu", 2: "Zr"},
        origin=rng.normal(size=3),
    )
    return frame, rng.integers(-1, len(PHASES), n)


def write(path, seeds, **options):
    with LabelWriter(path, PHASES, **options) as writer:
        for seed in seeds:
            writer.append(*labelled_frame(seed))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_frames_come_back(tmp_path, suffix):
    write(tmp_path / f"labels{suffix}", range(3))
    write(tmp_path / f"labels{suffix}", range(3, 6), append=True)
    for seed, frame in zip(range(6), insitu.read(tmp_path / f"labels{suffix}"), strict=True):
        original, _ = labelled_frame(seed)
        ours, theirs = (unwrapped(each) - unwrapped(each)[0] for each in (frame, original))
        # GSD turns the frame upright, which keeps distances and handedness.
        np.testing.assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=2e-3)
        assert np.linalg.det(ours[1:4]) == pytest.approx(np.linalg.det(theirs[1:4]), rel=1e-3)
        assert frame.volume == pytest.approx(original.volume, rel=1e-6)
        assert frame.step == original.step
        assert [frame.type_names[each] for each in (1, 2)] == ["Cu", "Zr"]
        for name in ("ids", "types", "periodic"):
            np.testing.assert_array_equal(getattr(frame, name), getattr(original, name))


def test_other_readers_find_the_labels(tmp_path):
    for suffix in (".gsd", ".xyz", ".dump"):
        write(tmp_path / f"labels{suffix}", [2])
    _, codes = labelled_frame(2)
    names = np.array(["fcc", "ice_Ih", "unknown", "ignored"])[codes]
    with gsd.hoomd.open(tmp_path / "labels.gsd") as file:
        np.testing.assert_array_equal(file[0].log["particles/phase"], codes)
    atoms = ase.io.read(tmp_path / "labels.xyz")
    np.testing.assert_array_equal(atoms.arrays["phase"], codes)
    np.testing.assert_array_equal(atoms.arrays["structure_type"], names)
    table = np.loadtxt(tmp_path / "labels.dump", str, skiprows=9)
    np.testing.assert_array_equal(table[:, -2].astype(int), codes)
    np.testing.assert_array_equal(table[:, -1], names)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_nothing_is_overwritten(tmp_path, suffix):
    path = tmp_path / f"labels{suffix}"
    write(path, [1])
    before = path.read_bytes()
    with pytest.raises(InputError, match="exists"):
        LabelWriter(path, PHASES)
    assert path.read_bytes() == before


@pytest.mark.filterwarnings("ignore::insitu.trajectories.TruncationWarning")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_frame_can_be_read_before_the_writer_is_closed(tmp_path, suffix):
    with LabelWriter(tmp_path / f"labels{suffix}", PHASES) as writer:
        writer.append(*labelled_frame(1))
        assert len(insitu.read(writer.path)) == 1


@pytest.mark.filterwarnings("ignore::insitu.trajectories.TruncationWarning")
@pytest.mark.parametrize("suffix", SUFFIXES[:3])
@pytest.mark.parametrize("missing", [1, 10])
def test_nothing_is_appended_to_a_cut_file(tmp_path, suffix, missing):
    path = tmp_path / f"labels{suffix}"
    write(path, [1, 2])
    path.write_bytes(path.read_bytes()[:-missing])
    with pytest.raises(InputError, match="cannot append"):
        LabelWriter(path, PHASES, append=True)


def test_refusals_name_the_cause(tmp_path):
    frame, codes = labelled_frame(1)
    with pytest.raises(InputError, match=r"end the name in \.gsd"):
        LabelWriter(tmp_path / "labels.pdb", PHASES)
    with pytest.raises(InputError, match="cannot be written"):
        LabelWriter(tmp_path / "nowhere" / "labels.gsd", PHASES)
    with LabelWriter(tmp_path / "labels.gsd", PHASES) as writer:
        writer.append(frame, codes)
        with pytest.raises(InputError, match="20 integers"):
            writer.append(frame, codes[1:])
        with pytest.raises(InputError, match="from -1 to 2, not 3"):
            writer.append(frame, np.full(20, 3))
        with pytest.raises(InputError, match="q6 must have 20 rows"):
            writer.append(frame, codes, {"q6": np.ones(19)})
    with pytest.raises(InputError, match="holds the phases"):
        LabelWriter(tmp_path / "labels.gsd", ["other"], append=True)


@pytest.mark.parametrize("suffix", SUFFIXES[:3])
def test_particles_without_identities_get_none_by_being_written(tmp_path, suffix):
    frame, codes = labelled_frame(1)
    frame.identified = False
    with LabelWriter(tmp_path / f"labels{suffix}", PHASES) as writer:
        writer.append(frame, codes)
    assert not insitu.read(writer.path)[0].identified


def test_further_values_become_columns(tmp_path):
    frame, codes = labelled_frame(2)
    values = {"q 6": np.linspace(0, 1, 20), "is_solid": codes > 0, "force": frame.positions}
    for suffix in (".gsd", ".xyz", ".dump"):
        with LabelWriter(tmp_path / f"labels{suffix}", PHASES) as writer:
            writer.append(frame, codes, values)
    with gsd.hoomd.open(tmp_path / "labels.gsd") as file:
        np.testing.assert_array_equal(file[0].log["particles/is_solid"], codes > 0)
    arrays = ase.io.read(tmp_path / "labels.xyz").arrays
    ours = [arrays[name] for name in ("q_6", "is_solid", "force_0", "force_1", "force_2")]
    for table in (np.transpose(ours), np.loadtxt(writer.path, str, skiprows=9)[:, -5:]):
        np.testing.assert_allclose(table.astype(float), np.column_stack([*values.values()]))
