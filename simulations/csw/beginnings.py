"""Simulate the first steps of runs, so that a perfect lattice or a raw melt is not `unknown`.

    python simulations/csw/beginnings.py

A lattice keeps its name over these few steps. A melt that has not yet settled gets no label.
"""

import json

import numpy as np
from states import DATA, INSIDE, SYSTEMS, system_name

from insitu.engines.driver import build
from insitu.systems import System, starting_configuration
from insitu.trajectories.gsd_files import open_gsd, write_frame

LATTICE_STEPS = (0, 1, 3, 8, 20, 60, 200)
MELT_STEPS = (100, 200, 400, 700, 1000)
LATTICE_DENSITIES = {"I": (0.18, 0.2), "II": (0.315, 0.335)}


def main() -> None:
    DATA.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for seed, (alcohol, fraction) in enumerate([SYSTEMS[0], SYSTEMS[0], *SYSTEMS[:7]]):
        system = System(alcohol=alcohol, fraction=fraction, molecules=400)
        for start in ("I", "II", "melt"):
            is_lattice = start != "melt"
            region = INSIDE[start if is_lattice else ("LDL", "HDL")[seed % 2]]
            temperature, pressure = rng.uniform(*np.transpose(region)).tolist()
            density = LATTICE_DENSITIES[start][seed] if is_lattice and seed < 2 else None
            first = starting_configuration(system, start, seed, density)
            set_points = {"temperature": temperature, "pressure": pressure}
            path = DATA / f"beginning{seed}-{start}-{system_name(alcohol, fraction)}.gsd"
            with (
                build("lammps", system, first, **set_points, seed=seed) as driver,
                open_gsd(path, "w") as file,
            ):
                for step in LATTICE_STEPS if is_lattice else MELT_STEPS:
                    driver.run(step - driver.step)
                    write_frame(file, driver.configuration().frame())
            record = {"name": path.stem, "alcohol": alcohol, "fraction": fraction, **set_points}
            record |= {"split": "train", "label": start if is_lattice else None}
            path.with_suffix(".json").write_text(json.dumps(record, indent=1))


if __name__ == "__main__":
    main()
