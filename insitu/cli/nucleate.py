"""`insitu nucleate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from insitu.cli.common import (
    PAGE,
    JsonFlag,
    given,
    job_file,
    option,
    print_json,
    progress_bar,
    results,
)
from insitu.errors import worded

_PRINTED = (
    *("rate", "critical_size", "method", "order", "units"),
    *("sites", "volume", "steps", "gain", "notes"),
)


def nucleate(
    file: Annotated[Path | None, typer.Argument(help="A TOML file; flags override it.")] = None,
    temperature: Annotated[float | None, option("In the force field's units.")] = None,
    pressure: Annotated[float | None, option("Without one, the melt keeps its volume.")] = None,
    melt: Annotated[str | None, option("A structure file. By default a melt is made.")] = None,
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("rate"),
    engine: Annotated[str | None, option("lammps (the default) or hoomd.")] = None,
    potential: Annotated[Path | None, option("A committee, in place of a force field.")] = None,
    molecules: Annotated[int | None, option("Of a melt that is made; by default 1000.")] = None,
    order: Annotated[str | None, option("close-packed, tetrahedral, or a model.")] = None,
    precision: Annotated[float | None, option("The relative standard error; 0.25.")] = None,
    method: Annotated[str | None, option("sampling or waiting; by default the cheaper.")] = None,
    every: Annotated[int | None, option("Steps between looks; by default 100.")] = None,
    goal: Annotated[int | None, option("The size that counts as a crystal.")] = None,
    check_supercooling: Annotated[bool | None, option("Give up if the crystals melt.")] = None,
    max_steps: Annotated[int | None, option("In all; by default 200000000.")] = None,
    workers: Annotated[int | None, option("Shots at once; by default one on each core.")] = None,
    seed: Annotated[int | None, option("By default 1.")] = None,
    json: JsonFlag = False,
) -> None:
    """Find a crystal nucleation rate, with the critical size and some whole paths.

    The same command carries on after a kill. Under mpirun, each rank takes shots. It ends with
    status 1 if the rate is withheld.

    Example: insitu nucleate --temperature 0.47 --pressure 0.14 --out rate
    """
    flags: dict[str, Any] = dict(locals())
    from insitu.compute.pool import mpi_world
    from insitu.compute.ranks import Ranks
    from insitu.protocols.nucleation.job import NucleationJob
    from insitu.report import write_report

    values = job_file(file, melt=Path.is_file, potential=Path.exists, order=Path.is_dir)
    values |= given(**{key: flags[key] for key in flags.keys() - {"file", "out", "json"}})
    job = NucleationJob.checked(values, file or "insitu nucleate")
    is_root = Ranks(mpi_world()).is_root
    with progress_bar(hidden=not is_root, is_job=True) as progress:
        found = job.run(out, progress)
    if is_root:
        write_report(found, out / PAGE)
        if json:
            record, paths = found.to_dict(), [out / name for name in found.paths]
            print_json(
                {key: record[key] for key in _PRINTED} | {"paths": paths, "page": out / PAGE}
            )
        else:
            results.print(f"{worded(str(found))}\n\nSee {out / PAGE}.")
    if not found.rate.available:
        raise typer.Exit(1)
