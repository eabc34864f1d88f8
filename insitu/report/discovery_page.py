"""The page of `insitu discover`: a map of the sites, and each phase's g(r), picture and states."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from insitu.names import UNKNOWN
from insitu.phases.discovery.naming import NAMES
from insitu.phases.discovery.result import (
    PAGE,
    RECORD,
    RECORD_FORMAT,
    headline,
    phase_table,
    states_of,
)
from insitu.report import page
from insitu.report.charts import Chart, ChartPanel, line
from insitu.report.colours import SERIES, phase_colours
from insitu.report.snapshot import Snapshot
from insitu.report.text import titled
from insitu.storage import read_versioned_json

Record = Mapping[str, Any]

_SPHERE = 0.3  # in spacings
_HEADS = {
    "share": "share of the sites",
    "space_group": "space group",
    "pearson": "Pearson",
    "alpha": "α (°)",
    "beta": "β (°)",
    "gamma": "\N{GREEK SMALL LETTER GAMMA} (°)",
}


def write_discovery_page(folder: Path) -> Path:
    """Draw the page of a discovered model into its folder."""
    record = read_versioned_json(folder / RECORD, RECORD_FORMAT)
    colours = phase_colours([*record["phases"], UNKNOWN])
    report, table = page.Page(f"Found {headline(record)}"), phase_table(record)
    table = table.dropna(axis=1, how="all").astype(object).fillna("").reset_index()
    rows = table.assign(share=table["share"].map("{:.1%}".format)).to_numpy().tolist()
    views = {
        report.add(f"phase-{number}", _phase(record, name, colours[name])): name
        for number, name in enumerate(record["phases"])
    }
    units = _units(record["states"])
    heads = _HEADS | {edge: titled("length", units, edge) for edge in "abc"}
    caption = "" if units else "Lengths are in the unit that the frames have."
    blocks = [
        page.table("Phases", list(table.rename(columns=heads)), rows, caption=caption),
        page.note(f"To rename or merge phases, edit {NAMES} beside this page and run again."),
        page.side_by_side(_site_map(record, colours), _diagram(record, colours)),
        page.choice("Phase", views),
        _states("All states", record["states"], list(colours), folded=True),
    ]
    report.add("main", blocks)
    return report.write(folder / PAGE)


def _units(states: list[Record]) -> str:
    """The name of the units, if all the states are known to have the same."""
    names = {state.get("units") for state in states}
    return (names.pop() or "") if len(names) == 1 else ""


def _site_map(record: Record, colours: Mapping[str, str]) -> page.Block | None:
    series = [
        line(name, x, y, colour=colours[name], line=None, marker="dot")
        for name, (x, y) in record["map"].items()
    ]
    panel = ChartPanel("second principal component", series, height=3, legend=True)
    return page.chart(
        Chart("Sites, by their averaged bond order", "first principal component", [panel])
    )


def _diagram(record: Record, colours: Mapping[str, str]) -> page.Block | None:
    """The main phase of each state, where the states are points of a sweep."""
    states = [state for state in record["states"] if state["facts"]]
    if not states:
        return None
    (x, y), series = states[0]["facts"], []
    for name, colour in colours.items():
        own = [
            s for s in states if y in s["facts"] and max(colours, key=s["populations"].get) == name
        ]
        across, up = ([state["facts"][key] for state in own] for key in (x, y))
        look = {"line": None, "marker": "square", "hints": [state["name"] for state in own]}
        series += [line(name, across, up, colour=colour, **look)] if own else []
    panel = ChartPanel(titled(y, _units(states)), series, height=3, legend=True)
    return page.chart(Chart("Main phase of each state", titled(x, _units(states)), [panel]))


def _phase(record: Record, name: str, colour: str) -> list[page.Block | None]:
    phase, blocks = record["phases"][name], []
    if "g" in phase:
        state, curve = (
            record["states"][phase["state"]],
            line("", phase["r"], phase["g"], colour=colour),
        )
        r, panel = titled("length", _units([state]), "r"), ChartPanel("g(r)", [curve], height=3)
        rdf = page.chart(Chart(f"In {state['name']}", r, [panel]))
        blocks.append(page.side_by_side(rdf, page.spheres(_picture(name, phase, colour))))
    if cell := phase["cell"]:
        rows = [[kind, *at] for kind, at in zip(cell["types"], cell["fractions"], strict=True)]
        title = f"Sites of the cell, {cell['space_group']} (number {cell['number']})"
        blocks.append(page.table(title, ["type", "x / a", "y / b", "z / c"], rows, folded=True))
    return [*blocks, _states(f"Where {name} lives", states_of(record, name), [name])]


def _picture(name: str, phase: Record, colour: str) -> Snapshot:
    types, codes, counts = np.unique(phase["types"], return_inverse=True, return_counts=True)
    others = [other for other in SERIES if other != colour]
    colours = {kind: [colour, *others][n % len(SERIES)] for n, kind in enumerate(types.tolist())}
    offsets = np.array(phase["offsets"])
    size, edges = np.linalg.norm(offsets, axis=1).max() + _SPHERE, np.empty((0, 2, 3))
    title = f"A piece of {name}, by type"
    return Snapshot(title, offsets / size, codes, colours, counts.tolist(), edges, _SPHERE / size)


def _states(title: str, states: list, labels: list[str], folded: bool = False) -> page.Block | None:
    rows = [[s["name"], *(f"{s['populations'][label]:.1%}" for label in labels)] for s in states]
    return page.table(title, ["state", *labels], rows, folded=folded)
