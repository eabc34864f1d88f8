"""The time that `insitu train` takes on 30,000 sites, from the command to the saved model.

python benchmarks/training.py
"""

import json
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import ase.build
import ase.io

TARGET_SECONDS = 60
FRAMES = 10
CRYSTALS = {"fcc": (10, 10, 10), "bcc": (10, 10, 10), "hcp": (10, 10, 5)}  # 1000 sites each


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        plan = ""
        for name, repeats in CRYSTALS.items():
            frames = [ase.build.bulk("Cu", name, a=3.0).repeat(repeats) for _ in range(FRAMES)]
            for seed, atoms in enumerate(frames):
                atoms.rattle(0.15, seed)
            ase.io.write(Path(scratch, f"{name}.xyz"), frames)
            plan += f'[[trajectory]]\npath = "{name}.xyz"\nphase = "{name}"\n'
        Path(scratch, "plan.toml").write_text(plan)
        started = time.perf_counter()
        printed = subprocess.check_output(["insitu", "train", "plan.toml", "--json"], cwd=scratch)
        wall = time.perf_counter() - started
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"CPU {used.ru_utime + used.ru_stime:.1f} s, wall {wall:.1f} s; target {TARGET_SECONDS}")
    print(f"peak memory {used.ru_maxrss / 1024:.0f} MB")
    print(f"held-out accuracy {json.loads(printed)['accuracy']:.2%}")


if __name__ == "__main__":
    main()
