"""The report on water at a surface."""

from pathlib import Path

import numpy as np

from insitu.potentials.interface import InterfaceProfiles
from insitu.report.potential_page import figure, heat_map, line, write_page

_FEWEST_SAMPLES = 20  # in a bin, for its means to be drawn
_LEVELS = {
    "Density": ("g/cm³", ("density", "hydrogen_density")),
    "Free energy": ("kT", ("free_energy",)),
    "Force error": ("eV/Å", ("force_error",)),
    "Force disagreement": ("eV/Å", ("force_disagreement",)),
}
_MEANS = {
    "Hydrogen bonds": ("per molecule", ("hydrogen_bonds", "donated", "accepted", "with_surface")),
    "Mean orientation": ("cosine of dipole and normal", ("dipole_cosine",)),
}


def write_interface_report(path: Path, found: InterfaceProfiles) -> None:
    """Every profile, and the map of the contact layer."""
    profile, diffusion = found.profile, found.diffusion
    coordinate = str(profile.columns[0])
    x, x_title = profile[coordinate], f"{coordinate} (Å)"
    is_sampled = profile["samples"] >= _FEWEST_SAMPLES
    figures = []
    for panels, table in ((_LEVELS, profile), (_MEANS, profile.where(is_sampled))):
        for title, (unit, names) in panels.items():
            if traces := [line(n.replace("_", " "), x, table[n]) for n in names if n in table]:
                figures.append(figure(title, x_title, unit, traces))

    cosines = np.linspace(-1, 1, found.orientation.shape[1] + 1)
    shares = np.where(is_sampled, found.orientation.T, np.nan)
    y_title = "cosine of dipole and normal"
    figures.append(heat_map("Orientation", x_title, y_title, x, cosines, shares, "density"))

    notes = []
    if diffusion["parallel"].notna().any():
        traces = [
            line(name, diffusion[coordinate], 1e9 * diffusion[name], marker="circle")
            for name in ("parallel", "perpendicular")
        ]
        figures.append(figure("Diffusion", x_title, "10⁻⁹ m²/s", traces))
    else:
        notes.append(
            "No diffusion: it needs the time step, and close frames over more than the lag."
        )

    lengths = np.linalg.norm(found.map_vectors, axis=1)
    u, v = (np.linspace(0, a, n + 1) for a, n in zip(lengths, found.contact_map.shape, strict=True))
    one, other = (
        ("around", "along") if coordinate == "radius" else ("first vector", "second vector")
    )
    titles = "Free energy in the contact layer", f"{one} (Å)", f"{other} (Å)"
    figures.append(heat_map(*titles, u, v, found.contact_map.T, "kT"))
    facts = {
        "Frames": str(found.frames),
        "Contact layer": "{:.2f} to {:.2f} Å".format(*found.contact_layer),
    }
    write_page(path, "Water at the interface", facts, notes, figures)
