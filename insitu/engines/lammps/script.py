"""A user's LAMMPS input script, run with the analysis attached."""

import ctypes
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from insitu.analyzer.core import Analyzer
from insitu.engines.attach import attach
from insitu.engines.lammps.reading import engines_message
from insitu.engines.signals import stopping_on_signals
from insitu.errors import InputError, require_engine

INTERRUPTED = 130

_WHEELS_MPI = "libmpi.so.12"


class Ending(NamedTuple):
    """How a script ended.

    Attributes:
        status: that of its `quit`, or `INTERRUPTED`.
    """

    status: int
    is_root: bool


class _Ended(Exception):
    """Leaves a script before its last line, with a status."""


def run_lammps_input(script: Path, arguments: Sequence[str], settings: Mapping[str, Any]) -> Ending:
    """Run a script as `lmp -in` would. SIGTERM or Ctrl-C ends it after a whole step.

    Args:
        arguments: for LAMMPS's command line.
        settings: for `attach`.
    """
    if not script.is_file():
        raise InputError(f"there is no input script {script}")
    with (
        chdir(os.curdir),  # the script may go elsewhere
        stopping_on_signals() as watch,
        _started(arguments) as lmp,
        _Runner(lmp, settings) as runner,
    ):
        watch(runner)
        return runner.run(script)


def _started(arguments: Sequence[str]) -> Any:
    lammps = require_engine("lammps")
    try:
        return lammps.lammps(cmdargs=[*arguments])
    except OSError as error:  # PyPI's wheel finds the MPI that it installs only when run as `lmp`
        library = Path(sys.prefix, "lib", _WHEELS_MPI)
        if _WHEELS_MPI not in str(error) or not library.exists():
            raise
        ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
        return lammps.lammps(cmdargs=[*arguments])


class _Runner:
    def __init__(self, lmp: Any, settings: Mapping[str, Any]) -> None:
        from insitu.engines.lammps.interpreter import Interpreter  # which imports the engine

        self._lmp, interpreter = lmp, Interpreter.of(lmp)
        self._ranks, self._is_interrupted = interpreter.ranks, False
        interpreter.watchers.append(self._watch)
        self._analyzer: Analyzer = attach(lmp, **settings)

    def stop(self, reason: str) -> None:
        self._is_interrupted = True
        self._analyzer.stop(reason)

    @contextmanager
    def _watch(self, command: Any) -> Iterator[None]:
        if command.name == "quit":
            raise _Ended(int(command.words[1]) if command.words[1:] else 0)
        yield
        if any(self._ranks.from_all(self._is_interrupted)):
            raise _Ended(INTERRUPTED)

    def run(self, script: Path) -> Ending:
        status = 0
        try:
            self._lmp.file(str(script))
        except _Ended as ended:
            status = ended.args[0]
        except Exception as error:
            if (message := engines_message(error)) is None:
                raise
            if type(error).__name__ == "MPIAbortException":  # it happened on this rank alone
                self._ranks.abort_unless_shared(error)
            place = getattr(error, "__notes__", [f"in {script}"])[0]
            raise InputError(f"LAMMPS failed {place}: {message.strip()}") from None
        if not self._analyzer.has_begun:
            raise InputError(
                f"nothing was analysed, since {script} ended before any run with atoms"
            )
        return Ending(status, self._ranks.is_root)

    def __enter__(self) -> "_Runner":
        return self

    def __exit__(self, *_: object) -> None:
        self._analyzer.close()
