"""The pressure of a run whose integrator does not need it, without changing the trajectory.

HOOMD-blue computes virials on the steps for which some operation asks. On those, a thermostat also
sums the kinetic energy in another order, and the rounding grows into another trajectory. So with a
thermostat we never ask, and evaluate the forces once more after the step.
"""

import math
from typing import Any

import hoomd
import numpy as np
from numpy.typing import NDArray

from insitu.compute.ranks import Ranks

_DIAGONAL = [0, 3, 5]


def may_ask_for_virials(integrator: Any) -> bool:
    methods = getattr(integrator, "methods", ())
    return all(getattr(method, "thermostat", None) is None for method in methods)


def pressure_after_step(simulation: Any, quantities: Any, ranks: Ranks) -> float:
    """NaN if a part of the virial cannot be had again: that of constraints, or of friction."""
    integrator = simulation.operations.integrator
    forces = list(integrator.forces)
    if integrator.rigid or len(integrator.constraints) or any(hasattr(f, "kT") for f in forces):
        return math.nan
    kinetic = quantities.translational_kinetic_energy
    counted = sum(force.additional_virial for force in forces)  # the engine's part beyond particles
    # A user's own force always gives its virials, and must not be called twice.
    parts = [_virials(force) for force in forces if isinstance(force, hoomd.md.force.Custom)]
    simulation.always_compute_pressure = True
    try:
        parts += [_virials(f) for f in forces if not isinstance(f, hoomd.md.force.Custom)]
    finally:
        simulation.always_compute_pressure = False
    beyond, own = sum((part[0] for part in parts), np.zeros(6)), sum(part[1] for part in parts)
    # The engine now believes, until its next step, that it has virials. It cannot be told
    # otherwise, so it is given them: every other compute would report the kinetic part alone.
    missing = ranks.total(beyond - counted) / simulation.state.N_particles
    with simulation.state.cpu_local_snapshot as snapshot:
        snapshot.particles.net_virial[:] = own + missing
    virial = sum(extra[_DIAGONAL].sum() + rows[:, _DIAGONAL].sum() for extra, rows in parts)
    return (2 * kinetic + ranks.total(np.array([virial], float))[0]) / (3 * quantities.volume)


def _virials(force: Any) -> tuple[NDArray, NDArray]:
    """This rank's share: what belongs to no particle, and a row for each particle."""
    beyond_particles = force.additional_virial  # this evaluates the force
    with force.cpu_local_force_arrays as arrays:
        return beyond_particles, np.array(arrays.virial, float)
