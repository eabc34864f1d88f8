import numpy as np
import pandas as pd
import pytest

from insitu import Frame, InputError
from insitu.potentials.interface import Interface
from insitu.potentials.interface.water import find_water

GRAM_PER_CM3 = 29.915  # of one molecule in 1 Å³
BOX = np.array([20.0, 20.0, 30.0])
SHEET = np.indices((8, 8, 1)).reshape(3, -1).T * 2.5
SLAB = np.concatenate([SHEET, SHEET - [0, 0, 3]])


def with_water(solid, symbol, oxygens, dipoles, box=BOX, step=0, shift=0.0):
    sideways = np.cross(dipoles, [0.3, 0.5, 0.8])
    sideways /= np.linalg.norm(sideways, axis=-1, keepdims=True)
    hydrogens = [oxygens + 0.1 * dipoles + sign * 0.1 * sideways for sign in (1, -1)]
    positions = (np.concatenate([solid, oxygens, *hydrogens]) + shift) % box
    symbols = [symbol] * len(solid) + ["O"] * len(oxygens) + ["H"] * 2 * len(oxygens)
    return Frame(positions, box, symbols, step=step)


def test_hydrogen_bonds_match_a_plain_loop(water):
    frame = water[3].frame
    found, side = find_water(frame), frame.box[0, 0]
    assert len(found.oxygens) == 64

    def vector(a, b):
        return (frame.positions[b] - frame.positions[a] + side / 2) % side - side / 2

    bonds = np.zeros((64, 64), int)
    for i, j in np.ndindex(64, 64):
        link = vector(found.oxygens[i], found.oxygens[j])
        if i != j and np.linalg.norm(link) < 3.5:
            arms = vector(found.oxygens[i], found.hydrogens[i])
            cosines = arms @ link / np.linalg.norm(arms, axis=1) / np.linalg.norm(link)
            bonds[i, j] = np.degrees(np.arccos(cosines.max())) < 30
    assert (found.donated == bonds.sum(axis=1)).all()
    assert (found.accepted == bonds.sum(axis=0)).all()
    assert 3 < 2 * bonds.sum() / 64 < 4
    hydroxyl = find_water(frame.select(np.arange(192) != found.hydrogens[0, 0]))
    assert len(hydroxyl.oxygens) == 63
    assert hydroxyl.with_surface.sum() >= bonds[:, 0].sum() > 0


@pytest.mark.parametrize("sign", [1, -1])
def test_a_drifting_slab_with_known_layers(sign, tmp_path):
    rng, up = np.random.default_rng(0), np.array([0, 0, sign])
    analysis = Interface(
        axis="z" if sign > 0 else "-z", bin_width=0.5, repeats=(8, 8), out=tmp_path
    )
    for step in range(20):
        adsorbed = SHEET + np.array([1.3, 0.3, 2.2])
        liquid = rng.uniform([0, 0, 5], [20, 20, 20], (200, 3))
        dipoles = np.concatenate([[up] * 64, [-up] * 200])
        oxygens = np.concatenate([adsorbed, liquid]) * [1, 1, sign]
        analysis.measure(with_water(SLAB * [1, 1, sign], "Ti", oxygens, dipoles, shift=1.7 * step))
    found = analysis.profiles()
    profile = found.profile.set_index("height")
    assert profile["density"][2.25] == pytest.approx(64 / 200 * GRAM_PER_CM3, rel=1e-3)
    assert profile["density"].loc[5:20].mean() == pytest.approx(200 / 6000 * GRAM_PER_CM3, rel=0.01)
    assert profile["free_energy"].loc[5:20].mean() == pytest.approx(np.log(9.6), abs=0.05)
    assert profile["dipole_cosine"][[2.25, 10.25]].tolist() == pytest.approx([1, -1], abs=0.01)
    assert found.contact_layer[0] == 2.0 and 2.5 <= found.contact_layer[1] <= 5
    assert np.argwhere(np.isfinite(found.contact_map)).tolist() == [[20, 4]]
    assert pd.read_csv(tmp_path / "profile.csv")["samples"].sum() == profile["samples"].sum()


def test_a_tube_across_the_cells_edge():
    rng, box = np.random.default_rng(0), np.array([30.0, 17.0, 17.0])
    along, angle = np.indices((12, 20)).reshape(2, -1) * [[2.5], [np.pi / 10]]
    analysis = Interface(geometry="tube", axis="x", bin_width=1.0)
    for step in range(30):
        wall = np.column_stack([along, 7 * np.cos(angle + step), 7 * np.sin(angle + step)])
        radius, turn = 4 * np.sqrt(rng.uniform(size=50)), rng.uniform(0, 2 * np.pi, 50)
        outward = np.column_stack([0 * turn, np.cos(turn), np.sin(turn)])
        oxygens = outward * radius[:, None] + rng.uniform(0, 30, (50, 1)) * [1, 0, 0]
        analysis.measure(with_water(wall, "C", oxygens, outward, box, shift=0.2 * step))
    found = analysis.profiles()
    density = 50 / (np.pi * 16 * 30) * GRAM_PER_CM3
    assert found.profile["density"][:4].tolist() == pytest.approx([density] * 4, rel=0.2)
    assert found.profile["dipole_cosine"][:4].tolist() == pytest.approx([-1] * 4, abs=0.01)
    assert found.map_vectors.diagonal() == pytest.approx([14 * np.pi, 30])


def test_diffusion_along_and_across():
    rng, analysis = np.random.default_rng(0), Interface(timestep=2.0, lag=400.0)
    oxygens = rng.uniform([0, 0, 8], [20, 20, 18], (300, 3))
    wanted = np.array([3e-4, 3e-4, 1e-4])  # Å²/fs
    for step in range(0, 3000, 20):
        oxygens += rng.normal(size=oxygens.shape) * np.sqrt(2 * wanted * 40)
        dipoles = np.tile([0.0, 0.0, 1.0], (300, 1))
        analysis.measure(with_water(SLAB, "Ti", oxygens, dipoles, step=step, shift=0.02 * step))
    table = analysis.profiles().diffusion.dropna()
    means = np.average(table[["parallel", "perpendicular"]], axis=0, weights=table["moves"])
    assert means == pytest.approx([3e-9, 1e-9], rel=0.08, abs=0)


def test_refusals():
    frame = with_water(SLAB, "Ti", SHEET + 2.0, np.tile([0.0, 0.0, 1.0], (64, 1)))
    with pytest.raises(InputError, match="needs O, H and Pt besides; the frame has H, O, Ti"):
        Interface(surface="pt").measure(frame)
    with pytest.raises(InputError, match="form no tube"):
        Interface(geometry="tube").measure(frame)
