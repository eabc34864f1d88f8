"""`Task`: all that a worker needs to run one point."""

import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path
from symtable import symtable
from typing import TYPE_CHECKING, Any

from insitu.errors import InputError
from insitu.sweep.plan import Plan, Route, Steps
from insitu.sweep.point import Point
from insitu.systems import System

if TYPE_CHECKING:
    from insitu.phases.classifier import Classifier


@dataclass(frozen=True)
class Task:
    """A point and its folder.

    Attributes:
        system: the system, or the parameters for the plan's builder.
        classifier: itself and not its name, since a model may be replaced while a sweep runs.
        parent: the folder of the point whose configuration this one starts from.
        since: when the sweep was started. A failure after that is not tried again.
    """

    plan: Plan
    route: Route
    system: System | dict[str, Any]
    point: Point
    folder: Path
    classifier: "Classifier"
    parent: Path | None = None
    since: float = 0.0

    @cached_property
    def steps(self) -> Steps:
        return self.plan.steps_of(self.route)


def recipe(plan: Plan, route: Route, system: System | dict[str, Any]) -> dict[str, Any]:
    """What, beside its state point, decides a point's result. Defaults are left out."""
    grid = {"name", "temperatures", "pressures", "steps"}
    parts = {
        "systems": system if isinstance(system, dict) else system.model_dump(exclude_defaults=True),
        "paths": route.model_dump(exclude=grid, exclude_defaults=True),
        "steps": plan.steps_of(route).model_dump(
            exclude={"checkpoint_seconds"}, exclude_defaults=True
        ),
    }
    flat = {f"{part}.{key}": value for part in parts for key, value in parts[part].items()}
    flat |= {"species": plan.species} if plan.species else {}
    return flat | {"engine": "builder" if plan.builder else plan.engine, "seed": plan.seed}


def builder_source(builder: str) -> tuple[str, str]:
    """Split and check "file.py:function". The file is not run, since it may start an engine."""
    file, _, name = builder.rpartition(":")
    if not Path(file).is_file():
        raise InputError(f'builder: {builder!r} is not "file.py:function" with a file that exists')
    try:
        defined = symtable(decode_source(Path(file).read_bytes()), file, "exec").get_identifiers()
    except (SyntaxError, ValueError) as error:
        raise InputError(f"builder: {file} is not valid Python: {error}") from None
    if name not in defined:
        raise InputError(f"builder: {file} has no function {name!r}")
    return file, name


def load_builder(builder: str | Callable[..., Any]) -> Callable[..., Any]:
    """The builder itself. Its file may import the modules that lie beside it."""
    if callable(builder):
        return builder
    file, name = builder_source(builder)
    if (beside := str(Path(file).parent)) not in sys.path:
        sys.path.append(beside)
    return runpy.run_path(file)[name]
