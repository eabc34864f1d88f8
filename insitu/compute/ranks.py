"""The few collective operations that the analysis needs. Without MPI they are trivial."""

import pickle
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Item = TypeVar("Item")


class RankError(RuntimeError):
    """Another rank has failed."""


class _Watched:
    """A communicator whose every call first learns whether a rank has dropped out."""

    def __init__(self, communicator: Any) -> None:
        self._communicator = communicator
        self.size, self.rank = communicator.size, communicator.rank

    def report(self, reason: str | None) -> None:
        """Meet the others. Raises RankError on all, if one has a reason not to go on."""
        if Ranks(self._communicator).any(reason is not None):
            reasons = self._communicator.allgather(reason)
            rank = next(rank for rank, reason in enumerate(reasons) if reason is not None)
            raise RankError(f"on rank {rank}, {reasons[rank]}")

    def __getattr__(self, name: str) -> Any:
        self.report(None)
        return getattr(self._communicator, name)


class Ranks:
    """The processes that share one system: an mpi4py communicator, or None for this one alone."""

    def __init__(self, communicator: Any = None) -> None:
        self._communicator = communicator
        self._shared: BaseException | None = None
        self.size: int = 1 if communicator is None else communicator.size
        self.rank: int = 0 if communicator is None else communicator.rank

    @property
    def is_root(self) -> bool:
        """Whether this is the first rank, which writes the log."""
        return self.rank == 0

    @property
    def default_threads(self) -> int | None:
        """One thread for each of many ranks, which may all be allowed on the same cores."""
        return 1 if self.size > 1 else None

    def from_all(self, item: Item) -> list[Item]:
        """Every rank's item, on every rank."""
        return [item] if self.size == 1 else self._communicator.allgather(item)

    def stacked(self, values: NDArray) -> NDArray:
        """Every rank's array along a new first axis, on every rank. Nothing is pickled."""
        if self.size == 1:
            return values[None]
        result = np.empty((self.size, *values.shape), values.dtype)
        self._communicator.Allgather(np.ascontiguousarray(values), result)
        return result

    def to_root(self, item: Item) -> list[Item]:
        """Every rank's item on the root; an empty list elsewhere."""
        return [item] if self.size == 1 else self._communicator.gather(item) or []

    def from_root(self, item: Item) -> Item:
        """The root's item, on every rank."""
        return item if self.size == 1 else self._communicator.bcast(item)

    def total(self, values: NDArray) -> NDArray:
        """The sum over ranks, on every rank."""
        if self.size == 1:
            return values
        result = np.empty_like(values)
        self._communicator.Allreduce(np.ascontiguousarray(values), result)
        return result

    def any(self, flag: object) -> bool:
        """Whether a flag is set on any rank, on every rank."""
        return bool(self.total(np.array([bool(flag)], np.int32))[0])

    def swap_counts(self, counts: Sequence[int] | NDArray) -> NDArray[np.int64]:
        """Tell each rank how many rows it will get; return how many come from each."""
        incoming = np.empty(self.size, np.int64)
        self._communicator.Alltoall(np.array(counts, np.int64), incoming)
        return incoming

    def swap(self, rows: NDArray, counts: NDArray, into: NDArray, incoming: NDArray) -> None:
        """Send consecutive runs of rows to each rank, and receive theirs."""
        width = int(np.prod(rows.shape[1:]))
        self._communicator.Alltoallv([rows, counts * width], [into, incoming * width])

    @contextmanager
    def together(self) -> Iterator[None]:
        """Run local work; if it fails on any rank, raise that error on all of them.

        The block must hold no collective call, which a failed rank would never reach.
        """
        if self.size == 1:
            yield
            return
        failure = None
        try:
            yield
        except BaseException as error:
            failure = error
        if self.any(failure is not None):
            reports = self.from_all(failure and self._portable(failure))
            self._shared = failure or next(report for report in reports if report)
            raise self._shared

    @contextmanager
    def watched(self) -> Iterator["Ranks"]:
        """Ranks for a block that may fail anywhere, between collective calls too.

        If it fails on one rank, all raise RankError. That costs a small sum before every call.
        """
        if self.size == 1:
            yield self
            return
        communicator, reason = _Watched(self._communicator), None
        try:
            yield Ranks(communicator)
        except RankError:
            raise
        except Exception as error:
            reason = str(error) or type(error).__name__
        communicator.report(reason)

    def abort_unless_shared(self, error: BaseException) -> None:
        """End all ranks after an error that only this one knows of: the rest would hang."""
        if self.size > 1 and error is not self._shared:
            traceback.print_exception(error)
            self._communicator.Abort(1)

    def _portable(self, error: BaseException) -> BaseException:
        try:
            copy = pickle.loads(pickle.dumps(error))
        except Exception:  # users' exception classes need not be picklable
            copy = RuntimeError(f"{type(error).__name__}: {error}")
        copy.add_note(f"On rank {self.rank}:\n{''.join(traceback.format_exception(error))}")
        return copy


ALONE = Ranks()
