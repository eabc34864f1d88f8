"""`insitu watch`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from insitu.cli.common import print_json, results
from insitu.errors import InputError

_INTERVALS = (0.05, 86400)


def watch(
    folder: Annotated[Path, typer.Argument(help="A run or a sweep.")],
    interval: Annotated[float, typer.Option(help="Seconds between two looks.")] = 2.0,
    once: Annotated[bool, typer.Option("--once", help="Show the status, and end.")] = False,
    json: Annotated[
        bool, typer.Option("--json", help="Print the status as JSON, and end.")
    ] = False,
) -> None:
    """Follow a run or a sweep until it ends, or until Ctrl-C. It only reads.

    Example: ssh -t cluster insitu watch run/
    """
    from insitu.report import watching
    from insitu.report.status import Watcher

    shortest, longest = _INTERVALS
    if not shortest <= interval <= longest:
        raise InputError(f"--interval must be from {shortest} to {longest} seconds, not {interval}")
    watcher = Watcher(folder)
    if json:
        print_json(watcher.poll())
    elif once:
        watching.show(results, watcher.poll())
    else:
        with suppress(KeyboardInterrupt):
            watching.follow(results, watcher, interval)
