"""Made-up results of potentials and of discovery, for their pages. Nothing is fitted or run."""

import ase.build
import numpy as np
import pandas as pd

from insitu.phases.discovery.result import RECORD, RECORD_FORMAT
from insitu.potentials.curves import WAVENUMBERS, CurveSet, Summary
from insitu.potentials.elastic import CrystalConstants
from insitu.potentials.interface import InterfaceProfiles
from insitu.potentials.scores import ForceComparison
from insitu.potentials.training.learning import Round
from insitu.potentials.validation import Validation
from insitu.storage import write_versioned_json
from tests.potentials.support import random_committee


def ripples(r, shift=0.0):
    return (r > 2) * (1 + np.cos(3 * (r - 2.5 - shift)) * np.exp(-abs(r - 2.5) / 2))


def training():
    errors = (20, 0.12, False), (40, 0.09, False), (60, 0.08, False), (60, 0.06, True)
    rounds = [Round(n, e, 100 - 150 * e, e / 40, e / 3, is_final) for n, e, is_final in errors]
    return random_committee(("Cu",)), rounds


def validation():
    random, r, committee = np.random.default_rng(0), np.linspace(0, 8, 150), training()[0]
    true, spread = random.normal(size=(300, 3)), random.uniform(0.01, 0.04, 300)
    atoms = np.full(300, "Cu"), true, random.normal(true, 3 * spread[:, None]), spread
    misses = random.normal(0, 1e-3, 10), random.normal(0, 1e-4, (10, 3, 3))
    pressures = random.normal(0, 2000, 10), np.full(10, 40.0)
    forces = ForceComparison(*atoms, np.full(3, 0.1), *misses, *pressures)
    committee.calibration = forces.calibration()

    def summary(shift):
        band = np.exp(-(((WAVENUMBERS - 200 - 100 * shift) / 60) ** 2)) / 106
        curves = CurveSet(r, {"Cu-Cu": ripples(r, shift)}), CurveSet(WAVENUMBERS, {"Cu": band})
        return Summary(200, 8.0, *curves, "", random.normal(8.9 + shift, 0.02, 200))

    stiffness = np.diag([50.0] * 3 + [75.0] * 3) + np.pad(np.full((3, 3), 120.0), (0, 3))
    crystals = {
        "reference frames": CrystalConstants(np.full(6, np.nan), stiffness),
        "committee, relaxed": CrystalConstants(np.repeat([3.61, 90.0], 3), 1.02 * stiffness),
    }
    return Validation(committee, forces, summary(0), summary(0.05), crystals)


def interface(shift=0.0):
    height, layers = np.arange(0.05, 10, 0.1), np.arange(2.5, 10)
    density = ripples(height, shift)
    profile = {"height": height, "density": density, "hydrogen_density": ripples(height, 0.3)}
    profile["free_energy"] = np.log(density.max() / np.where(density > 0, density, np.nan))
    bonds = 1.8 - np.exp(1.5 - height)
    profile |= {"hydrogen_bonds": 2 * bonds, "donated": 1.1 * bonds, "accepted": 0.9 * bonds}
    profile |= {"dipole_cosine": density - 1, "samples": 500 * density, "force_error": 0.05}
    diffusion = {"height": layers, "parallel": 2e-10 * layers, "perpendicular": 1e-10 * layers}
    orientation = 0.5 + np.outer(density - 1, np.linspace(-0.4, 0.4, 20))
    wave = 1 + np.cos(np.linspace(0, 2 * np.pi, 40))
    tables = pd.DataFrame(profile), pd.DataFrame(diffusion)
    return InterfaceProfiles(
        100, *tables, orientation, (2, 3.5), wave + wave[:, None], 4 * np.eye(2)
    )


def discovery(folder):
    """The folder of a metal's crystal and melt, found in a sweep."""
    random, r = np.random.default_rng(0), np.linspace(0, 8, 80)
    sites = ase.build.bulk("Cu", cubic=True).repeat(3).positions - 4.5
    look = {"r": r.tolist(), "g": ripples(r).tolist(), "offsets": (sites / 2.3).tolist()}
    look["types"] = ["Cu"] * len(sites)
    cell = {"space_group": "Fm-3m", "number": 225, "pearson": "cF4", "types": ["Cu"]}
    cell |= {"parameters": [3.61] * 3 + [90.0] * 3, "fractions": [[0.0, 0.0, 0.0]]}
    phases = {"fcc": look | {"state": 0, "cell": cell}, "liquid": look | {"state": 1, "cell": None}}
    states = [
        {"name": f"copper, heating, T = {t} K, P = {p} bar", "units": "metal"}
        | {"facts": {"temperature": t, "pressure": p}}
        | {"populations": {"fcc": t < 1300, "liquid": t > 1300, "unknown": 0}}
        for p in (0, 5000)
        for t in (1000, 1500)
    ]
    points = {name: random.normal(n, 0.1, (2, 99)).tolist() for n, name in enumerate(phases)}
    record = {"phases": phases, "states": states, "map": points}
    write_versioned_json(folder / RECORD, RECORD_FORMAT, record)
    return folder
