"""What the commands share: the consoles, progress bars and `--json`."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from rich.console import Console

from insitu.progress import Progress

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]

# Without markup, users' names and paths are printed as they are.
results = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
messages = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def print_json(value: Any) -> None:
    """Print strict JSON, in which a missing number is null."""
    print(json.dumps(_plain(value), indent=2, default=str))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def progress_bar(*, hidden: bool = False) -> Iterator[Progress]:
    """Show a bar on a terminal's standard error. Yields `update(text, done, total)`."""
    from rich import progress

    bar = progress.Progress(
        progress.BarColumn(bar_width=24),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=messages,
        transient=True,
        disable=hidden or not messages.is_terminal,
    )
    task = bar.add_task("", total=None)
    with bar:
        yield lambda text, done, total: bar.update(
            task, description=text, completed=done, total=total
        )
