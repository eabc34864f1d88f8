"""`Frame`: what every engine and every file becomes."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from insitu.errors import FrameError, require
from insitu.foreign import from_any


class Frame:
    """Particles in a cell at one step.

    Args:
        positions: (n, 3). They may lie outside the cell. A CuPy array stays on its GPU, and is
            copied from there only if `positions` is read.
        box: three lengths, or a 3x3 array with the cell vectors as rows.
        types: a number or a name for each particle. By default all are type 1.
        periodic: one flag, or one for each cell vector.
        ids: the engine's identifier of each particle. By default its row.
        identified: whether an id means the same particle in every frame. It does not in a LAMMPS
            dump without the `id` column, so no particle can be followed through such a file.
        images: (n, 3) cell vectors to add to `positions` to unwrap them.
        step: the time step.
        type_names: the names of numbered types, so that `species` can use either.
        origin: the cell's corner. It matters only where a frame is written to a file.

    Example:
        >>> frame = insitu.Frame([[0, 0, 0], [1, 1, 1]], box=[2, 2, 2], types=["Cs", "Cl"])
        >>> len(frame), round(frame.volume, 6)
        (2, 8.0)
    """

    _on_gpu: Any = None

    def __init__(
        self,
        positions: ArrayLike,
        box: ArrayLike,
        types: ArrayLike | None = None,
        *,
        periodic: bool | Sequence[bool] | NDArray[np.bool_] = True,
        ids: ArrayLike | None = None,
        identified: bool = True,
        images: ArrayLike | None = None,
        step: int = 0,
        type_names: Mapping[int, str] | None = None,
        origin: ArrayLike = (0.0, 0.0, 0.0),
    ) -> None:
        if hasattr(positions, "__cuda_array_interface__"):
            cupy = require("cupy", extra="gpu")
            self._on_gpu = cupy.ascontiguousarray(cupy.asarray(positions), np.float64)
        else:
            self.positions = np.ascontiguousarray(positions, dtype=np.float64)
        if self.held.ndim != 2 or self.held.shape[1] != 3:
            raise FrameError(
                f"positions must have shape (n, 3), not {self.held.shape}: "
                "insitu analyses 3D systems, not 2D ones"
            )
        n = len(self.held)
        self.box = _cell_vectors(box)
        self.types = np.ones(n, np.int32) if types is None else _shaped("types", types, (n,))
        self.ids = np.arange(n) if ids is None else _shaped("ids", ids, (n,))
        self.identified = identified
        self.images = None if images is None else _shaped("images", images, (n, 3))
        flags = np.full(3, periodic) if np.ndim(periodic) == 0 else periodic
        self.periodic: NDArray[np.bool_] = _shaped("periodic", flags, (3,)).astype(bool)
        self.origin = _shaped("origin", origin, (3,)).astype(np.float64)
        self.step = int(step)
        self.type_names = dict(type_names or {})

    @staticmethod
    def of(source: Any) -> "Frame":
        """Copy the particles of another library's object, or return a Frame as it is.

        Args:
            source: ASE atoms, an MDAnalysis group or universe, a GSD frame or a HOOMD-blue
                snapshot. The types are the chemical symbols, the atom names and the numbered
                types. The central particles of rigid bodies are left out.

        Example:
            >>> insitu.Frame.of(ase.build.bulk("Cu").repeat(3))
            <Frame of 27 particles at step 0>
        """
        return source if isinstance(source, Frame) else Frame(**from_any(source)).enclosed()

    @cached_property
    def positions(self) -> NDArray[np.float64]:
        """(n, 3), as a NumPy array."""
        positions, self._on_gpu = self._on_gpu.get(), None
        return positions

    @property
    def held(self) -> Any:
        """The positions where they are: on a GPU, until `positions` is first read."""
        return vars(self).get("positions", self._on_gpu)

    def __getstate__(self) -> dict[str, Any]:
        return {"positions": self.positions, **vars(self)}

    def __len__(self) -> int:
        return len(self.held)

    def __repr__(self) -> str:
        return f"<Frame of {len(self)} particles at step {self.step}>"

    @property
    def volume(self) -> float:
        """The volume of the cell."""
        return float(abs(np.linalg.det(self.box)))

    @property
    def widths(self) -> NDArray[np.float64]:
        """The distances between opposite faces of the cell."""
        return 1 / np.linalg.norm(np.linalg.inv(self.box), axis=0)

    def select(self, rows: NDArray[np.integer] | NDArray[np.bool_]) -> "Frame":
        """Return a copy that holds only the given particles."""
        try:
            positions = self.held[rows]
        except MemoryError:  # the GPU is full
            positions = self.positions[rows]
        return self._with_particles(positions, lambda name: getattr(self, name)[rows])

    def joined(self, *others: "Frame") -> "Frame":
        """Return a copy that also holds the particles of other frames, such as other ranks'."""
        parts = self, *others

        def column(name: str) -> NDArray:
            return np.concatenate([getattr(part, name) for part in parts])

        return self._with_particles(column("positions"), column)

    def enclosed(self) -> "Frame":
        """Give open directions that have no cell vector one that spans the particles, in place."""
        missing = ~self.box.any(axis=1) & ~self.periodic
        if missing.any() and len(self):
            normals = np.linalg.svd(self.box)[2][-missing.sum() :] if self.box.any() else np.eye(3)
            heights = (self.positions - self.origin) @ normals.T
            # A flat molecule still needs a cell with a volume.
            self.box[missing] = normals * np.maximum(np.ptp(heights, axis=0), 1.0)[:, None]
            self.origin = self.origin + heights.min(axis=0) @ normals
        return self

    def _with_particles(self, positions: Any, column: Callable[[str], NDArray]) -> "Frame":
        return Frame(
            positions,
            self.box,
            column("types"),
            periodic=self.periodic,
            ids=column("ids"),
            identified=self.identified,
            images=None if self.images is None else column("images"),
            step=self.step,
            type_names=self.type_names,
            origin=self.origin,
        )


def _cell_vectors(box: ArrayLike) -> NDArray[np.float64]:
    cell = np.array(box, dtype=np.float64, order="C")
    if cell.shape == (3,):
        return np.diag(cell)
    if cell.shape != (3, 3):
        raise FrameError(
            f"box must be 3 lengths or a 3x3 array with the cell vectors as rows, not shape "
            f"{cell.shape}" + (": 2D boxes cannot be analysed" if 2 in cell.shape else "")
        )
    return cell


def _shaped(name: str, values: ArrayLike, shape: tuple[int, ...]) -> NDArray:
    is_on_gpu = hasattr(values, "__cuda_array_interface__")
    array = require("cupy", extra="gpu").asnumpy(values) if is_on_gpu else np.asarray(values)
    if array.shape != shape:
        raise FrameError(f"{name} must have shape {shape}, not {array.shape}")
    return array


def unwrapped(frame: Frame) -> NDArray[np.float64]:
    """A new array of the positions, with the images added."""
    return frame.positions + (0 if frame.images is None else frame.images @ frame.box)
