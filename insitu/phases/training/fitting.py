"""From examples to a calibrated model, and how well it does."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from insitu.errors import InputError
from insitu.names import UNKNOWN
from insitu.phases.classifier import Classifier
from insitu.phases.model import Model, standardised
from insitu.phases.network import MAX_WIDTH
from insitu.phases.training import card
from insitu.phases.training.examples import NO_PHASE, Examples, Split
from insitu.phases.training.learning import Layers, learn
from insitu.phases.training.novelty import distances, fit_regions, novelty_columns
from insitu.phases.training.plan import Recipe
from insitu.progress import Progress, silent
from insitu.structure.descriptors import Describer

LEAST_RECALL = {"training": 0.7, "held-out": 0.6}
"""A phase whose sites are recognised less often than this cannot be told from another."""

_SHARPNESS_RANGE = (0.1, 1.5)  # errorless validation would sharpen the softmax without end
_TAIL = 0.1  # per cent of values at each end that do not count towards the scale
_LEAST_SCALE = 1e-3  # of an input's size


@dataclass(frozen=True)
class Trained:
    """A model and its record.

    Attributes:
        confusion: counts of held-out sites, by true phase (rows) and label (columns).
        curves: loss and accuracy after each epoch.
    """

    model: Model
    confusion: pd.DataFrame
    curves: pd.DataFrame

    @property
    def classifier(self) -> Classifier:
        return Classifier(self.model)

    @property
    def accuracy(self) -> float:
        """The share of held-out sites that are right. Unknown counts as wrong."""
        return float(np.trace(self.confusion) / self.confusion.to_numpy().sum())

    def save(self, folder: Path) -> None:
        """Write the model, its card, and the record as tables and plots."""
        self.model.save(folder)
        card.write_record(folder, self.confusion, self.curves)


def fit(examples: Examples, recipe: Recipe, progress: Progress = silent) -> Trained:
    """Train on the training split; calibrate on validation; report on the test split, if any."""
    header = recipe.header(examples.phases, examples.species)
    describer = Describer(header.descriptors, header.species)
    if len(describer.names) > MAX_WIDTH:
        raise InputError(f"{len(describer.names)} descriptors exceed the limit of {MAX_WIDTH}")
    examples = examples.divided()
    (vectors, labels), (held_vectors, held_labels) = examples.of("train"), examples.of("validation")
    unknown = len(header.phases)
    mean, scale = _centre_and_scale(vectors[_has_phase(labels, unknown)], recipe.network.plain)
    inputs, has_phase = standardised(vectors, mean, scale), _has_phase(held_labels, unknown)
    training = inputs[labels != NO_PHASE], labels[labels != NO_PHASE]
    validation = standardised(held_vectors[has_phase], mean, scale), held_labels[has_phase]

    outputs = int(labels.max()) + 1
    layers, curves = learn(training, validation, outputs, recipe.network, recipe.seed, progress)
    _require_separable(layers, *training, header.phases, "training")
    # A network can learn a small set by heart.
    _require_separable(layers, *validation, header.phases, "held-out")
    progress("calibrating", 0, None)
    familiar = inputs[labels != unknown], labels[labels != unknown]
    random = np.random.default_rng(recipe.seed)
    columns = novelty_columns(describer)
    regions = fit_regions(*familiar, validation[0], columns, recipe.novelty, random)
    if outputs > unknown:
        layers = _reluctant(layers, validation[0], recipe.novelty.false_rate)
    model = Model(header, mean, scale, _calibrated(layers, *validation, unknown), regions)

    judged: Split = "test" if any(s.split == "test" for s in examples.states) else "validation"
    confusion = confusion_of(model, *examples.of(judged))
    text = card.text(model, recipe, examples, confusion, judged)
    return Trained(replace(model, card=text), confusion, pd.DataFrame(curves))


def logits_of(layers: Layers, inputs: NDArray) -> NDArray:
    """The network's output for standardised inputs."""
    for weights, biases in layers[:-1]:
        inputs = np.maximum(inputs @ weights + biases, 0)
    return inputs @ layers[-1][0] + layers[-1][1]


def confusion_of(model: Model, vectors: NDArray, labels: NDArray) -> pd.DataFrame:
    """Count labelled sites by their true phase and the model's answer."""
    phases = model.header.phases
    is_labelled = _has_phase(labels, len(phases))
    inputs = standardised(vectors[is_labelled], model.mean, model.scale)
    answers = logits_of(model.layers, inputs).argmax(axis=1)
    answers[distances(model.regions, inputs) > 1] = len(phases)
    counts = np.zeros((len(phases), len(phases) + 1), int)
    np.add.at(counts, (labels[is_labelled], answers), 1)
    return pd.DataFrame(counts, list(phases), [*phases, UNKNOWN])


def _has_phase(labels: NDArray, phases: int) -> NDArray[np.bool_]:
    return (labels != NO_PHASE) & (labels < phases)


def _centre_and_scale(vectors: NDArray, is_plain: bool) -> tuple[NDArray, NDArray]:
    if is_plain:
        return np.zeros(vectors.shape[1], np.float32), np.ones(vectors.shape[1], np.float32)
    body = np.clip(vectors, *np.percentile(vectors, [_TAIL, 100 - _TAIL], axis=0))
    mean, spread = body.mean(axis=0, dtype=float), body.std(axis=0, dtype=float)
    scale = np.maximum(spread, _LEAST_SCALE * np.where(mean == 0, 1, abs(mean)))
    return mean.astype(np.float32), scale.astype(np.float32)


def _require_separable(
    layers: Layers, inputs: NDArray, labels: NDArray, phases: tuple[str, ...], kind: str
) -> None:
    answers = logits_of(layers, inputs).argmax(axis=1)
    names = [*phases, "the examples of unknown"]
    for code, phase in enumerate(phases):
        given = answers[labels == code]
        shares = np.bincount(given, minlength=len(names)) / len(given)
        if shares[code] < LEAST_RECALL[kind]:
            rival = max((n for n in range(len(names)) if n != code), key=lambda n: shares[n])
            raise InputError(
                f"{phase} cannot be told from {names[rival]}: {shares[rival]:.0%} of its {kind} "
                "sites are taken for it. Check that the trajectories hold what their labels say, "
                "and that those for training cover the held-out states. If only the density "
                'differs, set lengths = "absolute" under [descriptors]'
            )


def _reluctant(layers: Layers, held_out: NDArray, false_rate: float) -> Layers:
    """Lower the output for unknown until it takes no more than a share of the held-out sites."""
    logits = logits_of(layers, held_out)
    lead = np.quantile(logits[:, -1] - logits[:, :-1].max(axis=1), 1 - false_rate)
    weights, biases = layers[-1]
    return *layers[:-1], (weights, np.append(biases[:-1], biases[-1] - np.float32(max(lead, 0))))


def _calibrated(layers: Layers, inputs: NDArray, labels: NDArray, phases: int) -> Layers:
    """Scale the last layer so that the held-out labels are as likely as they can be."""
    logits, rows = logits_of(layers, inputs)[:, :phases].astype(float), np.arange(len(labels))
    sharpness = minimize_scalar(
        lambda factor: -log_softmax(factor * logits, axis=1)[rows, labels].mean(),
        bounds=_SHARPNESS_RANGE,
    ).x
    weights, biases = (np.float32(sharpness) * array for array in layers[-1])
    return *layers[:-1], (weights, biases)
