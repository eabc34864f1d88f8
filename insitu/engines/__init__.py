"""Attaching to a run, and building one. Nothing else imports HOOMD-blue or LAMMPS."""
