"""Reading a little of a run, at a cost that does not grow with its length."""

import os
from typing import BinaryIO

from insitu.errors import InputError
from insitu.runlog import Run, layout
from insitu.runlog.parts import Part

_BLOCK = 1 << 14


class _Excerpt(Part):
    """Gives evenly spaced rows of each table, the last one included, and only the last curves."""

    rows: int | None

    def read(self, name: str) -> bytes:
        is_last_only = name == layout.CURVES and self.last_step == float("inf")
        if not ((self.rows and name.endswith(".csv")) or is_last_only):
            return super().read(name)
        try:
            with self.path(name).open("rb") as file:
                return _last_line(file)[1] if is_last_only else _spaced_lines(file, self.rows or 1)
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise InputError(f"cannot read {self.path(name)}: {error.strerror}") from None


def excerpt(run: Run, rows: int | None = None) -> Run:
    """The run with about so many rows of each part's tables, or with all of them.

    It has all events, but only the last curves, and no response functions beyond `estimates`.
    """
    parts: list[Part] = []
    for part in run.parts:
        parts.append(short := _Excerpt(*part))
        short.rows = rows
    result = Run(run.path, parts)
    result.steady_state = None
    return result


def _last_line(file: BinaryIO) -> tuple[int, bytes]:
    """Where the last whole line begins, and that line."""
    size, length = file.seek(0, os.SEEK_END), _BLOCK
    while True:
        start = file.seek(max(size - length, 0))
        tail = file.read(size - start)
        tail = tail[: tail.rfind(b"\n") + 1]
        begins = tail.rstrip().rfind(b"\n") + 1
        if begins or not start:
            return start + begins, tail[begins:]
        length *= 4


def _spaced_lines(file: BinaryIO, rows: int) -> bytes:
    end, last = _last_line(file)
    file.seek(0)
    if end <= 4 * rows * len(last):  # seeking would save nothing
        return file.read(end) + last
    lines = [file.readline(), file.readline()]  # the heading and the first row
    for offset in range(0, end, max(end // rows, 1)):
        if offset > file.tell():
            file.seek(offset - 1)
            file.readline()
            if file.tell() < end:
                lines.append(file.readline())
    return b"".join([*lines, last])
