"""The members' weights while they are being fitted."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from insitu.errors import InputError
from insitu.potentials.committee import Committee
from insitu.potentials.evaluation import Network
from insitu.potentials.training.gradient import Floats, energies, loss_and_gradient
from insitu.potentials.training.samples import Describer, Sample
from insitu.potentials.training.soap import Soap
from insitu.progress import Progress, silent

HIDDEN = (20, 20)
FOLDS = 10  # each member is kept from its own tenth of the frames
LEARNING_RATE = 0.015
WEIGHT_DECAY = 0.003
_FIRST_GAIN = 2.0  # of the random weights, over 1 / sqrt(inputs)
_WARM_UP_STEPS = 50
_STEPS_BETWEEN_REPORTS = 20


class Members:
    """Per element a list of layers, and an energy per atom that is kept in float64."""

    def __init__(self, describer: Describer, layers: list[list[Floats]], offsets: NDArray) -> None:
        self.describer = describer
        self.layers = layers
        self.offsets = offsets  # (elements, members)
        self.count = offsets.shape[1]

    @classmethod
    def random(cls, describer: Describer, count: int, rng: np.random.Generator) -> "Members":
        def layer(inputs: int, outputs: int) -> Floats:
            weights = rng.normal(0, _FIRST_GAIN * inputs**-0.5, (count, inputs + 1, outputs))
            return (weights * (0.1 if outputs == 1 else 1)).astype(np.float32)

        sizes = (len(describer.functions), *HIDDEN, 1)
        layers = [[layer(*pair) for pair in pairwise(sizes)] for _ in describer.elements]
        return cls(describer, layers, np.zeros((len(layers), count)))

    @classmethod
    def of(cls, committee: Committee) -> "Members":
        """Take up a committee that `committee` made, to fit it further."""
        describer, networks = Describer(committee.elements), committee.networks.values()
        if any(list(network.functions) != describer.functions for network in networks):
            raise InputError("only a committee that insitu trained can be fitted further")
        describer.mean = np.array([network.mean for network in networks])
        describer.scale = np.array([network.scale for network in networks])
        layers = [
            [
                np.concatenate([weights, biases[:, None]], axis=1).astype(np.float32)
                for weights, biases in zip(network.weights, network.biases, strict=True)
            ]
            for network in networks
        ]
        for own in layers:
            own[-1][:, -1] = 0
        return cls(describer, layers, committee.evaluator.output_bias.copy())

    def committee(self, kept: Sequence[int] | slice = slice(None)) -> Committee:
        describer, networks = self.describer, {}
        for index, element in enumerate(describer.elements):
            layers = [layer[kept].astype(np.float64) for layer in self.layers[index]]
            layers[-1][:, -1, 0] += self.offsets[index, kept]
            networks[element] = Network(
                describer.functions,
                describer.mean[index],
                describer.scale[index],
                [layer[:, :-1] for layer in layers],
                [layer[:, -1] for layer in layers],
            )
        return Committee(networks)

    def fit(
        self,
        samples: Sequence[Sample],
        steps: int,
        rng: np.random.Generator,
        text: str = "fitting",
        progress: Progress = silent,
    ) -> dict[int, str]:
        """Take a step per frame, in shuffled passes. Returns the members that failed, and why."""
        if not steps:
            return {}
        trains_on = np.arange(len(samples))[:, None] % FOLDS != np.arange(self.count) % FOLDS
        trains_on |= len(samples) < FOLDS
        counts = np.array([[len(rows) for rows in sample.rows] for sample in samples])
        self._level(samples, counts)
        targets = np.array([sample.energy for sample in samples])[:, None] - counts @ self.offsets
        layers = [layer for own in self.layers for layer in own]
        optimisers = [Soap(layer.shape) for layer in layers]
        passes = [rng.permutation(len(samples)) for _ in range(-(-steps // len(samples)))]
        failures: dict[int, str] = {}
        for step, index in enumerate(np.concatenate(passes)[:steps]):
            with np.errstate(over="ignore", invalid="ignore"):
                loss, gradients = loss_and_gradient(self.layers, samples[index], targets[index])
                size = sum(np.square(gradient).sum(axis=(1, 2)) for gradient in gradients)
            is_sound = np.isfinite(loss + size)
            for member in np.flatnonzero(~is_sound).tolist():
                failures.setdefault(member, f"its loss was not finite at step {step + 1}")
            rate = LEARNING_RATE * min((step + 1) / _WARM_UP_STEPS, 1 - step / steps)
            for layer, optimiser, gradient in zip(layers, optimisers, gradients, strict=True):
                gradient[~(trains_on[index] & is_sound)] = 0
                layer *= 1 - rate * WEIGHT_DECAY
                layer -= rate * optimiser.direction(gradient)
            if step % _STEPS_BETWEEN_REPORTS == 0:
                progress(text, step, steps)
        self._level(samples, counts)
        return failures

    def _level(self, samples: Sequence[Sample], counts: NDArray) -> None:
        """Choose the energies per atom that leave the least for the networks to explain."""
        with np.errstate(over="ignore", invalid="ignore"):
            rest = np.array([sample.energy - energies(self.layers, sample) for sample in samples])
            self.offsets = self.offsets + np.linalg.pinv(counts) @ (rest - counts @ self.offsets)
