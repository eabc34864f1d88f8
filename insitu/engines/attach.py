"""`attach`: the one line."""

from typing import Any

from insitu.analyzer.core import Analyzer
from insitu.analyzer.options import Options
from insitu.errors import InputError


def attach(simulation: Any, every: Any = None, **settings: Any) -> Analyzer:
    """Analyse a simulation while it runs, without changing its trajectory.

    Under MPI, every rank calls it. docs/attach.md lists all the settings.

    Args:
        simulation: a `hoomd.Simulation`, a `lammps.lammps`, or a `Driver`.
        every: the steps between samples, by default 1000. HOOMD-blue also takes any trigger.
        log: a run folder, which `open_run` reads. A restart continues it.
        model: "csw" (the default), "crystals", "order", a folder, a `Classifier`, or None.
        species: the particle types of each species, such as `{"W": [1], "A": [2]}`.
        temperature, pressure: the set points, where they cannot be read from the engine.
        on_transition: is called with each `Transition`.
        stop_on_transition, stop_at_cluster, stop_at_precision: end the current run early.
        budget: the largest share of the wall time to take; samples are thinned to keep to it.
    """
    # By name, so that neither engine is imported for the sake of the other.
    kinds = {f"{kind.__module__}.{kind.__name__}" for kind in type(simulation).__mro__}
    if "insitu.engines.driver.Driver" in kinds:
        set_points = {
            "temperature": lambda step: simulation.schedule.at(step)[0],
            "pressure": lambda step: simulation.schedule.at(step)[1],
        }
        return attach(simulation.simulation, every, **set_points | settings)
    if "hoomd.simulation.Simulation" in kinds:
        from insitu.engines.hoomd.analyzer import attach_to_hoomd

        return attach_to_hoomd(simulation, every, settings)
    if "lammps.core.lammps" in kinds:
        from insitu.engines.lammps.analyzer import LammpsAnalyzer

        return LammpsAnalyzer(simulation, Options.checked({"every": every, **settings}, "attach"))
    raise InputError(
        f"attach takes a hoomd.Simulation or a lammps.lammps, not a {type(simulation).__name__}"
    )
