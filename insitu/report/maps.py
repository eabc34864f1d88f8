"""The maps of a sweep: one system in the plane of temperature and pressure."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.errors import InputError, listing
from insitu.names import shares
from insitu.report.charts import Array, Chart, ChartPanel, Line, Marker, Series, strokes
from insitu.report.colours import ALARM, INK, ink_on, phase_colours
from insitu.report.text import NAMES, measured, titled
from insitu.sweep.store import share_column
from insitu.systems.phase_rules import METASTABLE_GUEST, METASTABLE_HOST
from insitu.units import state_of, unit_of

if TYPE_CHECKING:
    import pandas as pd

    from insitu.diagrams import Sweep

_PEAKS: dict[str, tuple[str, Marker]] = {
    "cp": ("Cₚ peak", "square"),
    "alpha_p": ("α peak", "diamond"),
    "kappa_t": ("κ peak", "triangle-up"),
}
_CHARACTERS: dict[str, Line] = {"discontinuous": "solid", "continuous": "dot", "unresolved": "dash"}
_LONE_HALF_WIDTH = 0.05  # of the value, where an axis has only one


class PhaseGrid(NamedTuple):
    """A diagram's phases, by temperature and pressure, and the edges of their cells."""

    phases: NDArray[np.object_]
    temperatures: Array
    pressures: Array  # or densities, if that is the axis
    axis: str

    @classmethod
    def of(cls, diagram: "pd.DataFrame") -> "PhaseGrid":
        edges = _edges(diagram.index), _edges(diagram.columns)
        return cls(diagram.to_numpy(object), *edges, str(diagram.columns.name))

    def cells(
        self, name: str, colour: str, where: NDArray[np.bool_], begin: Any = 0.0, end: Any = 1.0
    ) -> Series:
        """Fill each cell as a fan from its lower left corner, between two shares of its area."""
        i, j = np.nonzero(where)
        left, width = self.temperatures[i], np.diff(self.temperatures)[i]
        low, height = self.pressures[j], np.diff(self.pressures)[j]
        rays = begin, np.clip(0.5, begin, end), end
        x = strokes(left, *(left + width * np.minimum(2 - 2 * ray, 1) for ray in rays))
        y = strokes(low, *(low + height * np.minimum(2 * ray, 1) for ray in rays))
        return Series(name, x, y, colour, fill="cells")

    def fields(self, colours: Mapping[str, str]) -> list[Series]:
        """The cells of each phase. Where a cell names several, each has a wedge of it."""
        from insitu.diagrams.tables import BOTH

        names = [[one] if one in colours else one.split(BOTH) for one in self.phases.ravel()]
        series = []
        for name, colour in colours.items():
            where = np.reshape([name in own for own in names], self.phases.shape)
            if own := [(one.index(name), len(one)) for one in names if name in one]:
                rank, count = np.transpose(own)
                series.append(self.cells(name, colour, where, rank / count, (rank + 1) / count))
        return series

    def cell_of(self, table: "pd.DataFrame") -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        i = self.temperatures[1:-1].searchsorted(table["temperature"])
        return i, self.pressures[1:-1].searchsorted(table[self.axis])

    def chart(self, title: str, series: list[Series], units: str) -> Chart:
        drawn = [one for one in series if len(one.x)]
        across, up = (titled(name, units) for name in ("temperature", self.axis))
        panel = ChartPanel(up, drawn, tuple(self.pressures[[0, -1]]), height=4.2, legend=True)
        limits = tuple(self.temperatures[[0, -1]])
        return Chart(title, across, [panel], limits=limits, shape="map")


def one_system(sweep: "Sweep", system: str | None) -> str:
    if system is None and len(sweep.systems) == 1:
        return sweep.systems[0]
    if system not in sweep.systems:
        raise InputError(f"choose a system of this sweep, not {system!r}: {listing(sweep.systems)}")
    return system


def rows_of(table: "pd.DataFrame", system: str, path: str | None = None) -> "pd.DataFrame":
    own = table[table["system"] == system]
    return own if path is None else own[own["path"] == path]


def sweep_colours(sweep: "Sweep") -> dict[str, str]:
    """The model's phases come first, so they have the colours that they have in each run."""
    others = sorted({*sweep.runs["thermodynamic_phase"], *sweep.branches["thermodynamic_phase"]})
    return phase_colours([*sweep.labels, "mixed", *filter(None, others)])


def diagram(sweep: "Sweep", system: str, by: str = "network", path: str | None = None) -> Chart:
    """The phases, with peaks of the response functions, the Widom line and the critical point."""
    grid, units = PhaseGrid.of(sweep.diagram(system, by=by, path=path)), sweep.units(system)
    series = grid.fields(sweep_colours(sweep))
    names = [name_in(grid, field.name, field.colour) for field in series]
    if path or system not in sweep.compared:  # else free energies, not paths, divide the cells
        series += (
            _boundaries(grid, rows_of(sweep.boundaries, system, path)) if by == "network" else ()
        )
        series += _peaks(rows_of(sweep.peaks, system, path), units)
    series += landmarks(sweep, system) if path is None else ()
    points = rows_of(sweep.points if path is None else sweep.branches, system, path)
    series += [*state_points(points, sweep), *names]
    return grid.chart(
        f"{system}: phases by {by}" + (f", path {path}" if path else ""), series, units
    )


def metastable(
    sweep: "Sweep", system: str, host: str = METASTABLE_HOST, guest: str = METASTABLE_GUEST
) -> Chart:
    """The host's states that hold sites of the guest, over a faint diagram."""
    grid, colours = PhaseGrid.of(sweep.diagram(system)), sweep_colours(sweep)
    states = rows_of(sweep.metastable(host=host, guest=guest), system)
    is_host, is_marked = np.zeros((2, *grid.phases.shape), bool)
    is_host[grid.cell_of(states)] = True
    is_host |= grid.phases == host  # what refinement skipped
    is_marked[grid.cell_of(states[states["marked"].astype(bool)])] = True
    series = [
        grid.cells("other phases", "#eceef1", ~is_host & (grid.phases != "")),
        grid.cells(f"{host} alone", colours[host], is_host & ~is_marked),
        grid.cells(f"{host} with {guest}", colours[guest], is_marked),
        *state_points(rows_of(sweep.points, system), sweep),
    ]
    return grid.chart(f"{system}: {host} that holds sites of {guest}", series, sweep.units(system))


def _edges(centres: Any) -> Array:
    values = np.asarray(centres, np.float64)
    if len(values) < 2:
        middle = values[0] if len(values) else 0.0
        return middle + (abs(middle) or 1) * _LONE_HALF_WIDTH * np.array([-1, 1])
    middles = (values[1:] + values[:-1]) / 2
    return np.array([2 * values[0] - middles[0], *middles, 2 * values[-1] - middles[-1]])


def name_in(grid: PhaseGrid, phase: str, colour: str, marked: PhaseGrid | None = None) -> Series:
    """The name stands on the corner of four cells, deepest inside its phase, if there is one.

    It keeps near a corner of `marked`, whose cells have markers in them.
    """
    from scipy.ndimage import distance_transform_edt

    own = np.pad(grid.phases == phase, 1)
    depth = distance_transform_edt(own[1:, 1:] & own[1:, :-1] & own[:-1, 1:] & own[:-1, :-1])
    if marked:
        axes = (grid.temperatures, marked.temperatures), (grid.pressures, marked.pressures)
        rows, columns = (np.isin(range(len(a)), abs(a[:, None] - b).argmin(0)) for a, b in axes)
        depth *= np.outer(rows, columns)
    i, j = np.nonzero((depth == depth.max()) & (depth > 0))
    middle = slice(len(i) // 2, len(i) // 2 + 1)
    x, y = grid.temperatures[i[middle]], grid.pressures[j[middle]]
    return Series("", x, y, ink_on(colour), line=None, words=[phase], groups=[phase])


def place(table: "pd.DataFrame", axis: str = "pressure") -> tuple[Array, Array]:
    return table["temperature"].to_numpy(np.float64), table[axis].to_numpy(np.float64)


def _boundaries(grid: PhaseGrid, boundaries: "pd.DataFrame") -> Iterator[Series]:
    for character, line in _CHARACTERS.items():
        own = boundaries[boundaries["character"] == character]
        (t, p), (i, j) = place(own, grid.axis), grid.cell_of(own)
        is_upright = (own["along"] == "temperature").to_numpy()
        x = strokes(*(np.where(is_upright, t, grid.temperatures[i + end]) for end in (0, 1)))
        y = strokes(*(np.where(is_upright, grid.pressures[j + end], p) for end in (0, 1)))
        yield Series(character, x, y, line=line, width=2)


def _peaks(peaks: "pd.DataFrame", units: str) -> Iterator[Series]:
    for quantity, (name, marker) in _PEAKS.items():
        own = peaks[peaks["quantity"] == quantity]
        hints = [
            f"{name} ({peak['path']})\n{where(peak, units)}\n"
            + measured(peak["value"], quantity, units)
            for peak in own.to_dict("records")
        ]
        yield Series(name, *place(own), line=None, marker=marker, hollow=True, hints=hints)


def landmarks(sweep: "Sweep", system: str) -> Iterator[Series]:
    line, units = rows_of(sweep.widom_line, system), sweep.units(system)
    is_metastable = (line["stability"] == "metastable").to_numpy()
    yield Series("", *place(line), line="dot", groups=["Widom line"])
    for name, own in (("", line[~is_metastable]), (", metastable", line[is_metastable])):
        (t, p), error = place(own), own["pressure_error"].to_numpy(float)
        hints = [f"Widom line{name}\n{where(point, units)}" for point in own.to_dict("records")]
        look: dict[str, Any] = {"marker": "circle", "hollow": bool(name), "line": None}
        yield Series(
            f"Widom line{name}", t, p, interval=(p - error, p + error), hints=hints, **look
        )
    for stability, own in rows_of(sweep.critical_points, system).groupby("stability"):
        name = "critical point" + ", metastable" * (stability == "metastable")
        yield from crosses(name, "star", own, units)


def where(point: Mapping[Any, Any], units: str) -> str:
    """A landmark's temperature and pressure, with their errors if it has any."""
    from insitu.diagrams.findings import with_error

    texts = []
    for symbol, name in (("T", "temperature"), ("P", "pressure")):
        value = with_error(point[name], point.get(f"{name}_error", 0))
        texts.append(f"{symbol} = {value} {unit_of(name, units)}")
    return ", ".join(texts)


def crosses(name: str, marker: Marker, table: "pd.DataFrame", units: str) -> Iterator[Series]:
    """Points with their errors in both directions."""
    t, p = place(table)
    dt, dp = (table[f"{name}_error"].to_numpy(float) for name in ("temperature", "pressure"))
    x = np.append(strokes(t - dt, t + dt), strokes(t, t))
    yield Series("", x, np.append(strokes(p, p), strokes(p - dp, p + dp)), width=1.4, groups=[name])
    hints = [f"{name}\n{where(point, units)}" for point in table.to_dict("records")]
    yield Series(name, t, p, line=None, marker=marker, hollow=True, hints=hints)


def state_points(points: "pd.DataFrame", sweep: "Sweep") -> Iterator[Series]:
    records = points.to_dict("records")
    styles: dict[str, dict[str, Any]] = {
        "state point": {"marker": "dot", "colour": INK},
        "arrested": {"marker": "triangle-down", "colour": INK},
        "not finished": {"marker": "circle", "hollow": True},
        "failed": {"marker": "x", "colour": ALARM},
    }
    for name, style in styles.items():
        own = [record for record in records if _standing(record) == name]
        x, y = (np.array([record[key] for record in own]) for key in ("temperature", sweep.axis))
        hints, links = [_hint(record, sweep) for record in own], [record["id"] for record in own]
        yield Series(name, x, y, line=None, hints=hints, links=links, **style)


def _standing(point: Mapping[Any, Any]) -> str:
    if point["arrested"]:
        return "arrested"
    return {"done": "state point", "failed": "failed"}.get(point["status"], "not finished")


def state_name(point: Mapping[Any, Any], sweep: "Sweep") -> str:
    held = {name: point[name] for name in ("temperature", sweep.axis)}
    return state_of(held, sweep.units(point["system"]))


def _hint(point: Mapping[Any, Any], sweep: "Sweep") -> str:
    lines = [f"{state_name(point, sweep)} ({point['path']})"]
    if point["status"] != "done":
        return "\n".join([*lines, point["status"]])
    if point.get("contested"):
        return f"{state_name(point, sweep)}\n{point['phase']}: the paths disagree"
    from insitu.diagrams.findings import with_error

    free = "density" if sweep.axis == "pressure" else "pressure"
    value = with_error(point[free], point[f"{free}_error"])
    lines += [
        shares({label: point[share_column(label)] for label in sweep.labels}),
        f"{NAMES.get(free, free)} {value} {unit_of(free, sweep.units(point['system']))}",
    ]
    if point.get("stable_phase"):
        lines.append(f"stable: {point['stable_phase']}")
    if point["thermodynamic_phase"]:
        lines.append(f"by thermodynamics: {point['thermodynamic_phase']}")
    return "\n".join(lines)
