"""Show that both engines give the same NPT density, for water and for a mixture.

    python simulations/csw/compare_engines.py

It takes under two minutes on one core, and fails if they differ by over three standard errors.
"""

import numpy as np

from insitu.engines.driver import build
from insitu.names import ENGINES
from insitu.systems import System, starting_configuration

TEMPERATURE, PRESSURE = 0.65, 0.25
SYSTEMS = {
    "pure": System(molecules=300),
    "ethanol, 0.10": System(alcohol="ethanol", fraction=0.1, molecules=300),
}
SETTLING_STEPS = 4000
BLOCKS, SAMPLES_PER_BLOCK, STEPS_PER_SAMPLE = 14, 40, 50  # a block is several relaxation times


def density(engine: str, system: System) -> tuple[float, float]:
    """Return the mean and its standard error."""
    start = starting_configuration(system, "melt", seed=1)
    with build(engine, system, start, temperature=TEMPERATURE, pressure=PRESSURE, seed=1) as driver:
        driver.run(SETTLING_STEPS)
        densities = []
        for _ in range(BLOCKS * SAMPLES_PER_BLOCK):
            driver.run(STEPS_PER_SAMPLE)
            densities.append(len(start) / driver.thermo().volume)
    blocks = np.reshape(densities, (BLOCKS, -1)).mean(axis=1)
    return blocks.mean(), blocks.std(ddof=1) / np.sqrt(BLOCKS)


def main() -> None:
    gaps = []
    for name, system in SYSTEMS.items():
        means, errors = np.transpose([density(engine, system) for engine in ENGINES])
        gaps.append(np.ptp(means) / np.hypot(*errors))
        columns = map("{} {:.4f} ± {:.4f}".format, ENGINES, means, errors)
        print(f"{name}: {', '.join(columns)}, {gaps[-1]:.1f} standard errors apart", flush=True)
    if max(gaps) > 3:
        raise SystemExit("the engines disagree")


if __name__ == "__main__":
    main()
