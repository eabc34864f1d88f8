"""Check C_P, κ_T and α_P from fluctuations against finite differences of V and H.

Each system runs at the four corners of a small rectangle in T and P. The mean of the four
fluctuation results is compared with the slopes across the rectangle.
"""

import argparse
import sys
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from resumable import finished_run, parse_options
from rich.console import Console
from rich.table import Table

import insitu
from insitu.engines.driver import build
from insitu.names import ENGINES
from insitu.series import Estimate, Response
from insitu.systems import System, starting_configuration

SYSTEMS = {
    "pure": System(molecules=300),
    "ethanol": System(molecules=300, alcohol="ethanol", fraction=0.1),
}
TEMPERATURE, TEMPERATURE_STEP = 0.70, 0.05
PRESSURE, PRESSURE_STEP = 0.40, 0.04
CORNERS = np.array(list(product((-1, 1), repeat=2)))
LARGEST_GAP = 3.0  # standard errors


def simulate(engine: str, system: System, corner: int, steps: int, seed: int, log: Path) -> None:
    t, p = (TEMPERATURE, PRESSURE) + CORNERS[corner] * (TEMPERATURE_STEP, PRESSURE_STEP)
    seed = seed * len(CORNERS) + corner
    start = starting_configuration(system, "melt", seed)
    with (
        build(engine, system, start, temperature=t, pressure=p, seed=seed) as driver,
        insitu.attach(driver, model=None, thermo_every=20, log=log, quiet=True),
    ):
        driver.run(steps)


def response_at(name: str, engine: str, corner: int, options: argparse.Namespace) -> Response:
    """Return the result at one corner, from a longer run if the usual one is too short for any."""
    label, make = (
        f"{name}-{engine}-corner-{corner}",
        partial(simulate, engine, SYSTEMS[name], corner),
    )
    for factor in (1, 2, 4):
        run = finished_run(options.out, label, factor * options.steps, options.seed, make)
        if run.response.cp.available:
            break
    return run.response


def combined(responses: list[Response], name: str, weights: np.ndarray) -> Estimate:
    """Return a weighted sum over the corners, which are independent runs."""
    estimates = [response.estimates[name] for response in responses]
    values, errors = np.array([(e.value, e.error) for e in estimates]).T
    return Estimate(values @ weights, float(np.linalg.norm(errors * weights)))


def both_routes(responses: list[Response]) -> dict[str, tuple[Estimate, Estimate]]:
    mean = np.full(len(CORNERS), 1 / len(CORNERS))
    by_t, by_p = mean * (CORNERS / (TEMPERATURE_STEP, PRESSURE_STEP)).T
    volume = combined(responses, "volume", mean).value
    slopes = {
        "cp": combined(responses, "enthalpy", by_t),
        "kappa_t": combined(responses, "volume", -by_p / volume),
        "alpha_p": combined(responses, "volume", by_t / volume),
    }
    return {name: (combined(responses, name, mean), slope) for name, slope in slopes.items()}


def main() -> None:
    options, gaps = parse_options(__doc__, steps=50_000), []
    table = Table("system", "engine", "", "fluctuations", "differences", "gap / error")
    for name, engine in product(SYSTEMS, ENGINES):
        responses = [response_at(name, engine, corner, options) for corner in range(len(CORNERS))]
        if reasons := {response.cp.reason for response in responses} - {None}:
            table.add_row(name, engine, "", *reasons)
            gaps.append(np.inf)
            continue
        for quantity, (direct, slope) in both_routes(responses).items():
            gaps.append((direct.value - slope.value) / np.hypot(direct.error, slope.error))
            table.add_row(name, engine, quantity, str(direct), str(slope), f"{gaps[-1]:+.1f}")
    Console(width=110).print(table)
    sys.exit(int(np.abs(gaps).max() > LARGEST_GAP))


if __name__ == "__main__":
    main()
