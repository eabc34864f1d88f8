"""Any run folder gives data or a clear error."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import insitu
from tests.runlog.test_restart import play

TEXT_FILES = ["samples.csv", "thermo.csv", "estimates.csv", "events.jsonl", "curves.jsonl"]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    play(folder, 500, 800, slow_every=5)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return Path(shutil.copytree(original, tmp_path / "run"))


def read_everything(folder):
    run = insitu.open_run(folder)
    run.summary(), run.thermo, run.estimates, run.rdf, run.msd, run.populations(), run.finished
    run.snapshot(), run._repr_html_()
    return run


def test_the_files_open_without_insitu(original):
    run = insitu.open_run(original)
    pd.testing.assert_frame_equal(pd.read_csv(original / "samples.csv"), run.samples)
    assert json.loads((original / "run.json").read_text())["model"] == "order"
    for name in TEXT_FILES[3:]:
        for line in (original / name).read_text().splitlines():
            json.loads(line, parse_constant=pytest.fail)
    assert np.allclose(run.samples[list(run.labels)].sum(axis=1), 1)


@pytest.mark.parametrize(
    ("name", "table"), [("samples.csv", "samples"), ("events.jsonl", "events")]
)
def test_a_log_cut_at_any_byte_of_its_last_record_gives_all_the_others(folder, name, table):
    data, whole = (folder / name).read_bytes(), getattr(insitu.open_run(folder), table)
    for length in range(data.rindex(b"\n", 0, -1) + 1, len(data)):
        (folder / name).write_bytes(data[:length])
        assert pd.DataFrame(getattr(insitu.open_run(folder), table)).equals(
            pd.DataFrame(whole[:-1])
        )


def test_a_folder_that_went_through_windows_reads_the_same(original, folder):
    for name in [*TEXT_FILES, "run.json"]:
        data = (folder / name).read_bytes().replace(b"\n", b"\r\n")
        (folder / name).write_bytes(b"\xef\xbb\xbf" + data + b"\r\n")
    found, expected = read_everything(folder), insitu.open_run(original)
    assert found.samples.equals(expected.samples) and found.transitions == expected.transitions


def test_a_writer_that_was_killed_at_once_leaves_an_empty_run(tmp_path):
    (tmp_path / "writer.lock").touch()
    run = read_everything(tmp_path)
    assert len(run.samples) == 0 and run.transitions == [] and not run.response.cp.available


def test_what_is_no_run_is_named(folder, tmp_path):
    for path, message in {tmp_path / "none": "no such folder", tmp_path: "no run.json"}.items():
        with pytest.raises(insitu.InputError, match=message):
            insitu.open_run(path)
    (folder / "run.json").write_text('{"format": 99}')
    with pytest.raises(insitu.InputError, match=r"newer.*upgrade"):
        insitu.open_run(folder)


def mutated(data, rng):
    data, at = bytearray(data), int(rng.integers(len(data)))
    junk = [b"nan", b"1e999", b"-1", b"null", b'"x"', b"[]", b"{}", b"\n", b",", b"\0", b"9" * 30]
    match int(rng.integers(4)):
        case 0:
            data[at] = rng.integers(256)
        case 1:
            del data[at : at + int(rng.integers(1, 200))]
        case 2:
            data[at:at] = junk[rng.integers(len(junk))]
        case 3:  # one whole value
            start = max(data.rfind(mark, 0, at) for mark in (b":", b",")) + 1
            data[start : data.find(b",", start)] = junk[rng.integers(len(junk))]
    return bytes(data)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.filterwarnings("ignore::insitu.trajectories.TruncationWarning")
@pytest.mark.parametrize("name", ["run.json", *TEXT_FILES, "snapshots.gsd"])
def test_a_damaged_run_gives_data_or_a_clear_error(folder, name):
    data, rng, refused = (folder / name).read_bytes(), np.random.default_rng(1), 0
    for _ in range(40):
        (folder / name).write_bytes(mutated(data, rng))
        try:
            read_everything(folder)
        except insitu.InputError as error:
            assert str(folder) in str(error)
            refused += 1
    assert refused or name == "snapshots.gsd"


@pytest.mark.parametrize("name", ["model.json", "weights.npz"])
def test_a_damaged_model_gives_labels_or_a_clear_error(name, tmp_path):
    model = shutil.copytree(Path(insitu.__file__).parent / "phases/models/csw", tmp_path / "model")
    data, rng, refused = (model / name).read_bytes(), np.random.default_rng(2), 0
    frame = insitu.Frame(rng.uniform(0, 6, (60, 3)), [6, 6, 6])
    for _ in range(150):
        (model / name).write_bytes(mutated(data, rng))
        try:
            assert len(insitu.Classifier.load(model).classify(frame).labels) == 60
        except insitu.InputError as error:
            assert str(model) in str(error)
            refused += 1
    assert refused
