"""GSD files of the HOOMD schema."""

import json
from bisect import bisect_left
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gsd.fl
import gsd.pygsd
import numpy as np
from numpy.typing import NDArray

from insitu.errors import InputError
from insitu.foreign import from_hoomd
from insitu.frame import Frame
from insitu.trajectories.cells import centred, hoomd_box
from insitu.trajectories.reader import Reader
from insitu.version import __version__

PHASE = "log/particles/phase"
PHASE_NAMES = "log/insitu/phases"
_IDS = "log/particles/Particle Identifier"  # the name that OVITO knows
_PERIODIC = "log/insitu/periodic"
_ANONYMOUS = "log/insitu/anonymous"
_IMAGES = "particles/image"
_PER_PARTICLE = {_IDS, _IMAGES, "particles/position", "particles/typeid", "particles/body"}


class GsdReader(Reader):
    """Reads frames without the central particles of rigid bodies."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        plain = self.unpacked()
        try:
            self._file: Any = open_gsd(plain, "r")
            self.n_frames = self._file.nframes
        except InputError as refusal:
            # gsd's fast reader refuses a file whose index points past its end.
            try:
                self._file = gsd.pygsd.GSDFile(plain.open("rb"))
            except (OSError, RuntimeError):
                raise refusal from None
            self.n_frames = bisect_left(range(self._file.nframes), True, key=self._is_cut)
            if self.n_frames == self._file.nframes:
                raise
            self.report_cut(self.n_frames)

    def _is_cut(self, index: int) -> bool:
        try:
            for name in self._file.find_matching_chunk_names(""):
                if self._file.chunk_exists(index, name):
                    self._file.read_chunk(index, name)
        except OSError:
            return True
        return False

    def frame(self, index: int) -> Frame:
        file = self._file

        def chunk(name: str, default: Any) -> Any:
            """The schema leaves out what equals frame 0, or the default."""
            source = index if file.chunk_exists(index, name) else 0
            if not file.chunk_exists(source, name):
                return default
            values = file.read_chunk(source, name)
            if name == "particles/types":
                return [row.tobytes().rstrip(b"\0").decode() for row in values]
            is_stale = source != index and name in _PER_PARTICLE
            return default if is_stale and len(values) != chunk("particles/N", [0])[0] else values

        # HOOMD-blue by default stores images in frame 0 only, and they then go out of date.
        has_images = any(file.chunk_exists(each, _IMAGES) for each in (index, self.n_frames - 1))
        return Frame(
            **from_hoomd(chunk, has_images, chunk(_IDS, None)),
            periodic=chunk(_PERIODIC, True),
            identified=not file.chunk_exists(index, _ANONYMOUS),
        )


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
    if not frame.identified:
        chunks[_ANONYMOUS] = np.ones(1, np.uint8)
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
