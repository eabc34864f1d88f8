"""The map of a sweep's stable phases, with what cooling gave on top of it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from insitu.report import maps
from insitu.report.charts import Array, Chart, Line, Series
from insitu.report.colours import INK, MUTED, phase_colours

if TYPE_CHECKING:
    import pandas as pd

    from insitu.diagrams import Sweep

_LINES: dict[str, tuple[str, Line, float]] = {
    "stable": ("", "solid", 2.0),
    "metastable": (", metastable", "dash", 1.6),
    "unknown": (", perhaps metastable", "dot", 2.0),
}
_STRENGTH = 0.3  # of the fields' colours, so that the cooled states stand out


def equilibrium_map(sweep: "Sweep", system: str, cooled: "Sweep | None" = None) -> Chart:
    """The fields and lines that free energies give, and the liquid's landmarks among them.

    The states that cooling gave may come from another sweep, `cooled`.
    """
    from insitu.diagrams.tables import BOTH

    cooled = cooled or sweep
    coarse = maps.PhaseGrid.of(cooled.diagram(system))
    grid = maps.PhaseGrid.of(sweep.fine_diagram(system))
    names = {name for cell in {*grid.phases.ravel()} for name in cell.split(BOTH) if name}
    colours = phase_colours([*maps.sweep_colours(cooled), *sorted(names)])
    fields = []
    for name in sorted({*grid.phases.ravel()} - {""}, key=lambda name: (BOTH in name, name)):
        colour = _pale([colours[one] for one in name.split(BOTH)])
        fields.append(grid.cells(name.replace(BOTH, " or "), colour, grid.phases == name))
    series = [*fields]
    triples, units = maps.rows_of(sweep.triple_points, system), sweep.units(system)
    series += _lines(maps.rows_of(sweep.coexistence, system), coarse, colours, units)
    series += _cooled(cooled, system, colours)
    series += _liquid_lines(sweep, system)
    series += maps.landmarks(sweep, system)
    anchors = maps.rows_of(sweep.melting_points, system).dropna(subset="temperature")
    series += maps.crosses(
        "melting point", "triangle-up", anchors.assign(pressure_error=0.0), units
    )
    series += maps.crosses("triple point", "diamond", triples, units)
    series += [maps.name_in(grid, field.name, field.colour, coarse) for field in fields]
    extent = coarse if cooled is sweep else maps.PhaseGrid.of(sweep.diagram(system))
    return extent.chart(f"{system}: stable phases", series, units)


def _pale(colours: list[str]) -> str:
    """The colour of a field. It is the paler, the more phases are left in it."""
    mean = np.mean([list(bytes.fromhex(colour[1:])) for colour in colours], axis=0)
    pale = 255 - (255 - mean) * _STRENGTH / len(colours) ** 1.5
    return "#" + pale.round().astype(np.uint8).tobytes().hex()


def _joined(pieces: list[Array]) -> tuple[Array, Array]:
    x, y = np.vstack([np.empty((0, 2)), *(np.vstack([one, [np.nan] * 2]) for one in pieces)]).T
    return x, y


def _lines(
    coexistence: "pd.DataFrame", grid: maps.PhaseGrid, colours: dict[str, str], units: str
) -> Iterator[Series]:
    """Each line between the edges of its band. A metastable one has its crystal's colour."""
    from insitu.diagrams.equilibrium.survival import MELT

    if len(coexistence):
        yield Series.key("± standard error", width=0.4)
    spans = np.array([np.ptp(grid.temperatures), np.ptp(grid.pressures)])
    for (phase, other), own in coexistence.groupby(["phase", "other"]):
        name = f"{phase} melts" if other == MELT else f"{phase} and {other} coexist"
        tint = colours.get(str(phase), MUTED) if other == MELT else MUTED
        points, states = own.to_dict("records"), own[["temperature", "pressure"]].to_numpy(float)
        across = _half_widths(own, spans)
        for key, (remark, style, width) in _LINES.items():
            rows = _stretches(own, key)
            colour = tint if key == "metastable" else INK
            edges = [(states + side * across)[one] for one in rows for side in (1, -1)]
            band = ["± standard error", name + remark]
            yield Series("", *_joined(edges), colour, width=0.4, groups=band)
            hints = [
                text
                for one in rows
                for text in (*(f"{name}{remark}\n{maps.where(points[n], units)}" for n in one), "")
            ]
            line = _joined([states[one] for one in rows])
            yield Series(name + remark, *line, colour, style, width, hints=hints)


def _half_widths(line: "pd.DataFrame", spans: Array) -> Array:
    """From each point to its band's edge, at right angles on the map. Along an axis, the error
    is endless where the line runs that way."""
    errors = line[["temperature_error", "pressure_error"]].to_numpy(float)
    jumps = line[["enthalpy_jump", "volume_jump"]].to_numpy(float)
    normals = np.sign(jumps * [1, -1]) * spans / errors.clip(1e-100, 1e100)
    return normals / np.square(normals).sum(axis=1, keepdims=True).clip(1e-300) * spans


def _stretches(line: "pd.DataFrame", stability: str) -> list[range]:
    """The rows of each unbroken stretch of one stability, up to where the next begins."""
    pieces, kinds = line["piece"].to_numpy(), line["stability"].to_numpy()
    is_apart = np.append(pieces[1:] != pieces[:-1], True)
    ends = np.flatnonzero(is_apart | np.append(kinds[1:] != kinds[:-1], True))
    spans = zip([0, *ends[:-1] + 1], ends, strict=True)
    return [range(a, b + 2 - is_apart[b]) for a, b in spans if kinds[a] == stability]


def _liquid_lines(sweep: "Sweep", system: str) -> Iterator[Series]:
    """Where a path's liquid jumped along an isotherm. It is no coexistence of free energies."""
    jumps = maps.rows_of(sweep.boundaries, system)
    jumps = jumps.query("along == 'pressure' and character == 'discontinuous'")
    for critical in maps.rows_of(sweep.critical_points, system)["temperature"]:
        jumps = jumps[jumps["temperature"] < critical]  # above, it is only a coarse grid
    for stability, own in jumps[jumps["stability"] != ""].groupby("stability"):
        name = "liquid-liquid jump" + ", metastable" * (stability == "metastable")
        yield Series(name, *maps.place(own), line=None, marker="x", hollow=True)


def _cooled(sweep: "Sweep", system: str, colours: dict[str, str]) -> Iterator[Series]:
    states = maps.rows_of(sweep.branches, system)
    states = states[(states["start"].str.lower() == "melt") & (states["status"] == "done")]
    states = states.drop_duplicates(["temperature", "pressure"])
    for phase, own in states.groupby("phase"):
        for dots in maps.state_points(own, sweep):
            is_arrested = dots.name == "arrested"
            name = f"cooled: {phase}" + ", arrested" * is_arrested
            marker = dots.marker if is_arrested else "square"
            yield replace(dots, name=name, colour=colours[str(phase)], marker=marker)
