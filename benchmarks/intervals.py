"""How often the 95% intervals of the response functions hold the truth, and what they cost.

    python benchmarks/intervals.py

Targets: 93 to 97% for every quantity; a few µs a sample.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track
from rich.table import Table

from insitu.series import Fluctuations

sys.path.append(str(Path(__file__).resolve().parents[1]))

from tests.series import ensembles

CASES = [
    (ensembles.correlated, 100, 1),
    (ensembles.correlated, 400, 10),
    (ensembles.correlated, 2000, 10),
    (ensembles.correlated, 4000, 50),
    (ensembles.correlated, 20_000, 20),
    (ensembles.heavy_tails, 2000, 1),
    (ensembles.heavy_tails, 4000, 10),
    (ensembles.two_times, 5000, 50),
    (ensembles.ringing, 2000, 20),
    (ensembles.relaxing, 4000, 10),
]


def coverage(rng: np.random.Generator, repeats: int) -> Table:
    table = Table("noise", "samples", "tau", "given", *ensembles.TRUTH)
    for noise, n, tau in track(CASES, "series", transient=True):
        given, held = ensembles.coverage(rng, repeats, n, tau, noise)
        shares = [f"{100 * share:.1f}" for share in (given, *held.values())]
        table.add_row(noise.__name__, f"{n:,}", str(tau), *shares)
    table.caption = f"per cent, each ± {100 * np.sqrt(0.05 * 0.95 / repeats):.1f}"
    return table


def cost(rng: np.random.Generator) -> Table:
    table = Table("samples", "add, CPU µs", "response, CPU ms")
    for n in (100_000, 1_000_000):
        energy, volume = (series.tolist() for series in ensembles.energy_and_volume(rng, n, 10))
        fluctuations, start = Fluctuations(**ensembles.STATE), time.process_time()
        for sample in zip(energy, volume, strict=True):
            fluctuations.add(*sample)
        added = time.process_time()
        for _ in range(100):
            fluctuations.response()
        each, response = (added - start) / n, (time.process_time() - added) / 100
        table.add_row(f"{n:,}", f"{each * 1e6:.1f}", f"{response * 1e3:.1f}")
    return table


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--repeats", type=int, default=3000, help="series of each kind")
    parser.add_argument("--seed", type=int, default=2027)
    options, console = parser.parse_args(), Console(width=110)
    rng = np.random.default_rng(options.seed)
    console.print(coverage(rng, options.repeats))
    console.print(cost(rng))
    console.print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
