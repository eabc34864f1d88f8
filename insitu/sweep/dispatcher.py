"""`Dispatcher`: hands points to workers until none is left."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

import numpy as np

from insitu.protocols.majority import majority
from insitu.sweep import pool, store
from insitu.sweep.plan import SweepPlan
from insitu.sweep.point import Point
from insitu.sweep.progress import SweepProgress, seconds_left
from insitu.sweep.schedule import Sheet
from insitu.sweep.task import Task
from insitu.sweep.workspace import SweepFolder

_RETRY_SECONDS = 0.5  # for points that another process is running

Chain = tuple[Sheet, tuple]


class Dispatcher:
    """Opens the workspace, and runs a plan's points, or other sheets', on the slots it is given."""

    def __init__(self, plan: SweepPlan, folder: Path, sheets: Sequence[Sheet] = ()) -> None:
        self._plan, self._began = plan, time.time()
        self._sheets = sheets or [
            Sheet(plan, member, route) for member in plan.members() for route in plan.paths
        ]
        self._workspace = SweepFolder(folder, plan, self._sheets)
        self._header = self._workspace.header
        self._folders: dict[Point, Path] = {}
        self._ready: deque[Chain] = deque()
        self._counts = {"done": 0, "failed": 0, "steps": 0}
        self._durations: list[float] = []
        for sheet in self._sheets:
            self._grow(sheet)

    @property
    def ids(self) -> frozenset[str]:
        return frozenset(folder.name for folder in self._folders.values())

    def _grow(self, sheet: Sheet) -> None:
        """Queue a sheet's next points, passing over those that were finished before."""
        while sheet.is_idle and (points := sheet.grow(self._phase_of)):
            self._folders |= self._workspace.folders(points)
            for point in points:
                result = store.read_result(self._folders[point])
                if result.get("status") == "done":
                    self._note(sheet, point, result)
        self._ready += [(sheet, key) for key in sheet.chains if sheet.next_in(key)]

    def _phase_of(self, results: list[dict[str, Any]]) -> str:
        labels, model = self._header.labels, self._header.model_hash
        done = [result["populations"][model] for result in results if result["status"] == "done"]
        rows = np.array([[populations[label] for label in labels] for populations in done])
        return majority(rows.mean(axis=0, keepdims=True), labels)[0] if done else ""

    def _note(self, sheet: Sheet, point: Point, result: dict[str, Any]) -> None:
        sheet.results[point] = result
        self._counts[result["status"]] += 1
        self._counts["steps"] += result.get("steps", 0)

    def _task(self, sheet: Sheet, key: tuple) -> Task:
        found = sheet.next_in(key)
        assert found
        point, parent = found
        return Task(
            self._plan,
            sheet.route,
            sheet.member.system,
            sheet.recipe,
            point,
            self._folders[point],
            self._workspace.classifier,
            parent=parent and self._folders[parent],
            since=self._began,
        )

    def run(self, slots: list[pool.Slot], report: Callable[[SweepProgress], object]) -> None:
        running: dict[Future, tuple[pool.Slot, Chain, Point, float]] = {}
        elsewhere: list[Chain] = []
        retry_at = math.inf
        while True:
            if time.monotonic() >= retry_at:
                self._ready += elsewhere
                elsewhere, retry_at = [], math.inf
            while slots and self._ready:
                slot, chain = slots.pop(), self._ready.popleft()
                task = self._task(*chain)
                running[slot(task)] = slot, chain, task.point, time.monotonic()
            report(self._progress(len(running) + len(elsewhere)))
            if not running and not elsewhere:
                return
            if not running:
                time.sleep(_RETRY_SECONDS)
            patience = _RETRY_SECONDS if elsewhere else None
            for future in wait(running, patience, FIRST_COMPLETED).done:
                slot, chain, point, started = running.pop(future)
                slots.append(slot)
                if (result := future.result()) is None:
                    elsewhere.append(chain)
                    retry_at = min(retry_at, time.monotonic() + _RETRY_SECONDS)
                else:
                    self._durations.append(time.monotonic() - started)
                    self._ends(chain, point, result)

    def _ends(self, chain: Chain, point: Point, result: dict[str, Any]) -> None:
        sheet, key = chain
        self._note(sheet, point, result)
        if sheet.next_in(key):
            self._ready.appendleft(chain)
        elif sheet.is_idle:
            self._grow(sheet)

    def _progress(self, running: int) -> SweepProgress:
        total, counts = len(self._folders), self._counts
        mean = float(np.mean(self._durations[-200:])) if self._durations else math.nan
        left = seconds_left(mean, total - counts["done"] - counts["failed"], running)
        return SweepProgress(
            total, counts["done"], counts["failed"], running, counts["steps"], left
        )
