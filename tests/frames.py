"""Frames that several test files use."""

import itertools
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from insitu import Frame

SPECIES = {"W": [1], "A": [2]}
PHASES = ["I", "II", "III", "LDL", "HDL"]

_FCC = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2
_HEXAGONAL = [[1, 0, 0], [-0.5, 3**0.5 / 2, 0], [0, 0, (8 / 3) ** 0.5]]
LATTICES = {  # cell, fractional basis, Voronoi neighbours
    "sc": (np.eye(3), [[0, 0, 0]], 6),
    "bcc": (np.eye(3), [[0, 0, 0], [0.5, 0.5, 0.5]], 14),
    "fcc": (np.eye(3), _FCC, 12),
    "hcp": (_HEXAGONAL, [[1 / 3, 2 / 3, 0.25], [2 / 3, 1 / 3, 0.75]], 12),
    "diamond": (np.eye(3), [*_FCC, *(_FCC + 0.25)], 16),
    "primitive bcc": (0.5 - np.eye(3), [[0, 0, 0]], 14),
    "primitive fcc": (_FCC[1:], [[0, 0, 0]], 12),
}


def lattice(name, cells, noise=0.0, seed=0, scale=1.0):
    cell, basis, _ = LATTICES[name]
    cells = np.broadcast_to(cells, 3)
    corners = np.array(list(itertools.product(*map(range, cells))))
    positions = (corners[:, None] + np.array(basis)).reshape(-1, 3) @ np.array(cell, float)
    positions += noise * np.random.default_rng(seed).normal(size=positions.shape)
    return Frame(positions * scale, cells[:, None] * np.array(cell) * scale)


def rotated(frame, seed):
    turn = Rotation.random(random_state=seed).as_matrix()
    return Frame(frame.positions @ turn, frame.box @ turn, frame.types, periodic=frame.periodic)


def thermal(name):
    """A simulated CSW frame that was not used in training, such as "HDL_pure"."""
    with np.load(Path(__file__).parent / "data" / "csw_frames.npz") as data:
        return Frame(*(data[f"{name}/{key}"] for key in ("positions", "box", "types")))


def thermal_names():
    with np.load(Path(__file__).parent / "data" / "csw_frames.npz") as data:
        return sorted({key.split("/")[0] for key in data})


def tiled(frame, copies):
    copies = np.broadcast_to(copies, 3)
    shifts = np.array(list(itertools.product(*map(range, copies)))) @ frame.box
    positions = (shifts[:, None] + frame.positions).reshape(-1, 3)
    return Frame(positions, copies[:, None] * frame.box, np.tile(frame.types, len(shifts)))


def droplet(frame, radius, vacuum=3.0, periodic=True):
    """A ball cut from a frame, across the corner of a larger box."""
    offsets = frame.positions - frame.positions.mean(axis=0)
    keep = np.linalg.norm(offsets, axis=1) < radius
    return Frame(offsets[keep], [2 * radius * vacuum] * 3, frame.types[keep], periodic=periodic)


def gas(n, seed, box=(10, 10, 10), **keywords):
    rng = np.random.default_rng(seed)
    cell = Frame(np.empty((0, 3)), box).box
    return Frame(rng.random((n, 3)) @ cell, cell, rng.integers(1, 3, n), **keywords)
