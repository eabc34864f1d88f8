"""`open_run`: a run folder as tables and events. It needs no engine, and the run may be live."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from insitu.errors import InputError, listing
from insitu.frame import Frame
from insitu.runlog import layout
from insitu.runlog.layout import RunHeader
from insitu.runlog.parts import Part, headed_parts, lineage
from insitu.runlog.records import CurveRecord, LoggedTransition
from insitu.series import DiffusionEstimate, Response
from insitu.series.response import QUANTITIES, RESPONSES
from insitu.series.steady import SteadyState

if TYPE_CHECKING:
    import pandas as pd


class Run:
    """A run and its restarts. Each table is read when it is first used.

    Attributes:
        path: the folder.
        header: the engine, versions, units, model, species and settings of the latest part.
        parts: the parts that make up the run, earliest first.
        last_stage: those since the step counter was last set back.
    """

    def __init__(self, path: Path, parts: list[Part]) -> None:
        self.path, self.parts, self.header = path, parts, parts[-1].header
        self.last_stage = [part for part in parts if part.header.stage == self.header.stage]
        self._rows: dict[tuple[str, int], NDArray[np.float64]] = {}

    @property
    def labels(self) -> tuple[str, ...]:
        """The columns of `samples` that hold populations: the phases, then "unknown"."""
        return self.header.labels

    @cached_property
    def samples(self) -> "pd.DataFrame":
        """One row for each sample: the state, populations, largest clusters and monitors."""
        return self._table(layout.SAMPLES)

    @cached_property
    def thermo(self) -> "pd.DataFrame":
        """The temperature, pressure, volume, energy and set points, every `thermo_every` steps."""
        return self._table(layout.THERMO)

    @cached_property
    def estimates(self) -> "pd.DataFrame":
        """Response functions, s2 and diffusion as they were known during the run."""
        return self._table(layout.ESTIMATES)

    @cached_property
    def events(self) -> list[dict[str, Any]]:
        """Transitions, alarms, skipped frames and notes, each with `kind`, `step` and `message`."""
        events = [event for part in self.parts for event in part.records(layout.EVENTS)]
        with self._reading(layout.EVENTS):
            return [e | {"kind": str(e["kind"]), "message": str(e["message"])} for e in events]

    @cached_property
    def transitions(self) -> list[LoggedTransition]:
        """Each change of phase, as it was last described."""
        events = [e for e in self.events if e["kind"] in layout.TRANSITION_EVENTS]
        with self._reading(layout.EVENTS):
            latest = {(e["stage"], e["detected_step"]): e for e in events}
            transitions = [LoggedTransition.from_dict(event) for event in latest.values()]
            state = events and events[-1]["stage"] == self.header.stage and self.steady_state
            if state and events[-1].get("window") == state[0]:
                after = replace(transitions[-1].after, response=self.response)
                transitions[-1] = replace(transitions[-1], after=after)
        return transitions

    @cached_property
    def steady_state(self) -> tuple[int, SteadyState] | None:
        """The number and the statistics of the window that the run ends in, if it ends in one."""
        thermo = self.in_last_stage(layout.THERMO)
        if not len(thermo["step"]) or not (window := thermo["window"][-1]) > layout.NO_WINDOW:
            return None
        if (end := self._last_event("no_response")) and end["step"] >= thermo["step"][-1]:
            return None  # a transition was found after the last row
        with self._reading(layout.THERMO):
            return int(window), SteadyState.logged(thermo, window, self.header.units)

    @cached_property
    def withheld(self) -> dict[str, str]:
        """Why single response functions mean nothing in the state that the run ends in."""
        with self._reading(layout.EVENTS):
            reasons = (self._last_event("withheld") or {"reasons": {}})["reasons"]
            return {name: str(reasons[name]) for name in QUANTITIES if name in reasons}

    @cached_property
    def response(self) -> Response:
        """The response functions since the last transition or change of set points."""
        if self.steady_state:
            return self.steady_state[1].response().without(self.withheld)
        end = self._last_event("no_response")
        return Response.unavailable(end["message"] if end else "there are no samples of the energy")

    def _last_event(self, kind: str) -> dict[str, Any] | None:
        wanted = kind, self.header.stage
        return next((e for e in reversed(self.events) if (e["kind"], e["stage"]) == wanted), None)

    @cached_property
    def stages(self) -> list["Run"]:
        """The run as it stood at the end of each stage: `stages[0].response` is the first's.

        A stage ends where the step counter is set back.
        """
        ends = {part.header.stage: number for number, part in enumerate(self.parts, 1)}
        return [*(Run(self.path, self.parts[:end]) for end in list(ends.values())[:-1]), self]

    @cached_property
    def curves(self) -> list[dict[str, Any]]:
        """The records of g(r) and the mean squared displacement."""
        return [record for part in self.parts for record in part.records(layout.CURVES)]

    @property
    def latest_curves(self) -> CurveRecord:
        """The last of `curves`, if it is of the last stage."""
        last = self.curves[-1] if self.curves else {}
        return CurveRecord(last if last.get("stage") == self.header.stage else {})

    @cached_property
    def rdf(self) -> "pd.DataFrame":
        """The latest mean g(r), indexed by r, with a column for each pair, such as "W-A"."""
        import pandas as pd

        with self._reading(layout.CURVES):
            return pd.DataFrame(self.latest_curves.rdf).set_index("r")

    @cached_property
    def msd(self) -> "pd.Series":
        """The latest mean squared displacement, indexed by the time lag."""
        import pandas as pd

        with self._reading(layout.CURVES):
            record = self.latest_curves.record or {"lag": [], "msd": []}
            return pd.Series(record["msd"], pd.Index(record["lag"], name="lag"), float, "msd")

    @property
    def s2(self) -> float:
        """The pair entropy of `rdf` per site, in units of k."""
        with self._reading(layout.CURVES):
            return self.latest_curves.s2

    @property
    def diffusion(self) -> DiffusionEstimate:
        """The diffusion constant of the sites, an upper bound on it, or why there is neither."""
        with self._reading(layout.CURVES):
            return self.latest_curves.diffusion

    @property
    def mean_curves(self) -> dict[str, NDArray[np.float64]]:
        """The monitors' curves, averaged over the state that the run ends in."""
        with self._reading(layout.CURVES):
            return self.latest_curves.means

    @cached_property
    def nucleus_records(self) -> list[dict[str, Any]]:
        """What `nucleus` and `cluster_sizes` are made of: one for each sample with a cluster."""
        records = [record for part in self.parts for record in part.records(layout.NUCLEI)]
        with self._reading(layout.NUCLEI):
            for record in records:
                int(record["largest"]["size"]), record["follows"]
                list(zip(record["sizes"], record["counts"], strict=True))
        return records

    @cached_property
    def nucleus(self) -> "pd.DataFrame":
        """The largest cluster of each sample that has one, as a row of `Clusters.table`.

        Rows with the same `nucleus` are of one cluster, followed by its particles.
        """
        import pandas as pd

        records, shape = self.nucleus_records, ("x", "y", "z", "radius", "anisotropy", "spans")
        table = pd.DataFrame(
            [record["largest"] for record in records], columns=["size", *shape, *self.labels]
        )
        is_new = [not (row and record["follows"]) for row, record in enumerate(records)]
        table.insert(0, "nucleus", np.cumsum(is_new, dtype=int) - 1, allow_duplicates=True)
        for name in ("stage", "step")[not self.header.stage :]:
            table.insert(0, name, [record[name] for record in records], allow_duplicates=True)
        return table

    @cached_property
    def cluster_sizes(self) -> "pd.DataFrame":
        """The size distribution: for each `step` and `size`, the `count` of such clusters."""
        import pandas as pd

        rows = [
            (record["step"], record["stage"], *pair)
            for record in self.nucleus_records
            for pair in zip(record["sizes"], record["counts"], strict=True)
        ]
        table = pd.DataFrame(rows, columns=["step", "stage", "size", "count"])
        return table if self.header.stage else table.drop(columns="stage")

    @property
    def cost(self) -> float:
        """The share of the wall time that the analysis took, when it was last logged."""
        costs = [event.get("share") for event in self.events if event["kind"] == "cost"]
        return costs[-1] if costs and isinstance(costs[-1], float) else math.nan

    @property
    def finished(self) -> bool:
        """Whether the latest writer closed the log. If not, it is running or was killed."""
        last = self.events[-1] if self.events else {}
        return (last.get("kind"), last.get("part")) == ("closed", self.parts[-1].number)

    def populations(self, species: str | None = None) -> "pd.DataFrame":
        """The fraction of all sites, or of one species' sites, in each phase, indexed by step."""
        if species is not None and species not in self.header.species:
            raise InputError(
                f"the run has no species {species!r}, only {listing(self.header.species)}"
            )
        columns = list(self.labels)
        if species is not None and len(self.header.species) > 1:
            columns = [layout.species_column(species, label) for label in self.labels]
        with self._reading(layout.SAMPLES):
            return self.samples.set_index("step")[columns].set_axis(list(self.labels), axis=1)

    def snapshot(self) -> tuple[Frame, NDArray[np.int32]] | None:
        """The latest saved frame, with each particle's index into `labels`, or -1 if not a site."""
        import gsd.fl

        from insitu.trajectories import gsd_files, read

        for part in reversed(self.parts):
            path = part.path(layout.SNAPSHOTS)
            try:
                with gsd.fl.open(path, "r") as file:
                    for index in reversed(range(file.nframes)):
                        if (frame := read(path)[index]).step <= part.last_step:
                            return frame, file.read_chunk(index, gsd_files.PHASE)
            except (OSError, RuntimeError, LookupError, ValueError):  # not there, or cut by a kill
                continue
        return None

    def summary(self) -> dict[str, Any]:
        """The main results, as plain data. They are the last stage's; "stages" has each one's."""
        stages = [stage.stage_summary() for stage in self.stages]
        return {
            "path": str(self.path),
            **stages[-1],
            "samples": sum(stage["samples"] for stage in stages),
            "transitions": [transition.to_dict() for transition in self.transitions],
            "cost": self.cost,
            "stages": stages,
        }

    def stage_summary(self) -> dict[str, Any]:
        """The last stage's results. "state" has the set points that the response is for."""
        samples, state = self.in_last_stage(layout.SAMPLES), None
        count = len(samples["step"])
        if self.steady_state:
            first, steady = self.steady_state
            temperature, pressure, _ = steady.set_points
            state = {"temperature": temperature, "pressure": pressure, "since_step": first}
        return {
            "stage": self.header.stage,
            "samples": count,
            "step": int(samples["step"][-1]) if count else None,
            "populations": {name: float(samples[name][-1]) for name in self.labels if count},
            "state": state,
            "response": self.response.to_dict(),
            "s2": self.s2,
            "diffusion": self.diffusion.to_dict(),
        }

    def __repr__(self) -> str:
        return (
            f"<Run {self.path}: {len(self.samples)} samples, {len(self.transitions)} transitions>"
        )

    def _repr_html_(self) -> str:
        lines = [repr(self).strip("<>"), *map(str, self.transitions[-10:])]
        lines += [f"{name}: {getattr(self.response, name)}" for name in RESPONSES]
        table = self.samples[[*layout.STATE_COLUMNS, *self.labels]].to_html(max_rows=10)
        return f"<p>{'<br>'.join(map(escape, lines))}</p>{table}"

    def rows(self, table: str, parts: Sequence[Part]) -> list[NDArray[np.float64]]:
        """The numbers in some parts' CSV files. Each file is parsed only once."""
        for part in parts:
            if (table, part.number) not in self._rows:
                self._rows[table, part.number] = part.table(table, self.columns_of(table))
        return [self._rows[table, part.number] for part in parts]

    def columns_of(self, table: str) -> Sequence[str]:
        fixed = {layout.THERMO: layout.THERMO_COLUMNS, layout.ESTIMATES: layout.ESTIMATE_COLUMNS}
        return fixed.get(table, self.header.columns)

    def in_last_stage(self, table: str) -> dict[str, NDArray[np.float64]]:
        """The columns of `layout.SAMPLES` or `layout.THERMO` by name, without pandas."""
        tables = self.rows(table, self.last_stage)
        rows = tables[0] if len(tables) == 1 else np.concatenate(tables)
        return dict(zip(self.columns_of(table), rows.T, strict=True))

    def thermo_at_samples(self) -> dict[str, NDArray[np.float64]]:
        """The energy and set points of `thermo` at the last stage's samples, or just before."""
        steps = self.in_last_stage(layout.SAMPLES)["step"]
        thermo = self.in_last_stage(layout.THERMO)
        rows = np.searchsorted(thermo["step"], steps, "right") - 1
        names = "energy", "set_temperature", "set_pressure"
        return {name: np.append(thermo[name], np.nan)[rows] for name in names}

    def _table(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        columns = self.columns_of(name)
        tables = [part.table(name, columns) for part in self.parts]
        table = pd.DataFrame(np.concatenate(tables), columns=list(columns), copy=False)
        for column in filter(layout.is_count, columns):
            with self._reading(name):
                table[column] = table[column].astype(np.int64)
        if self.header.stage:
            stages = [part.header.stage for part in self.parts]
            table["stage"] = np.repeat(stages, [len(rows) for rows in tables])
        return table

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
            raise InputError(
                f"{self.path / name} or a later part of it is damaged: {error}"
            ) from None


def open_run(path: str | PathLike[str], *, part: int | None = None) -> Run:
    """Open a run folder, and return its `Run`. It needs no engine, and the run may be going on.

    Args:
        path: the folder that was given to `attach` as `log`.
        part: open the run as this part left it. The default is the latest. An earlier one shows a
            run that was followed by another in the same folder, or what a restart superseded.

    Example:
        >>> run = insitu.open_run("run/")
        >>> final = run.populations().iloc[-1]
        >>> changes = [(one.onset_step, one.to_phase) for one in run.transitions]
    """
    folder = Path(path).expanduser()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a run folder: there is no such folder")
    parts = headed_parts(folder)
    if not parts and (folder / layout.LOCK).exists():  # its writer has only just begun
        return Run(folder, [Part(folder, 1, RunHeader())])
    if not parts:
        raise InputError(f"{folder} is not a run folder: it holds no {layout.HEADER}")
    if part is not None and part not in parts:
        raise InputError(f"{folder} has no part {part}, only {listing(parts)}")
    return Run(folder, lineage(folder, part or parts[-1]))
