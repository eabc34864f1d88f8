from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import insitu
from insitu import Frame, FrameError
from tests.frames import LATTICES, droplet, gas, lattice, rotated, thermal, thermal_names, tiled
from tests.reference import qhull_bonds


def bag(pairs):
    return Counter(map(tuple, pairs.tolist()))


def assert_equals_qhull(frame, images=1):
    found = insitu.voronoi(frame)
    assert bag(found.pairs) == bag(qhull_bonds(frame, images)[0])
    if frame.periodic.all():
        assert found.volumes.sum() == pytest.approx(frame.volume, rel=1e-5)


@pytest.mark.parametrize("name", thermal_names())
def test_thermal_frames_equal_qhull(name):
    frame = thermal(name)
    assert_equals_qhull(frame)
    shear = np.array([[1, 0, 0], [0.3, 1, 0], [-0.2, 0.25, 1]])
    assert_equals_qhull(Frame(frame.positions @ shear, frame.box @ shear))


def test_vectors_and_areas_equal_qhull():
    frame = rotated(gas(500, 1, [[9, 0, 0], [4, 8, 0], [-3, 2, 10]]), 1)
    pairs, vectors, areas = qhull_bonds(frame, with_areas=True)
    found = insitu.voronoi(frame)
    ours = np.lexsort((found.vectors[:, 0], *found.pairs.T))
    theirs = np.lexsort((vectors[:, 0], *pairs.T))
    np.testing.assert_allclose(found.vectors[ours], vectors[theirs], atol=1e-5)
    np.testing.assert_allclose(found.areas[ours], areas[theirs], atol=2e-4)
    assert (np.diff(found.pairs[:, 0]) >= 0).all()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(n=st.integers(1, 40), seed=st.integers(0, 10**6))
def test_tiny_tilted_cells_equal_qhull(n, seed):
    rng = np.random.default_rng(seed)
    box = np.diag(rng.uniform(2, 4, 3)) + np.tril(rng.uniform(-1, 1, (3, 3)), -1)
    assert_equals_qhull(rotated(gas(n, seed, box), seed), images=3 if n < 10 else 2)


@pytest.mark.parametrize("name", LATTICES)
@pytest.mark.parametrize("cells", [1, 2, 3, 4, 5])
def test_perfect_lattices(name, cells):
    frame = lattice(name, cells, scale=1.7)
    far = Frame(frame.positions + np.array([1e6, -3e5, 7.0]), frame.box)
    for variant in (frame, rotated(frame, cells), far):
        counts = np.bincount(insitu.voronoi(variant).pairs[:, 0])
        assert counts.tolist() == [LATTICES[name][2]] * len(frame)


@pytest.mark.parametrize("name", ["sc", "fcc", "hcp", "diamond"])
def test_perfect_lattices_stored_as_float32(name):
    frame = lattice(name, 7, scale=1.6789)
    rounded = Frame(frame.positions.astype(np.float32), frame.box.astype(np.float32))
    assert set(np.bincount(insitu.voronoi(rounded).pairs[:, 0])) == {LATTICES[name][2]}


@pytest.mark.parametrize("name", ["sc", "fcc", "hcp"])
@pytest.mark.parametrize("noise", [1e-14, 1e-13, 1e-12, 1e-11, 1e-10, 1e-9, 1e-7, 1e-5, 1e-3])
def test_faint_noise_never_loses_a_large_face(name, noise):
    frame = lattice(name, 5, noise)
    found = insitu.voronoi(frame)
    large = np.bincount(found.pairs[found.areas > 0.05, 0])
    assert set(large) == {LATTICES[name][2]}
    assert found.volumes.sum() == pytest.approx(frame.volume, rel=1e-5)


@pytest.mark.parametrize("periodic", [True, False])
def test_droplet_equals_qhull(periodic):
    assert_equals_qhull(droplet(thermal("HDL_pure"), 6.0, periodic=periodic))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10**6), periodic=st.tuples(*[st.booleans()] * 3))
def test_clusters_in_vacuum_equal_qhull(seed, periodic):
    rng = np.random.default_rng(seed)
    box = np.diag(rng.uniform(12, 20, 3)) + np.tril(rng.uniform(-3, 3, (3, 3)), -1)
    centres = rng.random((rng.integers(1, 4), 3)) @ box
    balls = [rng.normal(centre, 1.0, (rng.integers(20, 80), 3)) for centre in centres]
    found = insitu.voronoi(frame := Frame(np.concatenate(balls), box, periodic=periodic))
    assert bag(found.pairs) == bag(found.pairs[:, ::-1])
    if all(periodic):
        assert_equals_qhull(frame, images=2)


def test_slab_equals_qhull():
    bulk = gas(380, 2, (8, 8, 5))
    assert_equals_qhull(Frame(bulk.positions, [8, 8, 40]), images=2)


def test_open_direction_equals_qhull_and_ignores_that_box_length():
    bulk = gas(380, 3, (8, 8, 5))
    frame = Frame(bulk.positions, bulk.box, periodic=[True, False, True])
    assert_equals_qhull(frame, images=2)
    flat = Frame(bulk.positions, [8, 0, 5], periodic=frame.periodic)
    found = insitu.voronoi(flat)
    assert bag(found.pairs) == bag(insitu.voronoi(frame).pairs)
    assert 2 <= np.isinf(found.volumes).sum() < 50


@pytest.mark.parametrize("name", ["sc", "fcc", "hcp"])
@pytest.mark.parametrize("periodic", [True, [True, True, False], False])
def test_perfect_slabs_have_symmetric_bonds(name, periodic):
    crystal = lattice(name, 4, scale=1.3)
    frame = Frame(crystal.positions, crystal.box * [[1], [1], [3]], periodic=periodic)
    pairs = insitu.voronoi(rotated(frame, 5)).pairs
    assert bag(pairs) == bag(pairs[:, ::-1]) == bag(insitu.voronoi(frame).pairs)


def test_one_site_in_a_cavity_has_hundreds_of_faces():
    directions = np.random.default_rng(4).normal(size=(700, 3))
    shell = 8 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    frame = Frame([[0.01, 0, 0], *(shell + directions / 300)], [20, 20, 20], periodic=False)
    pairs = insitu.voronoi(frame).pairs
    expected = qhull_bonds(frame)[0]
    assert bag(pairs[pairs[:, 0] == 0]) == bag(expected[expected[:, 0] == 0])
    assert (pairs[:, 0] == 0).sum() > 600


def test_stray_particles_far_from_a_cluster():
    cluster = gas(300, 5, (7, 7, 7)).positions
    strays = np.random.default_rng(5).normal(size=(6, 3)) * 500
    assert_equals_qhull(Frame([*cluster, *strays], [1, 1, 1], periodic=False))


@pytest.mark.parametrize("n", [1, 2, 3, 4])
def test_a_few_particles_in_open_space_are_all_neighbours(n):
    assert len(insitu.voronoi(gas(n, 6, periodic=False)).pairs) == n * (n - 1)


def test_two_particles_almost_on_one_spot():
    frame = gas(300, 7, (7, 7, 7))
    frame.positions[1] = frame.positions[0] + [6e-6, 8e-6, 0]
    assert_equals_qhull(frame)


@pytest.mark.parametrize("scale", [1e-10, 1e8])
def test_units_do_not_matter(scale):
    frame = gas(300, 8)
    scaled = Frame(frame.positions * scale, frame.box * scale)
    assert bag(insitu.voronoi(scaled).pairs) == bag(insitu.voronoi(frame).pairs)


def test_species_choose_the_sites_and_pairs_keep_the_callers_rows():
    frame = gas(600, 9)
    rows = np.flatnonzero(frame.types == 2)
    expected = rows[qhull_bonds(frame.select(rows))[0]]
    assert bag(insitu.voronoi(frame, {"A": 2}).pairs) == bag(expected)


def test_threads_do_not_change_the_result():
    frame = droplet(tiled(thermal("LDL_pure"), 2), 16.0)
    one, three = insitu.voronoi(frame, threads=1), insitu.voronoi(frame, threads=3)
    np.testing.assert_array_equal(one.pairs, three.pairs)
    np.testing.assert_array_equal(one.areas, three.areas)


@pytest.mark.parametrize("shift", [0, 10])
def test_coincident_particles_are_named(shift):
    frame = gas(300, 10, ids=np.arange(300) * 2 + 1000)
    frame.positions[17] = frame.positions[4] + [shift, 0, 0]
    with pytest.raises(FrameError, match=r"(1034 and 1008|1008 and 1034) coincide"):
        insitu.voronoi(frame)


def test_all_particles_on_one_spot():
    with pytest.raises(FrameError, match="coincide"):
        insitu.voronoi(Frame(np.zeros((20_000, 3)), [5, 5, 5]))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_positions_that_are_not_finite_are_named(value):
    frame = gas(50, 11)
    frame.positions[[3, 40], 1] = value
    with pytest.raises(FrameError, match=r"not finite.* 3, 40$"):
        insitu.voronoi(frame)


@pytest.mark.parametrize(
    "box", [[5, 5, 0], [5, 5], [[5, 0, 0], [0, 5, 0], [5, 5, 0]], [5, 1e-7, 1e-7]]
)
def test_flat_boxes_are_refused(box):
    with pytest.raises(FrameError, match="2D"):
        insitu.voronoi(Frame(gas(50, 12).positions, box))


def test_an_empty_frame_is_refused():
    with pytest.raises(FrameError, match="no sites"):
        insitu.voronoi(Frame(np.empty((0, 3)), [1, 1, 1]))
