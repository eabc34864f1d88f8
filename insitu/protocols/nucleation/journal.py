"""`Journal`: every task's result and every decision, in the order in which they came.

The search is a plain function of these, so it resumes by running again: what the journal holds is
answered at once.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from insitu.compute.pool import Slot
from insitu.errors import InputError
from insitu.protocols.nucleation.melt import AHEAD, MeltPiece

Value = TypeVar("Value")
Task = tuple[str, Callable[[], MeltPiece]]


class OutOfSteps(Exception):
    """The steps that were allowed are used up."""


def here(work: Callable[[], Value]) -> "Future[Value]":
    """The slot of a search that has this process to itself."""
    done: Future[Value] = Future()
    done.set_result(work())
    return done


class Journal:
    """An append-only file of JSON lines, and the slots that work out what it lacks.

    Attributes:
        pieces: all that have been run, by name.
        steps: theirs together.
    """

    def __init__(
        self, path: Path, slots: Sequence[Slot], most_steps: int, on_piece: Callable[[], None]
    ) -> None:
        self._path, self._slots = path, slots
        self._most_steps, self._on_piece = most_steps, on_piece
        self.pieces: dict[str, MeltPiece] = {}
        self._decisions: dict[str, Any] = {}
        whole, newline, _ = path.read_bytes().rpartition(b"\n") if path.exists() else (b"",) * 3
        try:
            for entry in map(json.loads, whole.splitlines()):
                if "decided" in entry:
                    self._decisions[entry["decided"]] = entry["value"]
                else:
                    self.pieces[entry["name"]] = MeltPiece(**entry)
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"{path} is damaged: {error}") from None
        with path.open("ab") as file:
            file.truncate(len(whole + newline))  # a kill may have cut the last line
        self.steps = sum(piece.steps for piece in self.pieces.values())

    @property
    def width(self) -> int:
        """How many tasks run at once."""
        return len(self._slots)

    def has(self, name: str) -> bool:
        return name in self._decisions or name in self.pieces

    def decide(self, name: str, choose: Callable[[], Value], *, elsewhere: bool = False) -> Value:
        """What was chosen before, or else a new choice of plain data, made here or by a slot."""
        if name not in self._decisions:
            self._decisions[name] = self._slots[0](choose).result() if elsewhere else choose()
            self._write({"decided": name, "value": self._decisions[name]})
        return self._decisions[name]

    def run(self, tasks: Iterable[Task], *, successes: float = float("inf")) -> list[MeltPiece]:
        """The results in the tasks' order, up to that which is the last success asked for.

        The order of finishing has no say, since short shots are mostly failures.
        """
        names: list[str] = []
        busy: dict[Future[MeltPiece], Slot] = {}
        free, found = list(self._slots), 0

        def collect() -> int:
            finished = wait(busy, return_when=FIRST_COMPLETED).done
            free.extend(map(busy.pop, finished))
            return sum(self._enter(future.result()).end == AHEAD for future in finished)

        for name, work in tasks:
            found += 0 if free else collect()
            if found >= successes:
                break
            if name in self.pieces:
                found += self.pieces[name].end == AHEAD
            elif self.steps >= self._most_steps:
                while busy:
                    collect()
                raise OutOfSteps
            else:
                slot = free.pop()
                busy[slot(work)] = slot
            names.append(name)
        while busy:
            collect()
        pieces = [self.pieces[name] for name in names]
        ends = [at + 1 for at, piece in enumerate(pieces) if piece.end == AHEAD]
        return pieces[: ends[int(successes) - 1]] if len(ends) >= successes else pieces

    def _enter(self, piece: MeltPiece) -> MeltPiece:
        self._write(asdict(piece))
        self.pieces[piece.name] = piece
        self.steps += piece.steps
        self._on_piece()
        return piece

    def _write(self, entry: dict[str, Any]) -> None:
        try:
            with self._path.open("a") as file:
                file.write(json.dumps(entry, separators=(",", ":")) + "\n")
        except OSError as error:
            raise InputError(f"cannot write {self._path}: {error.strerror}") from None
