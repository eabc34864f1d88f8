"""What a page says about a sweep."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from insitu.errors import InputError
from insitu.names import shares
from insitu.progress import Progress
from insitu.report import maps, page
from insitu.report.charts import Chart
from insitu.report.cuts import QUANTITIES, Cuts
from insitu.report.equilibrium_map import equilibrium_map
from insitu.report.excerpt import excerpt
from insitu.report.page import Block, Page
from insitu.report.run_page import run_blocks
from insitu.report.snapshot import MOST_SITES
from insitu.report.text import NAMES, counted, measured
from insitu.report.timeline import MOST_POINTS, Timeline
from insitu.series import Estimate
from insitu.sweep.store import share_column

if TYPE_CHECKING:
    import pandas as pd

    from insitu.diagrams import Sweep

MOST_RUNS = 2000
"""Beyond this, a page holds one run for each state point, or for every few."""

# What all runs share, so that the file stays small enough to open and to send.
_ALL_POINTS, _FEWEST_POINTS = 160_000, 100
_ALL_SITES, _FEWEST_SITES = 1_200_000, 200
_MOST_TOLD = 2
_KEY = (
    "Click a state point to open its run. κ is the compressibility, α the expansivity and Cₚ the "
    "heat capacity. A cell has two colours where paths ended in different phases. Error bars are "
    "one standard error."
)
_EQUILIBRIUM_KEY = (
    " On the equilibrium map, a field is the phase of least free energy, and is paler where that "
    "is undecided. The markers on it show what cooling the melt gave, which may be metastable."
)
_STOPS = {"converged": "convergence", "transition": "a transition", "limit": "the limit on steps"}


def add_sweep(report: Page, sweep: "Sweep", progress: Progress) -> None:
    runs = sweep.runs
    ids = runs["id"] if len(runs) <= MOST_RUNS else sweep.points["id"]
    is_shown = runs["id"].isin(ids.iloc[:: math.ceil(len(ids) / MOST_RUNS) or 1])
    count, menus = max(int(is_shown.sum()), 1), dict[str, dict[str, str]]()
    most_points = min(max(_ALL_POINTS // count, _FEWEST_POINTS), MOST_POINTS)
    most_sites = min(max(_ALL_SITES // count, _FEWEST_SITES), MOST_SITES)
    has_replicas = runs["replica"].nunique() > 1
    for done, row in enumerate(_with_mapped_phases(sweep, runs[is_shown]).to_dict("records")):
        progress("runs", done, count)
        name = maps.state_name(row, sweep)
        name += f", {row['path']}" * (len(sweep.paths) > 1)
        name += f", replica {row['replica']}" * has_replicas
        key = report.add(f"run-{row['id']}", _run(sweep, row, most_points, most_sites))
        menus.setdefault(row["system"], {})[key] = name

    systems = {}
    for number, system in enumerate(sweep.systems):
        progress("diagrams", number, len(sweep.systems))
        blocks = _system(report, f"system-{number}", sweep, system, menus.get(system, {}))
        systems[report.add(f"system-{number}", blocks)] = system
    left_out = page.note(f"Of {len(runs):,} runs, this page holds {count:,}. The maps show all.")
    blocks = [page.summary(_story(sweep)), page.facts(_facts(sweep)), _findings(sweep)]
    blocks += [None if is_shown.all() else left_out, page.choice("System", systems)]
    report.add("main", blocks)


def _with_mapped_phases(sweep: "Sweep", runs: "pd.DataFrame") -> "pd.DataFrame":
    """Add the phase that each run's path has at its state, and the one that the map has."""
    key = ["system", "temperature", sweep.axis]
    runs = runs.join(
        sweep.branches.set_index([*key, "path"])["phase"].rename("of_path"), [*key, "path"]
    )
    return runs.join(sweep.points.set_index(key)["phase"].rename("on_map"), key)


def system_maps(sweep: "Sweep", system: str) -> dict[str, Chart]:
    """Each map that says something about a system, by a short name."""
    charts = {"equilibrium": equilibrium_map(sweep, system)} if system in sweep.compared else {}
    charts |= {by: maps.diagram(sweep, system, by) for by in ("network", "thermodynamics")}
    if sweep.has_metastable_map:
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
        page.note(_KEY + _EQUILIBRIUM_KEY * (system in sweep.compared)),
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
        results = _results(row, sweep) if row["status"] == "done" else None
        timeline = Timeline(excerpt(run) if results else run, most_points=most_points)
        story, *rest = run_blocks(timeline, most_sites, results)
        why = " ".join(_why_mapped(row, timeline)) if results else ""
        blocks += [story, page.summary([why], has_headline=False) if why else None, *rest]
    except InputError as error:
        return [*blocks, page.note(str(error))]
    return [*blocks, page.note(f"Its folder in the sweep: {run.path.relative_to(sweep.path)}")]


def _why_mapped(row: Mapping[Any, Any], timeline: Timeline) -> Iterator[str]:
    """Each step by which the phase on the map differs from the one that the run ends in."""
    last, labels = timeline.samples.last_row, timeline.run.labels
    if last and labels and (ending := max(labels, key=last.__getitem__)) != row["phase"]:
        yield (
            f"The sweep counts this run as {row['phase']}, not {ending}, since it goes by the mean "
            "populations over the later part of a run, and not by the last sample."
        )
    if row["of_path"] != row["phase"]:
        yield f"The replicas of this state together count as {row['of_path']}."
    if row["on_map"] != row["of_path"]:
        yield (
            f"The map has {row['on_map']} here, since it takes all paths into account, and this "
            f"is the run of the path {row['path']}."
        )


def _results(row: Mapping[Any, Any], sweep: "Sweep") -> Block | None:
    means = shares({label: row[share_column(label)] for label in sweep.labels})
    rows, units = [("mean populations", means)], sweep.units(row["system"])
    rows.append(("phase by thermodynamics", row["thermodynamic_phase"]))
    for name in QUANTITIES:
        value, error = row[name], row.get(f"{name}_error", math.nan)
        if math.isfinite(value):
            estimate = Estimate(value, error) if math.isfinite(error) else value
            rows.append((NAMES[name], measured(estimate, name, units)))
    if missing := [NAMES.get(name, name) for name in QUANTITIES if math.isnan(row[name])]:
        rows.append((", ".join(missing), "not available"))
    rows.append(("stopped by", _STOPS.get(row["stopped"], row["stopped"])))
    return page.table("What the sweep took from it", ("quantity", "value ± standard error"), rows)


def _facts(sweep: "Sweep") -> dict[str, Any]:
    progress, agreement = sweep.progress, sweep.agreement()
    compared = int(agreement["points"].sum())
    share = agreement["agreeing"].sum() / compared if compared else math.nan
    return {
        "State points": len(sweep.points),
        "Runs done": f"{progress.done:,} of {progress.total:,}",
        "MD steps": int(progress.steps),
        "Model": sweep.model,
        "Network agrees with thermodynamics": f"{share:.1%} of {compared:,}" if compared else None,
    }


def _story(sweep: "Sweep") -> Iterator[str]:
    """The phases, and the first few landmarks of each kind. The tables have all."""
    named = set(sweep.branches["phase"])
    if phases := [label for label in sweep.labels if label in named]:
        yield f"Phases found: {', '.join(phases)}"

    def told(table: "pd.DataFrame") -> Iterator[tuple[dict[Any, Any], str, str]]:
        for row in table.head(_MOST_TOLD).to_dict("records"):
            whose = f" in {row['system']}" * (len(sweep.systems) > 1)
            yield row, whose, sweep.units(row["system"])

    for row, whose, units in told(sweep.critical_points):
        metastable = " (metastable)" * (row["stability"] == "metastable")
        yield f"Critical point{whose} at {maps.where(row, units)}{metastable}"
    for row, whose, units in told(sweep.triple_points):
        three = ", ".join(row[name] for name in ("phase", "other", "third"))
        yield f"Triple point{whose} ({three}) at {maps.where(row, units)}"
    loops = sweep.hysteresis[sweep.hysteresis["width"] > 0].sort_values("width", ascending=False)
    for row, whose, units in told(loops.drop_duplicates(["system", "along"])):
        gap = measured(row["width"], row["along"], units)
        yield f"Hysteresis{whose}, {row['low_phase']} ↔ {row['high_phase']}: up to {gap}"
    if failed := sweep.progress.failed:
        yield f"{counted(failed, 'run')} failed"


def _findings(sweep: "Sweep") -> Block | None:
    from insitu.diagrams.findings import findings

    tables = []
    for title, caption, table, _ in findings(sweep):
        rows = table.astype(object).to_numpy().tolist()
        tables.append(page.table(title, list(table), rows, caption=caption, folded=True))
    return page.in_a_row(*tables)
