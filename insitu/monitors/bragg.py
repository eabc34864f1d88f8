"""The highest Bragg peak, which tells a crystal from a liquid or a glass without any model."""

import numpy as np
from numpy.typing import NDArray
from scipy.fft import rfftn

from insitu.compute.ranks import ALONE, Ranks
from insitu.frame import Frame
from insitu.monitor import Reading
from insitu.monitors.sample import Sample

_CELLS_PER_SPACING = 6
_MOST_CELLS = 256


def bragg_peak(sites: Frame, ranks: Ranks = ALONE) -> float:
    """The highest S(k) / N at wavelengths below two spacings: near 1 for a perfect lattice."""
    return float(_amplitudes(sites, ranks)[1].max()) ** 2


def reflections(sites: Frame) -> tuple[NDArray[np.int64], NDArray]:
    """The Miller indices of the peaks above half of the highest, and their rough amplitudes."""
    orders, amplitudes = _amplitudes(sites, ALONE)
    rows = np.nonzero(amplitudes > amplitudes.max() / 2)
    indices = np.column_stack([order[row] for order, row in zip(orders, rows, strict=True)])
    is_first = np.sign(indices) @ [1, 2, 4] > 0  # of k and -k
    return indices[is_first].round().astype(np.int64), amplitudes[rows][is_first]


def _amplitudes(sites: Frame, ranks: Ranks) -> tuple[list[NDArray], NDArray]:
    """The Miller indices along each axis, and sqrt(S(k) / N) on their grid."""
    count = ranks.total(np.array([len(sites)]))[0]
    spacing, inverse = np.cbrt(sites.volume / count), np.linalg.inv(sites.box)
    shape = np.minimum(
        _CELLS_PER_SPACING * np.linalg.norm(sites.box, axis=1) / spacing, _MOST_CELLS
    )
    shape = 2 * np.ceil(shape / 2).astype(int)
    cells = np.ravel_multi_index(
        (sites.positions @ inverse * shape // 1).astype(int).T, shape, "wrap"
    )
    density = ranks.total(np.bincount(cells, minlength=shape.prod()).astype(np.float32))
    amplitudes = abs(rfftn(density.reshape(shape)))
    orders = [np.fft.fftfreq(n, 1 / n) for n in shape[:2]] + [np.arange(amplitudes.shape[2])]
    mesh = np.meshgrid(*orders, indexing="ij", sparse=True)
    waves = (sum(n * part for n, part in zip(mesh, row, strict=True)) for row in inverse)
    is_short = sum(component**2 for component in waves) > (2 * spacing) ** -2
    return orders, amplitudes * is_short / count


class BraggPeak:
    r"""Logs the sites' highest Bragg peak as the column "bragg".

    .. math:: \max_k \frac{S(k)}{N} = \max_k \frac{1}{N^2} \Big| \sum_j e^{i k \cdot r_j} \Big|^2

    The maximum is over the box's wave vectors with wavelengths below two spacings. It is near 1 for
    a perfect lattice, and near 0 for a liquid or a glass.

    Example:
        >>> insitu.attach(sim, model=None, monitors=[BraggPeak()])
    """

    columns = ("bragg",)

    def measure(self, frame: Sample, ranks: Ranks) -> Reading:
        return Reading({"bragg": bragg_peak(frame.sites.frame, ranks)})
