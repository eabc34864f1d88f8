import freud
import numpy as np
import pytest

from insitu import Frame
from insitu.potentials.curves import curve_scores, summarise
from insitu.potentials.scores import curve_score


def test_the_score():
    assert curve_score(np.array([1.0, 3.0]), np.array([2.0, 2.0])) == 75


def test_rdf_matches_freud(water):
    frame = water[0].frame
    rdf, box = summarise([frame], None).rdf, freud.Box.from_matrix(frame.box.T)
    oxygens, hydrogens = (box.wrap(frame.positions[frame.types == s]) for s in "OH")
    peer = freud.density.RDF(150, frame.box[0, 0] / 2 - 1e-5).compute((box, oxygens), hydrogens)
    assert list(rdf.y) == ["H-H", "H-O", "O-O"]
    assert curve_score(peer.rdf, rdf.y["H-O"]) > 99.9


def oscillators(interval):
    """H vibrates at 500 and 3500 per cm with equal energies, and O at 1600."""
    rng = np.random.default_rng(0)
    omega = 2 * np.pi * 2.99792458e-5 * np.array([[500], [3500], [1600], [1600]])
    phases, sites = (
        rng.uniform(0, 7, (4, 3)),
        np.array([[0, 0, 0], [2, 0, 0], [0, 2, 0], [0, 0, 2]]),
    )
    for time in np.arange(0, 5500, interval):
        yield Frame(
            (sites + 0.01 / omega * np.sin(omega * time + phases)) % 6, [6] * 3, list("HHOO")
        )


def test_vdos_has_the_right_peaks_and_weights_at_any_interval():
    fine, coarse = (summarise(oscillators(interval), interval).vdos for interval in (2.0, 4.0))
    assert fine.x[fine.y["O"].argmax()] == 1600
    for centre in (500, 3500):
        assert 5 * coarse.y["H"][abs(coarse.x - centre) < 100].sum() == pytest.approx(0.5, abs=0.02)
    assert min(curve_scores(fine, coarse).values()) > 99


def test_a_missing_vdos_is_explained():
    frames = list(oscillators(500.0))
    assert "--interval" in summarise(frames, None).note
    assert "500 fs apart" in summarise(frames, 500.0).note
    assert "shorter than the window" in summarise(frames, 2.0).note
