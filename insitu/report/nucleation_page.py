"""The report on a nucleation rate: the result, the flux and the committor, and whole paths."""

from itertools import cycle

import numpy as np

from insitu.protocols.nucleation.result import NucleationRate
from insitu.report import page
from insitu.report.charts import Chart, ChartPanel, line
from insitu.report.colours import ALARM, MUTED, SERIES
from insitu.report.text import ENGINES
from insitu.units import state_of

_SHOWN = 3  # critical sizes, up to which the curves are drawn
_SIZE = "size of the largest cluster (sites)"
_HEADS = {
    "round": "round",
    "size": "size (sites)",
    "shots": "shots",
    "successes": "successes",
    "jumped": "share that was there already",
    "probability": "probability of getting here",
    "steps": "steps",
}
_CAPTION = (
    "A shot is a trial run from the interface before. A round's first row counts stretches of the "
    "plain melt instead, and how often they reached that size."
)


def nucleation_page(found: NucleationRate) -> page.Page:
    report, withheld = page.Page("Nucleation rate"), found.rate.reason
    facts = {name.capitalize(): text for name, text in found.facts().items()}
    facts |= {"Rate": "withheld", "Cost": f"{found.steps:,} steps"} if withheld else {}
    state = {"temperature": found.temperature, "pressure": found.pressure}
    facts |= {"State": state_of(state, found.units), "Engine": ENGINES[found.setup["engine"]]}
    notes = [withheld and f"There is no rate: {withheld}.", *found.notes]
    if found.paths:
        notes.append(
            f"Whole paths from the melt to the crystal are in {', '.join(found.paths)}. Open one "
            "in OVITO, and colour by Structure Type or by cluster."
        )
    charts = {name: page.chart(chart) for name, chart in nucleation_charts(found).items()}
    rows = [[row[name] for name in _HEADS] for row in found.stages]
    blocks = [
        page.facts(facts),
        *map(page.note, filter(None, notes)),
        page.side_by_side(charts.get("flux"), charts.get("committor")),
        charts.get("paths"),
        page.table("Interfaces", list(_HEADS.values()), rows, caption=_CAPTION),
    ]
    report.add("main", blocks)
    return report


def nucleation_charts(found: NucleationRate) -> dict[str, Chart]:
    """Those for which there are data, by name."""
    charts: dict[str, Chart] = {}
    rate, critical = found.rate, found.critical_size
    last = int(_SHOWN * critical.interval[1]) if rate.available else len(found.flux)
    sizes = np.arange(found.basin + 1, min(last, len(found.flux)))
    if len(sizes) > 1:
        flux, ends = np.take(found.flux, sizes), sizes[[0, -1]]
        curves = [line("flux", sizes, flux, width=1.8)]
        if marked := sorted({row["size"] for row in found.stages} & {*sizes.tolist()}):
            style = {"line": None, "marker": "circle", "colour": SERIES[0]}
            curves.append(line("interfaces", marked, np.take(found.flux, marked), **style))
        if rate.available:
            band = tuple(np.full(2, end) for end in rate.interval)
            name = "rate, with its 95% interval"
            curves.append(line(name, ends, [rate.value] * 2, colour=ALARM, interval=band))
        panel = ChartPanel(f"flux ({found.rate_unit})", curves, log=True, height=2.6, legend=True)
        charts["flux"] = Chart("How often a cluster gets to each size", _SIZE, [panel])
        if rate.available:
            dashes = {"colour": MUTED, "line": "dash", "hints": ["critical size"] * 2}
            half = line("critical size", [critical.value] * 2, [0, 1], **dashes)
            curves = [line("committor", sizes, rate.value / flux, width=1.8), half]
            panel = ChartPanel("committor", curves, limits=(0, 1.02), height=2.6, legend=True)
            charts["committor"] = Chart("The share that goes on to crystallise", _SIZE, [panel])
    if found.histories:
        drawn = zip(found.paths or cycle([""]), found.histories, cycle(SERIES), strict=False)
        curves = [line(name, *history, colour=colour) for name, history, colour in drawn]
        panel = ChartPanel("largest cluster (sites)", curves, height=2.2, legend=bool(found.paths))
        charts["paths"] = Chart("Whole paths", "steps since the melt", [panel], shape="wide")
    return charts
