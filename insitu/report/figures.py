"""The Matplotlib figures of runs and sweeps."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from insitu.errors import InputError, listing
from insitu.protocols.melting.result import MeltingPoint
from insitu.protocols.nucleation.result import NucleationRate
from insitu.report import maps, run_charts
from insitu.report.cuts import Cuts
from insitu.report.drawing import draw, draw_snapshot
from insitu.report.equilibrium_map import equilibrium_map
from insitu.report.melting_page import melting_charts
from insitu.report.nucleation_page import nucleation_charts
from insitu.report.output import MAKER
from insitu.report.snapshot import snapshot
from insitu.report.sources import Reported, open_reported
from insitu.report.stills import stills
from insitu.report.sweep_page import system_maps
from insitu.report.timeline import Timeline
from insitu.runlog import Run
from insitu.storage import writing
from insitu.systems.phase_rules import METASTABLE_GUEST, METASTABLE_HOST

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from insitu.diagrams import Sweep

Steps = tuple[float, float] | None

METADATA = {".png": {"Software": MAKER}, ".pdf": {"Creator": MAKER}, ".svg": {"Creator": MAKER}}
_DOTS_PER_INCH = 160


def run_figure(run: Run, *, steps: Steps = None, ax: "Axes | None" = None) -> "Figure":
    """Populations and density on one step axis, with the transitions marked.

    Args:
        steps: the first and the last step to show. By default, all.
        ax: draw the populations alone, on these axes.

    Example:
        >>> figure = insitu.report.run_figure(insitu.open_run("run"), steps=(600, 800))
        >>> figure.axes[0].get_ylabel()
        'fraction of sites'
    """
    return draw(run_charts.overview(Timeline(run, steps)), ax)


def transition_figure(run: Run) -> "Figure":
    """The labelled particles during the last transition, above the populations.

    A run that has no saved frames of a transition gives `run_figure`.

    Example:
        >>> figure = insitu.report.transition_figure(insitu.open_run("run"))
    """
    frames = stills(run)
    return draw(run_charts.growth(Timeline(run)), stills=frames) if frames else run_figure(run)


def diagram_figure(
    sweep: "Sweep",
    system: str | None = None,
    by: str = "network",
    path: str | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """The phase diagram, with peaks, the Widom line and the critical point.

    Args:
        system: may be left out if the sweep has only one.
        by: "network", "thermodynamics" or "equilibrium".
        path: show the phases of this path alone.

    Example:
        >>> figure = insitu.report.diagram_figure(insitu.open_sweep("sweep"), by="thermodynamics")
    """
    system = maps.one_system(sweep, system)
    if by == "equilibrium" and path is None:
        return draw(equilibrium_map(sweep, system), ax)
    return draw(maps.diagram(sweep, system, by, path), ax)


def metastable_figure(
    sweep: "Sweep",
    system: str | None = None,
    host: str = METASTABLE_HOST,
    guest: str = METASTABLE_GUEST,
    ax: "Axes | None" = None,
) -> "Figure":
    """The states of the phase `host` that hold sites of `guest`.

    Example:
        >>> figure = insitu.report.metastable_figure(insitu.open_sweep("sweep"), guest="III")
    """
    return draw(maps.metastable(sweep, maps.one_system(sweep, system), host, guest), ax)


def cut_figure(
    sweep: "Sweep",
    system: str | None = None,
    temperature: float | None = None,
    pressure: float | None = None,
    path: str | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Populations and thermodynamics along an isotherm or an isobar; on `ax`, populations alone.

    Example:
        >>> figure = insitu.report.cut_figure(insitu.open_sweep("sweep"), pressure=0.02)
    """
    cuts = Cuts(sweep, maps.one_system(sweep, system), path)
    if temperature is not None and pressure is None:
        return draw(cuts.chart("temperature", temperature), ax)
    if pressure is not None and temperature is None:
        return draw(cuts.chart("pressure", pressure), ax)
    raise InputError("give either temperature=, for an isotherm, or pressure=, for an isobar")


def all_figures(source: Reported, *, steps: Steps = None) -> Iterator[tuple[str, "Figure"]]:
    """Yield the name and the figure of each plot of the report, the main one first.

    Those of a sweep are its maps. `cut_figure` gives its isotherms and isobars.

    Example:
        >>> next(insitu.report.all_figures("run"))[0]
        'overview'
    """
    source = open_reported(source)
    if isinstance(source, MeltingPoint | NucleationRate):
        require_no_steps(steps)
        drawn = (
            melting_charts(source)
            if isinstance(source, MeltingPoint)
            else nucleation_charts(source)
        )
        if not drawn:
            raise InputError("it ended before there was anything to draw: write an .html page")
        yield from ((name, draw(chart)) for name, chart in drawn.items())
        return
    if not isinstance(source, Run):
        require_no_steps(steps)
        for system in source.systems:
            for name, chart in system_maps(source, system).items():
                yield f"{system} {name}", draw(chart)
        return
    timeline = Timeline(source, steps)
    charts = {
        "overview": run_charts.overview(timeline),
        "history": run_charts.history(timeline),
        "species": run_charts.by_species(timeline),
        "rdf": run_charts.rdf(timeline),
        "msd": run_charts.msd(source),
    }
    yield from ((name, draw(chart)) for name, chart in charts.items() if chart)
    if not steps and (frames := stills(source)):
        yield "transition", draw(run_charts.growth(timeline), stills=frames)
    if sites := snapshot(source):
        yield "snapshot", draw_snapshot(sites)


def require_no_steps(steps: Steps) -> None:
    if steps:
        raise InputError(
            "a range of steps applies to a run, and this is a sweep or a single result"
        )


def save_figure(figure: "Figure", path: str | PathLike[str]) -> None:
    """Write or replace a PNG, PDF or SVG file, according to its suffix.

    Example:
        >>> insitu.report.save_figure(insitu.report.run_figure(insitu.open_run("run")), "run.svg")
    """
    target = Path(path).expanduser()
    if (suffix := target.suffix.lower()) not in METADATA:
        raise InputError(f"cannot write a figure to {target}: end the name in {listing(METADATA)}")
    with writing(target) as partial:
        figure.savefig(partial, dpi=_DOTS_PER_INCH, metadata=METADATA[suffix])
