"""The page that the reports on potentials share: some facts, some notes, and a grid of plots."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from insitu.report import page
from insitu.report.charts import Chart, ChartPanel, Series
from insitu.report.colours import INK, SERIES
from insitu.report.plots import packed

_HEIGHT = 2.4


def write_page(
    path: Path,
    title: str,
    facts: Mapping[str, str],
    notes: Sequence[str],
    figures: Sequence[Any],
    table: Any = None,
) -> None:
    report = page.Page(title)
    report.add(
        "main", [page.facts(facts), *map(page.note, notes), page.side_by_side(*figures), table]
    )
    report.write(path)


def figure(title: str, x_title: str, y_title: str, lines: Sequence[Series]) -> Any:
    """Lines that have no colour of their own take the next one."""
    colours = cycle(SERIES)
    lines = [replace(own, colour=next(colours)) if own.colour == INK else own for own in lines]
    panel = ChartPanel(y_title, lines, height=_HEIGHT, legend=len(lines) > 1)
    return page.chart(Chart(title, x_title, [panel]))


def heat_map(
    title: str, x_title: str, y_title: str, x: ArrayLike, y: ArrayLike, z: ArrayLike, z_title: str
) -> Any:
    """`z` has a row for each y. The axes give the cells' centres, or their edges."""
    values = packed(z, "f4") | {"shape": ",".join(map(str, np.shape(z)))}
    trace = {"type": "heatmap", "x": packed(x, "f4"), "y": packed(y, "f4"), "z": values}
    bar = {"title": {"text": z_title, "side": "right"}, "thickness": 12}
    hint = f"{x_title}: %{{x}}<br>{y_title}: %{{y}}<br>{z_title}: %{{z:.3~g}}<extra></extra>"
    style = {"colorscale": "Viridis", "colorbar": bar, "hovertemplate": hint, "hoverongaps": False}
    return figure(title, x_title, y_title, []) | {"data": [trace | style]}


def score(value: float) -> str:
    return f"{value:.1f} of 100"
