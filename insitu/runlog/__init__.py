"""Writing and reading the run folder, which docs/run-folder.md specifies."""

from insitu.runlog.records import LoggedTransition, Side
from insitu.runlog.run import Run, open_run

__all__ = ["LoggedTransition", "Run", "Side", "open_run"]
