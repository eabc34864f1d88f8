import itertools

import gsd.hoomd
import numpy as np
import pytest

import insitu
from insitu import InputError
from insitu.trajectories import TruncationWarning
from tests.trajectories.conftest import unwrapped

FIRST_STEP = 2**32


def simulation(box, types, positions):
    import hoomd

    snapshot = hoomd.Snapshot()
    snapshot.configuration.box = box
    snapshot.particles.N = len(positions)
    snapshot.particles.types = types
    snapshot.particles.position[:] = positions
    snapshot.particles.typeid[::3] = 1
    sim = hoomd.Simulation(hoomd.device.CPU(), seed=1)
    sim.timestep = FIRST_STEP
    sim.create_state_from_snapshot(snapshot)
    return sim


@pytest.fixture(scope="module")
def hoomd_run(tmp_path_factory):
    """An ideal gas in a tilted box, written with image flags and with the default settings."""
    import hoomd

    folder = tmp_path_factory.mktemp("hoomd")
    grid = np.array(list(itertools.product([-1.0, 0.0, 1.0], repeat=3)))
    sim = simulation([6, 7, 8, -0.3, 0.2, -0.1], ["A", "Big"], grid)
    sim.state.thermalize_particle_momenta(hoomd.filter.All(), 1.0)
    motion = hoomd.md.methods.ConstantVolume(hoomd.filter.All())
    sim.operations.integrator = hoomd.md.Integrator(0.1, methods=[motion])
    writers = [
        hoomd.write.GSD(50, str(folder / "default.gsd")),
        hoomd.write.GSD(50, str(folder / "images.gsd"), dynamic=["property", "momentum"]),
    ]
    sim.operations.writers.extend(writers)
    snapshots = {}
    for steps in (50 - FIRST_STEP % 50, 50, 50):
        sim.run(steps)
        snapshots[sim.timestep] = sim.state.get_snapshot()
    for writer in writers:
        writer.flush()
    return folder, snapshots, sim.state.box


def test_frames_hold_what_the_engine_held(hoomd_run):
    folder, snapshots, box = hoomd_run
    frames = list(insitu.read(folder / "images.gsd"))
    assert [frame.step for frame in frames] == list(snapshots)
    for frame, snapshot in zip(frames, snapshots.values(), strict=True):
        particles = snapshot.particles
        assert frame.volume == pytest.approx(box.volume, rel=1e-6)
        expected = particles.position + particles.image @ box.to_matrix().T
        np.testing.assert_allclose(unwrapped(frame), expected, atol=1e-5)
        np.testing.assert_array_equal(frame.types, particles.typeid)
        assert frame.type_names == {0: "A", 1: "Big"}
    assert frames[-1].images.any()


def test_images_that_the_file_does_not_follow_are_not_passed_on(hoomd_run):
    folder, snapshots, _ = hoomd_run
    last = insitu.read(folder / "default.gsd")[np.int64(-1)]
    assert last.images is None
    np.testing.assert_allclose(last.positions, snapshots[last.step].particles.position, atol=1e-6)


def test_a_cut_last_frame_is_reported_and_the_file_left_alone(hoomd_run, tmp_path):
    original = hoomd_run[0] / "images.gsd"
    raw = original.read_bytes()[:-20]
    (tmp_path / "cut.gsd").write_bytes(raw)
    with pytest.warns(TruncationWarning, match="ends inside frame 2"):
        frames = list(insitu.read(tmp_path / "cut.gsd"))
    assert len(frames) == 2
    np.testing.assert_array_equal(frames[1].positions, insitu.read(original)[1].positions)
    assert (tmp_path / "cut.gsd").read_bytes() == raw


def test_the_centres_of_rigid_bodies_are_left_out(tmp_path):
    import hoomd

    sim = simulation([9, 9, 9, 0, 0, 0], ["free", "centre", "bead"], [[0, 0, 0], [3, 0, 0]])
    rigid = hoomd.md.constrain.Rigid()
    rigid.body["centre"] = {
        "constituent_types": ["bead", "bead"],
        "positions": [(0, 0, 0), (0, 0, 1)],
        "orientations": [(1, 0, 0, 0)] * 2,
    }
    rigid.create_bodies(sim.state)
    hoomd.write.GSD.write(sim.state, str(tmp_path / "rigid.gsd"))
    frame = insitu.read(tmp_path / "rigid.gsd")[0]
    assert [frame.type_names[each] for each in frame.types] == ["free", "bead", "bead"]
    assert frame.ids.tolist() == [1, 2, 3]


def test_a_changing_number_of_particles(tmp_path):
    with gsd.hoomd.open(tmp_path / "growing.gsd", "w") as file:
        for n in (3, 5):
            snapshot = gsd.hoomd.Frame()
            snapshot.configuration.box = [9, 9, 9, 0, 0, 0]
            snapshot.particles.N = n
            snapshot.particles.position = np.arange(3 * n).reshape(n, 3) / 4
            file.append(snapshot)
    assert [len(frame) for frame in insitu.read(tmp_path / "growing.gsd")] == [3, 5]


def test_a_2d_box_is_refused(tmp_path):
    import hoomd

    sim = simulation([9, 9, 0, 0, 0, 0], ["A", "B"], [[0, 0, 0], [3, 0, 0]])
    hoomd.write.GSD.write(sim.state, str(tmp_path / "flat.gsd"))
    with pytest.raises(InputError, match="frame 0: the box is 2D"):
        insitu.read(tmp_path / "flat.gsd")[0]
