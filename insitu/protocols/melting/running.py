"""`melting_point`: its arguments, and the folder that it carries on in."""

import hashlib
import json
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from insitu.engines.driver import engine_for
from insitu.engines.forces import AnySystem, SystemChoice, identity_of
from insitu.frame import Frame
from insitu.progress import Progress, silent
from insitu.protocols.melting.bench import Bench
from insitu.protocols.melting.cell import CrystalCell, crystal_frame
from insitu.protocols.melting.result import MeltingPoint
from insitu.protocols.melting.search import MeltingRequest, Search


class MeltingJob(MeltingRequest, SystemChoice):
    """The settings of `insitu melt`."""

    crystal: str


def melting_point(
    system: AnySystem,
    crystal: str | PathLike[str] | Frame,
    *,
    pressure: float,
    guess: float,
    out: str | PathLike[str] | None = None,
    engine: str | None = None,
    precision: float = 0.003,
    molecules: int = 1500,
    axis: str | None = None,
    max_steps: int = 5_000_000,
    seed: int = 1,
    progress: Progress = silent,
) -> MeltingPoint:
    r"""Find the temperature at which a crystal and its melt coexist.

    A slab of the unstrained crystal is held in its melt by setting

    .. math:: T = T_0 \, e^{g (x - x_0)}

    where :math:`x` is the share of molecules labelled solid. The slab then neither grows nor
    shrinks on average, so the mean of :math:`T` is the melting point. This is the interface pinning
    of Pedersen, J. Chem. Phys. 139, 104102 (2013), with the temperature in place of a force. Under
    MPI, every rank calls it.

    Args:
        system: a `ForceField`, a `System` or a `Committee`, with one kind of molecule.
        crystal: a `Frame`, of which one cell will do, a structure file, a lattice such as "fcc",
            or a crystal of the built-in system, "I" or "II".
        pressure: in the force field's units, as all numbers are.
        guess: of the melting point. It may be far off.
        out: a folder for the result and for checkpoints. The same call carries on there after a
            kill, or to a smaller `precision`.
        engine: "lammps" or "hoomd". By default it is the first that the system has forces for.
        precision: the standard error to stop at, as a share of the melting point.
        molecules: about how many a slab has.
        axis: the vector of the crystal's cell that leads across the slab, as "x", "y" or "z".
        max_steps: of all slabs together, after which it ends with what it has.
        seed: for the velocities and the thermostat.
        progress: is given a text, the steps so far, and the steps that are expected.

    Returns:
        A result whose `temperature` is an `Estimate`. Where no melting point can be vouched for,
        it holds the reason and no number.

    Example:
        >>> m = insitu.melting_point(copper, "fcc", pressure=0, guess=1200, out="tm/")
        >>> m.temperature.value, m.temperature.error
    """
    given = {name: value for name, value in locals().items() if name in MeltingRequest.model_fields}
    request = MeltingRequest.checked(given, "melting_point")
    return run_melting(system, crystal, request, out, progress)[0]


def run_melting(
    system: AnySystem,
    crystal: str | PathLike[str] | Frame,
    request: MeltingRequest,
    out: str | PathLike[str] | None,
    progress: Progress,
) -> tuple[MeltingPoint, bool]:
    """Do the work of `melting_point`. Returns also whether this process is the root."""
    engine = engine_for(system, request.engine)
    frame = crystal_frame(engine, system, crystal, request.guess, request.pressure)
    cell = CrystalCell.of(system, frame, request.axis and "xyz".index(request.axis))
    bench = Bench(engine, system, cell, request.pressure, request.molecules)
    is_named = isinstance(crystal, str) and not bench.field.file(crystal)
    setup = request.model_dump(include={"pressure", "molecules", "axis", "seed"}) | {
        "engine": engine,
        "system": json.loads(json.dumps(identity_of(system))),
        "crystal": str(crystal).lower() if is_named else _digest(frame.box, frame.positions),
    }
    if networks := getattr(system, "networks", None):  # a driver lets a committee learn on
        setup["weights"] = _digest(*(layer for one in networks.values() for layer in one.weights))
    size = int(bench.slab_counts.prod()) * cell.molecules
    result = MeltingPoint(request.pressure, bench.field.units, size, setup)
    folder = None if out is None else Path(out).expanduser().absolute()
    result = (folder and result.begun_in(folder)) or result
    return Search(bench, request, result, folder, progress).run(), bench.ranks.is_root


def _digest(*arrays: NDArray) -> str:
    numbers = np.concatenate([array.ravel() for array in arrays]).round(6) + 0.0  # no -0.0
    return hashlib.sha256(numbers.tobytes()).hexdigest()[:12]
