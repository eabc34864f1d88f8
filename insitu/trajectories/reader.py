"""What every format provides, and the one way in which cuts and damage are reported."""

import warnings
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from insitu.errors import InputError
from insitu.frame import Frame

_LIBRARY_ERRORS = (ValueError, LookupError, OverflowError, OSError, RuntimeError, zlib.error)


class TruncationWarning(UserWarning):
    """A file ends inside a frame. The frames before it are used."""


class Reader(ABC):
    """The frames of one file. It holds the file open only while it is being iterated."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.truncated: str | None = None

    @abstractmethod
    def count(self) -> int:
        """Return the number of complete frames."""

    @abstractmethod
    def frames(self, indices: range) -> Iterator[tuple[Frame, float]]:
        """Yield frames, each with the share of the file read so far, until the file ends."""

    def report_cut(self, index: int, detail: str = "") -> None:
        """Record that the file ends inside frame `index`."""
        message = f"{self.path} ends inside frame {index}{detail}"
        if index == 0:
            raise InputError(f"{message}, so it holds no complete frame")
        message += f"; frames 0 to {index - 1} are used"
        if message != self.truncated:
            self.truncated = message
            warnings.warn(message, TruncationWarning, stacklevel=2)

    @contextmanager
    def naming_frame(self, index: int) -> Iterator[None]:
        """Turn whatever a library raises into an error that says where the damage is."""
        try:
            yield
        except _LIBRARY_ERRORS as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise InputError(f"{self.path}, frame {index}: {cause}") from error

    def existing(self, indices: range) -> Iterator[tuple[int, float]]:
        """Yield the indices that the file has, each with the share of the file up to it."""
        count = self.count()
        for index in indices:
            if index >= count:
                return
            yield index, (index + 1) / count
