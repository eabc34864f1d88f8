"""Following a run or a sweep until it ends."""

import time
from collections.abc import Iterator

from rich.console import Console
from rich.live import Live

from insitu.errors import InputError
from insitu.report.screen import headline, screen
from insitu.report.status import Status, Watcher

_MOST_BUSY = 0.1  # the share of the time spent on reading, since login nodes are shared
_MOST_FAILURES = 5  # in a row: a network file system may fail for a moment


def show(console: Console, status: Status) -> None:
    console.print(screen(status, console.width, None, not console.options.ascii_only))


def follow(console: Console, watcher: Watcher, interval: float) -> None:
    """Redraw a terminal; anywhere else, add a line whenever the status changes."""
    if not console.is_terminal or console.is_dumb_terminal:
        last = ""
        for status in _statuses(watcher, interval):
            if (line := headline(status)) != last:
                text = f"{time.strftime('%H:%M:%S')} {line}"
                console.print(text.encode(console.encoding, "replace").decode(console.encoding))
            last = line
        return
    with Live(console=console, auto_refresh=False) as live:
        for status in _statuses(watcher, interval):
            room = console.width, max(console.height - 1, 1)
            live.update(screen(status, *room, not console.options.ascii_only), refresh=True)


def _statuses(watcher: Watcher, interval: float) -> Iterator[Status]:
    status, failures, busy = watcher.poll(), 0, 0.0
    yield status
    earlier = None
    # Refinement adds points just after the last one ends, so a sweep gets a second look.
    while not (status["finished"] and (status["kind"] == "run" or status["progress"] == earlier)):
        earlier = status.get("progress")
        time.sleep(max(interval, busy / _MOST_BUSY - busy))
        started = time.monotonic()
        try:
            status, failures = watcher.poll(), 0
        except (InputError, OSError):
            if (failures := failures + 1) == _MOST_FAILURES:
                raise
        busy = time.monotonic() - started
        yield status
