"""Fitting the regions of descriptor space that count as familiar."""

import warnings

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans2

from insitu.phases.model import Regions
from insitu.phases.training.plan import NoveltySettings
from insitu.structure.descriptors import Describer

_FEWEST_SITES_PER_REGION = 200
_MOST_SITES_PER_PHASE = 50_000


def novelty_columns(describer: Describer) -> NDArray[np.int64]:
    """The most averaged descriptors over all bonds: thermal noise hides the least in them."""
    level = f" level {describer.settings.averages}"
    return np.flatnonzero([name.endswith(level) for name in describer.names])


def fit_regions(
    inputs: NDArray,
    labels: NDArray,
    held_out: NDArray,
    columns: NDArray,
    settings: NoveltySettings,
    random: np.random.Generator,
) -> Regions:
    """Cover each label's standardised inputs with ellipsoids, sized to hold the held-out sites."""
    centres, whitening, floor = [], [], settings.least_spread**2 * np.eye(len(columns))
    for label in np.unique(labels):
        rows = random.permutation(np.flatnonzero(labels == label))[:_MOST_SITES_PER_PHASE]
        for points in _groups(inputs[rows][:, columns].astype(float), settings.regions, random):
            covariance = np.cov(points.T, bias=True) + floor
            centres.append(points.mean(axis=0))
            whitening.append(np.linalg.inv(np.linalg.cholesky(covariance)).T)
    unit = Regions(columns, np.array(centres), np.array(whitening))
    radius = settings.margin * np.quantile(distances(unit, held_out), 1 - settings.false_rate)
    return Regions(columns, unit.centres, unit.whitening / max(radius, 1.0))


def _groups(points: NDArray, most: int, random: np.random.Generator) -> list[NDArray]:
    count = min(most, len(np.unique(points, axis=0)) // _FEWEST_SITES_PER_REGION)
    if count < 2:
        return [points]
    with warnings.catch_warnings(action="ignore"):  # an empty cluster is dropped below
        _, group = kmeans2(points, count, iter=20, minit="++", seed=random)
    return [points[group == number] for number in np.unique(group)]


def distances(regions: Regions, inputs: NDArray) -> NDArray:
    """How far each site is from the nearest region's centre, in units of that region's size."""
    points, nearest = inputs[:, regions.columns], np.full(len(inputs), np.inf)
    for centre, matrix in zip(regions.centres, regions.whitening, strict=True):
        nearest = np.minimum(nearest, np.linalg.norm((points - centre) @ matrix, axis=1))
    return nearest
