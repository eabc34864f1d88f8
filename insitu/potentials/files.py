"""The folders of long tasks, which resume and never mix with another's."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from insitu.errors import InputError
from insitu.storage import read_versioned_json, write_versioned_json

_RECORD_FORMAT = 1


def require_unused(folder: Path) -> None:
    """Refuse a folder in which new files would mix with old ones."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{folder} exists and is not an empty folder: choose another, or remove it"
        )


def new_folder(folder: Path) -> Path:
    require_unused(folder)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def read_record(path: Path) -> dict[str, Any]:
    """The record of a long task. It is empty if none was begun."""
    return read_versioned_json(path, _RECORD_FORMAT) if path.exists() else {}


def open_record(path: Path, task: dict[str, Any], **fresh: Any) -> dict[str, Any]:
    """The record of a long task that was begun before, or else a new one in a new folder."""
    if not path.exists():
        new_folder(path.parent)
        save_record(path, task | fresh)
    record = read_record(path)
    if differing := [key for key in task if record.get(key) != task[key]]:
        raise InputError(
            f"{path.parent} was begun with other {' and '.join(differing)}: repeat the command "
            "that began it, or choose another folder"
        )
    return record


def save_record(path: Path, record: dict[str, Any]) -> None:
    write_versioned_json(path, _RECORD_FORMAT, record, indent=1)


def fingerprint(parts: Iterable[Any]) -> str:
    """A hash of some arrays."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(np.asarray(part).tobytes())
    return digest.hexdigest()
