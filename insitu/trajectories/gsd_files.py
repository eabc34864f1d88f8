"""GSD files of the HOOMD schema."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gsd.fl
import numpy as np
from numpy.typing import NDArray

from insitu.errors import InputError
from insitu.frame import Frame
from insitu.trajectories.cells import centred, hoomd_box, hoomd_vectors
from insitu.trajectories.gsd_index import find_cut
from insitu.trajectories.reader import Reader
from insitu.version import __version__

PHASE = "log/particles/phase"
PHASE_NAMES = "log/insitu/phases"
_IDS = "log/particles/Particle Identifier"  # the name that OVITO knows
_PERIODIC = "log/insitu/periodic"
_IMAGES = "particles/image"


class GsdReader(Reader):
    """Reads frames without the central particles of rigid bodies."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._readable = path
        self._complete: int | None = None
        if cut := find_cut(path):
            self._complete = cut.frame
            self.report_cut(cut.frame)
            # gsd refuses a file whose index points past its end.
            self._scratch = tempfile.TemporaryDirectory()
            self._readable = Path(shutil.copyfile(path, Path(self._scratch.name, path.name)))
            with self._readable.open("r+b") as copy:
                copy.truncate(cut.intended_size)

    def count(self) -> int:
        with open_gsd(self._readable, "r") as file:
            return int(self._complete or file.nframes)

    def frames(self, indices: range) -> Iterator[tuple[Frame, float]]:
        last = self.count() - 1
        with open_gsd(self._readable, "r") as file:
            # HOOMD-blue by default stores images in frame 0 only, and they then go out of date.
            tracks_images = last >= 0 and file.chunk_exists(last, _IMAGES)
            for index, share in self.existing(indices):
                with self.naming_frame(index):
                    frame = _frame(file, index, tracks_images)
                yield frame, share


def open_gsd(path: Path, mode: str) -> gsd.fl.GSDFile:
    """Open a file of the HOOMD schema."""
    creation: dict[str, Any] = {}
    if mode != "r":
        creation = {"application": f"insitu {__version__}", "schema_version": [1, 4]}
    try:
        return gsd.fl.open(str(path), mode, schema="hoomd", **creation)
    except RuntimeError as error:
        raise InputError(f"{path} cannot be opened as a HOOMD-blue GSD file: {error}") from error


def write_frame(file: gsd.fl.GSDFile, frame: Frame, log: Mapping[str, Any] = {}) -> None:
    """Append a frame, turned and wrapped into HOOMD-blue's box, and flush it."""
    upright = centred(frame)
    names, type_ids = _type_table(frame)
    chunks: dict[str, Any] = {
        "configuration/step": np.array([frame.step], np.uint64),
        "configuration/box": np.array(hoomd_box(upright.box), np.float32),
        "particles/N": np.array([len(frame)], np.uint32),
        "particles/types": _padded(names),
        "particles/typeid": type_ids.astype(np.uint32),
        "particles/position": upright.positions.astype(np.float32),
        _IDS: frame.ids.astype(np.int64),
        _PERIODIC: frame.periodic.astype(np.uint8),
        **log,
    }
    if frame.images is not None:
        chunks[_IMAGES] = np.asarray(upright.images, np.int32)
    for name, values in chunks.items():
        if len(values):
            file.write_chunk(name, values if isinstance(values, str) else values.copy(order="C"))
    file.end_frame()
    file.flush()


def stored_names(file: gsd.fl.GSDFile) -> tuple[str, ...]:
    """Return the phases of a label file, or none for another file."""
    if not file.chunk_exists(0, PHASE_NAMES):
        return ()
    return tuple(json.loads(file.read_chunk(0, PHASE_NAMES)))


def _frame(file: gsd.fl.GSDFile, index: int, tracks_images: bool) -> Frame:
    def chunk(name: str, default: Any, length: int | None = None) -> Any:
        """The schema leaves out what equals frame 0, or the default."""
        if file.chunk_exists(index, name):
            return file.read_chunk(index, name)
        if file.chunk_exists(0, name):
            first = file.read_chunk(0, name)
            if length is None or len(first) == length:
                return first
        return default

    if chunk("configuration/dimensions", [3])[0] != 3:
        raise ValueError("the box is 2D, and insitu analyses 3D systems")
    n = int(chunk("particles/N", [0])[0])
    box = hoomd_vectors(chunk("configuration/box", [1, 1, 1, 0, 0, 0]))
    names = chunk("particles/types", _padded(["A"]))
    has_images = tracks_images or file.chunk_exists(index, _IMAGES)
    frame = Frame(
        chunk("particles/position", np.zeros((n, 3)), n),
        box,
        chunk("particles/typeid", np.zeros(n), n).astype(np.int64),
        periodic=chunk(_PERIODIC, True),
        ids=chunk(_IDS, None, n),
        images=chunk(_IMAGES, np.zeros((n, 3), np.int32), n) if has_images else None,
        step=chunk("configuration/step", [0])[0],
        type_names={i: name.tobytes().rstrip(b"\0").decode() for i, name in enumerate(names)},
        origin=-box.sum(axis=0) / 2,
    )
    bodies = chunk("particles/body", None, n)
    return frame if bodies is None else frame.select(~_central(bodies.astype(np.int32)))


def _central(bodies: NDArray[np.int32]) -> NDArray[np.bool_]:
    """Mark the central particles whose constituents are in the frame.

    A central particle's body is its own tag, and its constituents have the same body. Free
    particles and floppy bodies have negative ones.
    """
    own = bodies == np.arange(len(bodies))
    constituents = (bodies >= 0) & ~own
    central = np.zeros(len(bodies), bool)
    parents = bodies[constituents]
    # In a file that was written through a filter, rows are not tags and match only by chance.
    if (parents < len(bodies)).all() and own[parents].all():
        central[parents] = True
    return central


def _type_table(frame: Frame) -> tuple[list[str], NDArray]:
    """Return names and type ids. Numbered types keep their numbers."""
    if frame.types.dtype.kind in "iu" and frame.types.min(initial=0) >= 0:
        numbers = range(int(frame.types.max(initial=0)) + 1)
        return [frame.type_names.get(number, str(number)) for number in numbers], frame.types
    names, type_ids = np.unique(frame.types.astype(str), return_inverse=True)
    return names.tolist(), type_ids


def _padded(names: list[str]) -> NDArray[np.int8]:
    encoded = [name.encode() for name in names]
    width = max(map(len, encoded), default=0) + 1
    return np.array(encoded, f"S{width}").view(np.int8).reshape(-1, width)
