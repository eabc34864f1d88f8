"""OVITO's side of crystals.py, run by the Python that has OVITO: FRAMES.npz in, JSON out."""

import json
import sys
import time

import numpy as np
from ovito.data import DataCollection
from ovito.modifiers import CommonNeighborAnalysisModifier, PolyhedralTemplateMatchingModifier

# By OVITO's structure type. A site that fits no template is taken as liquid.
NAMES = np.array(["liquid", "fcc", "hcp", "bcc", "ico", "sc", "diamond", "hex_diamond"])


def template_matching(cutoff: float) -> PolyhedralTemplateMatchingModifier:
    modifier = PolyhedralTemplateMatchingModifier(rmsd_cutoff=cutoff)
    for structure in modifier.structures:
        structure.enabled = structure.id in (1, 2, 3, 5, 6, 7)
    return modifier


def common_neighbours() -> CommonNeighborAnalysisModifier:
    modifier = CommonNeighborAnalysisModifier()
    modifier.structures[CommonNeighborAnalysisModifier.Type.ICO].enabled = False
    return modifier


def main() -> None:
    methods = {
        "PTM 0.10": template_matching(0.1),
        "PTM 0.15": template_matching(0.15),
        "a-CNA": common_neighbours(),
    }
    arrays, results = np.load(sys.argv[1]), {name: [] for name in methods}
    for number in range(len(arrays) // 2):
        for name, modifier in methods.items():
            data = DataCollection()
            data.create_cell(np.column_stack([arrays[f"box{number}"].T, np.zeros(3)]))
            data.create_particles().create_property("Position", data=arrays[f"positions{number}"])
            started = time.process_time()
            data.apply(modifier)
            seconds = time.process_time() - started
            labels = NAMES[np.asarray(data.particles["Structure Type"])]
            results[name].append({"labels": labels.tolist(), "seconds": seconds})
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
