"""Charts as Matplotlib figures. No pyplot, so no display is needed and nothing is kept."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from insitu.errors import require
from insitu.report.charts import Chart, Mark, Panel, Series
from insitu.report.colours import GRID, INK, MUTED

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STYLE = {
    "text.parse_math": False,  # names are text, whatever they hold
    "text.usetex": False,
    "font.size": 10,
    **dict.fromkeys(("text.color", "axes.labelcolor"), INK),
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), MUTED),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon"), False),
    "axes.axisbelow": True,
    "grid.color": GRID,
}
_LINES: dict[str, dict[str, Any]] = {
    "line": {"linewidth": 1.1},
    "area": {"linewidth": 1.8},
    "dashed": {"linewidth": 1.2, "linestyle": "--"},
    "points": {"linestyle": "", "marker": "o", "markersize": 4},
    "joined": {"linewidth": 1.3, "marker": "o", "markersize": 4},
}


@contextmanager
def new_figure(width: float, height: float) -> Iterator["Figure"]:
    """A figure in the project's style, which holds inside the block."""
    with require("matplotlib", extra="report").rc_context(_STYLE):
        from matplotlib.figure import Figure

        yield Figure((width, height), layout="constrained")


def draw(chart: Chart) -> "Figure":
    heights = [panel.height for panel in chart.panels]
    with new_figure(9, 0.9 + 1.2 * sum(heights)) as figure:
        column = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)
        for axes, panel in zip(column[:, 0], chart.panels, strict=True):
            _draw_panel(axes, panel)
            _draw_marks(axes, chart.marks, is_top=panel is chart.panels[0])
        axes.set_xlabel(chart.x_title)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        figure.align_ylabels()
    return figure


def _draw_panel(axes: "Axes", panel: Panel) -> None:
    lines = [_draw_series(axes, series) for series in panel.series]
    axes.set_ylabel(panel.title)
    axes.grid(axis="y")
    axes.margins(x=0)
    if panel.limits:
        axes.set_ylim(panel.limits[0] - 0.02, panel.limits[1] + 0.02)
    if panel.legend:
        names = [series.name for series in panel.series]
        axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1.2)


def _draw_series(axes: "Axes", series: Series) -> Any:
    if series.style == "area":
        axes.fill_between(series.x, series.y, color=series.colour, alpha=0.18, linewidth=0)
    return axes.plot(series.x, series.y, color=series.colour, **_LINES[series.style])[0]


def _draw_marks(axes: "Axes", marks: Sequence[Mark], is_top: bool) -> None:
    for mark in marks:
        axes.axvspan(mark.start, mark.end, color=mark.colour, alpha=0.1, linewidth=0)
        axes.axvline(mark.end, color=mark.colour, linewidth=0.9, linestyle=(0, (4, 2)))
        if is_top:
            place = axes.get_xaxis_transform()
            axes.text(mark.end, 1.02, mark.label, transform=place, ha="center", va="bottom")


def save_figure(figure: "Figure", path: str | PathLike[str]) -> None:
    """Write a figure in the format that the file's suffix names."""
    figure.savefig(Path(path), dpi=160)
