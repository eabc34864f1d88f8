"""Cutting the data down to size: some frames of each state, blocks of large frames, and balls."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.frame import Frame
from insitu.structure.species import Species

MOST_SITES = 1_000_000  # of all states together, unless their last frames alone hold more
MOST_FRAMES = 256
_FRAMES_PER_STATE = 64
_BLOCK_SITES = 125_000
_MARGIN, _SEAM = 5.0, 0.5  # in spacings


class StateFrames(NamedTuple):
    """One trajectory. `facts`, such as its temperature and pressure, are only shown."""

    name: str
    frames: Sequence[Frame]
    species: Species | None = None
    facts: Mapping[str, float] = {}
    units: str | None = None  # of those and of the frames, by name


class Ball(NamedTuple):
    """The surroundings of a site deep in a phase.

    Attributes:
        offsets: from that site, the nearest first.
        is_own: whether each site is of that phase.
        is_image: whether each is that site itself, or a periodic image of it.
        spacing: the cube root of the volume per site.
    """

    offsets: NDArray[np.float64]
    types: NDArray
    is_own: NDArray[np.bool_]
    is_image: NDArray[np.bool_]
    spacing: float


def spaced_frames(frames: Sequence[Frame], states: int) -> Iterator[Frame]:
    """One state's share of the frames, evenly spaced and from the last one back."""
    last = frames[len(frames) - 1]
    share = min(MOST_SITES // max(len(last), 1), MOST_FRAMES) // states
    count = min(max(share, 1), _FRAMES_PER_STATE, len(frames))
    yield last
    for index in np.linspace(len(frames) - 1, 0, count)[1:]:
        yield frames[round(index)]


def blocks(frame: Frame) -> Iterator[tuple[Frame, NDArray[np.bool_]]]:
    """Yield frames of bounded size, each with the sites that it answers for.

    A block is made periodic, which is quicker than open, and the seam is hidden in its margin.
    """
    if len(frame) <= 2 * _BLOCK_SITES:
        yield frame, np.ones(len(frame), bool)
        return
    box = frame.box if frame.volume > 0 else np.eye(3)
    fractions = frame.positions @ np.linalg.inv(box)
    fractions[:, frame.periodic] %= 1
    low = np.where(frame.periodic, 0, fractions.min(axis=0))
    extents = np.where(frame.periodic, 1, np.ptp(fractions, axis=0) * (1 + 1e-9) + 1e-9)
    widths = 1 / np.linalg.norm(np.linalg.inv(box), axis=0)
    spacing = np.cbrt(abs(np.linalg.det(box)) * extents.prod() / len(frame))
    counts = np.ones(3, int)
    while counts.prod() * _BLOCK_SITES < len(frame):
        counts[np.argmax(extents * widths / counts)] += 1
    is_cut, half = counts > 1, extents / counts / 2
    reach = np.where(is_cut, half + _MARGIN * spacing / widths, np.inf)
    sides = np.where(is_cut, 2 * reach + _SEAM * spacing / widths, 1)
    home = ((fractions - low) / (2 * half)).astype(np.int16).clip(0, counts - 1)
    for index in np.ndindex(*counts):
        offsets = fractions - (low + half * (2 * np.array(index) + 1))
        offsets -= np.rint(offsets) * frame.periodic
        rows = np.flatnonzero((abs(offsets) < reach).all(axis=1))
        if (is_own := (home[rows] == index).all(axis=1)).any():
            positions, periodic = offsets[rows] @ box, frame.periodic | is_cut
            block = Frame(positions, box * sides[:, None], frame.types[rows], periodic=periodic)
            block.ids, block.type_names = frame.ids[rows], frame.type_names
            yield block, is_own


def ball_round(
    frame: Frame, centre: int, is_own: NDArray[np.bool_], spacing: float, radius: float
) -> Ball:
    """The sites and periodic images within `radius` spacings of a site."""
    offsets, shifts = frame.positions - frame.positions[centre], np.zeros((1, 3))
    if frame.periodic.any():
        inverse = np.linalg.pinv(frame.box)
        offsets -= (np.rint(offsets @ inverse) * frame.periodic) @ frame.box
        images = radius * spacing * np.linalg.norm(inverse, axis=0) * frame.periodic
        ranges = (range(-math.floor(n + 0.5), math.floor(n + 0.5) + 1) for n in images)
        shifts = np.array(list(product(*ranges))) @ frame.box
    offsets = (shifts[:, None] + offsets).reshape(-1, 3)
    distances = np.linalg.norm(offsets, axis=1)
    near = np.flatnonzero(distances < radius * spacing)
    near = near[np.argsort(distances[near])]
    rows = near % len(frame)
    types = np.array([frame.type_names.get(t, str(t)) for t in frame.types[rows].tolist()])
    return Ball(offsets[near], types, is_own[rows], rows == centre, spacing)
