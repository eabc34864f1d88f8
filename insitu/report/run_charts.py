"""The charts of a run."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np

from insitu.report.charts import Chart, Panel, Series
from insitu.report.colours import ALARM, INK, SERIES, phase_colours
from insitu.report.text import NAMES
from insitu.report.timeline import Timeline
from insitu.runlog import Run, layout

FRACTIONS = (-0.02, 1.02)


def overview(timeline: Timeline) -> Chart:
    """Populations and density; without a model, what the monitors measure."""
    first = _populations(timeline) if timeline.run.labels else _monitors(timeline)
    density = next(_state(timeline))
    return _on_steps("", timeline, [*first, density])


def history(timeline: Timeline) -> Chart:
    """All that was measured, on one axis."""
    groups = _populations, _clusters, _monitors, _state, _estimates
    return _on_steps("", timeline, [panel for group in groups for panel in group(timeline)])


def by_species(timeline: Timeline) -> Chart | None:
    """The populations of each species, if there are sites of several."""
    run, panels = timeline.run, []
    for species in run.header.species:
        columns = [layout.species_column(species, label) for label in run.labels]
        if any(timeline.samples.has(name) and timeline.samples[name].any() for name in columns):
            panels.append(_fractions(timeline, f"fraction of {species}", columns))
    return _on_steps("Populations by species", timeline, panels) if len(panels) > 1 else None


def rdf(timeline: Timeline) -> Chart | None:
    """The latest g(r), and dashed, the one before the latest transition."""
    run = timeline.run
    if run.rdf.empty:
        return None
    colours = dict(zip(run.rdf.columns, cycle((INK, *SERIES))))
    r, latest = run.rdf.index.to_numpy(), run.curves[-1]
    curves = [
        Series(name, r, run.rdf[name].to_numpy(), colours[name], width=1.6) for name in colours
    ]
    title = f"g(r), steps {latest.get('since', 0):,} to {latest['step']:,}"
    onset = max((mark.start for mark in timeline.transitions), default=-np.inf)
    earlier = [one for one in run.curves[:-1] if timeline.place(one) < onset]
    if earlier:
        before = Run(run.path, run.parts)
        before.curves = earlier
        title += f"; dashed, up to {earlier[-1]['step']:,}"
        for name, g in before.rdf.items():
            curves.append(
                Series("", g.index.to_numpy(), g.to_numpy(), colours.get(name, INK), "dash")
            )
    return Chart(title, "r", [Panel("g(r)", curves, height=2.4, legend=len(colours) > 1)])


def msd(run: Run) -> Chart | None:
    lags, values = run.msd.index.to_numpy(np.float64), run.msd.to_numpy()
    if (is_positive := (lags > 0) & (values > 0)).sum() < 2:
        return None
    curve = Series("MSD", lags[is_positive], values[is_positive], marker="circle")
    panel = Panel("mean squared displacement", [curve], log=True, height=2.4)
    return Chart("Mean squared displacement", "time lag", [panel], log=True)


def _on_steps(title: str, timeline: Timeline, panels: list[Panel]) -> Chart:
    return Chart(title, timeline.title, panels, timeline.marks, timeline.limits, shape="wide")


def _populations(timeline: Timeline) -> Iterator[Panel]:
    if timeline.run.labels:
        yield _fractions(timeline, "fraction of sites", list(timeline.run.labels))


def _fractions(timeline: Timeline, title: str, columns: list[str]) -> Panel:
    samples, colours = timeline.samples, phase_colours(timeline.run.labels)
    marker = "circle" if len(samples.x) == 1 else None
    curves = [
        samples.series(column, label, colour=colour, width=1.7, fill="area", marker=marker)
        for column, (label, colour) in zip(columns, colours.items(), strict=True)
    ]
    # A phase that never appears would only draw over the others' zeros.
    curves = [curve for curve in curves if (curve.y > 0).any()]
    return Panel(title, curves, FRACTIONS, height=max(2, len(curves) / 5), legend=True)


def _clusters(timeline: Timeline) -> Iterator[Panel]:
    samples, column = timeline.samples, layout.cluster_column(layout.ALL_CRYSTALS)
    if samples.has(column) and samples[column].any():
        yield Panel("largest crystal", [samples.series(column, "sites")])


def _monitors(timeline: Timeline) -> Iterator[Panel]:
    header = timeline.run.header
    standard = {*layout.STATE_COLUMNS, *header.labels}
    standard |= {layout.cluster_column(phase) for phase in (*header.labels, layout.ALL_CRYSTALS)}
    standard |= {layout.species_column(s, label) for s in header.species for label in header.labels}
    for column in header.columns:
        if column not in standard and timeline.samples.has(column):
            yield Panel(column, [timeline.samples.series(column)])


def _state(timeline: Timeline) -> Iterator[Panel]:
    samples = timeline.samples
    for column in ("density", *filter(samples.has, ("energy", "temperature", "pressure"))):
        curves = samples.with_mean(column)
        if timeline.set_points.has(held := f"set_{column}"):
            curves.append(timeline.set_points.series(held, "set point", colour=ALARM, line="dash"))
        yield Panel(column, curves, legend=len(curves) > 1)


def _estimates(timeline: Timeline) -> Iterator[Panel]:
    """As they were known at each step, with their 95% intervals."""
    estimates = timeline.estimates
    capacity = "cp" if estimates.has("cp") else "cv"
    for column in filter(estimates.has, (capacity, "kappa_t", "alpha_p", "s2")):
        yield Panel(NAMES[column], [estimates.series(column, NAMES[column], marker="dot")])
    curves = []
    if estimates.has("diffusion"):
        curves.append(estimates.series("diffusion", marker="dot"))
    if has_bound := estimates.has("diffusion_bound"):
        curves.append(
            estimates.series(
                "diffusion_bound", "upper bound", line=None, marker="triangle-down", hollow=True
            )
        )
    if curves:
        yield Panel("diffusion", curves, legend=has_bound)
