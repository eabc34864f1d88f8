"""What is written beside a model: its card, confusion matrix and learning curves."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from insitu.errors import require
from insitu.names import UNKNOWN
from insitu.phases.model import Model
from insitu.phases.training.examples import Examples
from insitu.phases.training.plan import Recipe, Split

RECORD = ("confusion.csv", "confusion.png", "learning.csv", "learning.png")

_LIMITS = """\
A site whose averaged descriptors lie outside the training data is `unknown`. That catches other
structures, but a state close to a known phase takes that phase's name. Sites at an interface share
descriptors with both sides, so a boundary is blurred by a neighbour shell for each averaging."""


def table(head: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(_escaped(cell) for cell in line)} |" for line in lines)


def _escaped(value: object) -> str:
    return "".join(f"\\{char}" if char in "\\|<>`*[]" else char for char in str(value))


def text(
    model: Model, recipe: Recipe, examples: Examples, confusion: pd.DataFrame, split: str
) -> str:
    """The card, in Markdown."""
    header, counts = model.header, confusion.to_numpy()
    outputs = [*header.phases, UNKNOWN][: len(model.layers[-1][1])]
    data = []
    for name in get_args(Split):
        if states := sum(state.split == name for state in examples.states):
            data.append([name, states, *examples.counts(name)[: len(outputs)]])
    sizes = [len(model.mean), *(len(biases) for _, biases in model.layers)]
    settings = ", ".join(f"{key} = {value}" for key, value in header.descriptors)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    rows = [[name, *(f"{100 * x:.2f}" for x in shares[n])] for n, name in enumerate(header.phases)]
    caveat = " They also set the calibration and the threshold of `unknown`." * (split != "test")
    parts = [
        f"# {_escaped(header.name)}",
        recipe.notes.strip(),
        f"Species: {_escaped(', '.join(header.species))}. Network: {'-'.join(map(str, sizes))}. "
        f"Descriptors: {settings}.",
        "## Data",
        table(["Split", "Trajectories", *outputs], data),
        "## Held-out accuracy",
        f"{np.trace(counts) / counts.sum():.2%} of {counts.sum():,} {split} sites are right, "
        f"counting `unknown` as wrong.{caveat} Rows are the true phase, in per cent:",
        table(["", *confusion.columns], rows),
        "## Limits",
        _LIMITS,
    ]
    return "\n\n".join(part for part in parts if part) + "\n"


def write_record(folder: Path, confusion: pd.DataFrame, curves: pd.DataFrame) -> None:
    """Write the confusion matrix and the learning curves, each as a table and a plot."""
    confusion.to_csv(folder / "confusion.csv")
    curves.rename(lambda epoch: epoch + 1).to_csv(folder / "learning.csv", index_label="epoch")
    new_figure = require("matplotlib.figure", extra="train").Figure

    shares = confusion.div(confusion.sum(axis=1), axis=0).fillna(0)
    size = 2.5 + 0.55 * len(shares)
    axes = new_figure(figsize=(size + 0.6, size), layout="constrained").subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        if share:
            colour = "white" if share > 0.5 else "black"
            axes.text(column, row, f"{100 * share:.2f}", ha="center", va="center", c=colour, size=8)
    axes.set_xticks(
        range(shares.shape[1]), shares.columns, rotation=45, ha="right", parse_math=False
    )
    axes.set_yticks(range(len(shares)), shares.index, parse_math=False)
    axes.set(xlabel="label", ylabel="true phase", title="Held-out sites, %")
    axes.figure.savefig(folder / "confusion.png", dpi=150)

    losses, errors = new_figure(figsize=(8, 3.2), layout="constrained").subplots(1, 2)
    for prefix, name in (("", "training"), ("val_", "validation")):
        losses.semilogy(curves.index + 1, curves[f"{prefix}loss"], label=name)
        errors.plot(curves.index + 1, 100 * (1 - curves[f"{prefix}accuracy"]))
    losses.set(xlabel="epoch", ylabel="cross-entropy")
    errors.set(xlabel="epoch", ylabel="sites wrong, %")
    losses.legend()
    losses.figure.savefig(folder / "learning.png", dpi=150)
