"""What a figure shows, as plain data. Matplotlib and the HTML page both draw from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from insitu.report.colours import INK

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Series:
    """One curve. NaN leaves a gap, and `low` and `high` bound an interval round it."""

    name: str
    x: Array
    y: Array
    colour: str = INK
    style: Literal["line", "area", "dashed", "points", "joined"] = "line"
    low: Array | None = None
    high: Array | None = None


@dataclass(frozen=True)
class Panel:
    """Curves on one y axis. A `note` says why there are none."""

    title: str
    series: Sequence[Series]
    limits: tuple[float, float] | None = None
    log: bool = False
    height: float = 1.0
    legend: bool = False
    note: str = ""


@dataclass(frozen=True)
class Mark:
    """An event from `start` to `end` on the x axis."""

    start: float
    end: float
    label: str
    colour: str = INK


@dataclass(frozen=True)
class Chart:
    """Panels that share an x axis, one above the other."""

    title: str
    x_title: str
    panels: Sequence[Panel]
    marks: Sequence[Mark] = ()
    log_x: bool = False
