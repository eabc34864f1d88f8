"""False alarms, delay and cost of the transition detector, beside dupin.

    pip install --no-deps --target benchmarks/.peers/series dupin ruptures kneed bottleneck teqp
    python benchmarks/detector.py

Targets: at most 0.1% of quiet series raise an alarm; a median delay of at most 2 samples for a 20σ
step and 6 for a 5σ step; sigmoids are flagged before their midpoints; 3 ms a structure sample is
the whole analysis' budget, of which this should be a hundredth.
"""

import argparse
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track
from rich.table import Table

from insitu.series import TransitionDetector

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parent), str(HERE / ".peers" / "series")]

from tests.series import streams  # noqa: E402

WINDOW = 200  # samples that dupin sees at a time
QUIET_STRIDE = 50  # dupin looks at quiet series only this often, which spares it false alarms
LONGEST_WAIT = 60  # samples
# The sensitivity S of dupin's elbow test. Its default alarms on most windows of correlated noise.
DEFAULT, STRICT = 1, 3


def first_dupin_alarm(stream: dict, ends: range, sensitivity: int = STRICT) -> int | None:
    """Return the first of these samples at which dupin finds a change."""
    import dupin
    import ruptures

    signal = np.column_stack(list(stream.values()))
    elbow = partial(dupin.detect.kneedle_elbow_detection, S=sensitivity)
    for end in ends:
        search = ruptures.Dynp(custom_cost=dupin.detect.CostLinearFit())
        with np.errstate(all="ignore"):
            if dupin.detect.SweepDetector(search, 6, elbow).fit(signal[end + 1 - WINDOW : end + 1]):
                return end
    return None


def generate(make, seed: int, count: int):
    rng = np.random.default_rng(seed)
    return (make(rng) for _ in range(count))


def false_alarms(seed: int, n_ours: int, n_peer: int) -> Table:
    table = Table("quiet series", "insitu alarms", f"dupin, S = {DEFAULT}", f"dupin, S = {STRICT}")
    ends = range(WINDOW - 1, streams.LENGTH, QUIET_STRIDE)
    for kind, make in track(streams.QUIET.items(), "quiet series", transient=True):
        ours = sum(bool(streams.detect(stream)[0]) for stream in generate(make, seed, n_ours))
        peer = [
            sum(bool(first_dupin_alarm(s, ends, sensitivity)) for s in generate(make, seed, n_peer))
            for sensitivity in (DEFAULT, STRICT)
        ]
        table.add_row(kind, f"{ours} of {n_ours}", *(f"{count} of {n_peer}" for count in peer))
    return table


def delays(seed: int, n_ours: int, n_peer: int) -> Table:
    table = Table("change", "median delay", "90%", "missed", "split", "dupin delay", "dupin missed")
    for kind, make in track(streams.CHANGING.items(), "changes", transient=True):
        found = [streams.detect(stream)[0] for stream in generate(make, seed, n_ours)]
        ours = [events[0].detected_step - streams.CHANGE for events in found if events]
        missed, split = 1 - len(ours) / n_ours, np.mean([len(events) > 1 for events in found])
        row = [f"{np.median(ours):g}", f"{np.percentile(ours, 90):.0f}"]
        row += [f"{missed:.1%}", f"{split:.1%}"]
        if "step" in kind and n_peer:
            ends = range(streams.CHANGE, streams.CHANGE + LONGEST_WAIT)
            alarms = [first_dupin_alarm(stream, ends) for stream in generate(make, seed, n_peer)]
            peer = [alarm - streams.CHANGE for alarm in alarms if alarm]
            row += [f"{np.median(peer):g}" if peer else "", f"{n_peer - len(peer)} of {n_peer}"]
        table.add_row(kind, *row)
    return table


def cost(seed: int, with_peer: bool) -> Table:
    table = Table("six populations", "CPU µs a sample")
    rng = np.random.default_rng(seed)
    for n in (10_000, 100_000):
        state = streams.flips(rng, dwell=1000, n=n)
        shares = {"I": 0, "II": 0, "III": 0.002, "LDL": 1 - state, "HDL": state}
        stream = streams.counted(rng, shares)
        rows, detector, start = streams.samples(stream), TransitionDetector(), time.process_time()
        for step, populations in enumerate(rows):
            detector.update(step, populations)
        table.add_row(f"insitu, {n:,} samples", f"{(time.process_time() - start) / n * 1e6:.1f}")
    if with_peer:
        start, fits = time.process_time(), range(WINDOW, WINDOW + 20)
        for end in fits:
            first_dupin_alarm(stream, range(end, end + 1))
        table.add_row("dupin", f"{(time.process_time() - start) / len(fits) * 1e6:,.0f}")
    return table


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--series", type=int, default=200, help="of each quiet kind")
    parser.add_argument("--changes", type=int, default=100, help="of each kind")
    parser.add_argument("--dupin", type=int, default=4, help="series of each kind; 0 leaves it out")
    parser.add_argument("--seed", type=int, default=2027)
    options, console = parser.parse_args(), Console()
    console.print(false_alarms(options.seed, options.series, options.dupin))
    console.print(delays(options.seed, options.changes, options.dupin))
    console.print(cost(options.seed, options.dupin > 0))
    console.print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
