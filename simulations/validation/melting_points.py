"""Check melting points against known values, and their errors against the scatter over seeds.

    python simulations/validation/melting_points.py [NAME ...]

Runs are kept, and carry on where they stopped. The metals' files are those of LAMMPS, in the folder
that LAMMPS_POTENTIALS names.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
from resumable import DATA

import insitu
from insitu import ForceField, Frame
from insitu.protocols.melting.result import QUANTITIES
from insitu.systems import System
from insitu.systems.lattices import scaled, unit_cell

POTENTIALS = Path(os.environ.get("LAMMPS_POTENTIALS", "/usr/share/lammps/potentials"))
LENNARD_JONES = "pair_style lj/cut 2.5\npair_modify shift yes\npair_coeff * * 0 1 0.01\n"
LENNARD_JONES += "pair_coeff 1 1 1 1"
SEEDS = range(21, 41)


def lennard_jones_forces():
    import hoomd

    pair = hoomd.md.pair.LJ(hoomd.md.nlist.Cell(0.3), 2.5, mode="shift")
    pair.params.default = {"epsilon": 1, "sigma": 1}
    return [pair]


def metal(style: str, file: str, element: str, mass: float) -> ForceField:
    lines = f"pair_style {style}\npair_coeff * * {file} {element}\nneighbor 1.0 bin"
    times = {"timestep": 0.004, "damping": {"temperature": 0.2, "pressure": 2.0}}
    return ForceField(lammps=lines, units="metal", masses=[mass], folder=POTENTIALS, **times)


def rotors() -> Frame:
    """Each Lennard-Jones atom carries a mass that feels no force, which leaves its phases alone."""
    cell = scaled(unit_cell("fcc"), 1.13)
    positions = cell.positions[:, None] + [[0, 0, 0], [0.3, 0.2, 0.2]]
    return Frame(positions.reshape(-1, 3), cell.box, [1, 2] * len(cell))


ATOMS = ForceField(lammps=LENNARD_JONES, hoomd=lennard_jones_forces, masses=[1], timestep=0.005)
ROTORS = ForceField(lammps=LENNARD_JONES, masses=[0.8, 0.2], rigid=2, timestep=0.005)
QUICK = ForceField(
    lammps=LENNARD_JONES, masses=[1], timestep=0.01, damping={"temperature": 0.5, "pressure": 5}
)
COPPER = metal("eam/alloy", "Cu_mishin1.eam.alloy", "Cu", 63.546)
MW = ForceField(
    lammps="pair_style sw\npair_coeff * * mW.sw mW\nneighbor 1.0 bin",
    units="real",
    masses=[18.015],
    timestep=10,
    damping={"temperature": 500, "pressure": 5000},
    folder=Path(__file__).parent,
)

# The system, the crystal, the known melting point, and the settings.
CASES = {
    f"lj-{engine}-{guess}": (ATOMS, "fcc", 0.8, {"pressure": 2.185, "guess": guess, **more})
    for engine in ("lammps", "hoomd")
    for seed, guess in enumerate((0.6, 1.0), 1)
    for more in [{"engine": engine, "seed": seed}]
} | {
    "copper": (COPPER, "fcc", 1323.3, {"pressure": 0, "guess": 1200}),
    "mw": (MW, "hex_diamond", 274.6, {"pressure": 1, "guess": 250, "molecules": 700}),
    "rotors": (ROTORS, rotors(), 0.8, {"pressure": 2.185, "guess": 0.75, "molecules": 700}),
    "II-0.14": (System(), "II", 0.652, {"pressure": 0.14, "guess": 0.58, "molecules": 1000}),
    "II-0.05": (System(), "II", 0.595, {"pressure": 0.05, "guess": 0.515, "molecules": 1000}),
    "I-0.02": (System(), "I", 0.52, {"pressure": 0.02, "guess": 0.47, "molecules": 1000}),
}


def check(name: str, out: Path) -> None:
    system, crystal, known, settings = CASES[name]
    precision, began = 0.01 if "molecules" in settings else 0.003, time.process_time()
    found = insitu.melting_point(system, crystal, precision=precision, out=out / name, **settings)
    print(f"\n{name}: {found.molecules} molecules\n{found}")
    print(
        f"{found.temperature.value / known - 1:+.2%} from {known}, for "
        f"{found.particle_steps:.2e} particle-steps and {time.process_time() - began:.0f} s",
        flush=True,
    )


def check_errors(out: Path) -> None:
    settings = {"pressure": 2.185, "guess": 0.78, "molecules": 500, "precision": 0.01}
    runs = [
        insitu.melting_point(QUICK, "fcc", seed=seed, out=out / f"seed-{seed}", **settings)
        for seed in SEEDS
    ]
    print(f"\n{len(runs)} seeds of {runs[0].molecules} atoms")
    for name in QUANTITIES:
        found = [one for run in runs if (one := getattr(run, name)).available]
        values, errors = np.array([(one.value, one.error) for one in found]).T
        held = sum(one.interval[0] < values.mean() < one.interval[1] for one in found)
        print(
            f"{name:<16} mean {values.mean():.4f}, scatter {values.std(ddof=1):.4f}, error "
            f"{np.sqrt(np.mean(errors**2)):.4f}; {held} of {len(found)} intervals hold the mean"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=[*CASES, "seeds"])
    parser.add_argument("--out", type=Path, default=DATA / "melting")
    options = parser.parse_args()
    for chosen in options.names or [*CASES, "seeds"]:
        check_errors(options.out) if chosen == "seeds" else check(chosen, options.out)
