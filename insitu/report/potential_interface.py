"""The report on water at a surface."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from insitu.potentials.interface import InterfaceProfiles
from insitu.potentials.interface.analysis import FEWEST_SAMPLES
from insitu.report.charts import Series, line
from insitu.report.colours import SERIES
from insitu.report.potential_page import figure, heat_map, score, write_page

_LEVELS = {
    "Density": ("density (g/cm³)", ("density", "hydrogen_density")),
    "Free energy": ("free energy (kT)", ("free_energy",)),
    "Force error": ("estimated error (eV/Å)", ("force_error",)),
    "Force disagreement": ("disagreement (eV/Å)", ("force_disagreement",)),
}
_MAP_AXES = {
    "radius": ("around the tube", "along the tube"),
    "height": ("along the first cell vector", "along the second cell vector"),
}
_MEANS = {
    "Hydrogen bonds": (
        "bonds per molecule",
        ("hydrogen_bonds", "donated", "accepted", "with_surface"),
    ),
    "Mean orientation": ("cosine of dipole and normal", ("dipole_cosine",)),
}


def write_interface_report(
    path: Path, found: InterfaceProfiles, reference: InterfaceProfiles | None = None
) -> None:
    """Every profile, and the map of the contact layer. Those of a reference are dashed."""
    profile, diffusion = found.profile, found.diffusion
    coordinate = str(profile.columns[0])
    x, x_title = profile[coordinate], f"{coordinate} (Å)"
    is_sampled = profile["samples"] >= FEWEST_SAMPLES

    def beside(names: Sequence[str], table_of: Callable[[Any], Any], **style: Any) -> list[Series]:
        traces = []
        for own, suffix, dash in ((found, "", {}), (reference, ", reference", {"line": "dash"})):
            table = table_of(own) if own else {}
            traces += [
                line(
                    name.replace("_", " ") + suffix,
                    table[coordinate],
                    table[name],
                    colour=colour,
                    **dash | style,
                )
                for name, colour in zip(names, SERIES, strict=False)
                if name in table
            ]
        return traces

    figures = []
    for panels, table_of in ((_LEVELS, attrgetter("profile")), (_MEANS, InterfaceProfiles.sampled)):
        for title, (y_title, names) in panels.items():
            if traces := beside(names, table_of):
                figures.append(figure(title, x_title, y_title, traces))

    cosines = np.linspace(-1, 1, found.orientation.shape[1] + 1)
    shares = np.where(is_sampled, found.orientation.T, np.nan)
    y_title = "cosine of dipole and normal"
    figures.append(
        heat_map("Orientation", x_title, y_title, x, cosines, shares, "probability density")
    )

    notes = ["The hydrogen density is that of the water which its hydrogen atoms stand for."]
    if diffusion["parallel"].notna().any():
        names = "parallel", "perpendicular"
        traces = beside(
            names,
            lambda own: own.diffusion.assign(**{n: 1e9 * own.diffusion[n] for n in names}),
            marker="circle",
        )
        figures.append(figure("Diffusion", x_title, "diffusion constant (10⁻⁹ m²/s)", traces))
    else:
        notes.append(
            "No diffusion: it needs the time step, and close frames over more than the lag."
        )

    axes = _MAP_AXES[coordinate]
    for own, title in (
        (found, "Free energy in the contact layer"),
        (reference, "The same, for the reference"),
    ):
        if own:
            sides = zip(np.linalg.norm(own.map_vectors, axis=1), own.contact_map.shape, strict=True)
            u, v = (np.linspace(0, length, cells + 1) for length, cells in sides)
            across, up = (f"{name} (Å)" for name in axes)
            figures.append(heat_map(title, across, up, u, v, own.contact_map.T, "free energy (kT)"))
    facts = {
        "Frames": str(found.frames),
        "Contact layer": "{:.2f} to {:.2f} Å".format(*found.contact_layer),
    }
    for name, value in (found.scores(reference) if reference else {}).items():
        facts[f"{name.replace('_', ' ').capitalize()} score"] = score(value)
    write_page(path, "Water at the interface", facts, notes, figures)
