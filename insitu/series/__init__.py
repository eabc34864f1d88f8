"""Numbers in, numbers out: response functions, transition detection, diffusion, pair entropy."""

from insitu.series.detector import TransitionDetector
from insitu.series.diffusion import Diffusion, DiffusionEstimate
from insitu.series.entropy import pair_entropy
from insitu.series.estimate import Estimate
from insitu.series.response import Fluctuations, Response, response_functions
from insitu.series.transition import Transition

__all__ = [
    "Diffusion",
    "DiffusionEstimate",
    "Estimate",
    "Fluctuations",
    "Response",
    "Transition",
    "TransitionDetector",
    "pair_entropy",
    "response_functions",
]
