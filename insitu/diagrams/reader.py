"""`open_sweep`: a sweep folder as tables. It needs no engine, and the sweep may be going on."""

import math
from collections import Counter
from collections.abc import Callable, Collection
from functools import cached_property
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from insitu.diagrams import critical, cuts, display, tables, thermodynamics
from insitu.diagrams.equilibrium.tables import Equilibria
from insitu.diagrams.rates import rates
from insitu.diagrams.tables import swapped
from insitu.errors import InputError, listing
from insitu.sweep import store
from insitu.sweep.progress import SweepProgress, seconds_left
from insitu.sweep.store import share_column
from insitu.systems.phase_rules import METASTABLE_GUEST, METASTABLE_HOST

if TYPE_CHECKING:
    from insitu.phases.classifier import Classifier
    from insitu.runlog import Run

DIAGRAMS = {
    "network": "phase",
    "thermodynamics": "thermodynamic_phase",
    "equilibrium": "stable_phase",
}
EQUILIBRIUM_TABLES = ("coexistence", "triple_points", "melting_points", "withheld")

_RESOLVED_SHARPNESS = 1.5  # a peak of κ_T further above its neighbours may be a jump


class Sweep:
    """The results of a sweep. docs/sweep-results.md describes the tables and the rules behind them.

    Each table is made when it is first used: open the folder again to see newer results.

    Attributes:
        path: the folder.
        name: of the sweep.
        axis: "pressure" or "density", whichever was set beside the temperature.
        labels: the phases, then "unknown". Each has a column, which holds its population.
        model: the name of the model that they come from.
        systems: the names of the systems.
        paths: the kind of each path, by name.
    """

    def __init__(
        self, path: Path, header: store.SweepHeader, planned: Collection[str] | None = None
    ) -> None:
        self.path, self._header, self._planned = path, header, planned
        self.name, self.labels, self.model = header.name, header.labels, header.model
        self.axis = header.axis
        self._key = ["system", "temperature", self.axis]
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
            known = result | _as_columns(populations) | point.as_stored()
            records.append(known | {"id": folder.name, "status": status})
        return records

    def _made(
        self, make: Callable[..., pd.DataFrame], table: pd.DataFrame, *more: Any
    ) -> pd.DataFrame:
        """Make one table from another, by a function that takes the pressure to be set."""
        return (
            make(table, *more) if self.axis == "pressure" else swapped(make(swapped(table), *more))
        )

    @cached_property
    def progress(self) -> SweepProgress:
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
        return SweepProgress(total, done, failed, running, steps, left)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row for each simulation."""
        return tables.runs_table(self._records, self._header)

    @cached_property
    def branches(self) -> pd.DataFrame:
        """One row for each state point on each path, with the replicas pooled."""
        return self._made(tables.branches_table, self.runs, self._header)

    @cached_property
    def points(self) -> pd.DataFrame:
        """One row for each state point. Where paths disagree, it names all their phases."""
        return self._made(self._equilibria.points, self.branches)

    @cached_property
    def failures(self) -> pd.DataFrame:
        """The runs that failed. From `run_sweep`, only those that its plan asked for."""
        failed = self.runs[self.runs["status"] == "failed"]
        failed = failed if self._planned is None else failed[failed["id"].isin(self._planned)]
        return failed[
            ["system", "path", "temperature", self.axis, "replica", "error", "id"]
        ].reset_index(drop=True)

    def folder(self, id: str) -> Path:
        """The run folder of the row with this `id`."""
        if not (
            isinstance(id, str) and id.isalnum() and (self.path / store.WORKSPACE / id).is_dir()
        ):
            raise InputError(f"{self.path} has no run {id!r}: take one from the column 'id'")
        return self.path / store.WORKSPACE / id / store.RUN

    def run(self, id: str) -> "Run":
        """The log of the row with this `id`.

        Example:
            >>> sweep = insitu.open_sweep("sweep")
            >>> samples = sweep.run(sweep.points["id"][0]).samples
        """
        from insitu.runlog import open_run

        return open_run(self.folder(id))

    def units(self, system: str | None = None) -> str:
        """The name of the units of a system's numbers, such as "lj", "metal" or "real"."""
        system = _chosen("system", system, self.systems)
        if system in self._header.units or system not in self._header.custom:
            return self._header.units.get(system, "lj")
        name = self._logged_units.get(system, "lj")
        return "lj" if name == "reduced" else name

    @cached_property
    def _logged_units(self) -> dict[str, str]:
        """Those of each builder, from one of its runs."""
        done = self.runs[self.runs["status"] == "done"].drop_duplicates("system")
        built = done[done["system"].isin({*self._header.custom} - {*self._header.units})]
        units = (self.run(id).header.units.name for id in built["id"])
        return dict(zip(built["system"], units, strict=True))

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
            other._records.append(record | _as_columns(populations))
        return other

    @cached_property
    def _filled_branches(self) -> pd.DataFrame:
        return self._made(tables.with_skipped, self.branches, self._header.grids)

    @cached_property
    def _filled_points(self) -> pd.DataFrame:
        return self._made(self._equilibria.points, self._filled_branches)

    def diagram(
        self, system: str | None = None, by: str = "network", path: str | None = None
    ) -> pd.DataFrame:
        """The phase at each temperature (rows) and pressure or density, or "" if unknown.

        Where paths disagree and no free energy decides, it names them all, as in "bcc/liquid".

        Args:
            system: may be left out if there is only one.
            by: "network" for the 50% rule, "thermodynamics", or "equilibrium" for the phase of
                least free energy, in a sweep that was run with `equilibrium = true`.
            path: show this path alone.

        Example:
            >>> insitu.open_sweep("sweep").diagram()[0.02].tolist()
            ['I', 'LDL']
        """
        system = _chosen("system", system, self.systems)
        self._require_diagram(by, path)
        table = self._filled_points if path is None else self._on_path(self._filled_branches, path)
        own = table[table["system"] == system]
        return own.pivot(index="temperature", columns=self.axis, values=DIAGRAMS[by]).fillna("")

    def fine_diagram(self, system: str | None = None) -> pd.DataFrame:
        """The equilibrium diagram on a grid of about 60 by 60. Any melt is called "liquid"."""
        self._require_diagram("equilibrium")
        return self._equilibria.fine_diagram(_chosen("system", system, self.systems))

    def diagram_across(
        self, key: str, at: float | None = None, family: str | None = None, by: str = "network"
    ) -> pd.DataFrame:
        """The phase at each temperature (rows) and value of something that the systems vary.

        Args:
            key: "fraction", or a key of `vary`.
            at: the pressure or density. It may be left out if there is only one.
            family: the entry of `systems`, likewise.
            by: as for `diagram`.
        """
        header, table = self._header, self._filled_points
        _require_choice("key", key, sorted({key for one in header.varied.values() for key in one}))
        self._require_diagram(by)
        values = {name: one[key] for name, one in header.varied.items() if key in one}
        family = _chosen("family", family, sorted({header.families[name] for name in values}))
        own = table[table["system"].isin(values) & (table["system"].map(header.families) == family)]
        own = own[own[self.axis] == _chosen("at", at, sorted(set(own[self.axis])))]
        own = own.assign(value=own["system"].map(values))
        if own.duplicated(["temperature", "value"]).any():
            raise InputError(f"{family} varies more than {key}: see `diagram` for each system")
        diagram = own.pivot(index="temperature", columns="value", values=DIAGRAMS[by])
        return diagram.fillna("").rename_axis(columns=key)

    def _require_diagram(self, by: str, path: str | None = None) -> None:
        _require_choice("by", by, DIAGRAMS)
        if by == "equilibrium" and not self.compared:
            raise InputError(
                "this sweep has no free energies: run it again with equilibrium = true"
            )
        if by == "equilibrium" and path is not None:
            raise InputError("the equilibrium diagram compares all paths, so leave out `path`")

    def _on_path(self, branches: pd.DataFrame, path: str) -> pd.DataFrame:
        _require_choice("path", path, self.paths)
        return branches[branches["path"] == path]

    def agreement(
        self, path: str | None = None, exclude: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """For each system, the share of the finished states in which the two diagrams agree.

        A crystal that a path started from, and that has not melted, is no test and is left out.

        Args:
            path: count this path alone, and all of it.
            exclude: the `system`, `temperature` and `pressure` of points to leave out, such as
                those that the model was trained on.
        """
        table = self.branches[self.branches["status"] == "done"]
        is_placed = (table["start"].str.lower() != "melt") & (table["state"] == "crystal")
        table = table[~is_placed] if path is None else self._on_path(table, path)
        if exclude is not None:
            left_out = exclude.set_index(self._key).index
            table = table[~table.set_index(self._key).index.isin(left_out)]
        groups = table.groupby("system", sort=False)["agrees"]
        return groups.agg(points="size", agreeing="sum", share="mean").reset_index()

    @cached_property
    def _equilibria(self) -> Equilibria:
        return Equilibria(self.path, self.runs, self._header)

    @property
    def compared(self) -> tuple[str, ...]:
        """The systems that were run with `equilibrium = true`."""
        return tuple(name for name in self.systems if name in self._equilibria.comparisons)

    @property
    def coexistence(self) -> pd.DataFrame:
        r"""Points along each line on which two phases have the same free energy, with errors.

        Each phase's :math:`g = G / kT` per molecule is integrated from its enthalpies and volumes,

        .. math:: dg = -\frac{H}{kT} \, d \ln T + \frac{V}{kT} \, dP

        and a melting point fixes each crystal's constant.
        """
        return self._equilibria.coexistence

    @property
    def triple_points(self) -> pd.DataFrame:
        """Where three phases have the same free energy."""
        return self._equilibria.triple_points

    @property
    def melting_points(self) -> pd.DataFrame:
        """Those that anchor the free energies, and what the others predict for each."""
        return self._equilibria.melting_points

    @property
    def withheld(self) -> pd.DataFrame:
        """The phases that have no free energy, and so no lines, and the reasons."""
        return self._equilibria.withheld

    @cached_property
    def boundaries(self) -> pd.DataFrame:
        """Where each path changes phase, and whether its populations jump there."""
        crystals = self._header.crystals
        table = self._made(cuts.boundaries, self._filled_branches, crystals)
        has_solid = table[["below", "above"]].isin(crystals).any(axis=1) | table["arrested"]
        table = self._equilibria.with_stability(table)
        return table.assign(stability=table["stability"].mask(has_solid, ""))

    @cached_property
    def peaks(self) -> pd.DataFrame:
        r"""The peaks of the response functions on each path, as slopes between neighbouring states.

        .. math:: \kappa_T = \frac{\Delta \ln \rho}{\Delta P}, \qquad
            \alpha_P = -\frac{\Delta \ln \rho}{\Delta T}, \qquad C_P = \frac{\Delta H}{\Delta T}
        """
        return cuts.peaks(self.branches if self.axis == "pressure" else self.branches[:0])

    @cached_property
    def hysteresis(self) -> pd.DataFrame:
        """Where opposite paths changed between the same two phases."""
        return self._made(cuts.hysteresis, self._filled_branches, self.paths)

    @cached_property
    def _liquids(self) -> pd.DataFrame:
        return thermodynamics.liquid_states(self.runs, self.runs["state"], self.axis)

    @cached_property
    def _maxima(self) -> pd.DataFrame:
        return thermodynamics.compressibility_maxima(self._liquids)

    @cached_property
    def critical_points(self) -> pd.DataFrame:
        r"""The critical point of each system whose liquid states surround one.

        A polynomial :math:`P(\rho, T)` is fitted to those states, and solved for

        .. math:: \frac{\partial P}{\partial \rho} = \frac{\partial^2 P}{\partial \rho^2} = 0
        """
        return self._equilibria.with_stability(
            critical.critical_points(self._liquids, self._maxima)
        )

    @cached_property
    def widom_line(self) -> pd.DataFrame:
        r"""The maxima of :math:`\kappa_T` above the critical point, or else the smooth ones."""
        line = self._maxima
        lowest = line["system"].map(
            self.critical_points.set_index("system")["temperature"].to_dict()
        )
        is_smooth = line["sharpness"] < _RESOLVED_SHARPNESS
        is_beyond = np.where(lowest.isna(), is_smooth, line["temperature"] > lowest.astype(float))
        line = line[is_beyond.astype(bool)].drop(columns="sharpness").reset_index(drop=True)
        return self._equilibria.with_stability(line)

    @property
    def has_metastable_map(self) -> bool:
        """Whether the model has the two phases that `metastable` takes by default."""
        return {METASTABLE_HOST, METASTABLE_GUEST} <= {*self.labels}

    def metastable(
        self, host: str = METASTABLE_HOST, guest: str = METASTABLE_GUEST
    ) -> pd.DataFrame:
        """The points of phase `host`, `marked` where a frame holds a site of `guest` on average."""
        _require_choice("host", host, self.labels)
        _require_choice("guest", guest, self.labels)
        own = self.branches[self.branches["phase"] == host]
        own = own.drop_duplicates(self._key, ignore_index=True)
        share = own[share_column(guest)]
        count = share * own["sites"]
        return own[self._key].assign(share=share, count=count, marked=count > 1 - 1e-6)

    @cached_property
    def rates(self) -> pd.DataFrame:
        r"""For each point of each path, the rate at which its replicas left their first phase.

        With :math:`n` transitions among replicas that waited for the times :math:`t_i`, it is

        .. math:: k = n \Big/ \sum_i t_i

        and its interval is that of a Poisson process.
        """
        return self._made(rates, self.runs, {record["id"]: record for record in self._records})

    def summary(self) -> dict[str, Any]:
        """The main results, as plain data."""
        names = ("points", "failures", "boundaries", "widom_line", "critical_points", "hysteresis")
        parts = {name: getattr(self, name) for name in (*names, *EQUILIBRIUM_TABLES)}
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


def _require_choice(name: str, value: object, choices: Collection[Any]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {listing(map(repr, choices))}, not {value!r}")


def _chosen(name: str, value: Any, choices: Collection[Any]) -> Any:
    value = next(iter(choices)) if value is None and len(choices) == 1 else value
    _require_choice(name, value, choices)
    return value


def _as_columns(populations: dict[str, float]) -> dict[str, float]:
    return {share_column(label): share for label, share in populations.items()}


def open_sweep(path: str | PathLike[str]) -> Sweep:
    """Open a folder that `insitu sweep` or `run_sweep` wrote.

    Example:
        >>> sweep = insitu.open_sweep("sweep")
        >>> sweep.points["phase"].tolist()
        ['I', 'LDL']
    """
    folder = Path(path).expanduser()
    if not store.is_sweep(folder):
        cause = f"it holds no {store.HEADER}" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder} is not a sweep: {cause}")
    return Sweep(folder, store.read_header(folder))
