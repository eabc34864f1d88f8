"""`Timeline`: a run's tables and events on one axis of steps, thinned for drawing."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu.errors import InputError
from insitu.report.charts import Array, Mark, Series
from insitu.report.colours import ALARM, FAINT, MUTED
from insitu.report.excerpt import excerpt
from insitu.report.text import change_of, described
from insitu.report.thinning import extremes
from insitu.runlog import Run, layout

MOST_POINTS = 3000
_ROWS_ROUND_A_MARK = 50
_MOST_PLAIN_ROWS, _MOST_STRETCHES = 1500, 400
_MOST_ALARMS = 500


class Table:
    """The rows of one of a run's tables that lie on the axis. Without pandas, for 800 runs."""

    def __init__(self, run: Run, name: str, timeline: "Timeline") -> None:
        tables, columns = run.rows(name, run.parts), run.columns_of(name)
        offsets = [timeline.offsets[part.header.stage] for part in run.parts]
        rows = tables[0] if len(tables) == 1 else np.concatenate(tables)
        x = rows[:, 0] + np.repeat(offsets, [len(table) for table in tables])
        shown = slice(x.searchsorted(timeline.first), x.searchsorted(timeline.last, "right"))
        self.x, self._timeline = x[shown], timeline
        self._values = dict(zip(columns, rows[shown].T, strict=True))
        self.count, self.last_row = (
            len(x),
            dict(zip(columns, rows[-1:].ravel().tolist(), strict=False)),
        )

    def __getitem__(self, column: str) -> Array:
        return self._values[column]

    def has(self, column: str) -> bool:
        return column in self._values and bool(np.isfinite(self[column]).any())

    def series(self, column: str, name: str = "", **style: Any) -> Series:
        """A column with its spikes, and with every row near a transition."""
        y = np.ascontiguousarray(self[column])
        rows = extremes(y, self._timeline.most_points)
        if len(rows) < len(y):
            rows = np.union1d(rows, self._near_transitions)
        interval = None
        if f"{column}_low" in self._values:
            interval = self[f"{column}_low"][rows], self[f"{column}_high"][rows]
        elif column == "diffusion" and "diffusion_error" in self._values:  # no interval is logged
            reach = 2 * self["diffusion_error"][rows]
            interval = y[rows] - reach, y[rows] + reach
        y = np.where(np.isfinite(y[rows]), y[rows], np.nan)
        return Series(name or column, self.x[rows], y, interval=interval, **style)

    def with_mean(self, column: str) -> list[Series]:
        """Where the noise of a column would be a solid band, it is faint, under its mean."""
        stretches = min(_MOST_STRETCHES, self._timeline.most_points // 2)
        if len(self.x) <= _MOST_PLAIN_ROWS:
            return [self.series(column, "measured")]
        starts = np.arange(0, len(self.x), math.ceil(len(self.x) / stretches))
        counts = np.diff(starts, append=len(self.x))
        x, y = (np.add.reduceat(values, starts) / counts for values in (self.x, self[column]))
        mean = Series(f"mean of {counts[0]:,}", x, np.where(np.isfinite(y), y, np.nan))
        return [self.series(column, "measured", colour=FAINT), mean]

    @cached_property
    def _near_transitions(self) -> NDArray[np.intp]:
        """The more transitions there are, the fewer rows each gets, and the largest come first."""
        most = self._timeline.most_points // 2
        ends = [x for mark in self._timeline.transitions for x in (mark.start, mark.end)]
        centres = self.x.searchsorted(ends[: most // 3])
        reach = min(_ROWS_ROUND_A_MARK, most // (2 * len(centres) + 1))
        return np.clip(centres[:, None] + np.arange(-reach, reach + 1), 0, len(self.x) - 1).ravel()


class Timeline:
    """Where the engine's step counter was set back, the axis counts on.

    Args:
        steps: the first and the last step to show. By default, all.
        most_points: about how many points a curve keeps.
    """

    def __init__(
        self, run: Run, steps: tuple[float, float] | None = None, most_points: int = MOST_POINTS
    ) -> None:
        self.run, self.most_points = run, most_points
        self.first, self.last = steps or (-math.inf, math.inf)
        self.offsets, self.units = _offsets(run), run.header.units.name
        self.samples = Table(run, layout.SAMPLES, self)
        if steps and not len(self.samples.x):
            x = Timeline(run).samples.x
            known = f"its steps go from {x[0]:,.0f} to {x[-1]:,.0f}" if len(x) else "it has none"
            raise InputError(f"the run has no sample from step {steps[0]} to {steps[1]}: {known}")

    @cached_property
    def estimates(self) -> Table:
        return Table(self.run, layout.ESTIMATES, self)

    @cached_property
    def set_points(self) -> Table:
        return Table(excerpt(self.run, self.most_points), layout.THERMO, self)

    @property
    def title(self) -> str:
        return "step, counted on across resets" if len(self.offsets) > 1 else "step"

    @property
    def limits(self) -> tuple[float, float] | None:
        x = self.samples.x
        return (x[0], x[-1]) if len(x) and x[0] < x[-1] else None

    @cached_property
    def transitions(self) -> list[Mark]:
        """Largest first."""
        kinds = layout.TRANSITION_EVENTS
        keys = {(e["stage"], e["detected_step"]): 0 for e in self.run.events if e["kind"] in kinds}
        pairs = sorted(zip(keys, self.run.transitions, strict=True), key=lambda p: -p[1].size)
        return self._within(
            Mark(
                one.onset_step + self.offsets[stage],
                one.detected_step + self.offsets[stage],
                change_of(one),
                described(one),
            )
            for (stage, _), one in pairs
        )

    @property
    def marks(self) -> list[Mark]:
        """The transitions, and the first alarm of each stretch of the axis that has any."""
        events = [event for event in self.run.events if event["kind"] == "alarm"]
        alarms = self._within(
            Mark(x, x, "alarm", event["message"], ALARM)
            for x, event in zip(map(self.place, events), events, strict=True)
        )
        left, right = self.limits or (0, 1)
        spaced = {(m.end - left) * _MOST_ALARMS // (right - left): m for m in reversed(alarms)}
        return [*self.transitions, *reversed(spaced.values()), *self._restarts]

    @property
    def _restarts(self) -> list[Mark]:
        marks = []
        for before, after in pairwise(part.header for part in self.run.parts):
            x = after.start_step + self.offsets[after.stage]
            label = "restart" if after.stage == before.stage else "steps reset"
            marks.append(Mark(x, x, label, f"{label}, from step {after.start_step:,}", MUTED))
        return self._within(marks)

    def place(self, record: Mapping[str, Any]) -> float:
        """Where an event or a record of curves lies on the axis."""
        return record["step"] + self.offsets[record["stage"]]

    def _within(self, marks: Iterable[Mark]) -> list[Mark]:
        return [mark for mark in marks if mark.end >= self.first and mark.start <= self.last]


def _offsets(run: Run) -> dict[int, float]:
    """What is added to the steps of each stage, so that it begins where the one before it ends."""
    offsets = {run.parts[0].header.stage: 0.0}
    tables = {name: run.columns_of(name) for name in (layout.SAMPLES, layout.THERMO)}
    for before, part in pairwise(excerpt(run, 1).parts):
        if part.header.stage not in offsets:
            steps = [step for table in tables.items() for step in before.table(*table)[:, 0]]
            end = offsets[before.header.stage] + max([before.header.start_step, *steps])
            offsets[part.header.stage] = end - part.header.start_step
    return offsets
