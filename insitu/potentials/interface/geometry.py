"""Where a point is, seen from a solid that may drift and whose cell may breathe."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.errors import InputError
from insitu.frame import Frame
from insitu.potentials.pairs import nearest_image

_LAYER_THICKNESS = 0.8  # Å
BELOW_SURFACE = 1.0  # Å: heights begin so far under the outermost layer
_ROUNDNESS = 0.35  # a tube's atoms differ in radius by less than this share


class Placement(NamedTuple):
    """Points in the solid's own coordinates."""

    depth: NDArray[np.float64]  # the height above the slab, or the radius in the tube
    normal: NDArray[np.float64]  # away from the solid
    lateral: NDArray[np.float64]  # (points, 2), as fractions of the map


def _in_one_piece(frame: Frame, rows: NDArray) -> NDArray[np.float64]:
    """Fractional coordinates, with the cell cut at the widest gap along each periodic vector."""
    fractions = frame.positions[rows] @ np.linalg.inv(frame.box)
    for axis in np.flatnonzero(frame.periodic):
        ordered = np.sort(fractions[:, axis] % 1)
        start = ordered[np.diff(ordered, prepend=ordered[-1] - 1).argmax()] - 1e-9
        fractions[:, axis] -= np.floor(fractions[:, axis] - start)
    return fractions


class SlabGeometry:
    """Heights count from the outermost layer of surface atoms, on the side that `sign` gives."""

    coordinate = "height"
    parallel_dimensions = 2
    start = -BELOW_SURFACE

    def __init__(self, frame: Frame, solid: NDArray[np.intp], axis: int, sign: int) -> None:
        self._axis, self._sign, self._others = axis, sign, [(axis + 1) % 3, (axis + 2) % 3]
        if not frame.periodic[self._others].all():
            raise InputError("a slab must be periodic along its surface: is the axis right?")
        heights = sign * _in_one_piece(frame, solid)[:, axis] * frame.widths[self._axis]
        self._anchors = solid[heights > heights.max() - _LAYER_THICKNESS]
        self._first = frame.positions[self._anchors] @ np.linalg.inv(frame.box)
        self._origin = self._first[0].copy()
        offsets = self._first[:, axis] - self._origin[axis]
        self._origin[axis] += np.mean(offsets - np.rint(offsets) * frame.periodic[axis])
        self.map_vectors = _flattened(frame.box[self._others])

    def place(self, frame: Frame, points: NDArray) -> Placement:
        inverse, axis, spacing = np.linalg.inv(frame.box), self._axis, frame.widths[self._axis]
        moves = frame.positions[self._anchors] @ inverse - self._first
        moves -= np.rint(moves - moves[0]) * frame.periodic
        fractions = points @ inverse - self._origin - moves.mean(axis=0)
        height = self._sign * fractions[:, axis] * spacing
        if frame.periodic[axis]:
            height = (height - self.start) % spacing + self.start
        normal = np.tile(self._sign * inverse[:, axis] * spacing, (len(points), 1))
        return Placement(height, normal, fractions[:, self._others] % 1)

    def measure(self, frame: Frame) -> float:
        """The area, which `volumes` is per unit of."""
        return frame.volume / frame.widths[self._axis]

    def volumes(self, edges: NDArray) -> NDArray[np.float64]:
        return np.diff(edges)

    def split(self, moves: NDArray, then: Placement, now: Placement) -> tuple[NDArray, NDArray]:
        """Squared moves along the surface and across it."""
        across = np.square((moves * then.normal).sum(axis=1))
        return np.square(moves).sum(axis=1) - across, across


class TubeGeometry:
    """Radii count from the axis of the wall's atoms, which lies along a cell vector."""

    coordinate = "radius"
    parallel_dimensions = 1
    start = 0.0

    def __init__(self, frame: Frame, solid: NDArray[np.intp], axis: int, sign: int) -> None:
        if not frame.periodic[axis]:
            raise InputError("a tube must be periodic along its axis: is the axis right?")
        self._axis, self._wall = axis, solid
        self._along = frame.box[axis] / np.linalg.norm(frame.box[axis])
        self._across = np.linalg.svd(self._along[None])[2][1:]
        self._first = frame.positions[solid] @ np.linalg.inv(frame.box)
        # A tube may nearly touch its images, so its axis is sought where no wall atom is near.
        trials = np.stack(np.meshgrid(*[np.linspace(0, 1, 16, endpoint=False)] * 2), -1)
        others = frame.box[[(axis + 1) % 3, (axis + 2) % 3]]
        centres = [frame.positions[solid].mean(axis=0), *(trials.reshape(-1, 2) @ others)]
        centres = [
            c + nearest_image(frame.positions[solid] - c, frame).mean(axis=0) for c in centres
        ]
        radii = [np.abs(self._plane(frame, frame.positions[solid], c)) for c in centres]
        best = int(np.argmin([own.std() for own in radii]))
        self.radius = float(radii[best].mean())
        if radii[best].std() > _ROUNDNESS * self.radius:
            raise InputError("the surface atoms form no tube along that axis")
        self._centre = centres[best] @ np.linalg.inv(frame.box)
        self._first_plane = self._plane(frame, frame.positions[solid], centres[best])
        self.map_vectors = np.diag([2 * np.pi * self.radius, self.measure(frame)])

    def _plane(self, frame: Frame, points: NDArray, centre: NDArray) -> NDArray[np.complex128]:
        return nearest_image(points - centre, frame) @ self._across.T @ np.array([1, 1j])

    def place(self, frame: Frame, points: NDArray) -> Placement:
        wall = frame.positions[self._wall]
        moves = wall @ np.linalg.inv(frame.box) - self._first
        # A tube can spin, so the first atom's move tells the others' only along the axis.
        slide = moves[:, self._axis] - np.rint(moves[:, self._axis] - moves[0, self._axis])
        centre = self._centre @ frame.box
        centre = centre + nearest_image(wall - centre, frame).mean(axis=0)
        self._centre = centre @ np.linalg.inv(frame.box)
        spin = np.angle(np.vdot(self._first_plane, self._plane(frame, wall, centre)))
        plane = self._plane(frame, points, centre)
        outward = np.column_stack([np.cos(np.angle(plane)), np.sin(np.angle(plane))]) @ self._across
        normal = outward * np.where(np.abs(plane) < self.radius, -1, 1)[:, None]
        axial = (points @ np.linalg.inv(frame.box))[:, self._axis] - slide.mean()
        lateral = np.column_stack([(np.angle(plane) - spin) / (2 * np.pi), axial])
        return Placement(np.abs(plane), normal, lateral % 1)

    def measure(self, frame: Frame) -> float:
        """The length, which `volumes` is per unit of."""
        return float(np.linalg.norm(frame.box[self._axis]))

    def volumes(self, edges: NDArray) -> NDArray[np.float64]:
        return np.pi * np.diff(edges**2)

    def split(self, moves: NDArray, then: Placement, now: Placement) -> tuple[NDArray, NDArray]:
        """Squared moves along the axis, and squared changes of radius."""
        return np.square(moves @ self._along), np.square(now.depth - then.depth)


def _flattened(vectors: NDArray) -> NDArray[np.float64]:
    return np.linalg.cholesky(vectors @ vectors.T)
