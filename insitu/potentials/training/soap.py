"""SOAP (Vyas et al., 2024): Adam along the principal axes of each layer's gradients.

Symmetry functions are nearly collinear, which stalls plain Adam. Turning to these axes gives most
of a second-order method's progress per step, at the cost of a few 30 x 20 matrix products.
"""

import numpy as np
from numpy.typing import NDArray

MOMENTUM = 0.95
MEMORY = 0.99
_STEPS_BETWEEN_TURNS = 40
_EPSILON = 1e-12


class Soap:
    """The optimiser of one array of layers, (members, rows, columns). Members do not interact."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        members, rows, columns = shape
        self._steps = 0
        self._mean, self._square = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        self._covariances = [
            np.zeros((members, size, size), np.float32) for size in (rows, columns)
        ]
        self._axes: list[NDArray] = []

    def direction(self, gradient: NDArray[np.float32]) -> NDArray[np.float32]:
        """Take in a gradient, and return the step for a learning rate of 1."""
        self._steps += 1
        turned = np.ascontiguousarray(gradient.mT)
        for covariance, product in zip(
            self._covariances, (gradient @ turned, turned @ gradient), strict=True
        ):
            covariance *= MEMORY
            covariance += product
        is_early = self._steps < _STEPS_BETWEEN_TURNS and self._steps.bit_count() == 1
        if is_early or self._steps % _STEPS_BETWEEN_TURNS == 0:
            self._turn()
        left, right = self._axes
        along = left.mT @ gradient @ right
        self._mean += (1 - MOMENTUM) * (along - self._mean)
        self._square += (1 - MEMORY) * (along * along - self._square)
        unbias = (1 - MEMORY**self._steps) ** 0.5 / (1 - MOMENTUM**self._steps)
        return left @ (self._mean * unbias / (np.sqrt(self._square) + _EPSILON)) @ right.mT

    def _turn(self) -> None:
        axes = [np.linalg.eigh(covariance)[1] for covariance in self._covariances]
        if self._axes:
            left, right = axes[0].mT @ self._axes[0], self._axes[1].mT @ axes[1]
            self._mean = left @ self._mean @ right
            self._square = np.square(left) @ self._square @ np.square(right)
        self._axes = axes
