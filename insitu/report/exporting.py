"""`export`: the tables of a run or a sweep as CSV, Parquet or HDF5."""

import re
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from insitu.errors import InputError, listing, require
from insitu.progress import Progress, silent
from insitu.report.output import require_free
from insitu.report.sources import Source, open_source
from insitu.report.tables import tables_of
from insitu.runlog import Run, layout
from insitu.storage import writing
from insitu.version import __version__

if TYPE_CHECKING:
    import pandas as pd

FORMATS = {".csv": "csv", ".parquet": "parquet", ".h5": "hdf5", ".hdf5": "hdf5"}

_CSV_ROWS = 20_000  # between two updates of the progress
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_LOG_TABLE = re.compile(r"(samples|thermo|estimates)(\.\d+)?\.csv", re.IGNORECASE)

Tables = Mapping[str, Callable[[], "pd.DataFrame"]]


def export(
    source: Source,
    out: str | PathLike[str],
    *,
    tables: str | Sequence[str] = (),
    format: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Path]:
    """Write tables, and return the file that each went to.

    Args:
        out: a ".csv" or ".parquet" file for one table, by default the samples or the points; an
            ".h5" file for all; or, with `format`, a folder for a file of each.
        tables: the names of the tables to write.
        format: "csv" or "parquet", where `out` is a folder.
        overwrite: replace files that exist. A run's own log is never replaced.

    Example:
        >>> print(insitu.report.export("run", "changes.csv", tables="transitions")["transitions"])
        changes.csv
    """
    source, target = open_source(source), Path(out).expanduser()
    readers, format = tables_of(source), _format(target, format)
    names = list(dict.fromkeys([tables] if isinstance(tables, str) else tables))
    if unknown := [name for name in names if name not in readers]:
        raise InputError(f"there is no table {listing(unknown)}; choose from {listing(readers)}")
    paths = _paths(target, format, names, list(readers))
    for path in paths.values():
        if _LOG_TABLE.fullmatch(path.name) and (path.parent / layout.HEADER).exists():
            raise InputError(f"{path} would become part of that run's log: choose another folder")
        require_free(path, overwrite=overwrite)
    if format == "hdf5":
        about = source.header.model_dump_json() if isinstance(source, Run) else None
        with writing(target) as partial:
            _write_hdf5(partial, {name: readers[name] for name in paths}, about, progress)
        return paths
    for name, path in paths.items():
        progress(name, 0, None)
        table = readers[name]()
        with writing(path) as partial:
            if format == "csv":
                _write_csv(partial, name, table, progress)
            else:
                require("fastparquet", extra="report")
                _typed(table).to_parquet(partial, engine="fastparquet", index=False)
    return paths


def _format(target: Path, format: str | None) -> str:
    named, wanted = FORMATS.get(target.suffix.lower()), format and format.lower()
    if named and wanted not in (None, named):
        raise InputError(f"the name {target.name} says {named}, but the format given is {format}")
    if not named and wanted not in ("csv", "parquet"):
        raise InputError(
            f"cannot tell how to write {target}: end the name in {listing(FORMATS)}, "
            "or give --format csv or --format parquet for a folder of tables"
        )
    return str(named or wanted)


def _paths(target: Path, format: str, names: list[str], known: list[str]) -> dict[str, Path]:
    if format == "hdf5":
        return dict.fromkeys(names or known, target)
    if target.suffix.lower() not in FORMATS:
        return {name: target / f"{name}.{format}" for name in names or known}
    if len(names) > 1:
        raise InputError(
            f"{target} can hold only one table: for several, give an .h5 file, "
            f"or a folder and --format {format}"
        )
    return {(names or known)[0]: target}


def _text_columns(table: "pd.DataFrame") -> list[Any]:
    return [name for name, dtype in table.dtypes.items() if dtype.kind not in "biuf"]


def _as_text(value: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running a name as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _write_csv(path: Path, name: str, table: "pd.DataFrame", progress: Progress) -> None:
    table = table.assign(**{column: table[column].map(_as_text) for column in _text_columns(table)})
    table = table.rename(columns=_as_text)
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        for start in range(0, max(len(table), 1), _CSV_ROWS):
            progress(name, start, len(table))
            table.iloc[start : start + _CSV_ROWS].to_csv(file, header=not start, index=False)


def _typed(table: "pd.DataFrame") -> "pd.DataFrame":
    """Numbers, flags and text only: a flag that may be missing becomes 1, 0 or NaN."""
    table = table.infer_objects()
    for name, column in table.items():
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            continue
        present = column.dropna()
        if len(present) and not any(isinstance(value, str) for value in present):
            table[name] = column.to_numpy(np.float64, na_value=np.nan)
        else:
            texts = column.astype(object).where(column.notna(), "")
            encodable = [str(text).encode(errors="backslashreplace").decode() for text in texts]
            table[name] = np.array(encodable, object)
    return table


def _write_hdf5(path: Path, tables: Tables, about: str | None, progress: Progress) -> None:
    """One compound dataset a table, since a field may have any name and a dataset may not."""
    h5py = require("h5py", extra="report")
    with h5py.File(path, "w", track_order=True) as file:
        file.attrs.update({"insitu": __version__} | ({"header": about} if about else {}))
        for done, (name, read) in enumerate(tables.items()):
            progress(name, done, len(tables))
            table = _typed(read())
            texts = dict.fromkeys(_text_columns(table), h5py.string_dtype())
            file[name] = table.to_records(index=False, column_dtypes=texts)
