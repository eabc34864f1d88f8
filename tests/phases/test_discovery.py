"""Finding phases without labels."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import insitu
import insitu.report
from insitu import Classifier, Frame, InputError
from insitu.cli import app
from insitu.phases.discovery import pieces
from insitu.phases.discovery.lattice import BALL_RADIUS, unit_cell
from insitu.trajectories.gsd_files import open_gsd, write_frame
from tests.frames import droplet, lattice, rotated, thermal, tiled
from tests.phases.test_crystals import simulated, states_of
from tests.phases.test_ices import STRUCTURES, files, last_frame
from tests.phases.test_order import COMPOUNDS, compound
from tests.potentials.test_commands import shown
from tests.report.browser import CHROMIUM, Browser

MELTS = [simulated(state) for state in states_of("melt") if state.endswith((" 1.0", " 1.5"))]


def bare(frame, scale=1.0):
    return Frame(frame.positions * scale, frame.box * scale)


def slabs(*frames):
    """Frames of one density, cut to one cross-section and stacked along z."""
    parts, height = [], 0.0
    for frame in frames:
        frame = tiled(bare(frame, np.cbrt(len(frame) / frame.volume)), 3)
        positions = frame.positions - frame.positions.mean(axis=0) + 5.3
        parts.append(positions[((positions > 0) & (positions < 10.6)).all(axis=1)] + [0, 0, height])
        height += 11
    return Frame(np.vstack(parts), [11, 11, height])


def write(path, frames):
    with open_gsd(path, "w") as file:
        for frame in frames:
            write_frame(file, frame)
    return path


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("name", COMPOUNDS)
def test_a_crystal_gets_its_space_group_and_its_cell(name, noise):
    frame, (group, cell, _) = rotated(compound(name, 4, noise), 0), COMPOUNDS[name]
    spacing = np.cbrt(frame.volume / len(frame))
    found = unit_cell(pieces.ball_round(frame, 0, np.ones(len(frame), bool), spacing, BALL_RADIUS))
    assert found.number == group and len(found.fractions) == len(frame) // 64
    assert found.parameters == pytest.approx([*cell, 90, 90, 90][:6], rel=0.01)


def test_a_melt_has_no_cell():
    melt = MELTS[0]
    spacing = np.cbrt(melt.volume / len(melt))
    assert not unit_cell(pieces.ball_round(melt, 0, np.ones(len(melt), bool), spacing, BALL_RADIUS))


def test_one_phase_at_any_temperature_and_density_is_one_phase(tmp_path):
    found = insitu.discover(MELTS, tmp_path)
    assert found.phases == ("liquid",) and "one phase" in str(found)
    model = Classifier.load(tmp_path)
    assert model.classify(MELTS[0]).populations["liquid"] > 0.99
    assert model.classify(lattice("fcc", 4, 0.02)).populations["unknown"] == 1
    assert insitu.replay(MELTS[:1], model=tmp_path).populations["liquid"] > 0.99

    states = [bare(compound("A15", 5, noise), 1 + noise) for noise in (0, 0.08, 0.18)]
    found = insitu.discover(states)
    assert found.phases == ("cP8",) and found.table.space_group["cP8"] == "Pm-3n"
    assert found.classifier.classify(bare(compound("A15", 4, 0.13))).populations["cP8"] > 0.97


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """No frame holds one phase alone."""
    folder = tmp_path_factory.mktemp("mixed")
    parts = compound("A15", 4, 0.1), MELTS[0], compound("rutile", 4, 0.08), lattice("fcc", 5, 0.05)
    return folder, insitu.discover(write(folder / "a <b>.gsd", [slabs(*parts)]), folder / "model")


def test_phases_are_found_in_a_state_that_mixes_them(mixed):
    folder, found = mixed
    assert set(found.phases) == {"cP8", "tP6", "fcc", "liquid"}
    model = Classifier.load(folder / "model")
    assert model.crystals == found.phases[:3]
    for name, frame in [
        ("cP8", compound("A15", 4, 0.1, seed=1)),
        ("tP6", compound("rutile", 4, 0.08, seed=1)),
        ("fcc", lattice("fcc", 5, 0.05, seed=1)),
        ("liquid", MELTS[0]),
    ]:
        assert model.classify(frame).populations[name] > 0.97, name
    assert model.classify(lattice("diamond", 3, 0.01)).populations["unknown"] > 0.97


def test_the_file_of_names_renames_and_merges(mixed, tmp_path):
    folder, _ = mixed
    text = (folder / "model" / "names.toml").read_text()
    edited = text.replace('= "cP8"', '= "Compound"').replace('"tP6" = "tP6"', 'TP6 = "compound"')
    (tmp_path / "names.toml").write_bytes(b"\xef\xbb\xbf" + edited.replace("\n", "\r\n").encode())
    (tmp_path / "card.md").write_text("mine")
    arguments = ["discover", str(folder / "a <b>.gsd"), "--out", str(tmp_path), "--json"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert {name.lower() for name in json.loads(result.stdout)["phases"]} == {
        "compound",
        "fcc",
        "liquid",
    }
    assert (tmp_path / "card.md").read_text() == "mine"


def test_bad_input_is_refused_with_its_cause(mixed, tmp_path):
    folder, _ = mixed
    for message, sources, settings in [
        ("already holds a model", MELTS, {"out": folder / "model"}),
        ("1 to 10,000 states", [], {}),
        ("no phase was found", lattice("fcc", 1), {}),
        ("no sweep", tmp_path, {}),
        ("must be a path", 5, {}),
        ("cannot be renamed", MELTS[0], {"names": {"ice": "Ih"}}),
        ("no phase can be called", MELTS[0], {"names": {"liquid": "unknown"}}),
        ("frame 0: no particle", MELTS[0], {"species": {"O": "OW"}}),
    ]:
        with pytest.raises(InputError, match=message):
            insitu.discover(sources, **settings)


def test_core_softened_crystals_get_their_names():
    frames = [bare(thermal(f"{phase}_pure")) for phase in ("I", "II", "III", "LDL", "HDL")]
    found = insitu.discover(frames)
    assert set(found.phases) == {"I", "II", "liquid"}
    assert found.states.idxmax(axis=1).tolist() == ["I", "II", "liquid", "liquid", "liquid"]
    assert found.states.max(axis=1).min() > 0.97


def test_a_droplet_in_its_vapour():
    drop, rng = droplet(tiled(MELTS[1], 2), 20, vacuum=2.5), np.random.default_rng(0)
    gas = rng.uniform(-50, 50, (900, 3))
    gas = gas[np.linalg.norm(gas, axis=1) > 23]
    frame = Frame(np.vstack([drop.positions, gas]), drop.box)
    found = insitu.discover(frame)
    labels = found.classifier.classify(frame).labels
    assert set(found.phases) == {"liquid", "vapour"}
    assert np.mean(labels[: len(drop)] == "liquid") > 0.9
    assert np.mean(labels[len(drop) :] == "vapour") > 0.8


def test_the_ices_are_found_apart_with_their_space_groups(shared):
    paths, topologies = zip(*(files(shared, key) for key in STRUCTURES), strict=True)
    pairs = zip(paths, topologies, strict=True)
    found = insitu.discover([insitu.read(path, topology=top)[:2] for path, top in pairs])
    names = dict(zip(STRUCTURES, found.states.idxmax(axis=1), strict=True))
    assert len(found.phases) == len(set(names.values())) == 9
    assert [names[key] for key in ("1h", "1c", "7", "w")] == [
        "hex_diamond",
        "diamond",
        "bcc",
        "liquid",
    ]
    groups = [found.table.space_group[names[key]] for key in ("2", "3", "6", "sI")]
    assert groups == ["R-3", "P4_12_12", "P4_2/nmc", "Pm-3n"]
    for key, name in names.items():
        assert found.classifier.classify(last_frame(shared, key)).populations[name] > 0.97, key


@pytest.mark.parametrize("periodic", [True, False, (True, False, True)])
def test_blocks_answer_for_each_site_once_and_keep_its_neighbours(monkeypatch, periodic):
    monkeypatch.setattr(pieces, "_BLOCK_SITES", 1500)
    tilt, melt = np.array([[1, 0, 0], [0.3, 1, 0], [0, -0.2, 1]]), tiled(MELTS[0], 2)
    frame = Frame(melt.positions @ tilt, melt.box @ tilt, periodic=periodic)
    volumes, expected = np.zeros(len(frame)), insitu.voronoi(frame).volumes
    for block, is_own in pieces.blocks(frame):
        assert len(block) < len(frame) or not is_own.all()
        volumes[block.ids[is_own]] += insitu.voronoi(block).volumes[is_own]
    is_inner = expected < 1.2 * np.median(expected)
    np.testing.assert_allclose(volumes[is_inner], expected[is_inner], rtol=1e-3)


def test_the_frames_that_a_run_saved_as_unknown(tmp_path):
    frames = [lattice("fcc", 6, 0.03, seed) for seed in range(10)]
    frames += [bare(compound("A15", 5, 0.08, seed)) for seed in range(6)]
    for step, frame in enumerate(frames):
        frame.step = step
    insitu.replay(frames, model="crystals", log=tmp_path / "run")
    assert "cP8" in insitu.discover(tmp_path / "run" / "unknown.gsd").phases


def test_a_sweep_discovers_its_own_phases(tmp_path):
    (tmp_path / "plan.toml").write_text(
        'model = "Discover"\nmolecules = 300\ntemperatures = [0.25, 0.9]\npressures = 0.02\n'
        'paths = { kind = "heating", start = "I" }\n'
        "steps = { ramp = 500, most = 1000, every = 100 }"
    )
    arguments = ["sweep", str(tmp_path / "plan.toml"), "--out", str(tmp_path), "--workers", "1"]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    sweep = insitu.open_sweep(tmp_path)
    assert sweep.model == "discovered" and sweep.points.phase.tolist() == ["I", "liquid"]
    assert "temperature (\\u03b5/k)" in shown(tmp_path / "discovered" / "phases.html")
    assert insitu.report.write_report(sweep, tmp_path / "report.html").is_file()


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
def test_the_page_shows_each_phase(mixed):
    with Browser() as browser:
        browser.open(mixed[0] / "model" / "phases.html")
        text = browser.value("document.querySelector('main').textContent")
        assert all(words in text for words in ("Pm-3n", "P4_2/mnm", "g(r)", "a <b>.gsd", "A piece"))
        assert not browser.problems
