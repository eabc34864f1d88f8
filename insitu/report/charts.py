"""What a figure shows, as plain data. Matplotlib and the HTML page both draw from it."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from insitu.report.colours import INK

Array = NDArray[np.float64]
Line = Literal["solid", "dash", "dot"]
Marker = Literal["dot", "circle", "square", "diamond", "triangle-up", "triangle-down", "x", "star"]

AREA_OPACITY = 0.18
_LETTERS_PER_HEIGHT = 17
_ROOM_OF_A_LETTER = 0.012  # as a share of the x axis


@dataclass(frozen=True)
class Series:
    """One curve or set of points. NaN leaves a gap.

    Attributes:
        name: for the legend, which leaves out a series without one.
        fill: "area" shades down to 0; "cells" are rectangles, each four corners and a NaN.
        interval: the lower and upper ends of an error bar or band.
        words: are written at the points.
        hints: appear under the pointer, on a page, in place of the name and the values.
        links: the runs that a click opens, on a page.
        groups: the entries of legends that it belongs to besides its name, such as its phase and
            its path. On a page they are in its hover, and a click on any of them hides it.
    """

    name: str
    x: Array
    y: Array
    colour: str = INK
    line: Line | None = "solid"
    width: float = 1.2
    marker: Marker | None = None
    hollow: bool = False
    fill: Literal["area", "cells"] | None = None
    interval: tuple[Array, Array] | None = None
    words: Sequence[str] = ()
    hints: Sequence[str] = ()
    links: Sequence[str] = ()
    groups: Sequence[str] = ()

    @property
    def has_bars(self) -> bool:
        """Whether its interval is a bar at each point, and not a band."""
        return self.marker not in (None, "dot")

    @classmethod
    def key(cls, name: str, **style: Any) -> "Series":
        """An entry of a legend that stands for a group, and has no points of its own."""
        return cls(name, np.full(1, np.nan), np.full(1, np.nan), **style)


@dataclass(frozen=True)
class ChartPanel:
    """Series on one y axis."""

    title: str
    series: Sequence[Series]
    limits: tuple[float, float] | None = None
    log: bool = False
    height: float = 1.0
    legend: bool = False

    @property
    def title_lines(self) -> list[str]:
        """A unit, in brackets at the end, stays on one line."""
        name, bracket, unit = self.title.partition(" (")
        title = name + bracket + unit.replace(" ", "\N{NO-BREAK SPACE}")
        lines = textwrap.wrap(
            title, round(_LETTERS_PER_HEIGHT * self.height), break_long_words=False
        )
        return [line.replace("\N{NO-BREAK SPACE}", " ") for line in lines] or [""]


@dataclass(frozen=True)
class Mark:
    """An event from `start` to `end` on the x axis. Only some have room for their label."""

    start: float
    end: float
    label: str
    hint: str
    colour: str = INK


@dataclass(frozen=True)
class Chart:
    """Panels that share an x axis, one above the other.

    Attributes:
        shape: "wide" has steps on its x axis, and "map" is a plane of state points.
        is_counted: whether the x axis has a tick at each whole number, and no others.
    """

    title: str
    x_title: str
    panels: Sequence[ChartPanel]
    marks: Sequence[Mark] = ()
    limits: tuple[float, float] | None = None
    log: bool = False
    shape: Literal["plain", "wide", "map"] = "plain"
    is_counted: bool = False

    @property
    def mark_opacity(self) -> float:
        """Many marks are fainter, so that they do not hide the curves."""
        return float(np.clip(20 / max(len(self.marks), 1), 0.12, 1))

    def labelled_marks(self) -> list[Mark]:
        """The marks whose labels fit side by side. Those that come first in `marks` win."""
        left, right = self.limits or (0.0, 1.0)
        letter = (right - left) * _ROOM_OF_A_LETTER
        kept: list[Mark] = []
        for mark in self.marks:
            rooms = ((other, letter * len(mark.label + other.label) / 2) for other in kept)
            if all(abs(mark.end - other.end) > room + letter for other, room in rooms):
                kept.append(mark)
        return kept


def strokes(*corners: Array) -> Array:
    """One coordinate of many separate lines or cells: each one's corners, and then a gap."""
    return np.column_stack([*corners, np.full(len(corners[0]), np.nan)]).ravel()


def line(name: str, x: ArrayLike, y: ArrayLike, **style: Any) -> Series:
    """A series of any numbers."""
    return Series(name, np.asarray(x, float), np.asarray(y, float), **style)
