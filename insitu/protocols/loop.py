"""The one loop: run until a condition holds, with checkpoints and progress."""

import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

from insitu.analyzer.core import Analyzer
from insitu.analyzer.recorder import say
from insitu.compute.ranks import Ranks
from insitu.errors import InputError
from insitu.progress import Progress, silent

LIMIT = "limit"
"""Why a run ended that reached its last step."""


class Runner(Protocol):
    """What the loop needs of a `Driver`, or of a simulation that a user has built."""

    ranks: Ranks

    @property
    def step(self) -> int: ...

    def run(self, steps: int, *, untouched: bool = False) -> None: ...


class Checkpoints(NamedTuple):
    """How to save, and when: at each multiple of `steps`, after `seconds`, and at the end."""

    save: Callable[[], object]
    steps: int | None = None
    seconds: float = float("inf")


def run_until(
    driver: Runner,
    last_step: int,
    *,
    every: int | None = None,
    until: Callable[[], str | None] = lambda: None,
    analyzer: Analyzer | None = None,
    checkpoints: Checkpoints | None = None,
    progress: Progress = silent,
) -> str:
    """Advance a driver, and return why it stopped: `LIMIT`, or the reason that was given.

    Under MPI every rank calls it, and `until` must say the same on each.

    Args:
        driver: what runs.
        last_step: the absolute step at which it ends at the latest.
        every: the steps between looks, which fall on its multiples. By default there is one run.
        until: is called at the start and at each look, and returns a reason to stop or None.
            It may use the driver, but must not change `driver.simulation` directly.
        analyzer: one that is attached. Its own stopping rules end the loop too.
        checkpoints: one that cannot be written is reported, and only the last is an error.
        progress: is told the step at each look.

    Example:
        >>> def is_dense():
        ...     return "dense" if driver.thermo().volume < 3000 else None
        >>> run_until(driver, 100_000, every=500, until=is_dense)
    """
    periods = [period for period in (every, checkpoints and checkpoints.steps) if period]
    first, saved_at = driver.step, time.monotonic()
    while not (reason := until() or (LIMIT if driver.step >= last_step else None)):
        before = driver.step
        if checkpoints and before > first and _is_due(checkpoints, driver, saved_at):
            saved_at = time.monotonic()
            _save_or_warn(checkpoints, driver)
        steps = min([last_step - before, *(period - before % period for period in periods)])
        driver.run(steps, untouched=before > first)
        progress(f"step {driver.step:,}", driver.step, last_step)
        if analyzer and (reason := analyzer.stopped):
            break
        if driver.step == before:
            raise InputError(f"the simulation does not advance from step {before:,}")
    if checkpoints:
        try:
            checkpoints.save()
        except InputError as error:
            raise InputError(
                f"the run ended at step {driver.step:,}, but its state is not saved: {error}. "
                "The same command starts from the last checkpoint that could be written"
            ) from None
    return reason


def _is_due(checkpoints: Checkpoints, driver: Runner, saved_at: float) -> bool:
    if checkpoints.steps and driver.step % checkpoints.steps == 0:
        return True
    return driver.ranks.from_root(time.monotonic() - saved_at > checkpoints.seconds)


def _save_or_warn(checkpoints: Checkpoints, driver: Runner) -> None:
    try:
        checkpoints.save()
    except InputError as error:
        if driver.ranks.is_root:
            say(f"no checkpoint at step {driver.step:,}: {error}. The next one is tried as usual")
