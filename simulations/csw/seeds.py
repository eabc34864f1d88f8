"""Balls of crystal set into a liquid, whose sites are labelled by where they came from."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from states import DATA, records

from insitu import Frame, read
from insitu.names import BEAD_TYPES, TAIL
from insitu.systems.overlaps import periodic_tree

LIQUIDS = {"I": "LDL", "II": "HDL"}

_CLOSEST_APPROACH = {"I": 1.55, "II": 1.0}
_MOST_DENSITY_GAP = 0.1
_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T


def _doubled(state: dict, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Return the sites of a frame, repeated along each axis about the origin, and their box."""
    frames = read(DATA / f"{state['name']}.gsd")
    frame = frames[rng.integers(len(frames))]
    box = frame.box.diagonal()
    sites = (frame.positions[frame.types != BEAD_TYPES[TAIL]] + rng.random(3) * box) % box
    return ((_CORNERS[:, None] - 1) * box + sites).reshape(-1, 3), 2 * box


def seeded(crystal: str, sizes: NDArray, split: str) -> Iterator[tuple[Frame, int]]:
    """Yield frames whose first sites are a seed of each size, and that size."""
    rng = np.random.default_rng(0)
    states = [state for state in records(split) if "bragg_peak" in state]
    crystals = [state for state in states if state["label"] == crystal]
    density = np.mean([state["density"] for state in crystals])
    liquids = [
        state
        for state in states
        if state["label"] == LIQUIDS[crystal]
        and abs(state["density"] / density - 1) < _MOST_DENSITY_GAP
    ]
    for size in sizes:
        solid, _ = _doubled(crystals[rng.integers(len(crystals))], rng)
        liquid, box = _doubled(liquids[rng.integers(len(liquids))], rng)
        nearest = np.argsort(np.linalg.norm(solid, axis=1))[:size]
        seed = Rotation.random(random_state=rng).apply(solid[nearest])
        is_outside = np.linalg.norm(liquid, axis=1) > np.linalg.norm(seed[-1])
        is_clear = periodic_tree(seed, box).query(liquid)[0] > _CLOSEST_APPROACH[crystal]
        yield Frame(np.vstack([seed, liquid[is_outside & is_clear]]), box), size
