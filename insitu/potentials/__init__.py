"""Committee neural network potentials: training, evaluation and what is measured with them."""

from insitu.potentials.committee import Committee
from insitu.potentials.examples import Example
from insitu.potentials.monitor import ErrorMonitor
from insitu.potentials.scores import calibrate, compare_forces
from insitu.potentials.sources import read_source
from insitu.potentials.training.learning import train

__all__ = [
    "Committee",
    "ErrorMonitor",
    "Example",
    "calibrate",
    "compare_forces",
    "read_source",
    "train",
]
