"""`Device`: the processor, or a GPU for as long as it gives the processor's results."""

import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from insitu.compute.gpu import GpuWorkspace
from insitu.compute.ranks import RankError, Ranks
from insitu.compute.workspace import Workspace
from insitu.errors import InputError
from insitu.phases.trial import GpuError, open_gpu

DeviceName: TypeAlias = Literal["cpu", "gpu"]
Result = TypeVar("Result")

MOST_DIFFERING = 1e-4
"""The share of a GPU's labels that may differ from the processor's, as rounding makes a few do."""

_CHECKED_CALLS = {16**n for n in range(8)}  # a run's first frame may be too simple to show a fault


def wants_gpu(device: object, by_default: bool) -> bool:
    """Read a user's choice."""
    if device is not None and str(device).lower() not in ("cpu", "gpu"):
        raise InputError(f"device must be 'cpu' or 'gpu', not {device!r}")
    return by_default if device is None else str(device).lower() == "gpu"


def label_misfits(found: NDArray, expected: NDArray) -> tuple[float, float]:
    """How many labels differ, of how many."""
    return int(np.count_nonzero(found != expected)), expected.size


def count_misfits(found: Any, expected: Any) -> tuple[float, float]:
    """By how much some counts differ, of how much."""
    return float(np.abs(np.subtract(found, expected)).sum()), float(np.sum(expected))


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=6)  # at the call of `classify`


class Device:
    """Runs work on the GPU if that is wanted and sound. It raises only what the processor does.

    Attributes:
        is_gpu: whether the GPU is still to be used.
        tell: is given the one line that says why it no longer is.
    """

    def __init__(self, is_gpu: bool = False, tell: Callable[[str], object] = _warn) -> None:
        self.is_gpu, self.tell = is_gpu, tell
        self._gpu: GpuWorkspace | None = None
        self._calls: Counter[str] = Counter()

    def run(
        self,
        name: str,
        work: Callable[[Workspace, Ranks], Result],
        misfits: Callable[[Result, Result], tuple[float, float]],
        processor: Workspace,
        ranks: Ranks,
    ) -> Result:
        """Do some work, whose first result on the GPU is checked. All ranks use the same kind.

        Args:
            name: of the results, in the plural.
            work: can be repeated, and returns nothing that lives in the workspace.
            misfits: compares the GPU's result with the processor's.
        """
        if not self.is_gpu:
            return work(processor, ranks)
        self._calls[name] += 1
        try:
            with ranks.watched() as watched:
                self._gpu = self._gpu or open_gpu()
                self._gpu.threads = processor.threads
                with self._gpu.gpu:
                    found = work(self._gpu, watched)
                    self._gpu.gpu.synchronize()
        except Exception as error:
            is_ours = isinstance(error, GpuError | RankError | MemoryError | ModuleNotFoundError)
            reason = str(error) if is_ours else f"{type(error).__name__}: {error}"
        else:
            if not ranks.any(self._calls[name] in _CHECKED_CALLS):
                return found
            expected = work(processor, ranks)
            differing, total = ranks.total(np.array(misfits(found, expected), float))
            if not differing <= MOST_DIFFERING * total:
                self._give_up(f"the GPU's {name} differ from its own in {differing:g} of {total:g}")
            return expected
        result = work(processor, ranks)  # if the frame is at fault, this raises, and the GPU stays
        self._give_up(reason)
        return result

    def close(self) -> None:
        """Give the GPU's memory back."""
        gpu, self._gpu = self._gpu, None
        if gpu is not None:
            with suppress(Exception), gpu.gpu:  # it may be past answering
                gpu.release()

    def _give_up(self, reason: str) -> None:
        self.is_gpu = False
        self.close()
        self.tell(f"analysing on the processor, not the GPU: {' '.join(reason.split())}")


_shared, _turn = Device(is_gpu=True), threading.Lock()


@contextmanager
def shared_device(is_gpu: bool, ranks: Ranks) -> Iterator[Device]:
    """For calls outside a run. They take turns on one GPU, which a failure ends for all of them."""
    wishes, states = zip(*ranks.from_all((is_gpu, _shared.is_gpu)), strict=True)
    if not (any(wishes) and all(states)):
        yield Device()
        return
    with _turn:
        yield _shared
