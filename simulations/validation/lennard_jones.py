"""Check the response functions of a Lennard-Jones liquid against an equation of state.

The reference is Thol et al. (2016) for the uncut potential, as teqp evaluates it, so the runs have
tail corrections. The units and set points are read from LAMMPS. Install teqp first:
pip install --no-deps --target benchmarks/.peers/series teqp
"""

import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from lammps import lammps
from resumable import finished_run, parse_options
from rich.console import Console
from rich.table import Table
from scipy import constants
from scipy.optimize import brentq

import insitu

sys.path.append(str(Path(__file__).resolve().parents[2] / "benchmarks" / ".peers" / "series"))

import teqp

TEMPERATURE, PRESSURE, CUTOFF, TIMESTEP, START_DENSITY = 1.2, 1.5, 3.0, 0.005, 0.75
LARGEST_GAP = 3.0  # standard errors
MODEL_ERROR = {"volume": 0.002, "enthalpy": 0.005}  # relative, allowed for the cutoff and size


class Scales(NamedTuple):
    """The size of each reduced unit in one of LAMMPS's systems of units."""

    energy: float = 1.0
    length: float = 1.0
    mass: float = 1.0
    time: float = 1.0
    temperature: float = 1.0
    pressure: float = 1.0


def argon() -> Scales:
    """Return argon in kcal/mol, Å, g/mol, fs, K and atm, from SI and not from the engine."""
    kelvin, angstrom, dalton = 119.8, 3.405, 39.948
    joule, metre = kelvin * constants.k, angstrom * constants.angstrom
    seconds = metre * np.sqrt(dalton * constants.atomic_mass / joule)
    kcal_per_mole = joule * constants.N_A / (1000 * constants.calorie)
    atm = joule / metre**3 / constants.atm
    return Scales(kcal_per_mole, angstrom, dalton, seconds / constants.femto, kelvin, atm)


UNITS = {"lj": Scales(), "real": argon()}


def simulate(units: str, one: Scales, steps: int, seed: int, log: Path) -> None:
    t, p = TEMPERATURE * one.temperature, PRESSURE * one.pressure
    lattice = START_DENSITY if units == "lj" else np.cbrt(4 / START_DENSITY) * one.length
    with lammps(cmdargs=["-screen", "none", "-log", "none"]) as lmp:
        lmp.commands_string(f"""
            units {units}
            lattice fcc {lattice}
            region box block 0 5 0 5 0 4
            create_box 1 box
            create_atoms 1 box
            mass 1 {one.mass}
            pair_style lj/cut {CUTOFF * one.length}
            pair_coeff 1 1 {one.energy} {one.length}
            pair_modify tail yes
            neighbor {0.4 * one.length} bin
            velocity all create {2 * t} {1 + len(UNITS) * seed + list(UNITS).index(units)}
            timestep {TIMESTEP * one.time}
            fix 1 all npt temp {t} {t} {0.2 * one.time} iso {p} {p} {one.time}
        """)
        with insitu.attach(lmp, model=None, thermo_every=20, log=log, quiet=True):
            lmp.command(f"run {steps}")


def equation_of_state(one: Scales) -> dict[str, float]:
    model = teqp.make_model({"kind": "LJ126_TholJPCRD2016", "model": {}})

    def helmholtz(orders: str, density: float) -> float:
        """Return a derivative of the residual free energy, by 1 / T and by density."""
        return getattr(model, f"get_Ar{orders}")(TEMPERATURE, density, np.ones(1))

    rho = brentq(lambda rho: rho * TEMPERATURE * (1 + helmholtz("01", rho)) - PRESSURE, 0.6, 0.9)
    a01, a02, a10, a11, a20 = (helmholtz(n, rho) for n in ("01", "02", "10", "11", "20"))
    stiffness, heating, cv = 1 + 2 * a01 + a02, 1 + a01 - a11, 1.5 - a20
    return {
        "cp": (cv + heating**2 / stiffness) * one.energy / one.temperature,
        "cv": cv * one.energy / one.temperature,
        "kappa_t": 1 / (rho * TEMPERATURE * stiffness) / one.pressure,
        "alpha_p": heating / (TEMPERATURE * stiffness) / one.temperature,
        "volume": one.length**3 / rho,
        "enthalpy": TEMPERATURE * (2.5 + a10 + a01) * one.energy,
    }


def main() -> None:
    options, agreed = parse_options(__doc__, steps=150_000), True
    table = Table("units", "", "insitu", "equation of state", "gap", "gap / error")
    for units, one in UNITS.items():
        make = partial(simulate, units, one)
        run = finished_run(options.out, f"lennard-jones-{units}", options.steps, options.seed, make)
        for name, truth in equation_of_state(one).items():
            found = run.response.estimates[name]
            gap = found.value - truth
            agreed &= abs(gap) < LARGEST_GAP * found.error + MODEL_ERROR.get(name, 0) * abs(truth)
            gaps = f"{gap / abs(truth):+.2%}", f"{gap / found.error:+.1f}"
            table.add_row(units, name, str(found), f"{truth:.5g}", *gaps)
    Console(width=110).print(table)
    sys.exit(int(not agreed))


if __name__ == "__main__":
    main()
