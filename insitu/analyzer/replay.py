"""`replay`: stored frames through the same pipeline as a live run."""

import copy
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu.analyzer.ahead import prepared
from insitu.analyzer.core import Analyzer
from insitu.analyzer.frames import is_same
from insitu.analyzer.options import Options
from insitu.analyzer.state import Engine, Ensemble, Thermo
from insitu.errors import InputError
from insitu.frame import Frame
from insitu.series.steady import Units

_NO_ENERGY = "a trajectory holds no energies"


def replay(
    frames: Iterable[Frame],
    *,
    timestep: float = 1.0,
    on_frame: Callable[[Frame, NDArray[np.int8]], None] | None = None,
    **settings: Any,
) -> Analyzer:
    """Analyse every frame of a trajectory, and return the closed analyzer.

    Args:
        frames: any iterable of `Frame`, such as what `read` returns.
        timestep: the length of a step, which sets the unit of the diffusion constant.
        on_frame: is given each frame and its particles' codes, as `LabelWriter.append` takes them.
        settings: as for `attach`.

    Example:
        >>> insitu.replay(insitu.read("melt.gsd"), model="crystals", log="run/").transitions
    """
    if not 0 < timestep < np.inf:
        raise InputError(f"timestep must be positive, not {timestep}")
    options = Options.checked(settings, "replay")
    analyzer = Analyzer(options.model_copy(update={"background": False}))
    with analyzer, closing(prepared(frames, lambda: analyzer._current.panel.sampler)) as ahead:
        pipeline, previous, offset = None, None, 0
        for frame, known in ahead:
            if pipeline is None:
                engine = Engine("file", {}, Units("those of the file"))
                pipeline = analyzer._start(engine, frame, is_live=False)
                pipeline.obstruct(_NO_ENERGY)
            elif previous and frame.step <= previous.step:
                if is_same(frame, previous):
                    continue  # one run's last frame is the next one's first
                offset += previous.step + 1 - frame.step
                pipeline.note("the steps in the file do not ascend, so later ones are shifted")
            previous, shifted = frame, copy.copy(frame)
            shifted.step += offset
            thermo = Thermo(frame.volume, None, Ensemble(obstacle=_NO_ENERGY), timestep)
            stop = pipeline.sample_tick(
                shifted.step, partial(_given, thermo), partial(_given, shifted), known
            )
            if on_frame and pipeline.keeper.latest:
                on_frame(frame, pipeline.keeper.latest.codes)
            if stop:
                break
        if pipeline is None:
            raise InputError("there are no frames to analyse")
        pipeline.cost.engine = 0.0  # there is no run to have slowed
    return analyzer


def _given(value: Any) -> Any:
    return value
