"""Text formats in which a frame is a header and one line for each particle."""

import gzip
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any, Literal, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from insitu.frame import Frame
from insitu.trajectories.reader import Reader

_IGNORED = "S1"
_MOST_QUOTED = 60
_FASTEST_COMPRESSION = 1  # digits shrink little further, and the default is slower than classifying


def open_bytes(path: Path, mode: Literal["rb", "ab", "xb"] = "rb") -> IO[bytes]:
    """Open a file, through gzip if its name says so."""
    if path.suffix == ".gz":
        return cast(IO[bytes], gzip.open(path, mode, compresslevel=_FASTEST_COMPRESSION))
    return path.open(mode)


def format_suffix(path: Path) -> str:
    """Return the suffix that names the format."""
    return Path(path.name.removesuffix(".gz")).suffix.lower()


def decoded(text: bytes) -> str:
    """Turn bytes into text."""
    return text.decode("utf-8-sig", errors="replace")


def quoted(line: str) -> str:
    """Shorten a line for a message."""
    return repr(line[:_MOST_QUOTED])


@dataclass(frozen=True)
class Header:
    """What precedes a frame's particles, and how their lines become a Frame."""

    n_particles: int
    n_columns: int
    build: Callable[[list[bytes]], Frame]


class TextReader(Reader):
    """Finds the frames, remembers where they start, and tells a cut from damage."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._starts = [0]
        self._count: int | None = None

    @abstractmethod
    def header(self, first: str, next_line: Callable[[], str], index: int) -> Header:
        """Read the header that starts with the line `first`."""

    def count(self) -> int:
        if self._count is None:
            with open_bytes(self.path) as file:
                while self._block(file, len(self._starts) - 1):
                    pass
            self._count = len(self._starts) - 1
        return self._count

    def frames(self, indices: range) -> Iterator[tuple[Frame, float]]:
        with open_bytes(self.path) as file:
            on_disk: Any = file.fileobj if isinstance(file, gzip.GzipFile) else file
            for index in indices:
                while index >= len(self._starts):
                    if not self._block(file, len(self._starts) - 1):
                        return
                if not (block := self._block(file, index)):
                    return
                header, rows = block
                with self.naming_frame(index):
                    frame = header.build(rows)
                yield frame, min(on_disk.tell() / self.path.stat().st_size, 1.0)

    def _block(self, file: IO[bytes], index: int) -> tuple[Header, list[bytes]] | None:
        """Return a frame's unparsed lines, or None at the end of the file."""
        try:
            with self.naming_frame(index):
                file.seek(self._starts[index])
                first = next((line for line in file if line.strip()), None)
                if first is None:
                    return None
                header = self.header(_whole(first), lambda: _whole(file.readline()), index)
                rows = _particle_lines(file, header)
        except EOFError as cut:
            self.report_cut(index, f" ({cut})")
            return None
        if index + 1 == len(self._starts):
            self._starts.append(file.tell())
        return header, rows


def require_newline(line: bytes) -> None:
    """Refuse a last line that has no end: its last number could be the start of a longer one."""
    if not line:
        raise EOFError("lines are missing")
    if not line.endswith(b"\n"):
        raise EOFError("the last line has no newline: add one if nothing is missing")


def ends_whole(rows: Sequence[bytes]) -> bool:
    """Is the last row all there? Without a newline, only if no other row's ending is longer."""
    if not rows or rows[-1].endswith(b"\n"):
        return True
    *others, last = (row.split() for row in rows)
    endings = [_ending(fields) for fields in others if len(fields) == len(last) > 0]
    return bool(endings) and _ending(last) >= max(endings)


def _ending(fields: list[bytes]) -> tuple[int, int]:
    """Measure the last value: by its decimals, or else by its length."""
    whole, point, decimals = fields[-1].lstrip(b"+-").partition(b".")
    return (1 + len(decimals), 0) if point else (0, len(whole))


def particle_count(line: str) -> int:
    """Read the line that holds the number of particles."""
    if not line.isdecimal():
        raise ValueError(f"expected the number of particles, found {quoted(line)}")
    return int(line)


def table(rows: list[bytes], columns: Sequence[str], wanted: Mapping[str, DTypeLike]) -> NDArray:
    """Parse the wanted columns into a structured array. Every row must have every column."""
    layout = np.dtype(
        [
            (name, wanted[name])
            if name in wanted and name not in columns[:i]
            else (f" {i}", _IGNORED)
            for i, name in enumerate(columns)
        ]
    )
    if not rows:
        return np.empty(0, layout)
    parsed = np.loadtxt(rows, dtype=layout, comments=None, ndmin=1, encoding="utf-8")
    if len(parsed) != len(rows):
        raise ValueError("there are blank lines among the particles")
    return parsed


def vectors(parsed: NDArray, names: Sequence[str]) -> NDArray:
    """Join three columns."""
    return np.column_stack([parsed[name] for name in names])


def type_layout(rows: list[bytes], column: int) -> DTypeLike:
    """Say whether a column holds numbers or names. LAMMPS forbids names that start with a digit."""
    with suppress(IndexError):
        if not rows[0].split()[column].isdigit():
            return object
    return np.int64


def plain(column: NDArray) -> NDArray:
    """Copy a column out of its table, turning names into a string array."""
    return column.astype(str if column.dtype == object else column.dtype)


def names_of(types: NDArray, names: NDArray) -> dict[int, str]:
    """Return each type number's name."""
    numbers, first = np.unique(types, return_index=True)
    return dict(zip(numbers.tolist(), names[first].tolist(), strict=True))


def particle_names(frame: Frame) -> NDArray[np.str_]:
    """Return each particle's type as text: its name if it has one, or else its number."""
    types, rows = np.unique(frame.types, return_inverse=True)
    names = [frame.type_names.get(each, str(each)) for each in types.tolist()]
    return single_words(np.array(names, str))[rows]


def single_words(names: NDArray[np.str_]) -> NDArray[np.str_]:
    """Make each name fill exactly one column."""
    return np.array(["_".join(name.split()) or "_" for name in names], str)


def formatted_rows(columns: Sequence[NDArray]) -> str:
    """Write columns side by side."""
    pattern = " ".join("%.10g" if column.dtype.kind == "f" else "%s" for column in columns) + "\n"
    return "".join(map(pattern.__mod__, zip(*(each.tolist() for each in columns), strict=True)))


def spaced(numbers: NDArray) -> str:
    """Write numbers on one line, exactly."""
    return " ".join(map(repr, numbers.ravel().tolist()))


def _whole(line: bytes) -> str:
    require_newline(line)
    return decoded(line).strip()


def _particle_lines(file: IO[bytes], header: Header) -> list[bytes]:
    rows = list(islice(file, header.n_particles))
    complete = rows if ends_whole(rows) else rows[:-1]
    short = len(complete) < header.n_particles
    # A short frame that another one follows is damage, even if the file ends soon after.
    if short or (complete and len(complete[-1].split()) != header.n_columns):
        for number, row in enumerate(complete, 1):
            if len(row.split()) != header.n_columns:
                raise ValueError(
                    f"particle line {number} of {header.n_particles} should have "
                    f"{header.n_columns} columns, but is {quoted(decoded(row).strip())}"
                )
        require_newline(rows[-1] if rows else b"")
        raise EOFError(f"it has {len(rows)} of {header.n_particles} particles")
    return rows
