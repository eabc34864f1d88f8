"""Reading and writing without losing anything."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from insitu.errors import InputError
from insitu.storage import read_versioned_json, writing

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


def open_record(path: Path, task: dict[str, Any], **fresh: Any) -> dict[str, Any]:
    """The record of a long task that was begun before, or else a new one in a new folder."""
    if not path.exists():
        new_folder(path.parent)
        save_record(path, {"format": _RECORD_FORMAT, **task, **fresh})
    record = read_versioned_json(path, _RECORD_FORMAT)
    if differing := [key for key in task if record.get(key) != task[key]]:
        raise InputError(
            f"{path.parent} was begun with other {' and '.join(differing)}: repeat the command "
            "that began it, or choose another folder"
        )
    return record


def save_record(path: Path, record: dict[str, Any]) -> None:
    with writing(path) as temporary:
        temporary.write_text(json.dumps(record, indent=1) + "\n")


def fingerprint(parts: Iterable[Any]) -> str:
    """A hash of some arrays."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(np.asarray(part).tobytes())
    return digest.hexdigest()


def worded_lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the words of each line that has any before a #."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            if words := line.partition("#")[0].split():
                yield number, words


def available_memory() -> int:
    """The machine's memory in bytes, or the limit of this job or container if that is lower."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    membership = Path("/proc/self/cgroup")
    group = membership.read_text().rpartition("0::")[2].strip() if membership.exists() else "/"
    for folder in (Path(group), *Path(group).parents):
        file = Path(f"/sys/fs/cgroup/{folder}/memory.max")
        if file.is_file() and file.read_text().strip().isdigit():
            limits.append(int(file.read_text()))
    return min(limits)
