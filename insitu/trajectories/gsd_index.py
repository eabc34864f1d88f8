"""Finding the frame at which a GSD file was cut, which the gsd package does not tell."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

_MAGIC = 0x65DF65DF65DF65DF
_HEADER = np.dtype([("magic", "<u8"), ("index_location", "<u8"), ("index_entries", "<u8")])
_ENTRY = np.dtype(
    [
        ("frame", "<u8"),
        ("rows", "<i8"),
        ("location", "<i8"),
        ("columns", "<u4"),
        ("name", "<u2"),
        ("type", "u1"),
        ("flags", "u1"),
    ]
)
_BYTES_BY_TYPE = np.array([0, 1, 2, 4, 8, 1, 2, 4, 8, 4, 8, 1])


@dataclass(frozen=True)
class Cut:
    """The first frame that is not all there, and the size that the file should have."""

    frame: int
    intended_size: int


def find_cut(path: Path) -> Cut | None:
    """Compare the file's index with its size. Other faults are left for gsd to report."""
    size = path.stat().st_size
    header = np.fromfile(path, _HEADER, count=1)
    if not len(header) or header["magic"][0] != _MAGIC:
        return None
    _, location, n_entries = header[0].tolist()
    if location + n_entries * _ENTRY.itemsize > size:
        return None
    entries = np.fromfile(path, _ENTRY, count=n_entries, offset=location)
    entries = entries[entries["location"] > 0]
    sizes = entries["rows"] * entries["columns"] * _BYTES_BY_TYPE.take(entries["type"], mode="clip")
    ends = entries["location"] + sizes
    if not (ends > size).any():
        return None
    return Cut(int(entries["frame"][ends > size].min()), int(ends.max()))
