"""`voronoi` and `classify` beside the peers that do a part of the job, in µs of CPU time a site.

    make peers
    python benchmarks/peers.py

`compute slcsa/atom` labels atoms from `compute sna/atom`, so the latter alone is a lower bound.
"""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import common
import freud
import lammps
import numpy as np

import insitu


def with_lammps(frame: insitu.Frame, style: str) -> float:
    """What a per-atom compute adds to a step."""
    lengths = frame.box.diagonal()
    with lammps.lammps(cmdargs=["-log", "none", "-screen", "none"]) as lmp:
        lmp.commands_string("region cell block 0 {} 0 {} 0 {}\ncreate_box 1 cell".format(*lengths))
        positions = (frame.positions % lengths).ravel().tolist()
        lmp.create_atoms(len(frame), None, [1] * len(frame), positions)
        lmp.commands_string("mass 1 1\npair_style zero 3.5\npair_coeff * *\nrun 0")
        bare = common.best_time(partial(lmp.command, "run 0 post no"))
        lmp.commands_string(f"compute it all {style}\ncompute sum all reduce sum c_it[1]")
        lmp.command("thermo_style custom c_sum")
        return common.best_time(partial(lmp.command, "run 0 post no")) - bare


def with_others(frame: insitu.Frame) -> dict[str, float]:
    if not common.PEERS.exists():
        return {}
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(
            Path(scratch, "frame"), positions=frame.positions % frame.box.diagonal(), box=frame.box
        )
        command = [common.PEERS, common.HERE / "peers_others.py", Path(scratch, "frame.npz")]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def measure(frame: insitu.Frame) -> dict[str, float]:
    box = freud.Box.from_matrix(frame.box.T)
    system = box, box.wrap(frame.positions)
    ours = partial(insitu.voronoi, frame, threads=1)
    classify = partial(insitu.Classifier.load("crystals").classify, frame, threads=1)
    ours(), classify()
    seconds = {
        "voronoi: insitu": common.best_time(ours),
        "voronoi: freud": common.best_time(lambda: freud.locality.Voronoi().compute(system).nlist),
        "voronoi: LAMMPS": with_lammps(frame, "voronoi/atom"),
        "labels: insitu": common.best_time(lambda: classify().labels),
        "labels: LAMMPS sna/atom": with_lammps(frame, "sna/atom 1 0.99363 8 1.2 1"),
    }
    return {
        name: value / len(frame) * 1e6 for name, value in (seconds | with_others(frame)).items()
    }


if __name__ == "__main__":
    freud.parallel.set_num_threads(1)
    small, large = (measure(common.csw_frame("HDL_pure", copies)) for copies in (1, 3))
    rows = [{"": name, "1,000 sites": small[name], "27,000": large[name]} for name in sorted(small)]
    common.show("peers", rows)
    ratios = [
        value / times["voronoi: insitu"]
        for times in (small, large)
        for name, value in times.items()
        if name.startswith("voronoi") and name != "voronoi: insitu"
    ]
    common.target("voronoi over the fastest peer", min(ratios), least=6)
