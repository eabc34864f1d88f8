"""The files that insitu stores: written whole or not at all, and read as data or a clear error."""

import fcntl
import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from insitu.errors import InputError

MAX_HEADER_BYTES = 16 << 20


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yield a name to write to, which becomes `path` only if the writing ends well."""
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("rb") as file:
                os.fsync(file)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


def write_versioned_json(
    path: Path, version: int, values: dict[str, Any], indent: int | None = None
) -> None:
    """Write what `read_versioned_json` reads."""
    with writing(path) as partial:
        partial.write_text(json.dumps({"format": version, **values}, indent=indent))


def read_versioned_json(path: Path, newest: int) -> dict[str, Any]:
    """Read a JSON object whose "format" is from 1 to `newest`."""
    try:
        if path.stat().st_size > MAX_HEADER_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_HEADER_BYTES >> 20} MiB")
        values = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    version = values.get("format") if isinstance(values, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f"{path} is damaged: it has no format version")
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, which is newer than this insitu reads "
            f"(up to {newest}): upgrade insitu"
        )
    return values


def read_arrays(path: Path, most_bytes: int) -> dict[str, NDArray]:
    """Read an .npz file of finite numbers, refusing a large one before it is unpacked."""
    try:
        with zipfile.ZipFile(path) as archive:
            arrays, size = {}, 0
            for name in archive.namelist():
                with archive.open(name) as member:
                    npy.read_magic(member)
                    shape, _, dtype = npy.read_array_header_1_0(member)
                    size += math.prod(shape) * dtype.itemsize
                    if size > most_bytes:
                        raise ValueError(f"it exceeds the limit of {most_bytes >> 20} MiB")
                    member.seek(0)
                    array = arrays[name.removesuffix(".npy")] = npy.read_array(member)
                if dtype.kind not in "fiu" or not np.isfinite(array).all():
                    raise ValueError(f"{name} holds something other than finite numbers")
            return arrays
    except Exception as error:  # zipfile, zlib and NumPy raise a dozen kinds on damaged input
        raise InputError(f"cannot read {path}: {error}") from None


@contextmanager
def locked(path: Path, *, wait: bool = False, shared: bool = False) -> Iterator[bool]:
    """Yield whether this process now holds a lock file. A kill gives it up."""
    with path.open("r" if shared else "a") as file:
        is_ours, kind = True, fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        try:
            fcntl.flock(file, kind if wait else kind | fcntl.LOCK_NB)
        except OSError as error:  # where there are no locks, one process at a time is safe
            is_ours = not isinstance(error, BlockingIOError)
        yield is_ours
