"""Sampled nucleation rates beside plain waiting. Every part resumes in its folder.

python simulations/validation/nucleation.py wait lj out/ 30      # 30 melts, each left alone
python simulations/validation/nucleation.py sample lj out/ 10    # 10 seeds
python simulations/validation/nucleation.py compare lj out/
"""

import json
import sys
from pathlib import Path

import numpy as np

import insitu
from insitu.clusters.criterion import SolidBonds
from insitu.engines.driver import build
from insitu.monitors.sample import Sample, Sampler
from insitu.protocols.nucleation.result import NucleationRate
from insitu.protocols.nucleation.running import nucleation_rate
from insitu.protocols.starting import starting_frame
from insitu.series.waiting import poisson_rate
from insitu.structure.species import SiteSelector
from insitu.systems import System

LOOK, SETTLING = 100, 3000


def lennard_jones(molecules):
    commands = "pair_style lj/cut 2.5\npair_coeff * * 1 1\npair_modify shift yes\nneighbor 0.5 bin"
    return insitu.ForceField(lammps=commands, masses=[1], timestep=0.01, molecules=molecules)


def short_forces():
    import hoomd

    pair = hoomd.md.pair.LJ(hoomd.md.nlist.Cell(0.3), 1.6)
    pair.params.default = {"epsilon": 1, "sigma": 1}
    return [pair]


def cut_short(molecules):
    """Cut after the first shell, which makes a step three times as cheap."""
    forces = {"lammps": "pair_style lj/cut 1.6\npair_coeff * * 1 1", "hoomd": short_forces}
    return insitu.ForceField(**forces, masses=[1], timestep=0.008, molecules=molecules)


# The system, temperature, pressure, and the settings of one seed.
STATES = {
    "lj": (lennard_jones(864), 0.515, 2.0, {"precision": 0.5, "every": 50}),
    "lj_slow": (lennard_jones(1372), 0.574, 2.0, {"precision": 0.45}),
    "short": (cut_short(500), 0.445, 2.0, {"precision": 0.5}),
    "short_hoomd": (cut_short(500), 0.445, 2.0, {"precision": 0.5, "engine": "hoomd"}),
    "csw": (System(molecules=700), 0.47, 0.14, {"precision": 0.4}),
}
DENSITIES = {"lj": 0.93, "short": 0.83, "csw": None}  # at which a reference is melted


def wait(name, out, count):
    """Unbroken runs, watched with the standard count. They share no code with the sampling."""
    system, temperature, pressure, _ = STATES[name]
    for seed in range(100, 100 + count):
        if (file := out / f"{name}-wait-{seed}.json").exists():
            continue
        state = {"temperature": temperature, "pressure": pressure, "seed": seed}
        melt = starting_frame("lammps", system, "melt", **state, density=DENSITIES[name])
        sampler, sizes, volumes = Sampler(None, SiteSelector(None, (), melt), threads=1), [0], []
        with build("lammps", system, melt, **state) as driver:
            driver.run(SETTLING)
            while sizes[-1] < len(melt) / 2:
                driver.run(LOOK, untouched=True)
                sample = Sample(driver.frame(), sampler)
                sizes.append(sample.clusters(SolidBonds()).largest)
                volumes.append(sample.volume)
            exposure = float(np.median(volumes)) * LOOK * driver.timestep
        file.write_text(json.dumps({"sizes": sizes[1:], "exposure": exposure}))
        print(name, seed, len(sizes) * LOOK, "steps", flush=True)


def sample(name, out, count):
    system, temperature, pressure, settings = STATES[name]
    for seed in range(1, count + 1):
        state = {"temperature": temperature, "pressure": pressure, "seed": seed}
        how = {**settings, "method": "sampling", "workers": 1}
        result = nucleation_rate(system, out=out / f"{name}-{seed}", **state, **how)
        print(name, seed, result, f"overhead {result.overhead:.1%}", sep="\n", flush=True)


def compare(name, out):
    runs = [json.loads(file.read_text()) for file in sorted(out.glob(f"{name}-wait-*.json"))]
    basin = np.median(np.concatenate([run["sizes"][: len(run["sizes"]) // 2] for run in runs]))
    visits = [(np.flatnonzero(np.array(run["sizes"]) <= basin), run["exposure"]) for run in runs]
    waits = [(looks[-1] - looks[0]) * exposure for looks, exposure in visits if len(looks)]
    plain = poisson_rate(len(waits), sum(waits))
    whole = len(runs) / sum(len(run["sizes"]) * run["exposure"] for run in runs)
    print(f"waiting: {plain.value:.3g} ({plain.format_interval()}) from {len(waits)} crystals")
    print(f"with the time of growth counted as waiting: {whole:.3g}")
    rates = [NucleationRate.load(folder).rate for folder in sorted(out.glob(f"{name}-[0-9]*"))]
    for rate in rates:
        print(f"sampling: {rate.value:.3g} ({rate.format_interval()})", rate.reason or "")
    values, errors = np.array([(r.value, r.error / r.value) for r in rates if r.available]).T
    held = sum(rate.interval[0] <= plain.value <= rate.interval[1] for rate in rates)
    print(f"mean {values.mean():.3g}, {values.mean() / plain.value:.2f} times that of waiting")
    print(f"{held} of {len(values)} intervals hold it")
    print(
        f"scatter of ln J {np.log(values).std(ddof=1):.2f}, stated {np.mean(errors**2) ** 0.5:.2f}"
    )


if __name__ == "__main__":
    action, name, folder, *count = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    {"wait": wait, "sample": sample, "compare": compare}[action](
        name, Path(folder), *map(int, count)
    )
