"""`nucleation_rate`: its arguments, and the folder that it carries on in."""

import json
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from insitu.clusters.criterion import STANDARD, SolidBonds, as_count
from insitu.clusters.solid import bonds_within
from insitu.compute.pool import Slot, mpi_world, slots
from insitu.compute.ranks import Ranks
from insitu.compute.workspace import Workspace
from insitu.engines.driver import engine_for
from insitu.engines.forces import AnySystem, force_field_of, identity_of
from insitu.errors import InputError, listing
from insitu.frame import Frame
from insitu.monitors.sample import Sample
from insitu.phases.classifier import Classifier
from insitu.progress import Progress, silent
from insitu.protocols.nucleation import summary, supercooling
from insitu.protocols.nucleation.journal import Journal, OutOfSteps, here
from insitu.protocols.nucleation.melt import Melt, damping_steps
from insitu.protocols.nucleation.result import NucleationRate
from insitu.protocols.nucleation.search import SAMPLING, RateRequest, RateSearch
from insitu.protocols.nucleation.walkers import START, NoRate, Walkers
from insitu.protocols.starting import MELT, starting_frame
from insitu.series.estimate import Estimate
from insitu.storage import locked
from insitu.structure.species import Species, one_site_a_molecule
from insitu.systems import System
from insitu.trajectories import read
from insitu.units import unit_of

JOURNAL, _LOCK = "journal.jsonl", ".lock"

_COMPACT = 0.6  # the threshold of the default count, at which nuclei have fewer stray arms
# In spacings: where the two kinds of melt have their peak.
_SHELLS = np.array([0.8, 0.98, 1.05, 1.25])
_FEWEST_SITES, _VOLUMES = 100, 20
_SETTLING_STEPS, _SETTLING_SHARE = 100_000, 1e-3  # the least that is allowed; of `max_steps`
_SAVE_SECONDS = 10


def nucleation_rate(
    system: AnySystem,
    melt: Frame | str | PathLike[str] = MELT,
    *,
    temperature: float,
    pressure: float | None,
    out: str | PathLike[str] | None = None,
    engine: str | None = None,
    order: "str | PathLike[str] | SolidBonds | Classifier | None" = None,
    species: Species | None = None,
    precision: float = 0.25,
    method: str = "auto",
    every: int = 100,
    goal: int | None = None,
    check_supercooling: bool = True,
    max_steps: int = 200_000_000,
    workers: int | None = None,
    seed: int = 1,
    progress: Progress = silent,
) -> NucleationRate:
    r"""Find how often a supercooled melt nucleates a crystal, per volume and time.

    Forward flux sampling, by Allen, Warren and ten Wolde, Phys. Rev. Lett. 94, 018104 (2005), takes
    the flux :math:`\Phi` per volume of the largest cluster from the melt to a small size, and
    multiplies it by the probability of getting from each size to the next:

    .. math:: J = \Phi(n_0) \prod_i P(n_{i+1} \mid n_i)

    Clusters that jump over a size are treated as by Haji-Akbari, J. Chem. Phys. 149, 072303 (2018).
    Where waiting for crystals is cheaper, it waits. Under MPI every rank calls it, takes shots,
    and gets the result.

    Args:
        system: a `ForceField`, a `System` or a `Committee`.
        melt: a `Frame` or a structure file, at any temperature. It sets the size of the box.
            "melt" makes one of `system.molecules` molecules.
        temperature: in the force field's units, as all numbers are.
        pressure: None keeps the melt's volume.
        out: a folder for the result and the paths. The same call carries on there after a kill, or
            to a smaller `precision`.
        engine: "lammps" or "hoomd". By default it is the first that the system has forces for.
        order: what makes a site solid: "close-packed", "tetrahedral", a `SolidBonds`, or a model.
            By default it is the count that suits the melt, with a threshold of 0.6, or "csw" for
            the built-in system.
        species: the particle types that are sites, as for `attach`.
        precision: the standard error to stop at, as a share of the rate.
        method: "sampling" or "waiting", in place of the cheaper one.
        every: the steps between looks at the largest cluster.
        goal: the size that counts as a crystal: by default 250 and an eighth of the sites, and at
            most half of them.
        check_supercooling: whether to give up once nuclei prove rare and the common crystals melt.
        max_steps: of all runs together, after which it ends with what it has.
        workers: the processes that run at once; by default one on each core.
        seed: for the velocities and the thermostat.
        progress: is given a text, the steps so far, and the steps that are expected.

    Returns:
        A result whose `rate` is an `Estimate`. Where no rate can be vouched for, it holds the
        reason and no number.

    Example:
        >>> r = insitu.nucleation_rate(argon, melt, temperature=0.56, pressure=2, out="rate/")
        >>> r.rate.value, r.rate.interval, r.critical_size.value
    """
    given = {name: value for name, value in locals().items() if name in RateRequest.model_fields}
    request, engine = RateRequest.checked(given, "nucleation_rate"), engine_for(system, engine)
    field, start = force_field_of(system), _start_of(melt)
    order = "csw" if order is None and isinstance(system, System) else order
    measure = None if order is None else as_count(order) or _model(order)
    setup = request.model_dump(exclude={"precision", "max_steps", "workers"}) | {
        "engine": engine,
        "system": identity_of(system),
        "melt": MELT if start is None else _digest(start, request.pressure),
        "order": measure.digest if isinstance(measure, Classifier) else repr(measure),
        "species": repr(species),
    }
    state = request.temperature, request.pressure
    result = NucleationRate(*state, field.units, field.timestep, json.loads(json.dumps(setup)))
    ranks, failure = Ranks(mpi_world()), None
    if out is None and ranks.size > 1:
        raise InputError("under MPI the ranks need a folder that they share: give `out`")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()) if out is None else out)
        folder = folder.expanduser().absolute()
        # A model travels to the workers by its name, if it has one.
        travelling = measure if isinstance(measure, SolidBonds) else order
        plain = Melt(
            engine, system, *state, travelling, species, request.every, 0, folder / "states"
        )
        stack.callback(plain.close)
        is_alone = request.workers == 1 and ranks.size == 1
        if pool := [here] if is_alone else stack.enter_context(slots(request.workers)):
            try:
                _claim(folder, result, stack)
                _Run(plain, request, result, pool, progress).finish(start, check_supercooling)
            except Exception as error:
                failure = error
    with ranks.together():
        if failure:
            raise failure
    if out is None:
        result.paths = []
    return ranks.from_root(result)


def _start_of(melt: object) -> Frame | None:
    if isinstance(melt, str | PathLike):
        return None if fspath(melt).lower() == MELT else read(melt)[-1]
    return Frame.of(melt)


def _model(order: Any) -> Classifier:
    try:
        model = Classifier.load(order)
    except InputError as error:
        raise InputError(
            f"order is {listing(STANDARD)}, a SolidBonds or a model, and {error}"
        ) from None
    if not model.crystals:
        raise InputError(f"the model {model.name!r} names no crystals, so it finds no nuclei")
    return model


def _digest(frame: Frame, pressure: float | None) -> str:
    """Only the particles and a fixed volume matter, so a script may melt its box anew."""
    counts = np.unique(frame.types, return_counts=True)[1].tolist()
    return f"{counts}" + (f" in {frame.volume:.6g}" if pressure is None else "")


def _claim(folder: Path, result: NucleationRate, stack: ExitStack) -> None:
    if not result.begun_in(folder):
        if folder.is_dir() and any(not file.name.startswith(".") for file in folder.iterdir()):
            raise InputError(f"{folder} holds other files: choose an empty or a new folder")
        result.save(folder)
    if not stack.enter_context(locked(folder / _LOCK)):
        raise InputError(f"another process is working in {folder}")


def _prepare(melt: Melt, start: Frame | None, goal: int | None, seed: int) -> dict[str, Any]:
    """Keep the first state, and choose what is left open. Returns plain data."""
    state: dict[str, Any] = {
        "temperature": melt.temperature,
        "pressure": melt.pressure,
        "seed": seed,
    }
    start = start if start is not None else starting_frame(melt.engine, melt.system, MELT, **state)
    with melt.started(start, seed) as driver:
        driver.save(melt.file(START))
        frame, species = driver.frame(), melt.species
        if species is None and driver.force_field.rigid > 1:
            first = frame.type_names[frame.types[0]]
            species = {"site": one_site_a_molecule(frame) or first}
        melt = melt._replace(species=species, order=melt.order or SolidBonds(threshold=_COMPACT))
        sampler = melt.sampler(frame)
        sites = len(Sample(frame, sampler).rows)
        goal = goal or min(sites // 2, 250 + sites // 8)
        if sites < _FEWEST_SITES or goal > sites:
            raise InputError(f"{sites} sites are too few to hold a nucleus and the melt round it")
        if (largest := melt.clusters(Sample(frame, sampler)).largest) >= goal:
            raise InputError(f"this is no melt: {largest} of its {sites} sites form one crystal")
        driver.run(damping_steps(driver))
        volumes = []
        for _ in range(_VOLUMES):  # the barostat still rings
            driver.run(damping_steps(driver) // _VOLUMES)
            volumes.append(driver.frame().volume)
        cooled = Sample(driver.frame(), sampler).sites.frame
    spacing = float(np.cbrt(np.mean(volumes) / sites))
    crystal = _likely_crystal(cooled, sampler.workspace)
    chosen = {"sites": sites, "goal": goal, "spacing": spacing, "crystal": crystal}
    return chosen | {"species": species and sampler.selector.types}


def _likely_crystal(sites: Frame, workspace: Workspace) -> str:
    """An open melt has its nearest neighbours closer than its mean spacing, a dense one further."""
    radii = _SHELLS * np.cbrt(sites.volume / len(sites))
    within = [bonds_within(sites, float(radius), workspace).cells.faces.mean() for radius in radii]
    inner, _, outer = np.diff(within) / np.diff(radii**3)
    return "tetrahedral" if inner > outer else "close-packed"


class _Run:
    """A search with its folder, its record and its progress."""

    def __init__(
        self,
        melt: Melt,
        request: RateRequest,
        result: NucleationRate,
        pool: Sequence[Slot],
        progress: Progress,
    ) -> None:
        self._melt, self._request, self._result, self._progress = melt, request, result, progress
        self._folder, self._saved_at = melt.states.parent, time.monotonic()
        self._journal = Journal(self._folder / JOURNAL, pool, request.max_steps, self._report)

    def finish(self, start: Frame | None, check_supercooling: bool) -> None:
        request, result, journal = self._request, self._result, self._journal
        self._progress("preparing the melt", journal.steps, None)
        self._choose(start)
        most = max(_SETTLING_STEPS, int(_SETTLING_SHARE * request.max_steps))
        walkers = Walkers(self._melt, journal, request.seed, most)
        check = self._require_supercooling if check_supercooling else lambda: None
        search = self._search = RateSearch(walkers, journal, request, check)
        try:
            try:
                with suppress(OutOfSteps):
                    search.run()
            finally:
                summary.describe(search, journal, result)
            summary.conclude(search, result)
        except NoRate as reason:
            result.rate = result.critical_size = Estimate.unavailable(str(reason))
        if result.rate.error > request.precision * result.rate.value * 1.001:
            result.notes.append(
                "`max_steps` ended the run short of the precision that was asked for"
            )
        lines = search.paths if search.method == SAMPLING else [(n,) for n in walkers.crystals]
        for number, line in enumerate(lines, 1):
            result.paths.append(f"path-{number}.xyz")
            write = partial(summary.write_path, self._melt, line, self._folder / result.paths[-1])
            result.histories.append(
                journal.decide(f"path {number} {line[-1]}", write, elsewhere=True)
            )
        result.save(self._folder)

    def _choose(self, start: Frame | None) -> None:
        melt, request = self._melt, self._request
        prepare = partial(_prepare, melt, start, request.goal, request.seed)
        found = self._journal.decide("start", prepare, elsewhere=True)
        order = melt.order or SolidBonds(crystal=found["crystal"], threshold=_COMPACT)
        if isinstance(order, SolidBonds):
            order, length = order.fixed_for(found["spacing"]), unit_of("length", self._result.units)
            self._result.order = (
                f"{order.bonds} bonds within {order.cutoff:.3g} {length} with q{order.degree}·"
                f"q{order.degree} {'below' if order.threshold < 0 else 'above'} {order.threshold:g}"
            )
        else:
            self._result.order = f"the crystals of the model {Classifier.load(order).name!r}"
        self._melt = melt._replace(order=order, species=found["species"], goal=found["goal"])
        self._result.sites, self._result.goal = found["sites"], found["goal"]

    def _require_supercooling(self) -> None:
        names = supercooling.candidates(self._melt)
        for name in names:
            test = partial(supercooling.melts, self._melt, name, self._request.seed)
            if not self._journal.decide(f"{name} melts", test, elsewhere=True):
                return
        if names:
            raise NoRate(
                f"the melt is not supercooled: slabs of {listing(names)} all melt at this "
                "temperature and pressure. If it has another crystal, set check_supercooling=False"
            )

    def _report(self) -> None:
        search, steps = self._search, self._journal.steps
        left = search.steps_left()
        self._progress(search.doing, steps, None if left is None else steps + left)
        if time.monotonic() > self._saved_at + _SAVE_SECONDS:
            summary.describe(search, self._journal, self._result)
            self._result.save(self._folder)
            self._saved_at = time.monotonic()
