"""`insitu train`."""

from pathlib import Path
from typing import Annotated

import typer

from insitu.cli.common import JsonFlag, print_json, progress_bar, results


def train(
    plan: Annotated[Path, typer.Argument(help="A TOML file that lists labelled trajectories.")],
    out: Annotated[Path, typer.Option(help="The folder for the model.")] = Path("model"),
    overwrite: Annotated[bool, typer.Option(help="Replace a model that is in --out.")] = False,
    json: JsonFlag = False,
) -> None:
    """Train a classifier on your own phases.

    Example: insitu train phases.toml --out my-model
    """
    from insitu.phases import training

    with progress_bar() as progress:
        trained = training.train(plan, out, overwrite=overwrite, progress=progress)
    if json:
        confusion = trained.confusion.to_dict("index")
        print_json({"model": out, "accuracy": trained.accuracy, "confusion": confusion})
        return
    results.print(f"Held-out sites by true phase (rows) and label:\n{trained.confusion}\n")
    results.print(f"{trained.accuracy:.2%} are right. Use it with model={str(out)!r}.")
