"""XTC, TRR and DCD, through MDAnalysis. Lengths are in Å."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu.errors import require
from insitu.frame import Frame
from insitu.trajectories.reader import Reader
from insitu.trajectories.topology import Topology

_ANGSTROM_PER_NM = 10.0
_STEP_RANGE = 2**32  # these formats store 32 bits


class XdrReader(Reader):
    """Reads XTC or TRR. MDAnalysis' own readers would leave index files beside the trajectory."""

    def __init__(self, path: Path, topology: Topology, format: str) -> None:
        super().__init__(path)
        self._topology = topology
        self._kind = format.upper()
        self._starts = self._complete_frames()

    def count(self) -> int:
        return len(self._starts)

    def frames(self, indices: range) -> Iterator[tuple[Frame, float]]:
        with self._open() as file:
            file.set_offsets(self._starts)
            for index, share in self.existing(indices):
                with self.naming_frame(index):
                    file.seek(index)
                    if (record := next(file, None)) is None:
                        raise ValueError("the frame cannot be decoded")
                    if not getattr(record, "hasx", True):  # a TRR frame of velocities or forces
                        continue
                    positions, box = (
                        each.astype(np.float64) * _ANGSTROM_PER_NM
                        for each in (record.x, record.box)
                    )
                    frame = _frame(self._topology, positions, box, record.step % _STEP_RANGE)
                yield frame, share

    def _open(self) -> Any:
        library = require("MDAnalysis.lib.formats.libmdaxdr", extra="files")
        return getattr(library, f"{self._kind}File")(str(self.path))

    def _complete_frames(self) -> NDArray[np.int64]:
        with self.naming_frame(0):
            file = self._open()
        with file:
            with self.naming_frame(0):
                starts = np.array(file.offsets)
            last = len(starts) - 1
            file.seek(last)
            try:
                file.read()
            except (OSError, StopIteration):
                self.report_cut(last)
                return starts[:last]
            if file._bytes_tell() < self.path.stat().st_size:
                self.report_cut(last + 1)
        return starts


class DcdReader(Reader):
    """Reads DCD."""

    def __init__(self, path: Path, topology: Topology) -> None:
        super().__init__(path)
        self._topology = topology
        library = require("MDAnalysis.lib.formats.libdcd", extra="files")
        with self.naming_frame(0), library.DCDFile(str(path)) as file:
            self._first_step, self._stride = file.header["istart"], file.header["nsavc"]
            later = path.stat().st_size - file._header_size - file._firstframesize
            self._count, rest = divmod(later + file._framesize, file._framesize)
        if rest or self._count < 1:
            self.report_cut(max(self._count, 0))

    def count(self) -> int:
        return self._count

    def frames(self, indices: range) -> Iterator[tuple[Frame, float]]:
        reader = require("MDAnalysis.coordinates.DCD", extra="files").DCDReader
        with self.naming_frame(0):
            file = reader(str(self.path), dt=1.0)
        with file:
            for index, share in self.existing(indices):
                with self.naming_frame(index):
                    record = file[index]
                    step = self._first_step % _STEP_RANGE + index * self._stride
                    box = record.triclinic_dimensions
                    frame = _frame(self._topology, record.positions, box, step)
                yield frame, share


def _frame(topology: Topology, positions: NDArray, box: NDArray | None, step: int) -> Frame:
    if len(positions) != len(topology.types):
        raise ValueError(
            f"it has {len(positions)} atoms, but {topology.path} has {len(topology.types)}"
        )
    if box is None or not box.any():
        raise ValueError("it has no cell")
    return Frame(positions, box, topology.types.copy(), ids=topology.ids.copy(), step=step)
