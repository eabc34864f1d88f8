"""Train on water with stresses, and then run 50 ps at 1 bar beside the reference.

    python simulations/potentials/water_density.py f-h2o/ water-deepmd/data_0 results/

The reference is the published committee f-h2o, whose stresses are exact for its own energy. The
second path gives a start. Hydrogen has the mass of deuterium, which allows a step of 1 fs and does
not change a classical density. One committee is fitted to a run at the start's volume, and one to
the reference's run at 1 bar. Finished steps are not repeated.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from ase.units import kB

from insitu.potentials import Committee, compare_forces, train
from insitu.potentials.elements import atoms_of, frame_of
from insitu.potentials.labelling import label
from insitu.potentials.structures import read_frames, read_structure
from insitu.potentials.units import BAR
from insitu.potentials.validation import Validation, summarise_source
from insitu.protocols.committee import FINAL, run_committee

TEMPERATURE = 300

parser = argparse.ArgumentParser(description=__doc__)
for name in ("published", "start", "out"):
    parser.add_argument(name, type=Path)
parser.add_argument("--only", choices=("one-bar", "one-volume"))
arguments = parser.parse_args()
out, reference = arguments.out, Committee.load(arguments.published, "bohr,hartree")
reference.pressure_basis = "trusted"


def run(name, committee, atoms, **settings):
    if not (out / name / FINAL).exists():
        shutil.rmtree(out / name, ignore_errors=True)
        usual = {"temperature": TEMPERATURE, "timestep": 1, "interval": 100, "every": 500}
        run_committee(committee, atoms, out / name, stop_after=0, **usual, **settings)
    return read_frames(out / name)


def labelled(frames):
    return [label(frame_of(atoms_of(frame)), reference.calculator()) for frame in frames]


start = read_structure(arguments.start)
start.set_masses(np.where(start.symbols == "H", 2.014, start.get_masses()))
fixed = run("constant-volume", reference, start, equilibration=2, time=10)
start = read_structure(out / "constant-volume" / FINAL)
barostat = {"ensemble": "npt", "pressure": 1, "equilibration": 5, "time": 50}
free = run("reference", reference, start, seed=2, **barostat)
theirs = summarise_source(free, reach=6.0)
volumes = np.array([frame.volume for frame in free.frames])
compressibility = volumes.var() / volumes.mean() / (kB * TEMPERATURE) * BAR
print(f"the reference's compressibility is {compressibility:.2g} per bar")

for name, frames in (("one-bar", free.frames[::5]), ("one-volume", fixed.frames)):
    if arguments.only not in (None, name):
        continue
    ours = train(labelled(frames), out / name).committee
    own = run(f"{name}-run", ours, start, seed=3, **barostat)
    compared = compare_forces(ours, labelled(own.frames[::2]))
    found = Validation(ours, compared, theirs, summarise_source(own, reach=6.0))
    print(f"\n{name}", *(f"{key}: {text}" for key, text in found.facts().items()), sep="\n")
    # Far less noisy than the difference of two runs: the pressure's miss on the same frames.
    shift = -compressibility * compared.pressure_misses.mean()
    print(f"Density's error from the pressure offset: {shift:+.2%}", flush=True)
