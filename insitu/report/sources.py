"""What is reported on: a run or a sweep, open or as its folder."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from insitu.errors import InputError
from insitu.protocols.melting.result import MeltingPoint
from insitu.protocols.nucleation.result import NucleationRate
from insitu.runlog import Run, layout, open_run

if TYPE_CHECKING:
    from insitu.diagrams import Sweep

Source: TypeAlias = "Run | Sweep | str | PathLike[str]"
Reported: TypeAlias = "Source | MeltingPoint | NucleationRate"


def open_reported(source: Reported) -> "Run | Sweep | MeltingPoint | NucleationRate":
    """A melting point and a rate have reports too, but no tables and no live view."""
    if isinstance(source, str | PathLike):
        for kind in (MeltingPoint, NucleationRate):
            if kind.is_in(source):
                return kind.load(source)
    return source if isinstance(source, MeltingPoint | NucleationRate) else open_source(source)


def open_source(source: Source) -> "Run | Sweep":
    if not isinstance(source, str | PathLike):
        return source
    folder = Path(source).expanduser()
    if not folder.is_dir():
        problem = "it is a file" if folder.exists() else "there is no such folder"
        raise InputError(f"{folder} is not the folder of a run or a sweep: {problem}")
    if layout.parts_in(folder):
        return open_run(folder)
    from insitu.diagrams import is_sweep, open_sweep

    if not is_sweep(folder):
        raise InputError(
            f"{folder} is not the folder of a run or a sweep: "
            f"it holds neither {layout.HEADER} nor sweep.json"
        )
    return open_sweep(folder)
