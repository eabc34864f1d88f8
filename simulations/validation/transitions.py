"""Check that real transitions of CSW water are one event each, and that its phases are silent."""

import sys
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from resumable import finished_run, parse_options
from rich.console import Console
from rich.table import Table

import insitu
from insitu.engines.driver import build
from insitu.names import ENGINES
from insitu.systems import System, starting_configuration

SYSTEM = System(molecules=400)
EVERY = 50
PREPARATION_STEPS = 5000


class Case(NamedTuple):
    """A start, prepared at one temperature or not, then watched from `first` to `last` (T, P)."""

    start: str
    prepared_at: float | None
    first: tuple[float, float]
    last: tuple[float, float]
    phases: tuple[str, ...]
    length: float = 1.0  # in units of --steps


def held(start: str, prepared_at: float | None, state: tuple[float, float], *phases: str) -> Case:
    return Case(start, prepared_at, state, state, phases, length=1.0 if prepared_at else 0.1)


CASES = {
    "freezing": held("melt", 0.7, (0.43, 0.14), "HDL", "II"),
    "melting": Case("I", 0.3, (0.3, 0.03), (0.7, 0.03), ("I", "LDL"), length=0.4),
    "compression": Case("melt", 0.56, (0.56, 0.04), (0.56, 0.22), ("LDL", "HDL"), length=0.6),
    "melting-at-once": held("I", None, (0.7, 0.03), "I", "LDL"),
    "random-start": held("melt", None, (0.55, 0.03), "LDL"),
    "compressed-start": held("melt", None, (0.6, 0.24), "HDL"),
    "inside-I": held("I", 0.25, (0.25, 0.03), "I"),
    "inside-II": held("II", 0.38, (0.38, 0.14), "II"),
    "inside-III": held("melt", 0.6, (0.25, 0.28), "III"),
    "inside-LDL": held("melt", 0.5, (0.5, 0.05), "LDL"),
    "inside-HDL": held("melt", 0.56, (0.56, 0.22), "HDL"),
}


def simulate(engine: str, case: Case, steps: int, seed: int, log: Path) -> None:
    start = starting_configuration(SYSTEM, case.start, seed)
    temperatures, pressures = zip(case.first, case.last, strict=True)
    state = {"temperature": case.prepared_at or temperatures[0], "pressure": pressures[0]}
    coupling = "per-axis" if case.start == "II" else "isotropic"
    with build(engine, SYSTEM, start, **state, seed=seed, coupling=coupling) as driver:
        if case.prepared_at:
            driver.run(PREPARATION_STEPS)
            driver.hold(*case.first)
            driver.run(PREPARATION_STEPS // 2)
        steps = round(case.length * steps)
        if case.last != case.first:
            driver.ramp(temperatures, pressures, driver.step, driver.step + steps)
        with insitu.attach(driver, every=EVERY, slow_every=20, log=log, quiet=True):
            driver.run(steps)


def main() -> None:
    options, agreed = parse_options(__doc__, steps=60_000), True
    table = Table("run", "engine", "samples", "at the end", "events", "as expected")
    for (name, case), engine in product(CASES.items(), ENGINES):
        make = partial(simulate, engine, case)
        run = finished_run(options.out, f"{name}-{engine}", options.steps, options.seed, make)
        final = run.populations().tail(20).mean()
        found = [(event.from_phase, event.to_phase) for event in run.transitions]
        expected = [case.phases] if len(case.phases) > 1 else []
        is_right = found == expected and final.idxmax() == case.phases[-1]
        agreed &= is_right
        state, events = f"{final.max():.0%} {final.idxmax()}", "\n".join(map(str, run.transitions))
        verdict = "yes" if is_right else "NO"
        table.add_row(name, engine, str(len(run.samples)), state, events, verdict)
    Console(width=150).print(table)
    sys.exit(int(not agreed))


if __name__ == "__main__":
    main()
