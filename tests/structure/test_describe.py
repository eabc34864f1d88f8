import freud
import numpy as np
import pytest

import insitu
from insitu import Frame, InputError
from insitu.structure.descriptors import Describer, Descriptors
from tests import reference
from tests.frames import SPECIES, droplet, gas, lattice, rotated, thermal, thermal_names, tiled

Q4, Q6, W4 = 1, 3, 90


@pytest.mark.parametrize("name", thermal_names())
def test_thermal_frames_equal_the_reference(name):
    frame = thermal(name)
    if not name.endswith("pure"):
        shear = np.array([[1, 0, 0], [0.3, 1, 0], [-0.2, 0.25, 1]])
        frame = Frame(frame.positions @ shear, frame.box @ shear, frame.types)
    expected = reference.descriptors(frame.types - 1, *reference.qhull_bonds(frame))
    np.testing.assert_allclose(insitu.describe(frame, SPECIES), expected, atol=1e-4)


def test_area_weighting_equals_the_reference():
    frame = gas(203, 1, (6, 6, 6))
    expected = reference.descriptors(
        frame.types - 1, *reference.qhull_bonds(frame, with_areas=True)
    )
    found = insitu.describe(frame, SPECIES, weighting="area")
    np.testing.assert_allclose(found, expected, atol=2e-4)


def test_lengths_and_composition_equal_plain_means():
    frame = thermal("HDL_ethanol")
    describer = Describer(Descriptors(lengths="absolute", composition=True), ("W", "A"))
    found = describer.describe(frame, SPECIES)[:, 135:].reshape(len(frame), 3, 6)
    pairs, vectors, areas = reference.qhull_bonds(frame, with_areas=True)
    r = np.linalg.norm(vectors, axis=1)[:, None]
    sums = reference.sum_by(pairs[:, 0], r ** [0, 1, 2, -2, -6], len(frame))
    volumes = np.bincount(pairs[:, 0], areas * r[:, 0] / 6)
    expected = np.column_stack([sums[:, 1:] / sums[:, :1], volumes, frame.types == 2])
    for level in range(3):
        np.testing.assert_allclose(found[:, level], expected, rtol=1e-4, atol=1e-6)
        expected = reference.average(expected, pairs)
    assert describer.names[135:137] == ["r level 0", "r2 level 0"]


def test_relative_lengths_are_free_of_units():
    describer = Describer(Descriptors(lengths="relative", weighting="area"), ("W",))
    frame = lattice("bcc", 4, noise=0.05)
    tiny = Frame(frame.positions * 3e-10, frame.box * 3e-10)
    np.testing.assert_allclose(describer.describe(tiny), describer.describe(frame), atol=1e-4)


def test_skipped_surfaces_leave_the_layer_below_as_in_the_bulk():
    describer = Describer(Descriptors(channels=False, surfaces="skip"), ("W",))
    crystal = lattice("bcc", 5)
    slab = Frame(crystal.positions, crystal.box, periodic=[True, True, False])
    found, bulk = describer.describe(slab), describer.describe(crystal)
    height = crystal.positions[:, 2]
    assert not found[(height == 0) | (height == 4.5), :10].any()
    inner = (height >= 2) & (height <= 2.5)
    np.testing.assert_allclose(found[inner, :10], bulk[inner, :10], atol=1e-5)


def test_freud_agrees_on_the_same_bonds():
    frame = thermal("LDL_pure")
    box = freud.Box.from_matrix(frame.box.T)
    bonds = insitu.voronoi(frame)
    order = np.lexsort(bonds.pairs.T[::-1])
    neighbours = freud.NeighborList.from_arrays(
        len(frame), len(frame), *bonds.pairs[order].T, bonds.vectors[order]
    )
    averaged = freud.order.Steinhardt(6, average=True)
    averaged.compute((box, box.wrap(frame.positions)), neighbours)
    np.testing.assert_allclose(
        insitu.describe(frame)[:, 10 + Q6], averaged.particle_order, atol=1e-4
    )


@pytest.mark.parametrize("seed", range(3))
def test_rotated_fcc_has_the_textbook_values(seed):
    values = insitu.describe(rotated(lattice("fcc", 3), seed))
    np.testing.assert_allclose(
        values[:, [Q4, Q6, W4]], [[0.19094, 0.57452, -0.159317]] * 108, atol=1e-5
    )


@pytest.mark.parametrize("name", ["sc", "bcc", "fcc", "hcp"])
def test_lattices_give_the_same_values_at_every_size(name):
    expected = insitu.describe(lattice(name, 5))[0]
    frames = [lattice(name, cells) for cells in (1, 2, 3, 4)]
    if name in ("bcc", "fcc"):
        frames.append(lattice(f"primitive {name}", 1))
    for frame in frames:
        np.testing.assert_allclose(insitu.describe(frame), [expected] * len(frame), atol=2e-5)


@pytest.mark.parametrize("tilt", [0.5, -0.5, 1.5, 40.5])
def test_tilts_unwrapping_and_origin_change_nothing(tilt):
    half = lattice("fcc", (2, 4, 4), noise=0.04)
    frame = tiled(half, (2, 1, 1))
    box = frame.box.copy()
    box[1] += tilt * box[0]
    turns = np.random.default_rng(0).integers(-3, 4, (len(frame), 3))
    moved = Frame(frame.positions + turns @ box + [5e4, -1e3, 0.3], box)
    np.testing.assert_allclose(insitu.describe(moved), insitu.describe(frame), atol=2e-5)


@pytest.mark.parametrize("alcohols", [0, 1])
def test_an_empty_channel_is_zero(alcohols):
    frame = thermal("HDL_pure")
    frame.types[:alcohols] = 2
    values = insitu.describe(frame, SPECIES)
    assert np.isfinite(values).all()
    assert not values[:, 60:90].any()
    assert not values[:, 120:].any()
    assert not values[:alcohols, 30:60].any()


def test_threads_do_not_change_the_result():
    frame = droplet(tiled(thermal("HDL_ethanol"), 2), 13.0)
    one, three = (insitu.describe(frame, SPECIES, threads=threads) for threads in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_types_as_names_numbers_and_ignored_tails():
    frame = gas(300, 2)
    frame.types[::5] = 3
    expected = insitu.describe(frame.select(frame.types != 3), SPECIES)
    names = np.array(["", "OW", "OH", "C"])[frame.types]
    named = Frame(frame.positions, frame.box, names)
    np.testing.assert_array_equal(insitu.describe(frame, {"A": 2, "W": np.array([1])}), expected)
    np.testing.assert_array_equal(insitu.describe(named, {"W": "OW", "A": ["OH"]}), expected)


@pytest.mark.parametrize(
    ("species", "message"),
    [
        (None, "types 1, 2 were found"),
        ({"water": [1]}, "knows W, A"),
        ({"W": [1], "A": [1]}, "two species"),
        ({"W": ["O"]}, "types found are 1, 2"),
        ([1, 2], "must map names to types"),
    ],
)
def test_bad_species_are_explained(species, message):
    with pytest.raises(InputError, match=message):
        insitu.describe(gas(50, 3), species)
