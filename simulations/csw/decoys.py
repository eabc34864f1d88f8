"""Simulate simple repulsive fluids, which the network learns to call unknown.

    python simulations/csw/decoys.py

At the densities of CSW such a fluid lies between LDL and HDL, where the novelty test alone lets it
through. None of these potentials is among those of foreign.py.
"""

import json

import numpy as np
from foreign import relaxed
from states import DATA

from insitu import Frame
from insitu.names import BEAD_TYPES
from insitu.trajectories.gsd_files import open_gsd, write_frame

DECOYS = 48
DENSITIES, TEMPERATURES, EXPONENTS = (0.13, 0.65), (0.5, 4.0), (8, 24)


def main() -> None:
    rng = np.random.default_rng(0)
    names = {number: name for name, number in BEAD_TYPES.items()}
    for number, density in enumerate(np.geomspace(*DENSITIES, DECOYS)):
        temperature, exponent = rng.uniform(*TEMPERATURES), rng.uniform(*EXPONENTS)
        bottom = (exponent / 6) ** (1 / (exponent - 6))
        potential = ["mass * 1", f"pair_style mie/cut {bottom}", f"pair_coeff * * 1 1 {exponent} 6"]
        fluid = relaxed(("lj", potential), f"fcc {density}", 6, (temperature,))
        path = DATA / f"decoy{number}.gsd"
        with open_gsd(path, "w") as file:
            write_frame(file, Frame(fluid.positions, fluid.box, type_names=names))
        record = {"name": path.stem, "split": "train", "label": "unknown", "density": density}
        path.with_suffix(".json").write_text(json.dumps(record, indent=1))


if __name__ == "__main__":
    main()
