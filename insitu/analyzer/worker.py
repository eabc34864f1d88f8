"""An `Observer` in a process of its own, since HOOMD-blue holds the GIL while it runs."""

import signal
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

from insitu.analyzer.observer import Observation, Observer
from insitu.frame import Frame

# Not `multiprocessing`'s spawn, which would run the user's script again.
_PROGRAM = "import sys; sys.path = sys.argv[2:]; from insitu.analyzer.worker import serve; serve()"
_GRACE = 5.0  # seconds


class Worker:
    """Takes one frame at a time, which bounds the queue."""

    def __init__(self, observer: Observer) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-c", _PROGRAM, str(theirs.fileno()), *sys.path]
            self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()])
        self._send(observer)

    def _send(self, message: object) -> None:
        with suppress(OSError):  # `result` finds that it has died
            self._pipe.send(message)

    def submit(self, frame: Frame, **request: Any) -> None:
        self._send((frame, request))

    @property
    def is_ready(self) -> bool:
        return self._pipe.poll()

    def result(self) -> Observation | Exception | None:
        """Wait for the frame that was submitted. None if the process has died."""
        try:
            return self._pipe.recv()
        except (EOFError, OSError):
            return None

    def close(self) -> None:
        self._pipe.close()
        try:
            self._process.wait(_GRACE)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def serve() -> None:
    """Answer frames until the other end closes. Signals are for that end to act on."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    pipe = Connection(int(sys.argv[1]))
    try:
        observer = pipe.recv()
        while True:
            frame, request = pipe.recv()
            try:
                answer = observer.observe(frame, **request)
            except Exception as error:
                answer = error
            pipe.send(answer)
    except (EOFError, OSError):
        return
