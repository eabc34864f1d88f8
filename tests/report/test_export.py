import csv
import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest

from insitu import InputError
from insitu.report import export
from insitu.report.tables import tables_of
from tests.processes import insitu_command
from tests.report import examples
from tests.report.examples import HOSTILE


def read_back(path, name):
    if path.suffix == ".csv":
        return pd.read_csv(path, float_precision="round_trip")
    if path.suffix == ".parquet":
        return pd.read_parquet(path, engine="fastparquet")
    with h5py.File(path) as file:
        table = pd.DataFrame(file[name][:])
    return table.map(lambda value: value.decode() if isinstance(value, bytes) else value)


@pytest.mark.parametrize("source", ["run", "sweep", "unfinished_sweep", "hostile_run"])
@pytest.mark.parametrize("format", ["csv", "parquet", "hdf5"])
def test_every_table_comes_back_exactly(request, tmp_path, source, format):
    source = request.getfixturevalue(source)
    paths = export(source, tmp_path / ("all.h5" if format == "hdf5" else "all"), format=format)
    assert list(paths) == list(tables_of(source))
    for name, read in tables_of(source).items():
        table, found = read(), read_back(paths[name], name)
        assert [column.lstrip("'") for column in found] == list(table)
        for (_, ours), (_, theirs) in zip(table.items(), found.items(), strict=True):
            if ours.dtype.kind in "biuf":
                np.testing.assert_array_equal(theirs.to_numpy(ours.dtype), ours)
            elif format != "csv":
                assert theirs.tolist() == ours.tolist()


def test_the_command(run, tmp_path):
    arguments = "export", run.path, "--out", "t.csv", "--table", "transitions", "--json"
    assert json.loads(insitu_command(*arguments, cwd=tmp_path).stdout) == {"transitions": "t.csv"}
    table = pd.read_csv(tmp_path / "t.csv")
    assert table["onset_step"].tolist() == [one.onset_step for one in run.transitions]
    assert table["after_density"].iloc[-1] > table["before_density"].iloc[-1]
    again = insitu_command(*arguments, cwd=tmp_path)
    assert again.returncode == 2
    assert "t.csv exists" in again.stderr


def test_no_cell_of_a_csv_file_is_a_formula(hostile_run, unfinished_sweep, tmp_path):
    paths = [*export(hostile_run, tmp_path / "run", format="csv").values()]
    paths += export(unfinished_sweep, tmp_path / "sweep", format="csv").values()
    cells = set()
    for path in paths:
        with path.open(newline="") as file:
            cells |= {cell for row in csv.reader(file) for cell in row}
    assert {"'=SUM(A1)", "'=1+1", f"'@{HOSTILE}", "-2.5"} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]


def test_large_steps_and_empty_runs(tmp_path):
    log = examples.open_log(tmp_path / "run")
    assert read_back(export(tmp_path / "run", tmp_path / "e.parquet")["samples"], "").empty
    examples.add_samples(log, [2**40 + 1])
    log.close()
    for name in ("a.csv", "a.parquet", "a.h5"):
        path = export(tmp_path / "run", tmp_path / name)["samples"]
        assert read_back(path, "samples")["step"].tolist() == [2**40 + 1]


def test_nothing_is_overwritten_unasked(run, tmp_path):
    (mine := tmp_path / "msd.csv").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        export(run, tmp_path, format="csv")
    assert (list(tmp_path.iterdir()), mine.read_text()) == ([mine], "mine")
    export(run, mine, tables="msd", overwrite=True)
    assert mine.read_text().startswith("lag,msd")


@pytest.mark.parametrize("name", ["samples.csv", "thermo.2.csv", "../copy/estimates.csv", "."])
def test_a_log_is_never_overwritten(run_folder, tmp_path, name):
    folder = shutil.copytree(run_folder, tmp_path / "copy")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(InputError, match="part of that run's log"):
        export(folder, folder / name, format="csv", overwrite=True)
    assert before == {path: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.xlsx", {}, "end the name in .csv"),
        ("a.csv", {"format": "parquet"}, "says csv"),
        ("a.csv", {"tables": "sample"}, "choose from samples"),
        ("a.csv", {"tables": ["samples", "rdf"]}, "only one table"),
    ],
)
def test_refusals(run, tmp_path, name, options, message):
    with pytest.raises(InputError, match=message):
        export(run, tmp_path / name, **options)
