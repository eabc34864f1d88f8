"""What a page says about a run."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from insitu.names import shares
from insitu.report import page, run_charts
from insitu.report.nuclei_charts import greatest_nuclei, size_distribution
from insitu.report.page import Block
from insitu.report.snapshot import MOST_SITES, snapshot
from insitu.report.text import (
    ENGINES,
    NAMES,
    change_of,
    counted,
    described,
    measured,
    shown,
    titled,
)
from insitu.report.timeline import Timeline
from insitu.runlog import Run, layout

_UNITS = {"reduced": "the script's: ε of energy, σ of length, τ of time"}
_MOST_TOLD = 3  # transitions
_ROUTINE_EVENTS = ("start", "cost", "closed", *layout.TRANSITION_EVENTS)


def run_blocks(
    timeline: Timeline, most_sites: int = MOST_SITES, results: Block | None = None
) -> list[Block | None]:
    """`results` takes the place of the table of the run's own estimates."""
    run, count = timeline.run, len(timeline.samples.x)
    blocks: list[Block | None] = [page.summary(_story(timeline)), page.facts(_facts(timeline))]
    if not count:
        return [*blocks, page.note("This run has no samples yet."), _events(run)]
    blocks += [
        _transitions(run),
        page.side_by_side(page.spheres(snapshot(run, most_sites)), results or _results(run)),
        page.chart(replace(run_charts.history(timeline), title="History")),
    ]
    notes = ["Response functions are drawn as they were known at each step, with 95% intervals."]
    if timeline.transitions:
        notes.append("A transition is shaded from its onset to its detection.")
    if count > timeline.most_points:
        notes.append(
            f"The {count:,} samples are thinned to the lowest and highest of each stretch; "
            "`insitu report --steps FIRST LAST` shows a part in detail."
        )
    curves = page.chart(run_charts.rdf(timeline)), page.chart(run_charts.msd(run))
    return [
        *blocks,
        page.note(" ".join(notes)),
        page.side_by_side(*curves),
        page.side_by_side(page.chart(size_distribution(run)), _nuclei(run)),
        page.chart(run_charts.by_species(timeline)),
        _events(run),
        page.table("Settings", ("name", "value"), list(_settings(run).items()), folded=True),
    ]


def _story(timeline: Timeline) -> Iterator[str]:
    """The largest transitions in their order, how the run ends, and its alarms."""
    run, last = timeline.run, timeline.samples.last_row
    largest = sorted(run.transitions, key=lambda one: -one.size)[:_MOST_TOLD]
    largest.sort(key=lambda one: (one.stage, one.onset_step))
    yield from map(described, largest)
    if others := len(run.transitions) - len(largest):
        yield f"and {counted(others, 'more transition')}, listed below"
    if last and run.labels:
        ending = shares({label: last[label] for label in run.labels})
        yield "No transition. " * (not largest) + f"{'Ends as' if run.finished else 'Now'} {ending}"
    if alarms := [event for event in run.events if event["kind"] == "alarm"]:
        yield f"{counted(len(alarms), 'alarm')}, the first at step {alarms[0]['step']:,}"


def _facts(timeline: Timeline) -> dict[str, Any]:
    run, header = timeline.run, timeline.run.header
    facts: dict[str, Any] = {"State": "finished" if run.finished else "not finished"}
    if last := timeline.samples.last_row:
        facts |= {"Last step": int(last["step"]), "Samples": timeline.samples.count}
        facts["Sites"] = f"{last['sites']:,.0f}"
    return facts | {
        "Engine": ENGINES.get(header.engine, header.engine) or None,
        "Units": _UNITS.get(timeline.units, timeline.units),
        "Model": header.model,
        "Restarts": len(run.parts) - 1 or None,
        "Cost of analysis": None if math.isnan(run.cost) else f"{run.cost:.1%}",
    }


def _transitions(run: Run) -> Block | None:
    units = run.header.units.name
    columns = ["change", "onset (step)", "detected (step)"]
    columns += [titled("temperature", units, "T"), titled("pressure", units, "P")]
    columns += ["share of sites", "kind", titled("density", units), titled("enthalpy", units)]
    is_staged = len(run.stages) > 1
    rows = [
        (
            change_of(one) + f" (stage {one.stage})" * is_staged,
            *(one.onset_step, one.detected_step, shown(one.temperature), shown(one.pressure)),
            f"{one.size:.0%}",
            "fluctuates" if one.fluctuates else "abrupt" if one.abrupt else "gradual",
            _change(one.before.density, one.after.density),
            _change(one.before.enthalpy, one.after.enthalpy),
        )
        for one in run.transitions
    ]
    return page.table("Transitions", columns, rows)


def _nuclei(run: Run) -> Block | None:
    columns = "nucleus", "largest from step", "to step", "most sites"
    rows = greatest_nuclei(run) if any("spans" in r["largest"] for r in run.nucleus_records) else []
    return page.table("The greatest nuclei", columns, rows)


def _change(before: float, after: float) -> str:
    return f"{shown(before)} → {shown(after)}"


def _results(run: Run) -> Block | None:
    """Quantities that are missing for the same reason share a row."""
    estimates = {name: getattr(run.response, name) for name in (*layout.RESPONSES, "enthalpy")}
    rows, missing, units = [], dict[str, list[str]](), run.header.units.name
    for name, estimate in (estimates | {"diffusion": run.diffusion}).items():
        if estimate.available:
            rows.append((NAMES[name], measured(estimate, name, units)))
        else:
            missing.setdefault(measured(estimate, name, units), []).append(NAMES[name])
    if run.curves:
        rows.append((NAMES["s2"], run.latest_curves.withheld or measured(run.s2, "s2", units)))
    rows += [(", ".join(titles), reason) for reason, titles in missing.items()]
    return page.table("The final state", ("quantity", "value ± standard error"), rows)


def _events(run: Run) -> Block | None:
    rows = [
        (event["step"], event["kind"].replace("_", " "), event["message"])
        for event in run.events
        if event["kind"] not in _ROUTINE_EVENTS
    ]
    is_calm = not any(kind in ("alarm", "skipped") for _, kind, _ in rows)
    return page.table("Events", ("step", "kind", "message"), rows, folded=is_calm)


def _settings(run: Run) -> Mapping[str, Any]:
    header = run.header
    origin = {"started": run.parts[0].header.started, "ranks": header.ranks}
    return origin | header.versions | {"model hash": header.model_hash} | header.settings
