"""Reading and writing without losing anything."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from insitu.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name to write to. It becomes `path` only if the writing ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".partial-{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def new_folder(path: Path) -> Path:
    """Make a folder, unless that would mix new files with old ones."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists and is not an empty folder: choose another, or remove it")
    path.mkdir(parents=True, exist_ok=True)
    return path


def worded_lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the words of each line that has any before a #."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            if words := line.partition("#")[0].split():
                yield number, words
