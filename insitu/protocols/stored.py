"""`StoredResult`: the result of long work, in the folder that the work carries on in."""

from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

from insitu.errors import InputError, listing
from insitu.series.checks import reading_record
from insitu.series.estimate import Estimate
from insitu.storage import read_versioned_json, write_versioned_json

UNFINISHED = Estimate.unavailable("the run has not finished")

_FORMAT = 1


class StoredResult:
    """The base of a dataclass that is kept as JSON. Its `setup` may not change within a folder."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _FILE: ClassVar[str]
    _NOUN: ClassVar[str]
    _ESTIMATES: ClassVar[tuple[str, ...]]
    setup: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON data."""
        return asdict(self) | {name: getattr(self, name).to_dict() for name in self._ESTIMATES}

    def save(self, folder: Path) -> None:
        write_versioned_json(folder / self._FILE, _FORMAT, self.to_dict())

    @classmethod
    def is_in(cls, folder: str | PathLike[str]) -> bool:
        return Path(folder, cls._FILE).expanduser().is_file()

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """Read the folder that was given as `out`. The work may still be going on."""
        record = read_versioned_json(Path(folder, cls._FILE).expanduser(), _FORMAT)
        del record["format"]
        with reading_record(cls._NOUN):
            return cls(**record | cls._revived(record))

    @classmethod
    def _revived(cls, record: dict[str, Any]) -> dict[str, Any]:
        """The fields that are more than plain data."""
        return {name: Estimate.from_dict(record[name]) for name in cls._ESTIMATES}

    def begun_in(self, folder: Path) -> Self | None:
        """What the folder holds of the same work, if anything. Other work is refused."""
        if not self.is_in(folder):
            return None
        old = self.load(folder)
        if changed := [key for key, value in self.setup.items() if old.setup.get(key) != value]:
            raise InputError(
                f"{folder} holds {self._NOUN} with other settings for {listing(changed)}: "
                "choose another folder"
            )
        return old
