"""Write tests/data/csw_frames.npz: one frame of each phase, from states that no model trained on.

python simulations/csw/write_test_frames.py
"""

import json

import numpy as np
from states import DATA, PHASES

from insitu.names import BEAD_TYPES, TAIL
from insitu.trajectories import read

TARGET = DATA.parents[2] / "tests" / "data" / "csw_frames.npz"

arrays = {}
for phase in PHASES:
    for name, system in {"pure": "pure", "ethanol": "ethanol10"}.items():
        state = DATA / f"test-{phase}-{system}-0"
        if json.loads(state.with_suffix(".json").read_text())["label"] != phase:
            raise SystemExit(f"{state.name} did not reach phase {phase}")
        *_, frame = read(state.with_suffix(".gsd"))
        sites = frame.select(frame.types != BEAD_TYPES[TAIL])
        arrays[f"{phase}_{name}/positions"] = sites.positions.astype(np.float32)
        arrays[f"{phase}_{name}/box"] = sites.box
        arrays[f"{phase}_{name}/types"] = sites.types.astype(np.int32)
np.savez_compressed(TARGET, **arrays)
