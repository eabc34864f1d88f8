"""Reports on a committee: how it learned, and how it compares with its reference."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from insitu.errors import listing
from insitu.potentials import Committee
from insitu.potentials.scores import ForceComparison, rms
from insitu.potentials.training.learning import Round
from insitu.potentials.validation import Validation
from insitu.report import page
from insitu.report.charts import Array, Series, line
from insitu.report.colours import MUTED, SERIES
from insitu.report.potential_page import figure, score, write_page

_MOST_POINTS = 2000
_RELIABILITY_GROUPS = 10
_FAINT, _MARGIN = 0.01, 1.3  # a spectrum is drawn a little beyond where it falls to this share
_LAST_FIT: dict[str, Any] = {"line": None, "marker": "square"}
_SCORE_NAMES = {"force": "Force score", "rdf": "RDF score", "vdos": "VDOS score"}
_FORCE_KEY = (
    "Errors are root mean squares against the reference. Those of forces are per component, and so "
    "is the disagreement, which is the standard deviation among the committee's members."
)


def write_training_report(
    path: Path, committee: Committee, rounds: Sequence[Round], notes: Sequence[str]
) -> None:
    """The learning curve."""
    last = rounds[-1]
    facts = {
        "Force score": score(last.force_score),
        "Force error": f"{1e3 * last.force_error:.1f} meV/Å",
        "Energy error": f"{1e3 * last.energy_error:.2f} meV/atom",
        "Training frames": str(last.frames),
        "Members": str(committee.members),
    }

    def curves(field: str, colour: str = SERIES[0]) -> list[Series]:
        name, frames = field.replace("_", " "), [past.frames for past in rounds]
        values = [1e3 * getattr(past, field) for past in rounds]
        earlier = line(name, frames[:-1], values[:-1], colour=colour, marker="circle")
        final = line(f"{name}, last fit", frames[-1:], values[-1:], colour=colour, **_LAST_FIT)
        return [earlier, final] if frames[:-1] else [final]

    forces = [*curves("force_error"), *curves("disagreement", SERIES[1])]
    figures = [
        figure("Forces on held-out frames", "training frames", "root mean square (meV/Å)", forces),
        figure(
            "Energies on held-out frames",
            "training frames",
            "RMS error (meV/atom)",
            curves("energy_error"),
        ),
    ]
    notes = [*notes, _FORCE_KEY]
    write_page(path, f"Training for {listing(committee.elements)}", facts, notes, figures)


def write_validation_report(path: Path, found: Validation) -> None:
    """The scores, and the curves behind them."""
    scores = found.scores()
    facts = {_SCORE_NAMES[kind]: score(own["mean"]) for kind, own in scores.items()}
    figures = []
    axes = {"rdf": ("r (Å)", "g(r)"), "vdos": ("wavenumber (cm⁻¹)", "density of states (cm)")}
    for kind in (kind for kind in axes if kind in scores):
        reference, run = getattr(found.reference, kind), getattr(found.run, kind)
        for name, values in reference.y.items():
            shown = slice(_extent(values, run.y[name]) if kind == "vdos" else None)
            traces = [
                line("committee", run.x[shown], run.y[name][shown]),
                line("reference", reference.x[shown], values[shown], line="dash", colour=MUTED),
            ]
            title = f"{kind.upper()} of {name}, with a score of {scores[kind][name]:.1f}"
            figures.append(figure(title, *axes[kind], traces))
    if found.densities() and found.run and found.reference:
        traces = []
        for name, values in (
            ("committee", found.run.densities),
            ("reference", found.reference.densities),
        ):
            stride = -(-len(values) // _MOST_POINTS)
            traces.append(line(name, np.linspace(0, 1, len(values))[::stride], values[::stride]))
        figures.append(figure("Density", "share of the trajectory", "density (g/cm³)", traces))
    if found.forces:
        figures += _force_figures(found.forces, found.committee)
    title = f"Validation for {listing(found.committee.elements)}"
    crystal = page.table("Crystal at 0 K", *found.crystal_table())
    notes = found.notes() + [_FORCE_KEY] * bool(found.forces)
    write_page(path, title, facts | found.facts(), notes, figures, crystal)


def _extent(*spectra: Array) -> int:
    """The points worth drawing. Heavy atoms fill only a small part of the range."""
    last = max(np.flatnonzero(one >= _FAINT * one.max()).max(initial=0) for one in spectra)
    return int(_MARGIN * last) + 2


def _force_figures(forces: ForceComparison, committee: Committee) -> Iterator[Any]:
    misses, traces = forces.predicted - forces.reference, []
    for symbol, value in forces.scores.items():
        own = forces.symbols == symbol
        stride = -(-3 * own.sum() // _MOST_POINTS)
        x, y = (values[own].ravel()[::stride] for values in (forces.reference, forces.predicted))
        traces.append(line(f"{symbol}, score {value:.1f}", x, y, line=None, marker="dot"))
    yield figure("Force components", "reference (eV/Å)", "committee (eV/Å)", traces)

    if len(forces.pressures):
        given = forces.pressures - forces.pressure_misses
        ends = [given.min(), given.max()]
        traces = [
            line("frames", given, forces.pressures, line=None, marker="circle"),
            line("equal", ends, ends, line="dash", colour=MUTED),
        ]
        yield figure(
            "Pressure, without its kinetic part", "reference (bar)", "committee (bar)", traces
        )

    if committee.members > 1:
        factor = committee.calibration.factor if committee.calibration else 1.0
        groups = np.array_split(
            np.argsort(forces.disagreement), min(_RELIABILITY_GROUPS, len(misses))
        )
        estimated = [1e3 * factor * rms(forces.disagreement[rows]) for rows in groups]
        true = [1e3 * rms(misses[rows]) for rows in groups]
        traces = [
            line("atoms, in ten groups", estimated, true, marker="circle"),
            line("equal", estimated, estimated, line="dash", colour=MUTED),
        ]
        name = "estimated error" if committee.calibration else "disagreement"
        yield figure(f"True error against {name}", f"{name} (meV/Å)", "true error (meV/Å)", traces)
