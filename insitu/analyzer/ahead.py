"""A long file on all cores: processes parse and label the frames that come next.

Threads would share each frame, but parsing and the rest of a small frame's time hold the GIL.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any

from insitu.analyzer.worker import Worker
from insitu.frame import Frame
from insitu.monitors.sample import Sample, Sampler
from insitu.trajectories import Trajectory

Parse = Callable[[], Frame]
Prepared = tuple[Frame, dict[str, Any]]
"""A frame, and what a Sample of it need not compute."""

WORTH_SECONDS = 4.0  # of work that is left; a process takes about one to start
_TRIAL_SECONDS = 0.2
_MOST_PROCESSES = 32  # each holds its own copy of the kernels
_PARTICLES_PER_THREAD = 50_000
_PARTICLES_PER_BATCH = 40_000  # which outweighs a thread's waits for the GIL
_SMALLEST_FRAME = 200  # that costs less than a larger one


def prepared(
    frames: Iterable[Frame], sampler: Callable[[], Sampler]
) -> Generator[Prepared, None, None]:
    """Yield the frames in order. `sampler` is asked for once the first has been analysed."""
    if not isinstance(frames, Trajectory):
        yield from ((frame, {}) for frame in frames)
        return
    unparsed, start = frames.unparsed(), None
    for parse in unparsed:
        yield (frame := parse()), {}
        start = start or (time.perf_counter(), frames.progress)  # the first loads the kernels
        seconds, share = time.perf_counter() - start[0], frames.progress - start[1]
        is_long = seconds * (1 - frames.progress) >= WORTH_SECONDS * share
        is_shared = sampler().workspace.threads > 1 and not sampler().device.is_gpu
        if seconds >= _TRIAL_SECONDS and is_long and is_shared:
            yield from _in_processes(unparsed, sampler(), len(frame))


def _in_processes(
    unparsed: Iterator[Parse], sampler: Sampler, n_particles: int
) -> Iterator[Prepared]:
    cores = sampler.workspace.threads
    # Large frames get fewer processes of more threads, which bounds the memory.
    count = max(2, min(cores // max(n_particles // _PARTICLES_PER_THREAD, 1), _MOST_PROCESSES))
    threads = -(-cores // count)
    theirs = Sampler(sampler.classifier, sampler.selector, threads=threads, nuclei=sampler.nuclei)
    workers: dict[int, Worker] = {}

    def analyse(batch: list[Parse]) -> Iterable[Prepared]:
        if (hand := threading.get_ident()) not in workers:
            workers[hand] = Worker(theirs)
        workers[hand].submit(partial(_analysed, batch))
        # What failed there, or was lost with a process, is done here, where its error is reported.
        return (workers[hand].result() or {}).get("batch") or ((parse(), {}) for parse in batch)

    size = max(_PARTICLES_PER_BATCH // max(n_particles, _SMALLEST_FRAME), 1)
    batches, pool = iter(lambda: list(islice(unparsed, size)), []), ThreadPoolExecutor(count)
    try:
        waiting = deque(pool.submit(analyse, batch) for batch in islice(batches, 2 * count))
        while waiting:
            yield from waiting.popleft().result()
            waiting.extend(pool.submit(analyse, batch) for batch in islice(batches, 1))
    finally:
        pool.shutdown(cancel_futures=True)
        with ThreadPoolExecutor(count) as closing:
            closing.map(Worker.close, workers.values())


def _analysed(batch: list[Parse], sampler: Sampler) -> dict[str, Any]:
    frames = [parse() for parse in batch]
    return {"batch": [(frame, Sample(frame, sampler).costly_results()) for frame in frames]}
