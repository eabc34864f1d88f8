"""`insitu melt`."""

from pathlib import Path
from typing import Annotated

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


def melt(
    file: Annotated[Path | None, typer.Argument(help="A TOML file; flags override it.")] = None,
    crystal: Annotated[str | None, option("I, II, a lattice such as fcc, or a file.")] = None,
    pressure: Annotated[float | None, option("In the force field's units.")] = None,
    guess: Annotated[float | None, option("Of the melting point. It may be far off.")] = None,
    out: Annotated[Path, typer.Option(help="The folder for the result and its page.")] = Path("tm"),
    engine: Annotated[str | None, option("lammps (the default) or hoomd.")] = None,
    potential: Annotated[Path | None, option("A committee, in place of a force field.")] = None,
    precision: Annotated[float | None, option("The relative standard error; 0.003.")] = None,
    molecules: Annotated[int | None, option("In a slab; by default 1500.")] = None,
    axis: Annotated[str | None, option("The cell's x, y or z, to lead across the slab.")] = None,
    max_steps: Annotated[int | None, option("Of all slabs; by default 5000000.")] = None,
    seed: Annotated[int | None, option("By default 1.")] = None,
    json: JsonFlag = False,
) -> None:
    """Find a melting point, with the latent heat and both densities.

    The same command carries on after a kill. It ends with status 1 if the result is withheld.

    Example: insitu melt --crystal II --pressure 0.14 --guess 0.6 --out tm
    """
    from insitu.protocols.melting.result import QUANTITIES
    from insitu.protocols.melting.running import MeltingJob, run_melting
    from insitu.report import write_report

    values = job_file(file, crystal=Path.is_file, potential=Path.exists)
    values |= given(
        crystal=str(Path(crystal).absolute()) if crystal and Path(crystal).is_file() else crystal,
        pressure=pressure,
        guess=guess,
        engine=engine,
        potential=potential,
        precision=precision,
        molecules=molecules,
        axis=axis,
        max_steps=max_steps,
        seed=seed,
    )
    job = MeltingJob.checked(values, file or "insitu melt")
    with progress_bar(is_job=True) as progress:
        found, is_root = run_melting(job.simulated(), job.crystal, job, out, progress)
    if is_root:
        if json:
            record = found.to_dict()
            keys = (*QUANTITIES, "pressure", "units", "molecules", "particle_steps", "note")
            print_json({key: record[key] for key in keys} | {"page": out / PAGE})
        else:
            results.print(f"{found}\n\nSee {out / PAGE}.")
        write_report(found, out / PAGE)
    if not found.temperature.available:
        raise typer.Exit(1)
