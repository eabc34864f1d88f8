"""Check the response functions of a Lennard-Jones liquid, with tail corrections and without.

With them, the reference is the equation of state of Thol et al. (2016) for the uncut potential.
Without, the run is LAMMPS's default: cut at 2.5 and not shifted. Its forces are those of the
shifted potential, so the reference is the slopes of H and V between four runs of that. The units
and set points are read from LAMMPS. Install teqp first:
pip install --no-deps --target benchmarks/.peers/series teqp
"""

import sys
from argparse import Namespace
from functools import partial
from itertools import product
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
from insitu.series import Response
from insitu.series.response import QUANTITIES

sys.path.append(str(Path(__file__).resolve().parents[2] / "benchmarks" / ".peers" / "series"))

import teqp

TEMPERATURE, PRESSURE, TIMESTEP, START_DENSITY = 1.2, 1.5, 0.005, 0.75
CUTOFFS = {"tail yes": 3.0, "tail no": 2.5, "shift yes": 2.5}  # by the words of pair_modify
T_STEP, P_STEP = 0.06, 0.15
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


def simulate(
    units: str, ending: str, state: tuple[float, float], steps: int, seed: int, log: Path
) -> None:
    one = UNITS[units]
    t, p = state[0] * one.temperature, state[1] * one.pressure
    lattice = START_DENSITY if units == "lj" else np.cbrt(4 / START_DENSITY) * one.length
    with lammps(cmdargs=["-screen", "none", "-log", "none"]) as lmp:
        lmp.commands_string(f"""
            units {units}
            lattice fcc {lattice}
            region box block 0 5 0 5 0 4
            create_box 1 box
            create_atoms 1 box
            mass 1 {one.mass}
            pair_style lj/cut {CUTOFFS[ending] * one.length}
            pair_coeff 1 1 {one.energy} {one.length}
            pair_modify {ending}
            neighbor {0.4 * one.length} bin
            velocity all create {2 * t} {1 + len(UNITS) * seed + list(UNITS).index(units)}
            timestep {TIMESTEP * one.time}
            fix 1 all npt temp {t} {t} {0.2 * one.time} iso {p} {p} {one.time}
        """)
        with insitu.attach(lmp, model=None, thermo_every=20, log=log, quiet=True):
            lmp.command(f"run {steps}")


def measured(options: Namespace, units: str, ending: str, state: tuple[float, float]) -> Response:
    name = "-".join(["lennard-jones", units, *ending.split(), *(f"{value:g}" for value in state)])
    make = partial(simulate, units, ending, state)
    return finished_run(options.out, name, options.steps, options.seed, make).response


def equation_of_state() -> dict[str, float]:
    model = teqp.make_model({"kind": "LJ126_TholJPCRD2016", "model": {}})

    def helmholtz(orders: str, density: float) -> float:
        """Return a derivative of the residual free energy, by 1 / T and by density."""
        return getattr(model, f"get_Ar{orders}")(TEMPERATURE, density, np.ones(1))

    rho = brentq(lambda rho: rho * TEMPERATURE * (1 + helmholtz("01", rho)) - PRESSURE, 0.6, 0.9)
    a01, a02, a10, a11, a20 = (helmholtz(n, rho) for n in ("01", "02", "10", "11", "20"))
    stiffness, heating, cv = 1 + 2 * a01 + a02, 1 + a01 - a11, 1.5 - a20
    return {
        "cp": cv + heating**2 / stiffness,
        "cv": cv,
        "kappa_t": 1 / (rho * TEMPERATURE * stiffness),
        "alpha_p": heating / (TEMPERATURE * stiffness),
        "volume": 1 / rho,
        "enthalpy": TEMPERATURE * (2.5 + a10 + a01),
    }


def differences(options: Namespace) -> tuple[dict[str, float], dict[str, float]]:
    """The values from the means of shifted runs, and their errors, by redrawing those means."""
    rng, draws = np.random.default_rng(0), []
    for dt, dp in ((T_STEP, 0), (-T_STEP, 0), (0, P_STEP), (0, -P_STEP)):
        found = measured(options, "lj", "shift yes", (TEMPERATURE + dt, PRESSURE + dp))
        draws.append([rng.normal(x.value, x.error, 10_000) for x in (found.enthalpy, found.volume)])
    hot, cold, pressed, eased = np.array(draws)
    enthalpy, volume = (hot + cold + pressed + eased) / 4
    cp, alpha_p = (hot[0] - cold[0]) / (2 * T_STEP), np.log(hot[1] / cold[1]) / (2 * T_STEP)
    kappa_t = np.log(eased[1] / pressed[1]) / (2 * P_STEP)
    cv = cp - TEMPERATURE * volume * alpha_p**2 / kappa_t
    rows = dict(zip(QUANTITIES, (cp, cv, kappa_t, alpha_p, volume, enthalpy), strict=True))
    return {n: row.mean() for n, row in rows.items()}, {n: row.std() for n, row in rows.items()}


def scaled(reduced: dict[str, float], one: Scales) -> dict[str, float]:
    capacity = one.energy / one.temperature
    units = capacity, capacity, 1 / one.pressure, 1 / one.temperature, one.length**3, one.energy
    return {name: value * unit for (name, value), unit in zip(reduced.items(), units, strict=True)}


def main() -> None:
    options, agreed = parse_options(__doc__, steps=150_000), True
    table = Table("", "units", "", "insitu", "reference", "gap", "gap / error")
    exact = equation_of_state()
    references = {"tail yes": (exact, dict.fromkeys(exact, 0.0)), "tail no": differences(options)}
    for ending, (units, one) in product(references, UNITS.items()):
        response = measured(options, units, ending, (TEMPERATURE, PRESSURE))
        truths, errors = (scaled(values, one) for values in references[ending])
        for name, truth in truths.items():
            found = response.estimates[name]
            gap, error = found.value - truth, np.hypot(found.error, errors[name])
            agreed &= abs(gap) < LARGEST_GAP * error + MODEL_ERROR.get(name, 0) * abs(truth)
            reference = f"{truth:.5g}" + f" ± {errors[name]:.2g}" * bool(errors[name])
            gaps = f"{gap / abs(truth):+.2%}", f"{gap / error:+.1f}"
            table.add_row(ending, units, name, str(found), reference, *gaps)
    Console(width=110).print(table)
    sys.exit(int(not agreed))


if __name__ == "__main__":
    main()
