"""`insitu sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from insitu.cli.common import JsonFlag, messages, print_json, progress_bar, results


def sweep(
    plan: Annotated[Path, typer.Argument(help="A TOML file: systems, state points and paths.")],
    out: Annotated[Path, typer.Option(help="The sweep's folder. Finished points are kept.")],
    workers: Annotated[
        int | None, typer.Option(help="Points to run at once.", show_default="one on each core")
    ] = None,
    slurm: Annotated[
        bool, typer.Option("--slurm", help="Run nothing; print a SLURM script for the sweep.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Run a grid of state points and print its phase diagram. Run it again to resume or extend.

    Under mpirun, each rank takes points. The exit status is 1 if any point failed.

    Example: insitu sweep simulations/sweep_quick.toml --out quick
    """
    from insitu.compute.pool import mpi_world
    from insitu.compute.ranks import Ranks
    from insitu.diagrams import run_sweep
    from insitu.sweep.plan import load_plan
    from insitu.sweep.slurm import job_script
    from insitu.sweep.store import MODEL

    if slurm:
        print(job_script(load_plan(plan).slurm, plan, out), end="")
        return
    is_root = Ranks(mpi_world()).is_root
    with progress_bar(hidden=not is_root, is_job=True) as bar:
        finished = run_sweep(
            plan,
            out,
            workers=workers,
            progress=lambda now: bar(
                str(now._replace(seconds_left=0)), now.done + now.failed, now.total
            ),
        )
    if not is_root:
        return
    print_json(finished.summary()) if json else results.print(str(finished))
    if load_plan(plan).discovers and finished.model != "order":
        from insitu.report.discovery_page import write_discovery_page

        messages.print(f"The phases are described in {write_discovery_page(out / MODEL)}")
    if len(finished.failures):
        raise typer.Exit(1)
