"""`Writer`: appends to one part of a run folder. Once it is open, no failure of the disk raises."""

import csv
import fcntl
import io
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from insitu.errors import InputError
from insitu.frame import Frame
from insitu.runlog import layout
from insitu.runlog.layout import RunHeader, part_path, parts_in
from insitu.storage import writing

MOST_WAITING_BYTES = 64 << 20
"""While the disk refuses them, records wait in memory up to this size."""

_HELD: set[Path] = set()  # closing any handle on a file would drop this process's lock on it


def require_no_live_writer(folder: Path) -> None:
    """Refuse a folder that another process is writing to, where the file system can tell."""
    for part in parts_in(folder)[-1:] if folder.is_dir() else ():
        path = part_path(folder, layout.LOCK, part)
        if path in _HELD:
            return
        try:
            with path.open("rb") as lock:
                fcntl.lockf(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"another running process is writing to {folder}: give each run, replica and "
                "partition a folder of its own"
            ) from None
        except OSError:  # without locks, writers are still kept apart by their parts
            return


class Writer:
    """Claims the next free part of a folder, so that no two writers ever share a file.

    Args:
        folder: an absolute path. With None, records are dropped until `open`.
        alert: is told when the disk fails, and when it works again.
    """

    def __init__(
        self, folder: Path | None, header: RunHeader, alert: Callable[[str], None]
    ) -> None:
        self.folder, self.header, self.part = folder, header, 0
        self._alert = alert
        self._files: dict[str, io.FileIO] = {}
        self._waiting: dict[str, bytearray] = {}
        self._failure: OSError | None = None
        self._is_writing = False
        if folder is not None:
            self.open(folder)

    def open(self, folder: Path) -> None:
        """Begin to write."""
        self.folder = folder
        try:
            self._claim(folder)
        except (OSError, InputError) as error:
            self._close_files()
            raise InputError(f"cannot write a log to {folder}: {error}") from None
        self._is_writing = True
        # In this order, a sample on the disk has all that came before it.
        self._heading(layout.THERMO, layout.THERMO_COLUMNS)
        self.binary(layout.EVENTS, b"")
        self._heading(layout.ESTIMATES, layout.ESTIMATE_COLUMNS)
        self._heading(layout.SAMPLES, self.header.columns)
        self.flush()

    def _claim(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for self.part in count(max(parts_in(folder), default=0) + 1):
            with suppress(FileExistsError):
                lock = self._files[layout.LOCK] = io.FileIO(self.path(layout.LOCK), "x")
                break
        _HELD.add(self.path(layout.LOCK))
        with suppress(OSError):
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with writing(self.path(layout.HEADER)) as partial:
            partial.write_text(self.header.model_dump_json(indent=2) + "\n", encoding="utf-8")

    def path(self, name: str) -> Path:
        return part_path(self.folder or Path(), name, self.part)

    def row(self, name: str, values: Iterable[float]) -> None:
        """Add a row of numbers to a table."""
        self.binary(name, (",".join(map(str, values)) + "\n").encode())

    def line(self, name: str, record: Mapping[str, Any]) -> None:
        """Add a record to a JSON Lines file."""
        self.binary(name, (json.dumps(record) + "\n").encode())

    def _heading(self, name: str, columns: Sequence[str]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerow(columns)
        self.binary(name, text.getvalue().encode())

    def binary(self, name: str, data: bytes) -> None:
        """Add bytes to a file."""
        if self._is_writing:
            self._waiting.setdefault(name, bytearray()).extend(data)

    def flush(self) -> None:
        """Hand the waiting records to the operating system, after which a kill cannot lose them."""
        try:
            for name, waiting in self._waiting.items():
                if name not in self._files:
                    self._files[name] = io.FileIO(self.path(name), "a")
                while waiting:
                    del waiting[: self._files[name].write(waiting)]
        except OSError as error:
            self._fail(error)
        else:
            if self._failure and self._is_writing:
                self._failure = None
                self._alert(f"logging to {self.folder} works again, and no record was lost")

    def _fail(self, error: OSError) -> None:
        if not self._failure:
            self._alert(
                f"LOGGING HAS STOPPED: cannot write to {self.folder}: {error.strerror}. The "
                "simulation goes on, and records wait in memory until there is room"
            )
        self._failure = error
        if sum(map(len, self._waiting.values())) > MOST_WAITING_BYTES:
            self._is_writing = False
            self._waiting.clear()
            self._alert(f"LOGGING HAS STOPPED for good: {self.folder} is still not writable")

    def frame(
        self, name: str, frame: Frame, codes: NDArray, values: Mapping[str, NDArray] = {}
    ) -> None:
        """Append a labelled frame to a GSD file."""
        from insitu.trajectories import LabelWriter

        if not self._is_writing:
            return
        try:
            with LabelWriter(self.path(name), self.header.labels, append=True) as file:
                file.append(frame, codes, values)
        except (OSError, RuntimeError, InputError) as error:  # gsd raises the first two
            self._alert(f"the frame at step {frame.step:,} was not saved: {error}")

    def close(self) -> None:
        self.flush()
        if self._failure:
            self._alert(f"THE LOG IN {self.folder} IS INCOMPLETE: {self._failure.strerror}")
        self._is_writing, self._failure = False, None
        self._waiting.clear()
        self._close_files()

    def _close_files(self) -> None:
        _HELD.discard(self.path(layout.LOCK))
        while self._files:
            with suppress(OSError):
                self._files.popitem()[1].close()
