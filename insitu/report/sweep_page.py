"""What a page says about a sweep."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from insitu.errors import InputError
from insitu.report import maps, page
from insitu.report.charts import Chart
from insitu.report.cuts import Cuts
from insitu.report.excerpt import excerpt
from insitu.report.output import Progress
from insitu.report.page import Block, Page
from insitu.report.run_page import run_blocks
from insitu.report.snapshot import MOST_SITES
from insitu.report.timeline import MOST_POINTS, Timeline

if TYPE_CHECKING:
    import pandas as pd

    from insitu.sweep import Sweep

MOST_RUNS = 1000
"""Beyond this, a page holds only the run that stands for each state point."""

# What all runs share, so that the file stays small enough to open and to send.
_ALL_POINTS, _FEWEST_POINTS = 160_000, 100
_ALL_SITES, _FEWEST_SITES = 1_200_000, 200


def add_sweep(report: Page, sweep: "Sweep", progress: Progress) -> None:
    runs = sweep.runs
    is_shown = runs["id"].isin(runs["id"] if len(runs) <= MOST_RUNS else sweep.points["id"])
    count, menus = max(int(is_shown.sum()), 1), dict[str, dict[str, str]]()
    most_points = min(max(_ALL_POINTS // count, _FEWEST_POINTS), MOST_POINTS)
    most_sites = min(max(_ALL_SITES // count, _FEWEST_SITES), MOST_SITES)
    has_replicas = runs["replica"].nunique() > 1
    for done, row in enumerate(runs[is_shown].to_dict("records")):
        progress("runs", done, count)
        name = f"T = {row['temperature']:g}, P = {row['pressure']:g}"
        name += f", {row['path']}" * (len(sweep.paths) > 1)
        name += f", replica {row['replica']}" * has_replicas
        key = report.add(f"run-{row['id']}", _run(sweep, row, most_points, most_sites))
        menus.setdefault(row["system"], {})[key] = name

    systems = {}
    for number, system in enumerate(sweep.systems):
        progress("diagrams", number, len(sweep.systems))
        blocks = _system(report, f"system-{number}", sweep, system, menus.get(system, {}))
        systems[report.add(f"system-{number}", blocks)] = system
    left_out = page.note(
        f"Of {len(runs):,} runs, this page holds the one that stands for each state point. "
        "`insitu report` on a run's own folder shows any other."
    )
    blocks = [page.facts(_facts(sweep)), page.choice("System", systems)]
    report.add("main", [*blocks, None if is_shown.all() else left_out, *_findings(sweep)])


def system_maps(sweep: "Sweep", system: str) -> dict[str, Chart]:
    """Each map that says something about a system, by a short name."""
    charts = {by: maps.diagram(sweep, system, by) for by in ("network", "thermodynamics")}
    if {"HDL", "III"} <= {*sweep.labels}:
        charts["metastable"] = maps.metastable(sweep, system)
    paths = maps.rows_of(sweep.branches, system)["path"].unique()
    for path in paths if len(paths) > 1 else ():
        charts[f"path {path}"] = maps.diagram(sweep, system, path=path)
    return charts


def _system(
    report: Page, key: str, sweep: "Sweep", system: str, runs: Mapping[str, str]
) -> list[Block | None]:
    def menu(label: str, charts: Mapping[str, Chart]) -> Block | None:
        options = {
            report.add(f"{key}-{label}-{number}", [page.chart(replace(chart, title=""))]): name
            for number, (name, chart) in enumerate(charts.items())
        }
        return page.choice(label, options)

    cuts = Cuts(sweep, system)
    along = {cuts.name(*choice): cuts.chart(*choice) for choice in cuts.choices()}
    return [
        page.side_by_side(menu("Map", system_maps(sweep, system)), menu("Cut", along)),
        page.note("Click a state point to open its run. Error bars are one standard error."),
        page.heading("Runs"),
        page.choice("Run", runs, opens_runs=True),
    ]


def _run(
    sweep: "Sweep", row: Mapping[Any, Any], most_points: int, most_sites: int
) -> list[Block | None]:
    """One damaged run does not cost the report."""
    blocks = [page.note(f"This run failed: {row['error']}") if row["status"] == "failed" else None]
    if row["status"] == "pending":
        return [page.note("This run has not begun.")]
    try:
        run = sweep.run(row["id"])
        run.curves = excerpt(run, 1).curves  # only the last are shown
        blocks += run_blocks(Timeline(run, most_points=most_points), most_sites)
    except InputError as error:
        return [*blocks, page.note(str(error))]
    return [*blocks, page.note(f"Its folder in the sweep: {run.path.relative_to(sweep.path)}")]


def _facts(sweep: "Sweep") -> dict[str, Any]:
    progress, agreement = sweep.progress, sweep.agreement()
    compared = int(agreement["points"].sum())
    share = agreement["agreeing"].sum() / compared if compared else math.nan
    return {
        "State points": len(sweep.points),
        "Runs done": f"{progress.done:,} of {progress.total:,}",
        "Failed": progress.failed or None,
        "MD steps": int(progress.steps),
        "Model": sweep.model,
        "Network agrees with thermodynamics": f"{share:.1%} of {compared:,}" if compared else None,
    }


def _findings(sweep: "Sweep") -> list[Block | None]:
    def table(title: str, rows: "pd.DataFrame", folded: bool = False) -> Block | None:
        columns = [str(name).replace("_", " ") for name in rows.columns]
        return page.table(title, columns, rows.astype(object).to_numpy().tolist(), folded=folded)

    where = ["system", "path", "temperature", "pressure"]
    points, runs = sweep.points, sweep.runs
    is_compared = (points["phase"] != "") & (points["thermodynamic_phase"] != "")
    differing = points[is_compared & points["agrees"].eq(False)]
    tables = [
        table("Failed runs", runs.loc[runs["status"] == "failed", [*where, "replica", "error"]]),
        table("Liquid-liquid critical points", sweep.critical_points),
        table("Agreement of the network with thermodynamics", sweep.agreement()),
        table("Where they differ", differing[[*where, "phase", "thermodynamic_phase"]], True),
        table("Hysteresis", sweep.hysteresis, True),
        table("Rates of transition, with 95% intervals", sweep.rates, True),
    ]
    return [page.heading("Findings"), *tables] if any(tables) else []
