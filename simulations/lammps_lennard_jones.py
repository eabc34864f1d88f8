"""Heat a Lennard-Jones crystal in LAMMPS until it melts. Only the marked lines are insitu's.

It also runs on many ranks: mpirun -n 2 python lammps_lennard_jones.py
"""

from lammps import lammps

import insitu

lmp = lammps(cmdargs=["-screen", "none"])
lmp.commands_string("""
lattice fcc 0.98
region cube block 0 6 0 6 0 6
create_box 1 cube
create_atoms 1 box
mass 1 1
velocity all create 0.6 1
pair_style lj/cut 2.5
pair_coeff 1 1 1 1
neigh_modify every 1 delay 0
fix heat all npt temp 0.6 1.0 0.5 iso 1 1 5
""")

analyzer = insitu.attach(lmp, every=100, log="run-lammps", model="crystals")  # insitu

lmp.command("run 12000")
print(analyzer.populations, *analyzer.transitions, sep="\n")  # insitu
