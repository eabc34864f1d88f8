"""Training a classifier from labelled trajectories."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from insitu.phases.model import require_room
from insitu.phases.training.card import RECORD
from insitu.phases.training.examples import read_examples
from insitu.phases.training.fitting import Trained, fit
from insitu.phases.training.plan import Plan
from insitu.progress import Progress, silent
from insitu.settings import read_toml


def train(
    plan: str | PathLike[str] | Mapping[str, Any],
    out: str | PathLike[str] | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Trained:
    """Train a classifier. The result has `classifier`, `accuracy` and `confusion`.

    Args:
        plan: a TOML file, whose paths are relative to itself, or the same settings as a mapping.
        out: a folder for the model, its card, a confusion matrix and learning curves.
        overwrite: replace a model that is already in `out`.
        progress: called with a text, the work done and the total.

    Example:
        >>> ice = {"path": "ice.gsd", "phase": "ice"}
        >>> water = {"path": "water.gsd", "phase": "liquid"}
        >>> insitu.train({"trajectory": [ice, water]}, out="model").classifier
        <Classifier 'custom': ice, liquid>
    """
    if isinstance(plan, Mapping):
        settings, base = Plan.checked(plan, "train"), Path()
    else:
        path = Path(plan).expanduser()
        settings, base = Plan.checked(read_toml(path), plan), path.parent
    folder = None if out is None else Path(out).expanduser()
    if folder is not None:
        require_room(folder, RECORD, overwrite=overwrite)
    trained = fit(read_examples(settings, base, progress), settings, progress)
    if folder is not None:
        trained.save(folder)
    return trained
