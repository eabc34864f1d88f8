"""OVITO's and mdapy's side of peers.py, run by the Python that has them: FRAME.npz in, JSON out."""

import json
import os
import sys
import timeit
from functools import partial
from time import process_time

os.environ |= {"OVITO_THREAD_COUNT": "1", "MDAPY_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}

import mdapy
import numpy as np
from ovito import modifiers
from ovito.data import DataCollection


def with_ovito(modifier: modifiers.VoronoiAnalysisModifier) -> None:
    data = DataCollection()
    data.create_cell(np.column_stack([arrays["box"].T, np.zeros(3)]))
    data.create_particles().create_property("Position", data=arrays["positions"])
    data.apply(modifier)


arrays = dict(np.load(sys.argv[1]))
system = mdapy.System(pos=arrays["positions"], box=arrays["box"])
work = {
    "voronoi: mdapy": system.build_voronoi_neighbor,
    "voronoi: OVITO": partial(with_ovito, modifiers.VoronoiAnalysisModifier(generate_bonds=True)),
    "labels: OVITO a-CNA": partial(with_ovito, modifiers.CommonNeighborAnalysisModifier()),
    "labels: OVITO PTM": partial(with_ovito, modifiers.PolyhedralTemplateMatchingModifier()),
}
times = {name: timeit.repeat(f, timer=process_time, repeat=3, number=1) for name, f in work.items()}
json.dump({name: min(values) for name, values in times.items()}, sys.stdout)
