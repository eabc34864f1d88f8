"""Charts as what plotly.js takes. Plain dicts: Plotly's objects are too slow for 800 runs."""

from base64 import b64encode
from html import escape
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from insitu.report.charts import AREA_OPACITY, Array, Chart, ChartPanel, Series, strokes
from insitu.report.colours import GRID, INK, MUTED
from insitu.report.text import printable

_PIXELS_PER_HEIGHT = 105
_GAP, _TICK_LABELS = 16, 22
_LEGEND_BELOW = {"map": 110, "plain": 40}
_MOST_PANELS_IN_SIGHT = 4
_MARGIN = {"l": 98, "r": 20, "t": 28, "b": 58}
_MARKER_SIZES = {"dot": 4.5, "circle": 6, "triangle-down": 7, "square": 10, "star": 18}
_AXIS = {"linecolor": MUTED, "showline": True, "ticks": "outside", "tickcolor": MUTED}
_AXIS |= {"zeroline": False, "exponentformat": "power", "hoverformat": ".5~g", "automargin": True}

Spec = dict[str, Any]


def packed(values: ArrayLike, dtype: str) -> Spec:
    """An array in plotly.js's binary form."""
    return {"dtype": dtype, "bdata": b64encode(np.asarray(values, f"<{dtype}").tobytes()).decode()}


def literal(text: str) -> str:
    """Text that plotly.js will not take for markup."""
    lines = (escape(printable(line), quote=False) for line in text.split("\n"))
    return "<br>".join(lines).replace("%{", "&#37;{")


def plot(chart: Chart) -> Spec:
    heights = [panel.height * _PIXELS_PER_HEIGHT for panel in chart.panels]
    gaps = [_GAP] * len(heights)
    if is_tall := len(heights) > _MOST_PANELS_IN_SIGHT:  # so the first has an x axis of its own
        gaps[0] += _TICK_LABELS
    top = total = sum(heights) + sum(gaps[:-1])
    data: list[Spec] = []
    layout: Spec = {
        "height": total + _MARGIN["t"] + _MARGIN["b"],
        "margin": _MARGIN,
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "hoverlabel": {"bgcolor": "white", "align": "left", "namelength": -1},
        "hovermode": "x" if _has_curves(chart) else "closest",
        "hoverdistance": -1 if chart.shape == "map" else 20,
        "showlegend": any(panel.legend for panel in chart.panels),
        "annotations": [],
    }
    for number, (panel, height) in enumerate(zip(chart.panels, heights, strict=True), 1):
        suffix = str(number) if number > 1 else ""
        domain = [max(top - height, 0) / total, top / total]
        layout[f"yaxis{suffix}"] = _y_axis(panel, chart) | {"domain": domain}
        layout[f"legend{suffix}"] = {"x": 1.01, "y": domain[1], "yanchor": "top"}
        layout[f"legend{suffix}"] |= {"traceorder": "normal", "maxheight": max(height, 40)}
        layout["annotations"].append(_y_title(panel, sum(domain) / 2))
        own = {"yaxis": f"y{suffix}", "legend": f"legend{suffix}"}
        if is_tall and number == 1:
            own["xaxis"], layout["yaxis"]["anchor"] = "x2", "x2"
            layout["xaxis2"] = _x_axis(chart) | {"anchor": "y", "matches": "x", "title": {}}
        for series in panel.series:
            data += [trace | own for trace in _traces(series, panel, chart)]
        top -= height + gaps[number - 1]
    layout["xaxis"] = _x_axis(chart) | {"anchor": f"y{suffix}"}
    if layout["showlegend"] and len(heights) == 1 and chart.shape != "wide":  # below, for room
        # In the container's frame it gets a margin of its own, however many lines it takes.
        layout["legend"] = {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"}
        layout["legend"] |= {"traceorder": "normal"}
        layout["height"] += _LEGEND_BELOW[chart.shape]
    if chart.marks:
        _add_marks(chart, data, layout)
    ours = {key: [trace.pop(key, []) for trace in data] for key in ("groups", "links")}
    return {"data": data, "layout": layout, "shape": chart.shape, **ours}


def _has_curves(chart: Chart) -> bool:
    """If so, a hover gives every curve at the pointer's x, also those that hide each other."""
    return chart.shape != "map" and any(series.line for series in chart.panels[0].series)


def _x_axis(chart: Chart) -> Spec:
    axis = _axis(chart.limits, chart.log, [one.x for one in chart.panels[0].series]) | {
        "showgrid": False
    }
    axis["title"] = {"text": literal(chart.x_title), "font": {"size": 12}}
    if chart.shape == "wide":
        axis |= {"tickformat": ",d", "hoverformat": ",d", "showspikes": True, "spikemode": "across"}
        axis |= {"spikethickness": 1, "spikecolor": MUTED, "spikedash": "solid"}
    return axis | ({"dtick": 1} if chart.is_counted else {})


def _y_axis(panel: ChartPanel, chart: Chart) -> Spec:
    axis = _axis(panel.limits, panel.log, [one.y for one in panel.series])
    return axis | {"gridcolor": GRID, "showgrid": chart.shape != "map"}


def _y_title(panel: ChartPanel, middle: float) -> Spec:
    """An annotation, since plotly.js does not line up the titles of axes."""
    place = {"xref": "paper", "yref": "paper", "x": 0, "y": middle, "xshift": -_MARGIN["l"]}
    look = {"xanchor": "left", "yanchor": "middle", "textangle": -90, "showarrow": False}
    return {"text": literal("\n".join(panel.title_lines)), **place, **look}


def _axis(limits: tuple[float, float] | None, log: bool, values: list[Array]) -> Spec:
    axis: Spec = {**_AXIS, "type": "log" if log else "linear", "minorloglabels": "complete"}
    if log:
        low, high = np.nanmin(every := np.concatenate(values)), np.nanmax(every)
        if high >= 100 * low:
            axis["dtick"] = 1
        else:  # 1, 2 and 5, unless the range is so short that it might hold none of them
            axis |= {"tickformat": "~g" if high > 1e-3 else "~e"} | (
                {"dtick": "D2"} if high > 5 * low else {}
            )
    else:
        axis |= {"minexponent": 5, "separatethousands": True}
    return axis | ({"range": list(map(float, limits))} if limits else {})


def _numbers(values: Array) -> Spec:
    """Single precision, unless that would show: steps past 2**24, or ripples on a large value."""
    with np.errstate(all="ignore"):
        single = values.astype(np.float32)
        loss = np.fmax.reduce(abs(single - values), initial=0)
        spread = np.fmax.reduce(values, initial=-np.inf) - np.fmin.reduce(values, initial=np.inf)
    return packed(values, "f8" if loss >= 1 or loss > 1e-5 * spread > 0 else "f4")


def _traces(series: Series, panel: ChartPanel, chart: Chart) -> list[Spec]:
    colour, traces = series.colour, []
    parts = {"lines": series.line, "markers": series.marker, "text": series.words}
    trace: Spec = {
        "name": literal(series.name),
        "showlegend": panel.legend and bool(series.name),
        "x": _numbers(series.x),
        "y": _numbers(series.y),
        "mode": "+".join(part for part, wanted in parts.items() if wanted),
        "line": {"color": colour, "width": 1.2 * series.width, "dash": series.line},
    }
    if series.marker:
        inside = "white" if chart.shape == "map" else "#ffffff00"  # what is under it shows
        trace["marker"] = {
            "symbol": "circle" if series.marker == "dot" else series.marker,
            "size": _MARKER_SIZES.get(series.marker, 9),
            "color": inside if series.hollow else colour,
            "line": {"color": colour, "width": 1 if series.hollow else 0},
        }
    if series.fill == "cells":
        trace |= {"fill": "toself", "fillcolor": colour, "line": {"color": colour, "width": 0.6}}
    elif series.fill == "area":
        trace |= {"fill": "tozeroy", "fillcolor": _faint(colour)}
    if series.words:
        font = {"color": colour, "size": 15, "weight": "bold"}
        trace |= {"text": list(map(literal, series.words)), "textfont": font}
    if series.links:
        trace["links"] = list(series.links)
    if series.hints:
        trace |= {"hovertext": list(map(literal, series.hints)), "hoverinfo": "text"}
    elif chart.shape == "map":
        trace["hoverinfo"] = "skip"
    else:
        trace |= _hover(series, panel, chart)
    if series.interval:
        traces.append(_interval(series, *series.interval))
    groups = [*filter(None, [series.name]), *series.groups]
    return [one | {"groups": groups} for one in (*traces, trace)]


def _hover(series: Series, panel: ChartPanel, chart: Chart) -> Spec:
    """Which curve it is, and its value with the error and the unit."""
    name, _, unit = panel.title.removesuffix(")").partition(" (")
    name = name if unit else panel.title
    own = series.name if panel.legend else ""  # a curve that is alone needs no name
    names = ", ".join(dict.fromkeys(filter(None, (own, *series.groups))))
    value, extra = "%{y}", Spec()
    if series.interval and series.has_bars:
        errors = (series.interval[1] - series.interval[0]) / 2
        extra["hovertext"] = [f" ± {error:.2g}" if error >= 0 else "" for error in errors]
        value += "%{hovertext}"
    elif series.interval:
        ends = np.column_stack(series.interval)
        extra["customdata"] = packed(ends, "f4") | {"shape": f"{len(ends)},2"}
        value += " (%{customdata[0]:.3~g} to %{customdata[1]:.3~g})"
    lines = [f"<b>{literal(names)}</b>"] * bool(names)
    lines += [f"{literal(chart.x_title)}: %{{x}}"] * (not _has_curves(chart))
    lines.append(f"{literal(name)}: {value} {literal(unit)}")
    return extra | {"hovertemplate": "<br>".join(lines) + "<extra></extra>"}


def _interval(series: Series, low: Array, high: Array) -> Spec:
    """Bars on separate points; a band, in one piece for each gapless stretch, on a history."""
    trace: Spec = {"mode": "lines", "showlegend": False, "hoverinfo": "skip"}
    if series.has_bars:
        x, y = strokes(series.x, series.x), strokes(low, high)
        trace["line"] = {"color": series.colour, "width": 1}
    else:
        known = np.flatnonzero(np.isfinite(low + high))
        pieces = np.split(known, np.flatnonzero(np.diff(known) > 1) + 1)
        x, y = (
            np.concatenate([a for rows in pieces for a in (out[rows], back[rows[::-1]], [np.nan])])
            for out, back in ((series.x, series.x), (low, high))
        )
        trace |= {"fill": "toself", "fillcolor": _faint(series.colour), "line": {"width": 0}}
    return trace | {"x": _numbers(x), "y": _numbers(y)}


def _faint(colour: str) -> str:
    return f"{colour}{round(255 * AREA_OPACITY):02x}"


def _add_marks(chart: Chart, data: list[Spec], layout: Spec) -> None:
    """One path holds all the marks of a colour, since a shape each would make zooming slow."""
    shapes: list[Spec] = layout.setdefault("shapes", [])
    layout["yaxis99"] = {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True}
    for colour in dict.fromkeys(mark.colour for mark in chart.marks):
        marks = [mark for mark in chart.marks if mark.colour == colour]
        shape = {"type": "path", "xref": "x", "yref": "paper"}
        spans = "".join(f"M{m.start:.0f},0V1H{m.end:.0f}V0Z" for m in marks)
        shade = {"fillcolor": colour, "opacity": 0.1 * chart.mark_opacity, "line": {"width": 0}}
        lines = "".join(f"M{m.end:.0f},0V1" for m in marks)
        dashes = {
            "opacity": chart.mark_opacity,
            "line": {"color": colour, "width": 1, "dash": "5px,3px"},
        }
        shapes += [shape | shade | {"path": spans}, shape | dashes | {"path": lines}]
        data.append(
            {"x": [float(m.end) for m in marks], "y": [1] * len(marks), "yaxis": "y99"}
            | {"mode": "markers", "marker": {"symbol": "triangle-down", "color": colour, "size": 9}}
            | {"hovertext": [literal(m.hint) for m in marks], "hoverinfo": "text"}
            | {
                "showlegend": False,
                "cliponaxis": False,
                "xaxis": layout["yaxis"].get("anchor", "x"),
            }
        )
    layout["annotations"] += [
        {"x": float(mark.end), "y": 1, "yref": "paper", "yanchor": "bottom", "yshift": 4}
        | {"text": literal(mark.label), "showarrow": False, "font": {"color": mark.colour}}
        for mark in chart.labelled_marks()
    ]
