"""Active learning against random choice, at equal numbers of frames.

    python simulations/potentials/active_learning.py water-deepmd/ results/

Both start from the same 20 frames and weights, and each round starts from the last one's weights.
Every eighth frame is held out and only scored. A killed script resumes.
"""

import argparse
from pathlib import Path

import numpy as np

from insitu.potentials import Committee, compare_forces, read_source, train

SEEDS = (0, 1, 2)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("--units")
arguments = parser.parse_args()

examples = read_source(arguments.data, units=arguments.units).examples
pool, test = [e for i, e in enumerate(examples) if i % 8], examples[::8]
settings = {"max_frames": 100, "tolerance": 0, "final_steps": 0}

print("meV/Å, mean ± standard deviation over the seeds")
for selection in ("committee", "random"):
    errors, worst = [], []
    for seed in SEEDS:
        folder = arguments.out / f"{selection}-{seed}"
        rounds = train(
            pool, folder, held_out=test, selection=selection, seed=seed, **settings
        ).rounds
        errors.append([1e3 * past.force_error for past in rounds[:-1]])
        found = compare_forces(Committee.load(folder), test)
        misses = np.linalg.norm(found.predicted - found.reference, axis=1)
        worst.append(1e3 * np.quantile(misses, 0.999))
    for past, own in zip(rounds[:-1], np.transpose(errors), strict=True):
        print(f"{selection:9} {past.frames:4d} frames: {own.mean():.2f} ± {own.std(ddof=1):.2f}")
    print(f"{selection:9} 99.9th percentile: {np.mean(worst):.0f} ± {np.std(worst, ddof=1):.0f}")
