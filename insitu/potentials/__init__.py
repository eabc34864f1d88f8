"""Committee neural network potentials: training, evaluation and what is measured with them."""

from insitu.potentials.committee import Committee

__all__ = ["Committee"]
