"""The report on a melting point: the result, the profile across the box, and every slab."""

import math

import numpy as np

from insitu.protocols.melting.result import MeltingPoint, Slab
from insitu.report import page
from insitu.report.charts import Chart, ChartPanel, Mark, Series, line
from insitu.report.colours import ALARM, INK, MUTED, SERIES, phase_colours
from insitu.report.text import ENGINES
from insitu.series import Estimate

_MOST_POINTS = 2000  # of one slab's history
_CAPTION = (
    "A slab is a crystal that is held in contact with its melt, by raising the temperature when it "
    "grows. Its mean temperature is the melting point, here with one standard error."
)


def melting_page(found: MeltingPoint) -> page.Page:
    report, withheld = page.Page("Melting point"), found.temperature.reason
    facts = {name.capitalize(): text for name, text in found.facts().items()}
    facts |= {"Melting point": "withheld"} if withheld else {}
    facts |= {
        "Engine": ENGINES[found.setup["engine"]],
        "Molecules in a slab": f"{found.molecules:,}",
    }
    facts["Cost"] = f"{found.particle_steps:.2g} particle-steps"
    notes = [withheld and f"There is no melting point: {withheld}.", found.note]
    charts = {name: page.chart(chart) for name, chart in melting_charts(found).items()}
    report.add(
        "main",
        [
            page.facts(facts),
            *map(page.note, filter(None, notes)),
            page.side_by_side(charts.get("profile"), charts.get("slabs")),
            charts.get("history"),
            _table(found),
        ],
    )
    return report


def melting_charts(found: MeltingPoint) -> dict[str, Chart]:
    """Those for which there are data, by name."""
    charts = {"profile": _profile(found), "slabs": _slabs(found), "history": _history(found)}
    return {name: chart for name, chart in charts.items() if chart}


def _profile(found: MeltingPoint) -> Chart | None:
    """That of the longest slab that counts, or else of the latest."""
    counted = sorted((found.slabs[n] for n in found.counted), key=lambda slab: slab.steps)
    if not (slabs := counted or [slab for slab in found.slabs if slab.profile]):
        return None
    slab, colours = slabs[-1], phase_colours(["solid", "liquid"])
    (solid, molecules), looks = np.array(slab.profile), len(slab.shares)
    layer = slab.length / looks / len(solid)
    heights, share = (np.arange(len(solid)) + 0.5) * layer, solid / molecules.clip(1e-9)
    shares = [
        line(name, heights, values, colour=colours[name], fill="area")
        for name, values in (("solid", share), ("liquid", 1 - share))
    ]
    densities = [line("in the slab", heights, molecules / (looks * layer * slab.area))]
    for phase, name in (("solid", "crystal"), ("liquid", "melt")):
        if (alone := getattr(found, f"{name}_density")).available:
            ends, level = heights[[0, -1]], [alone.value] * 2
            densities.append(line(f"{name} alone", ends, level, colour=colours[phase], line="dash"))
    panels = [
        ChartPanel("share of the molecules", shares, limits=(0, 1.02), height=1.4, legend=True),
        ChartPanel(f"number density ({found.unit('density')})", densities, height=1.2, legend=True),
    ]
    title = f"The phases across the box, in slab {found.slabs.index(slab) + 1}"
    return Chart(title, f"position, with the crystal centred ({found.unit('length')})", panels)


def _slabs(found: MeltingPoint) -> Chart | None:
    if not (result := found.temperature).available:
        return None
    rows = [[n + 1, *found.slabs[n].estimate] for n in found.counted if found.slabs[n].estimate]
    if not rows:
        return None
    numbers, values, errors = np.array(rows).T
    ends, (low, high) = numbers[[0, -1]] + [-0.5, 0.5], result.interval
    band = np.full(2, low), np.full(2, high)
    points = {"line": None, "marker": "circle", "interval": (values - errors, values + errors)}
    series = [
        line("all, with the 95% interval", ends, [result.value] * 2, colour=MUTED, interval=band),
        line("each, with its standard error", numbers, values, colour=SERIES[0], **points),
    ]
    title = f"melting point ({found.unit('temperature')})"
    panel = ChartPanel(title, series, height=2.6, legend=True)
    return Chart("The slabs that count", "slab", [panel], is_counted=True)


def _history(found: MeltingPoint) -> Chart | None:
    temperatures: list[Series] = []
    shares: list[Series] = []
    start, named, marks = 0, set(), list[Mark]()
    for number, slab in enumerate(found.slabs):
        if slab.steps:
            name, colour = _verdict(found, number, slab)
            rows = np.arange(0, len(slab.shares), math.ceil(len(slab.shares) / _MOST_POINTS))
            steps, shown = start + slab.look * rows, "" if name in named else name
            style = {"colour": colour, "groups": [name]}
            temperatures.append(line(shown, steps, np.exp(slab.walk[rows]), **style))
            shares.append(line("", steps, np.take(slab.shares, rows), **style))
            label = f"slab {number + 1}"
            # Where labels collide the first mark wins, and later slabs are the longer ones.
            marks.insert(0, Mark(start, start, label, f"{label}: {name}", MUTED))
            start += slab.steps
            named.add(name)
    if not start:
        return None
    if found.temperature.available:
        level = [found.temperature.value] * 2
        temperatures.append(line("melting point", [0, start], level, colour=INK, line="dash"))
    panels = [
        ChartPanel(f"set T ({found.unit('temperature')})", temperatures, height=1.6, legend=True),
        ChartPanel("share of crystal", shares, limits=(0, 1)),
    ]
    return Chart("Slab after slab", "steps in contact", panels, marks, (0, start), shape="wide")


def _verdict(found: MeltingPoint, number: int, slab: Slab) -> tuple[str, str]:
    """What became of a slab, and its colour."""
    if slab.setback or slab.is_search:
        return slab.setback or "improved the guess", ALARM if slab.setback else MUTED
    if number in found.counted:
        return "counts", SERIES[0]
    return "unfinished" if slab.next_guess is None else "built too far off", MUTED


def _table(found: MeltingPoint) -> page.Block | None:
    unit = found.unit("temperature")
    columns = ["slab", f"built at T ({unit})", "steps", f"melting point ({unit})", "outcome"]
    rows = []
    for n, slab in enumerate(found.slabs):
        own = Estimate(slab.estimate[0], slab.estimate[1]) if slab.estimate else None
        rows.append([n + 1, slab.guess, slab.steps, own, _verdict(found, n, slab)[0]])
    return page.table("Slabs", columns, rows, caption=_CAPTION)
