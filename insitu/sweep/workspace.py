"""Opening a sweep's folder for writing: as a new signac project, or to resume or extend one."""

from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path

from insitu.errors import InputError, require
from insitu.frame import Frame
from insitu.phases.classifier import Classifier
from insitu.structure.species import SiteSelector
from insitu.sweep import store
from insitu.sweep.frames import populations_of
from insitu.sweep.plan import Plan
from insitu.sweep.point import Point
from insitu.sweep.schedule import Sheet
from insitu.sweep.store import Grid, Header
from insitu.sweep.task import builder_source, recipe


class Workspace:
    """Refuses a plan that cannot run, or that contradicts finished points, before it writes."""

    def __init__(self, folder: Path, plan: Plan, sheets: Sequence[Sheet]) -> None:
        signac = require("signac", extra="sweep")
        require("joblib", extra="sweep")
        if isinstance(plan.builder, str):
            builder_source(plan.builder)
        elif not plan.builder and not find_spec(plan.engine):
            raise InputError(f"engine: the {plan.engine} Python module is not installed")
        self.classifier = classifier = Classifier.load(plan.model)
        if plan.species:  # a frame is needed only where the species are left out
            SiteSelector(plan.species, classifier.species, Frame([[0, 0, 0]], [1, 1, 1]))
        self._folder, self.header = folder, _header(plan, sheets, classifier)
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file; a sweep needs a folder")
        folder.mkdir(parents=True, exist_ok=True)
        with store.claim(folder, wait=True):
            if store.is_sweep(folder):
                _require_same_recipes(folder, sheets)
                self.header = _joined(store.read_header(folder), self.header)
                _relabel(folder, self.header, classifier)
            elif any((folder / store.WORKSPACE).glob("*")):
                raise InputError(f"{folder} holds a workspace that is not a sweep's")
            store.write_json(folder / store.HEADER, self.header.model_dump())
            self._project = signac.init_project(str(folder))

    def folders(self, points: Iterable[Point]) -> dict[Point, Path]:
        """The job folder of each point, which is made if need be."""
        with store.claim(self._folder, wait=True):
            jobs = {point: self._project.open_job(point._asdict()).init() for point in points}
        return {point: Path(job.path) for point, job in jobs.items()}


def _header(plan: Plan, sheets: Sequence[Sheet], classifier: Classifier) -> Header:
    grids = tuple(
        Grid(
            system=sheet.name,
            path=sheet.route.label,
            kind=sheet.route.kind,
            temperatures=sheet.temperatures,
            pressures=sheet.pressures,
            refine=(plan.refine.stride, plan.refine.tolerance) if plan.refine else None,
        )
        for sheet in sheets
    )
    names = tuple(dict.fromkeys(sheet.name for sheet in sheets))
    return Header(
        name=plan.name or "",
        **store.model_fields(classifier),
        grids=grids,
        custom=names if plan.builder else (),
        species=dict.fromkeys(names, plan.species),
    )


def _joined(old: Header, new: Header) -> Header:
    grids = {(grid.system, grid.path): grid for grid in (*old.grids, *new.grids)}
    custom = [name for name in old.custom if name not in new.species]
    update = {"name": old.name, "grids": tuple(grids.values()), "custom": (*custom, *new.custom)}
    return new.model_copy(update=update | {"species": old.species | new.species})


def _relabel(folder: Path, header: Header, classifier: Classifier) -> None:
    """Give the points that were run with another model this one's populations too."""
    for job, point, result in store.jobs(folder):
        if result.get("status") == "done" and classifier.digest not in result["populations"]:
            populations = populations_of(job, classifier, header.species.get(point.system))
            result["populations"][classifier.digest] = populations
            store.write_json(job / store.RESULT, result)


def _require_same_recipes(folder: Path, sheets: Sequence[Sheet]) -> None:
    recipes = {
        (one.name, one.route.label): recipe(one.plan, one.route, one.system) for one in sheets
    }
    for _, point, result in store.jobs(folder):
        now = recipes.get((point.system, point.path))
        if now is None or result.get("status") != "done":
            continue
        then = result.get("recipe", {})
        for key in sorted({*now, *then}):
            if now.get(key) != then.get(key):
                old, new = (repr(one[key]) if key in one else "the default" for one in (then, now))
                raise InputError(
                    f"{folder} holds finished points ({point}) for which {key} was {old}, and now "
                    f"it is {new}. Use another folder, or another name for the system or the path"
                )
