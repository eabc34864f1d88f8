"""Slow, plain versions of the kernels, from Qhull and SciPy's harmonics."""

import itertools
from functools import cache
from math import factorial, sqrt

import numpy as np
from scipy.spatial import Delaunay, Voronoi
from scipy.special import sph_harm_y


def qhull_bonds(frame, images=1, with_areas=False):
    """(pairs, vectors) or (pairs, vectors, areas), from a tessellation of explicit images."""
    n = len(frame)
    positions = frame.positions
    if frame.periodic.any():
        turns = np.floor(positions @ np.linalg.inv(frame.box)) * frame.periodic
        positions = positions - turns @ frame.box
    ranges = [range(-images, images + 1) if p else [0] for p in frame.periodic]
    shifts = sorted(itertools.product(*ranges), key=any)
    points = np.concatenate([positions + np.array(shift) @ frame.box for shift in shifts])
    owner = np.tile(np.arange(n), len(shifts))
    if frame.periodic.all() and images == 1 and n > 400:
        # Distant images cannot matter in a dense frame, and Qhull is slow.
        fractions = points @ np.linalg.inv(frame.box)
        margin = (
            4 * (frame.volume / n) ** (1 / 3) * np.linalg.norm(np.linalg.inv(frame.box), axis=0)
        )
        keep = (abs(fractions - 0.5) < 0.5 + margin).all(axis=1)
        points, owner = points[keep], owner[keep]
    if not frame.periodic.any():  # SciPy's diagram leaves out some unbounded faces
        starts, others = Delaunay(points).vertex_neighbor_vertices
        pairs = np.column_stack([np.repeat(owner, np.diff(starts)), others])
        return pairs, points[pairs[:, 1]] - points[pairs[:, 0]]
    return _ridges(points, owner, n, with_areas)


def _ridges(points, owner, n, with_areas):
    diagram = Voronoi(points)
    ridges = np.concatenate([diagram.ridge_points, diagram.ridge_points[:, ::-1]])
    wanted = np.flatnonzero(ridges[:, 0] < n)
    i, j = ridges[wanted].T
    found = np.column_stack([i, owner[j]]), points[j] - points[i]
    if not with_areas:
        return found
    corners = (
        diagram.vertices[diagram.ridge_vertices[k % len(diagram.ridge_points)]] for k in wanted
    )
    areas = [
        np.linalg.norm(np.cross(c[1:-1] - c[0], c[2:] - c[0]), axis=1).sum() / 2 for c in corners
    ]
    return *found, np.array(areas)


@cache
def wigner(n):
    """The array of (n n n; m1 m2 -m1-m2), from the Clebsch-Gordan sum."""
    f = factorial
    table = np.zeros((2 * n + 1, 2 * n + 1))
    for m1, m2 in itertools.product(range(-n, n + 1), repeat=2):
        m = m1 + m2
        if abs(m) <= n:
            parts = ((k, n - k, n - m1 - k, n + m2 - k, m1 + k, k - m2) for k in range(n + 1))
            total = sum(
                (-1) ** p[0] / np.prod([float(f(x)) for x in p]) for p in parts if min(p) >= 0
            )
            root = f(n) ** 3 * f(n + m) * f(n - m) * f(n - m1) * f(n + m1) * f(n - m2) * f(n + m2)
            table[m1 + n, m2 + n] = (-1) ** abs(m) * sqrt(root / f(3 * n + 1)) * total
    return table


def sum_by(index, values, n):
    total = np.zeros((n, *values.shape[1:]), values.dtype)
    np.add.at(total, index, values)
    return total


def average(values, pairs):
    i, j = pairs.T
    count = 1 + np.bincount(i, minlength=len(values))
    return (values + sum_by(i, values[j], len(values))) / count[:, None]


def descriptors(kinds, pairs, vectors, weights=None):
    """The paper's 135 columns. `kinds` is 0 for W and 1 for A."""
    n = len(kinds)
    weights = np.ones(len(pairs)) if weights is None else weights
    polar = np.arccos(np.clip(vectors[:, 2] / np.linalg.norm(vectors, axis=1), -1, 1))
    azimuth = np.arctan2(vectors[:, 1], vectors[:, 0])
    q, w = np.zeros((n, 3, 3, 10)), np.zeros((n, 3, 3, 5))
    masks = [np.ones(len(pairs), bool), *((kinds[pairs] == kind).all(axis=1) for kind in (0, 1))]
    for degree in range(3, 13):
        m = np.arange(-degree, degree + 1)
        harmonics = sph_harm_y(degree, m, polar[:, None], azimuth[:, None]) * weights[:, None]
        third = np.clip(degree - m[:, None] - m, 0, 2 * degree)
        for channel, mask in enumerate(masks):
            i = pairs[mask, 0]
            qlm = (
                sum_by(i, harmonics[mask], n)
                / np.maximum(sum_by(i, weights[mask], n), 1e-300)[:, None]
            )
            for level in range(3):
                square = (abs(qlm) ** 2).sum(axis=1)
                q[:, channel, level, degree - 3] = np.sqrt(4 * np.pi / (2 * degree + 1) * square)
                if degree % 2 == 0:
                    triple = np.einsum("ab,na,nb,nab->n", wigner(degree), qlm, qlm, qlm[:, third])
                    w[:, channel, level, degree // 2 - 2] = (
                        triple.real / np.maximum(square, 1e-100) ** 1.5
                    )
                qlm = average(qlm, pairs[mask])
    return np.hstack([q.reshape(n, -1), w.reshape(n, -1)])
