"""What the commands share: options, the consoles, progress and `--json`."""

import json
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from insitu.progress import Progress

PAGE = "report.html"
_SECONDS_BETWEEN_LINES = 2.0  # at first

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]

# Without markup, users' names and paths are printed as they are.
results = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
messages = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def option(help: str, panel: str | None = None) -> Any:
    """An option whose help states its default, if it has one."""
    return typer.Option(help=help, rich_help_panel=panel, show_default=False)


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def job_file(file: Path | None, **paths: Callable[[Path], bool]) -> dict[str, Any]:
    """A file's settings. The files of its force field, and of `paths`, may lie beside it."""
    from insitu.settings import read_toml, with_lower_keys

    values = with_lower_keys(read_toml(file) if file else {})
    if file and isinstance(field := values.get("force_field"), Mapping):
        values["force_field"] = with_lower_keys(field) | {"folder": file.absolute().parent}
    for key, is_there in paths.items():
        if file and isinstance(name := values.get(key), str) and is_there(file.parent / name):
            values[key] = str((file.parent / name).absolute())
    return values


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
def progress_bar(*, hidden: bool = False, is_job: bool = False) -> Iterator[Progress]:
    """Show a bar on a terminal's standard error. Without one, a job prints a line now and then."""
    from rich import progress

    if is_job and not (hidden or messages.is_terminal):
        yield _ProgressLines()
        return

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


class _ProgressLines:
    """Prints at gaps that grow, so that a job of days leaves about a hundred lines."""

    def __init__(self) -> None:
        self._first: tuple[float, float] | None = None  # the time, and the work done by then
        self._next_line = 0.0

    def __call__(self, text: str, done: float, total: float | None) -> None:
        self._first = self._first or (time.monotonic(), done)
        elapsed, advance = time.monotonic() - self._first[0], done - self._first[1]
        if elapsed < self._next_line:
            return
        self._next_line = elapsed + max(_SECONDS_BETWEEN_LINES, elapsed / 10)
        minutes = round((total - done) * elapsed / advance / 60) if total and advance > 0 else 0
        share = f"{done / total:4.0%}  " if total else ""
        messages.print(share + text + f"; about {minutes:,} min left" * (minutes > 0))
