"""How well a classifier does on simulated states and on foreign structures."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from foreign import foreign_frames
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from states import Simulated, bare

import insitu
from insitu import Classifier, Frame


def bulk_accuracy(classifier: Classifier, states: Iterable[Simulated]) -> pd.DataFrame:
    """Per cent right by material and state. Unknown is wrong."""
    rows = [
        (
            f"{state.material} {state.structure}",
            f"{state.homologous:.2f}" if state.kind in ("crystal", "melt") else "strained",
            100 * np.mean(_is_right(classifier, frame)),
        )
        for state in states
        if state.kind != "nucleus"
        for frame in state.frames
    ]
    table = pd.DataFrame(rows, columns=["material", "T/Tm", "right"])
    return table.pivot_table("right", "material", "T/Tm")


def seed_sizes(classifier: Classifier, states: Iterable[Simulated]) -> pd.DataFrame:
    """For each frame of a seed, the two largest crystal clusters."""
    rows = [
        (state.material, state.structure, state.seed_size, *largest_clusters(classifier, frame))
        for state in states
        if state.kind == "nucleus"
        for frame in state.frames
    ]
    table = pd.DataFrame(rows, columns=["material", "structure", "size", "largest", "second"])
    return table.assign(ratio=table["largest"] / table["size"])


def largest_clusters(classifier: Classifier, frame: Frame) -> tuple[int, int]:
    """The sizes of the two largest groups of crystal sites that share Voronoi faces."""
    is_crystal = np.isin(classifier.classify(bare(frame)).labels, classifier.crystals)
    pairs = insitu.voronoi(bare(frame)).pairs
    pairs = pairs[is_crystal[pairs].all(axis=1)]
    bonds = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(frame),) * 2)
    sizes = np.sort(np.bincount(connected_components(bonds)[1][is_crystal], minlength=2))
    return int(sizes[-1]), int(sizes[-2])


def unknown_shares(classifier: Classifier, split: str) -> pd.DataFrame:
    """Per cent unknown by foreign structure and noise."""
    rows = [
        (name, noise, 100 * classifier.classify(frame).populations["unknown"])
        for name, noise, frame in foreign_frames(split)
    ]
    table = pd.DataFrame(rows, columns=["structure", "noise", "unknown"])
    return table.pivot_table("unknown", "structure", "noise", sort=False)


def _is_right(classifier: Classifier, frame: Frame) -> np.ndarray:
    expected = frame.types
    if classifier.name == "order":
        expected = np.where(expected == "liquid", "liquid", "solid")
    return classifier.classify(bare(frame)).labels == expected
