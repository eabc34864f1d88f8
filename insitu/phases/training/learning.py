"""The network in Keras. Nothing else imports TensorFlow."""

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu.errors import require
from insitu.phases.training.plan import NetworkSettings
from insitu.progress import Progress

Layers = tuple[tuple[NDArray, NDArray], ...]
Labelled = tuple[NDArray, NDArray]

_STEPS_PER_CALL = 64
_FEWEST_STEPS_PER_EPOCH = 16  # or a small set would hardly be learnt
_PEAK_RATE = 3.0  # times the set rate, from which a cosine falls to 0


def _keras() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    require("tensorflow", extra="train")
    return require("keras", extra="train")


def keras_network(inputs: int, sizes: Sequence[int]) -> Any:
    """Dense layers with ReLU and Glorot weights. The last gives logits."""
    keras = _keras()
    hidden = [keras.layers.Dense(size, activation="relu") for size in sizes[:-1]]
    return keras.Sequential([keras.Input((inputs,)), *hidden, keras.layers.Dense(sizes[-1])])


def learn(
    training: Labelled,
    validation: Labelled,
    outputs: int,
    settings: NetworkSettings,
    seed: int,
    progress: Progress,
) -> tuple[Layers, dict[str, list[float]]]:
    """Train on standardised inputs. Returns the layers and the learning curves."""
    if outputs == 1:  # one phase: there is nothing to tell apart
        return ((np.zeros((training[0].shape[1], 1), np.float32), np.zeros(1, np.float32)),), {}
    progress("loading TensorFlow", 0, None)
    keras = _keras()
    inputs, labels = training
    keras.utils.set_random_seed(seed)
    network = keras_network(inputs.shape[1], [*settings.layers, outputs])
    rate: Any = settings.learning_rate
    weights, batch = None, settings.batch
    if not settings.plain:
        batch = min(batch, math.ceil(len(labels) / _FEWEST_STEPS_PER_EPOCH))
        steps = settings.epochs * math.ceil(len(labels) / batch)
        rate = keras.optimizers.schedules.CosineDecay(_PEAK_RATE * rate, steps)
    if settings.balanced and not settings.plain:
        weights = (len(labels) / outputs / np.bincount(labels))[labels].astype(np.float32)
    network.compile(
        keras.optimizers.Adam(rate, weight_decay=settings.weight_decay or None),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
        steps_per_execution=_STEPS_PER_CALL,
    )

    def show(epoch: int, logs: dict[str, float]) -> None:
        progress(f"training: {logs['val_accuracy']:.2%} held out", epoch + 1, settings.epochs)

    history = network.fit(
        inputs,
        labels,
        sample_weight=weights,
        batch_size=batch,
        epochs=settings.epochs,
        validation_data=validation,
        validation_batch_size=8192,
        callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=show)],
        verbose=0,
    )
    arrays = network.get_weights()
    return tuple(zip(arrays[::2], arrays[1::2], strict=True)), history.history
