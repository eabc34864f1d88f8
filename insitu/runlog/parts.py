"""Reading the files of a run's parts, each up to its last complete record."""

import csv
import io
import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.errors import InputError, listing
from insitu.runlog import layout
from insitu.runlog.layout import RunHeader, part_path, parts_in
from insitu.storage import read_versioned_json

_TEXT = re.compile(rb"\S")


class Part(NamedTuple):
    """One writer's files. Records after `last_step` were superseded by a restart."""

    folder: Path
    number: int
    header: RunHeader
    last_step: float = math.inf

    def path(self, name: str) -> Path:
        return part_path(self.folder, name, self.number)

    def read(self, name: str) -> bytes:
        try:
            return self.path(name).read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise InputError(f"cannot read {self.path(name)}: {error.strerror}") from None

    def _whole_lines(self, name: str) -> bytes:
        data = self.read(name)
        return data[: data.rfind(b"\n") + 1]

    def table(self, name: str, columns: Sequence[str]) -> NDArray[np.float64]:
        """The rows of a CSV file whose first column is the step."""
        body = io.BytesIO(data := self._whole_lines(name))  # a slice would copy the file
        heading = body.readline()
        if not _TEXT.search(data, len(heading)):
            return np.empty((0, len(columns)))
        try:
            if next(csv.reader([heading.decode("utf-8-sig")])) != list(columns):
                raise ValueError(f"its columns are not {listing(columns)}")
            rows = np.loadtxt(body, delimiter=",", comments=None, ndmin=2)
            if rows.shape[1] != len(columns) or not (abs(rows[:, 0]) < 2.0**63).all():
                raise ValueError(f"its rows are not a step and {len(columns) - 1} numbers")
        except (ValueError, csv.Error) as error:
            raise InputError(f"{self.path(name)} is damaged: {error}") from None
        return rows if self.last_step == math.inf else rows[rows[:, 0] <= self.last_step]

    def records(self, name: str) -> list[dict[str, Any]]:
        """The records of a JSON Lines file, each of which has a step."""
        records = []
        for number, line in enumerate(self._whole_lines(name).splitlines(), 1):
            try:
                if line.strip() and (record := json.loads(line))["step"] <= self.last_step:
                    records.append(record | {"stage": self.header.stage, "part": self.number})
            except (ValueError, TypeError, KeyError, RecursionError) as error:
                raise InputError(
                    f"{self.path(name)} is damaged in line {number}: {error}"
                ) from None
        return records


def headed_parts(folder: Path) -> list[int]:
    """The parts whose writer lived long enough to write a header."""
    return [n for n in parts_in(folder) if part_path(folder, layout.HEADER, n).is_file()]


def lineage(folder: Path, last: int, last_step: float = math.inf) -> list[Part]:
    """A part and those that it continues, earliest first."""
    parts: list[Part] = []
    number: int | None = last
    while number is not None:
        path = part_path(folder, layout.HEADER, number)
        header = RunHeader.checked(read_versioned_json(path, layout.RUN_FORMAT), path)
        if fault := _fault(header, number, parts[0].header if parts else header):
            raise InputError(f"{path} is damaged: {fault}")
        if parts:
            later = parts[-1]
            is_same_stage = later.header.stage == header.stage
            last_step = min(later.last_step, later.header.start_step) if is_same_stage else math.inf
        parts.append(Part(folder, number, header, last_step))
        number = header.follows
    return parts[::-1]


def _fault(header: RunHeader, number: int, latest: RunHeader) -> str | None:
    if header.follows is not None and header.follows >= number:
        return "it follows a part that is not an earlier one"
    if header.columns != latest.columns or len(set(header.columns)) < len(header.columns):
        return "its columns repeat, or differ from those of the part that follows it"
    missing = {*layout.STATE_COLUMNS, *header.labels} - {*header.columns}
    if missing or header.columns[0] != "step":
        return "columns are missing"
    return None
