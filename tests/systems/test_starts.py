import numpy as np
import pytest

from insitu.errors import InputError
from insitu.systems import STARTS, System, starting_configuration, with_alcohols
from insitu.systems.configuration import wrap
from tests.frames import thermal
from tests.systems.plain import SYSTEMS, melt, separations


def distances(configuration):
    vectors, apart = separations(configuration)
    return np.where(apart, np.linalg.norm(vectors, axis=2), np.inf)


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("name", SYSTEMS)
def test_starts_have_the_composition_and_no_overlaps(name, start):
    system = SYSTEMS[name]
    configuration = starting_configuration(system, start, seed=3)
    assert len(configuration) == pytest.approx(system.molecules, rel=0.1 * (start != "melt"))
    assert configuration.alcohols.sum() == round(system.fraction * len(configuration))
    assert distances(configuration).min() >= 0.95
    assert configuration.box.max() / configuration.box.min() <= 1.35


def test_the_seed_decides():
    first, again, other = (melt(SYSTEMS["ethanol"], seed).frame() for seed in (1, 1, 2))
    assert np.array_equal(first.positions, again.positions)
    assert not np.allclose(first.positions, other.positions)


def test_phase_i_is_bcc():
    shells = np.sort(distances(starting_configuration(SYSTEMS["pure"], "i", 0)))
    edge = np.cbrt(2 / 0.19)
    assert np.allclose(shells[:, :8], edge * np.sqrt(3) / 2)
    assert np.allclose(shells[:, 8:14], edge)


def test_phase_ii_matches_a_crystal_grown_from_the_melt():
    lattice, grown = starting_configuration(SYSTEMS["pure"], "II", 0), thermal("II_pure")
    box = grown.box.diagonal()
    grown_distances = np.linalg.norm(
        wrap(grown.positions[:, None] - grown.positions, box)[0], axis=2
    )
    expected, found = np.sort(distances(lattice))[0], np.median(np.sort(grown_distances)[:, 1:], 0)
    assert lattice.density == pytest.approx(len(grown) / grown.volume, rel=0.03)
    for shell in (slice(2), slice(2, 22)):
        assert expected[shell].mean() == pytest.approx(found[shell].mean(), rel=0.03)


def test_a_given_density_is_kept_or_refused():
    system = SYSTEMS["propanol"]
    assert starting_configuration(system, "melt", 1, 0.33).density == pytest.approx(0.33)
    with pytest.raises(InputError, match="overlap at density 2"):
        starting_configuration(system, "melt", 1, 2)


def test_alcohols_replace_sites_of_a_host():
    host = starting_configuration(SYSTEMS["pure"], "II", 0)
    mixed = with_alcohols(SYSTEMS["ethanol"], host, seed=1)
    assert mixed.alcohols.sum() == round(0.05 * len(host))
    moves = np.linalg.norm(mixed.positions / mixed.box - host.positions / host.box, axis=1)
    assert np.median(moves) < 0.01


@pytest.mark.parametrize(
    ("start", "seed", "message"), [("III", 1, "choose from melt, I, II"), ("I", -1, "seed")]
)
def test_bad_requests(start, seed, message):
    with pytest.raises(InputError, match=message):
        starting_configuration(System(), start, seed)


def test_wrapping_is_undone_by_the_images():
    box = np.array([3.0, 5.0, 7.0])
    positions = np.vstack([np.random.default_rng(0).normal(0, 30, (500, 3)), box / 2, -box / 2])
    inside, images = wrap(positions, box)
    assert ((-box / 2 <= inside) & (inside < box / 2)).all()
    assert inside + images * box == pytest.approx(positions)
