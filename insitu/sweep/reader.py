"""`open_sweep`: a sweep folder as tables. It needs no engine, and the sweep may be going on."""

import math
from collections import Counter
from collections.abc import Collection
from functools import cached_property
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from insitu.errors import InputError, listing
from insitu.sweep import critical, cuts, display, store, tables, thermodynamics
from insitu.sweep.progress import Progress, seconds_left
from insitu.sweep.rates import rates

if TYPE_CHECKING:
    from insitu.phases.classifier import Classifier
    from insitu.runlog import Run

DIAGRAMS = {"network": "phase", "thermodynamics": "thermodynamic_phase"}

_RESOLVED_SHARPNESS = 1.5  # a peak of κ_T further above its neighbours may be a jump


class Sweep:
    """The results of a sweep. docs/sweeps.md describes the tables and the rules behind them.

    Each table is made when it is first used: open the folder again to see newer results.

    Attributes:
        path: the folder.
        name: of the sweep.
        labels: the columns that hold populations: the phases, then "unknown".
        model: the name of the model that they come from.
        systems: the names of the systems.
        paths: the kind of each path, by name.
    """

    def __init__(
        self, path: Path, header: store.Header, planned: Collection[str] | None = None
    ) -> None:
        self.path, self._header, self._planned = path, header, planned
        self.name, self.labels, self.model = header.name, header.labels, header.model
        self.systems = tuple(dict.fromkeys(grid.system for grid in header.grids))
        self.paths = {grid.path: grid.kind for grid in header.grids}

    @cached_property
    def _records(self) -> list[dict[str, Any]]:
        records = []
        for folder, point, result in store.jobs(self.path):
            status = result.get("status", "pending")
            if status == "running" and not store.is_claimed(folder):
                status = "interrupted"
            populations = result.get("populations", {}).get(self._header.model_hash, {})
            records.append(
                result | populations | point._asdict() | {"id": folder.name, "status": status}
            )
        return records

    @cached_property
    def progress(self) -> Progress:
        """Counts of the runs, and the time left at the present number of workers."""
        counts = Counter(record["status"] for record in self._records)
        durations = [record["seconds"] for record in self._records if record["status"] == "done"]
        total, done, failed, running = (
            counts.total(),
            counts["done"],
            counts["failed"],
            counts["running"],
        )
        left = seconds_left(fmean(durations or [math.nan]), total - done - failed, running)
        steps = sum(record.get("steps", 0) for record in self._records)
        return Progress(total, done, failed, running, steps, left)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row for each simulation."""
        return tables.runs_table(self._records, self._header)

    @cached_property
    def branches(self) -> pd.DataFrame:
        """One row for each state point on each path, with the replicas pooled."""
        return tables.branches_table(self.runs, self._header)

    @cached_property
    def points(self) -> pd.DataFrame:
        """One row for each state point of each system, from the path nearest to equilibrium."""
        return tables.points_table(self.branches)

    @cached_property
    def failures(self) -> pd.DataFrame:
        """The runs that failed. From `run_sweep`, only those that its plan asked for."""
        failed = self.runs[self.runs["status"] == "failed"]
        failed = failed if self._planned is None else failed[failed["id"].isin(self._planned)]
        return failed[[*tables.BRANCH_KEY, "replica", "error", "id"]].reset_index(drop=True)

    def folder(self, id: str) -> Path:
        """The run folder of the row with this `id`."""
        if not (
            isinstance(id, str) and id.isalnum() and (self.path / store.WORKSPACE / id).is_dir()
        ):
            raise InputError(f"{self.path} has no run {id!r}: take one from the column 'id'")
        return self.path / store.WORKSPACE / id / store.RUN

    def run(self, id: str) -> "Run":
        """The log of the row with this `id`."""
        from insitu.runlog import open_run

        return open_run(self.folder(id))

    def relabelled(self, model: "str | PathLike[str] | Classifier") -> "Sweep":
        """This sweep with the populations that another model finds in its saved frames."""
        from insitu.phases.classifier import Classifier
        from insitu.sweep.frames import populations_of

        classifier = Classifier.load(model)
        other = Sweep(self.path, self._header.model_copy(update=store.model_fields(classifier)))
        other._records = []
        for record in self._records:
            populations = {}
            if record["status"] == "done":
                folder, species = self.folder(record["id"]).parent, self._header.species
                populations = populations_of(folder, classifier, species.get(record["system"]))
            other._records.append(record | populations)
        return other

    @cached_property
    def _filled_branches(self) -> pd.DataFrame:
        return tables.with_skipped(self.branches, self._header.grids)

    @cached_property
    def _filled_points(self) -> pd.DataFrame:
        return tables.points_table(self._filled_branches)

    def diagram(
        self, system: str | None = None, by: str = "network", path: str | None = None
    ) -> pd.DataFrame:
        """The phase at each temperature (rows) and pressure, or "" where there is no result.

        Args:
            system: may be left out if there is only one.
            by: "network" for the 50% rule, or "thermodynamics".
            path: show this path alone.
        """
        system = self.systems[0] if system is None and len(self.systems) == 1 else system
        _require_choice("system", system, self.systems)
        _require_choice("by", by, DIAGRAMS)
        table = self._filled_points if path is None else self._on_path(self._filled_branches, path)
        own = table[table["system"] == system]
        return own.pivot(index="temperature", columns="pressure", values=DIAGRAMS[by]).fillna("")

    def _on_path(self, branches: pd.DataFrame, path: str) -> pd.DataFrame:
        _require_choice("path", path, self.paths)
        return branches[branches["path"] == path]

    def agreement(
        self, path: str | None = None, exclude: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """For each system, the share of the finished points where the two diagrams agree.

        Args:
            path: count this path alone.
            exclude: the `system`, `temperature` and `pressure` of points to leave out, such as
                those that the model was trained on.
        """
        table = self.points if path is None else self._on_path(self.branches, path)
        table = table[table["status"] == "done"]
        if exclude is not None:
            left_out = exclude.set_index(tables.POINT_KEY).index
            table = table[~table.set_index(tables.POINT_KEY).index.isin(left_out)]
        groups = table.groupby("system", sort=False)["agrees"]
        return groups.agg(points="size", agreeing="sum", share="mean").reset_index()

    @cached_property
    def boundaries(self) -> pd.DataFrame:
        """Where the network's diagram changes phase, and whether its populations jump there."""
        return cuts.boundaries(self._filled_points)

    @cached_property
    def peaks(self) -> pd.DataFrame:
        """The peaks of κ_T along isotherms, and of α_P and C_P along isobars."""
        return cuts.peaks(self.points)

    @cached_property
    def hysteresis(self) -> pd.DataFrame:
        """Where opposite paths changed between the same two phases."""
        return cuts.hysteresis(self._filled_branches, self.paths)

    @cached_property
    def _liquids(self) -> pd.DataFrame:
        return thermodynamics.liquid_states(self.runs, self.runs["state"])

    @cached_property
    def _maxima(self) -> pd.DataFrame:
        return thermodynamics.compressibility_maxima(self._liquids)

    @cached_property
    def critical_points(self) -> pd.DataFrame:
        """The critical point of each system whose liquid states surround one."""
        return critical.critical_points(self._liquids, self._maxima)

    @cached_property
    def widom_line(self) -> pd.DataFrame:
        """The maxima of κ_T above the critical point, or without one, those that are smooth."""
        line = self._maxima
        lowest = line["system"].map(
            self.critical_points.set_index("system")["temperature"].to_dict()
        )
        is_smooth = line["sharpness"] < _RESOLVED_SHARPNESS
        is_beyond = np.where(lowest.isna(), is_smooth, line["temperature"] > lowest.astype(float))
        return line[is_beyond.astype(bool)].drop(columns="sharpness").reset_index(drop=True)

    def metastable(self, host: str = "HDL", guest: str = "III") -> pd.DataFrame:
        """The points of phase `host`, `marked` where a frame holds a site of `guest` on average."""
        _require_choice("host", host, self.labels)
        _require_choice("guest", guest, self.labels)
        own = self.points[self.points["phase"] == host].reset_index(drop=True)
        count = own[guest] * own["sites"]
        return own[tables.POINT_KEY].assign(share=own[guest], count=count, marked=count > 1 - 1e-6)

    @cached_property
    def rates(self) -> pd.DataFrame:
        """For each point of each path, the rate at which its replicas left their first phase."""
        return rates(self.runs)

    def summary(self) -> dict[str, Any]:
        """The main results, as plain data."""
        names = ("points", "failures", "boundaries", "widom_line", "critical_points", "hysteresis")
        parts = {name: getattr(self, name) for name in names}
        parts |= {"rates": self.rates[self.rates["runs"] > 1], "agreement": self.agreement()}
        about = {"path": str(self.path), "name": self.name, "model": self.model}
        about_tables = {name: table.to_dict("records") for name, table in parts.items()}
        return about | {"progress": self.progress._asdict()} | about_tables

    def __repr__(self) -> str:
        return f"<Sweep {self.name!r} in {self.path}: {self.progress}>"

    def __str__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)


def _require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {listing(map(repr, choices))}, not {value!r}")


def open_sweep(path: str | PathLike[str]) -> Sweep:
    """Open a folder that `insitu sweep` or `run_sweep` wrote."""
    folder = Path(path).expanduser()
    if not store.is_sweep(folder):
        cause = f"it holds no {store.HEADER}" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder} is not a sweep: {cause}")
    return Sweep(folder, store.read_header(folder))
