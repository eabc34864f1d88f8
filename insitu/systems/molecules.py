"""`Molecules`: which particles of a frame make up rigid bodies, and how those lie."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from insitu.errors import InputError
from insitu.frame import Frame, unwrapped

Vectors = NDArray[np.float64]

_MISFIT = 0.05  # of a molecule's size
_STRAIGHT = 1e-3  # likewise: a molecule that is thinner than this is linear


@dataclass(frozen=True, eq=False)
class Molecules:
    """Point particles, and rigid bodies of one shape.

    Attributes:
        types: of each particle, from 1.
        numbers: the molecule of each particle, from 0.
        shape: a body's particles about its centre of mass, along its principal axes.
        weights: their masses.
    """

    types: NDArray[np.integer]
    numbers: NDArray[np.integer]
    shape: Vectors
    weights: NDArray[np.float64]

    @classmethod
    def of(
        cls,
        frame: Frame,
        types: NDArray[np.integer],
        numbers: NDArray[np.integer],
        masses: Sequence[float],
        shape: Vectors | None = None,
    ) -> Self:
        """Take the shape from the first body, unless it is given. All must have it."""
        found = cls(types, numbers, np.empty((0, 3)), np.empty(0))
        if not found.is_body.any():
            return found
        members = found.members
        weights = np.asarray(masses)[types[members[0]] - 1]
        whole = found._whole(frame)[members]
        found = replace(found, shape=_principal(whole[0] if shape is None else shape, weights))
        found = replace(found, weights=weights)
        misfit = abs(found.straightened(frame)[members] - whole).max()
        if misfit > _MISFIT * found.size or (types[members] != types[members[0]]).any():
            raise InputError(
                "the rigid molecules differ in their shapes or types: each must list its "
                "particles together, and in the same order"
            )
        return found

    def arrays(self) -> dict[str, NDArray]:
        """The constructor's arguments."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __len__(self) -> int:
        return len(self.is_body)

    @cached_property
    def is_body(self) -> NDArray[np.bool_]:
        """For each molecule, whether it has more than one particle."""
        return np.bincount(self.numbers) > 1

    @cached_property
    def members(self) -> NDArray[np.intp]:
        """The rows of each body's particles."""
        rows = np.argsort(self.numbers, kind="stable")
        rows = rows[self.is_body[self.numbers[rows]]]
        return rows.reshape(self.is_body.sum(), -1 if len(rows) else 0)

    @cached_property
    def first(self) -> NDArray[np.intp]:
        """The row of each molecule's first particle."""
        return np.unique(self.numbers, return_index=True)[1]

    @property
    def size(self) -> float:
        """Twice the distance of a body's outermost particle from its centre."""
        return 2 * float(np.linalg.norm(self.shape, axis=1).max(initial=0))

    @property
    def inertia(self) -> Vectors:
        """A body's principal moments. The first is exactly 0 for a linear one."""
        squares = self.weights @ self.shape**2
        return squares[[1, 0, 0]] + squares[[2, 2, 1]]

    def poses(self, frame: Frame) -> tuple[Vectors, Vectors]:
        """Each molecule's centre of mass, unwrapped, and the rotation of `shape` to each body."""
        whole = self._whole(frame)
        centres, bodies = whole[self.first], whole[self.members]
        if not len(bodies):
            return centres, np.empty((0, 3, 3))
        centres[self.is_body] = np.average(bodies, axis=1, weights=self.weights)
        arms = bodies - centres[self.is_body, None]
        left, _, right = np.linalg.svd(arms.transpose(0, 2, 1) @ self.shape)  # Kabsch's fit
        left[:, :, 2] *= np.linalg.det(left @ right)[:, None]
        return centres, left @ right

    def placed(self, centres: Vectors, rotations: Vectors) -> Vectors:
        """The positions of the particles, from `poses`."""
        positions = centres[self.numbers]
        positions[self.members] += self.shape @ rotations.transpose(0, 2, 1)
        return positions

    def straightened(self, frame: Frame) -> Vectors:
        """Unwrapped positions at which each body is whole, and has exactly its shape."""
        return self.placed(*self.poses(frame))

    def stretched(self, frame: Frame, factors: float | Sequence[float] | NDArray) -> Frame:
        """Stretch a frame along x, y and z. Molecules move, and stay whole and as they are."""
        (centres, rotations), factors = self.poses(frame), np.asarray(factors)
        return Frame(
            self.placed(centres * factors, rotations),
            frame.box * factors,
            frame.types,
            type_names=frame.type_names,
            origin=frame.origin * factors,
        )

    def _whole(self, frame: Frame) -> Vectors:
        """Files often wrap each particle by itself, so the nearest image is taken."""
        positions = unwrapped(frame)
        bodies = positions[self.members]
        crossings = np.rint((bodies - bodies[:, :1]) @ np.linalg.inv(frame.box))
        positions[self.members] = bodies - crossings @ frame.box
        return positions


def _principal(positions: Vectors, weights: NDArray[np.float64]) -> Vectors:
    """Turn a body so that its longest axis is x, with its first particle on the negative side."""
    arms = positions - np.average(positions, axis=0, weights=weights)
    axes = np.linalg.eigh(-(weights * arms.T) @ arms)[1]
    axes[:, 0] *= -1 if arms[0] @ axes[:, 0] > 0 else 1
    axes[:, 2] *= np.linalg.det(axes)
    shape = arms @ axes
    return shape * (np.ptp(shape, axis=0) > _STRAIGHT * np.ptp(shape[:, 0]))
