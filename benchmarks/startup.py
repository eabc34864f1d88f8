"""Seconds of wall time until something happens, each in a new process.

python benchmarks/startup.py
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import common

FIRST_SAMPLE = """
import time, tests.live
simulation = tests.live.{}()
simulation.run(0)
started = time.perf_counter()
import insitu
analyzer = insitu.attach(simulation.engine, every=1, log={!r}, model="crystals", quiet=True)
simulation.run(1)
print(time.perf_counter() - started)
"""
CLASSIFY = """
import time, numpy
started = time.perf_counter()
import insitu
positions = numpy.random.default_rng(0).uniform(0, 14, (1000, 3))
insitu.Classifier.load("csw").classify(insitu.Frame(positions, [14] * 3)).labels
print(time.perf_counter() - started)
"""


def python(*arguments: str, **variables: str) -> str:
    command, environment = [sys.executable, *arguments], os.environ | variables
    options = {"cwd": common.HERE.parent, "capture_output": True, "text": True}
    return subprocess.run(command, env=environment, check=True, **options).stdout


def whole(*arguments: str) -> float:
    return common.best_time(partial(python, *arguments), 1, time.perf_counter)


def reported(program: str, repeats: int = 3, **variables: str) -> float:
    return min(float(python("-c", program, **variables).split()[-1]) for _ in range(repeats))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        live = {
            name: FIRST_SAMPLE.format(name, f"{scratch}/{name}") for name in ("Hoomd", "Lammps")
        }
        seconds = {
            "python alone": whole("-c", "pass"),
            "import insitu": whole("-c", "import insitu"),
            "insitu --help": whole("-m", "insitu", "--help"),
            "first classify, warm cache": reported(CLASSIFY),
            **{
                f"first sample in {name}, warm cache": reported(text) for name, text in live.items()
            },
            "first sample, cold cache": reported(live["Lammps"], 1, NUMBA_CACHE_DIR=scratch),
        }
    common.show("start-up", [{"": name, "s": value} for name, value in seconds.items()])
    common.target("import insitu", seconds["import insitu"], most=0.5)
    common.target("insitu --help", seconds["insitu --help"], most=0.5)
    warm = max(value for name, value in seconds.items() if "warm" in name)
    common.target("first sample with a warm cache", warm, most=1.5)
