"""Charts as Matplotlib figures. No pyplot, so no display is needed and nothing is kept."""

import io
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from insitu.errors import require
from insitu.report.charts import AREA_OPACITY, Chart, ChartPanel, Series
from insitu.report.colours import GRID, INK, MUTED
from insitu.report.snapshot import Snapshot
from insitu.report.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_WIDTHS = {"wide": 9.0, "map": 7.6, "plain": 6.8}  # inches
_INCHES_PER_HEIGHT = 1.2
_STILL_INCHES = 2.4
_FAINT_SIZE, _FAINT_OPACITY = 0.5, 0.22
_LINES = {None: "", "solid": "-", "dash": "--", "dot": (0, (1, 1.2))}
_MARKERS = {
    None: ("", 0),
    "dot": ("o", 2.8),
    "circle": ("o", 4.5),
    "square": ("s", 7),
    "diamond": ("D", 7),
    "triangle-up": ("^", 7),
    "triangle-down": ("v", 5),
    "x": ("X", 7),
    "star": ("*", 15),
}
_VIEW = (0.5, 0.35)  # radians about the vertical, and of tilt


def draw(chart: Chart, ax: "Axes | None" = None, stills: Sequence[Snapshot] = ()) -> "Figure":
    """Draw on a new figure, under a row of `stills`, or draw the first panel alone on `ax`."""
    if ax is None:
        heights = [panel.height for panel in chart.panels]
        inches = [_STILL_INCHES * bool(stills), 0.9 + _INCHES_PER_HEIGHT * sum(heights)]
        figure = _new_figure(_WIDTHS[chart.shape], sum(inches))
        plots: Any = figure
        if stills:
            row, plots = plots.subfigures(2, height_ratios=inches)
            for axes, still in zip(
                row.subplots(1, len(stills), squeeze=False)[0], stills, strict=True
            ):
                _draw_spheres(axes, still)
                axes.set_title(still.title, fontsize=10, pad=0)
        grid = plots.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)
        column = list(grid[:, 0])
    else:
        figure, column = ax.figure.figure, [ax]
    for axes, panel in zip(column, chart.panels, strict=False):
        _draw_panel(axes, panel, is_map=chart.shape == "map")
        _draw_marks(axes, chart)
    top, bottom = column[0], column[-1]
    for mark in chart.labelled_marks():
        place = {"transform": top.get_xaxis_transform(), "ha": "center", "va": "bottom"}
        top.text(mark.end, 1.02, _literal(mark.label), color=mark.colour, **place)
    top.set_title(_literal(chart.title), loc="left", fontsize=11, pad=22 if chart.marks else 6)
    bottom.set(xlabel=_literal(chart.x_title), xscale="log" if chart.log else "linear")
    if chart.limits:
        bottom.set_xlim(chart.limits)
    if chart.shape == "wide":
        bottom.locator_params(axis="x", nbins=6, integer=True)
        bottom.xaxis.set_major_formatter("{x:,.0f}")
    if chart.is_counted:
        bottom.locator_params(axis="x", integer=True, min_n_ticks=1)
    figure.align_ylabels(column)
    return figure


def draw_snapshot(snapshot: Snapshot) -> "Figure":
    figure = _new_figure(6.4, 5.2)
    axes = figure.subplots()
    _draw_spheres(axes, snapshot)
    axes.set_title(snapshot.title, loc="left", fontsize=11)
    present = zip(snapshot.colours.items(), snapshot.counts, strict=True)
    keys = {
        f"{name}: {count:,}": axes.plot([], [], "o", color=colour)[0]
        for (name, colour), count in present
        if count
    }
    _draw_legend(axes, keys)
    return figure


def _draw_spheres(axes: "Axes", snapshot: Snapshot) -> None:
    """In a parallel projection, as the page first shows them."""
    from matplotlib.collections import EllipseCollection
    from matplotlib.colors import to_rgba_array

    (cos, tilt_cos), (sin, tilt_sin) = np.cos(_VIEW), np.sin(_VIEW)
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    view = np.array([[1, 0, 0], [0, tilt_sin, tilt_cos], [0, -tilt_cos, tilt_sin]]) @ turn
    for ends in snapshot.edges @ view.T:
        axes.plot(*ends.T[:2], color=MUTED, linewidth=0.7, zorder=0)
    seen = snapshot.positions @ view.T
    order = seen[:, 2].argsort()
    codes, size = snapshot.codes[order], max(2 * snapshot.radius, 0.008)
    is_faint = np.array([name == snapshot.faint for name in snapshot.colours])[codes]
    faces = to_rgba_array(list(snapshot.colours.values()))[codes]
    faces[:, :3] *= 0.85 + 0.15 * seen[order, 2:]
    faces[is_faint, 3] = _FAINT_OPACITY
    sizes = size * np.where(is_faint, _FAINT_SIZE, 1)
    spheres = EllipseCollection(
        sizes, sizes, 0, units="xy", offsets=seen[order, :2], offset_transform=axes.transData
    )
    spheres.set(facecolor=faces, edgecolor=INK, linewidth=min(0.4, 6 * size) * ~is_faint)
    axes.add_collection(spheres)
    axes.set_aspect("equal")
    axes.margins(0.02)
    axes.update_datalim(seen[:, :2])
    axes.set_axis_off()


def _new_figure(width: float, height: float) -> "Figure":
    figure = require("matplotlib.figure", extra="report").Figure((width, height), 100)
    figure.set_layout_engine("constrained")
    figure._repr_png_ = partial(_png, figure)  # else a notebook shows it only after pyplot's import
    return figure


def _png(figure: "Figure") -> bytes:
    figure.savefig(image := io.BytesIO(), format="png")
    return image.getvalue()


def _literal(text: str) -> str:
    """Text that Matplotlib will not take for TeX."""
    return printable(text).replace("$", r"\$")


def _draw_panel(axes: "Axes", panel: ChartPanel, is_map: bool) -> None:
    keys = {}
    for layer, series in enumerate(panel.series):
        keys[series.name] = _draw_series(axes, series, 1 + layer / len(panel.series), is_map)
    axes.set_ylabel("\n".join(map(_literal, panel.title_lines)))
    axes.spines[["top", "right"]].set_visible(is_map)
    axes.spines[:].set_color(MUTED)
    axes.tick_params(color=MUTED, labelcolor=INK, labelsize=9)
    if not is_map:
        axes.grid(axis="y", color=GRID)
        axes.set_axisbelow(True)
    if panel.log:
        axes.set_yscale("log")
    if panel.limits:
        axes.set_ylim(panel.limits)
    if panel.legend:
        _draw_legend(axes, keys)


def _draw_legend(axes: "Axes", keys: dict[str, Any]) -> None:
    if named := {_literal(name): key for name, key in keys.items() if name}:
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderpad": 0}
        axes.legend(named.values(), named, frameon=False, fontsize=9, handlelength=1.6, **place)


def _draw_series(axes: "Axes", series: Series, zorder: float, is_map: bool) -> Any:
    x, y = series.x, series.y
    paint: dict[str, Any] = {"color": series.colour, "zorder": zorder}
    if series.fill == "cells":
        from matplotlib.collections import PolyCollection

        corners = np.column_stack([x, y]).reshape(-1, 5, 2)[:, :4]
        return axes.add_collection(PolyCollection(list(corners), linewidth=0.4, **paint))
    if series.fill == "area":
        axes.fill_between(x, y, alpha=AREA_OPACITY, linewidth=0, **paint)
    if series.interval and series.has_bars:
        axes.vlines(x, *series.interval, linewidth=0.9, **paint)
    elif series.interval:
        axes.fill_between(x, *series.interval, alpha=AREA_OPACITY, linewidth=0, **paint)
    for across, up, word in zip(x, y, series.words, strict=False):
        font: dict[str, Any] = {"color": series.colour, "weight": "bold", "fontsize": 11}
        axes.text(across, up, _literal(word), ha="center", va="center", **font)
    marker, size = _MARKERS[series.marker]
    face = ("white" if is_map else "none") if series.hollow else series.colour
    paint |= {"linestyle": _LINES[series.line], "linewidth": series.width}
    paint |= {"marker": marker, "markersize": size, "markerfacecolor": face, "markeredgewidth": 0.8}
    return axes.plot(x, y, **paint)[0]


def _draw_marks(axes: "Axes", chart: Chart) -> None:
    for colour in dict.fromkeys(mark.colour for mark in chart.marks):
        marks = [mark for mark in chart.marks if mark.colour == colour]
        paint: dict[str, Any] = {"color": colour, "transform": axes.get_xaxis_transform()}
        spans = [(mark.start, mark.end - mark.start) for mark in marks]
        limits = axes.get_ylim()
        axes.broken_barh(spans, (0, 1), alpha=0.1 * chart.mark_opacity, linewidth=0, **paint)
        paint["alpha"] = chart.mark_opacity
        axes.vlines([mark.end for mark in marks], 0, 1, linewidth=0.9, linestyle="--", **paint)
        axes.set_ylim(limits)
