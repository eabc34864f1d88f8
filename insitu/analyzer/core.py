"""`Analyzer`: what `attach` returns."""

import atexit
import math
from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from insitu.analyzer.options import Options
from insitu.analyzer.pipeline import Pipeline
from insitu.analyzer.state import Engine
from insitu.errors import InputError
from insitu.frame import Frame
from insitu.monitors.sample import Sample
from insitu.names import shares
from insitu.phases.classifier import Classifier
from insitu.runlog import LoggedTransition, Run, layout, open_run
from insitu.series import DiffusionEstimate, Response


class Analyzer:
    """The analysis of one run. Under MPI, what it says is the same on every rank.

    It is a context manager. One that is never closed is closed when Python exits.

    Example:
        >>> with insitu.attach(sim, every=1000, model="crystals") as analyzer:
        ...     sim.run(100_000)
        >>> analyzer.populations, analyzer.transitions, analyzer.response.cp
    """

    def __init__(self, options: Options) -> None:
        self._options = options
        self.classifier = None
        if options.model is not None:
            self.classifier = Classifier.load(options.model, unknown=options.unknown)
        self._pipeline: Pipeline | None = None
        self._is_closed = False

    def _start(self, engine: Engine, frame: Frame, **how: bool) -> Pipeline:
        self._pipeline = Pipeline(self._options, self.classifier, engine, frame, **how)
        atexit.register(self._close_at_exit)
        return self._pipeline

    @property
    def _current(self) -> Pipeline:
        if self._pipeline is None:
            raise InputError("nothing has been analysed yet, since the engine has no particles")
        self._pipeline.drain()
        return self._pipeline

    @property
    def has_begun(self) -> bool:
        """Whether it has seen any particles. On LAMMPS it may be attached before there are any."""
        return self._pipeline is not None

    @property
    def sample(self) -> dict[str, float]:
        """The latest row of `run.samples`. Before the first, the structure at the start."""
        return dict(self._current.sample)

    @property
    def step(self) -> int:
        """The step of the latest sample."""
        return int(self._current.sample["step"])

    @property
    def populations(self) -> dict[str, float]:
        """The fraction of the sites in each phase, and that are "unknown"."""
        return self._columns(lambda label: label, self._current.panel.labels)

    @property
    def populations_by_species(self) -> dict[str, dict[str, float]]:
        """For each species, the fraction of its sites in each phase."""
        columns = self._current.panel
        if len(columns.species) == 1:
            return {columns.species[0]: self.populations}
        return {
            name: self._columns(partial(layout.species_column, name), columns.labels)
            for name in columns.species
        }

    @property
    def clusters(self) -> dict[str, float]:
        """The sites in the largest cluster of each phase, and of any "crystal"."""
        return self._columns(layout.cluster_column, self._current.panel.clustered)

    def _columns(self, column_of: Callable[[str], str], keys: tuple[str, ...]) -> dict[str, float]:
        return {key: self._current.sample.get(column_of(key), math.nan) for key in keys}

    @property
    def labels(self) -> tuple[NDArray[np.int64], NDArray[np.str_]]:
        """The IDs of this rank's sites in the latest sample, ascending, and the phase of each."""
        latest, names = self._current.keeper.latest, np.array(self._current.panel.labels, str)
        if latest is None:
            return np.empty(0, np.int64), names[:0]
        rows = np.flatnonzero(latest.codes >= 0)
        rows = rows[np.argsort(latest.frame.ids[rows])]
        return latest.frame.ids[rows], names[latest.codes[rows]]

    @property
    def transitions(self) -> list[LoggedTransition]:
        """The changes of phase so far."""
        return list(self._current.transitions)

    @property
    def response(self) -> Response:
        """The response functions since the last transition or change of set points."""
        return self._current.estimates().response

    @property
    def diffusion(self) -> DiffusionEstimate:
        """The diffusion constant of the sites, an upper bound on it, or why there is neither."""
        return self._current.estimates().curves.diffusion

    @property
    def rdf(self) -> dict[str, NDArray[np.float64]]:
        """The distances "r", and the mean g(r) of each pair of species, such as "W-A"."""
        return self._current.estimates().curves.rdf

    @property
    def s2(self) -> float:
        """The pair entropy per site, in units of k."""
        return self._current.estimates().curves.s2

    @property
    def mean_curves(self) -> dict[str, NDArray[np.float64]]:
        """The monitors' curves, averaged since the last transition or change of set points."""
        return self._current.estimates().curves.means

    @property
    def cost(self) -> float:
        """The share of this rank's wall time in runs that the analysis took."""
        return self._current.cost.share

    @property
    def stopped(self) -> str | None:
        """Why the analysis stopped the latest run, if it did."""
        return self._current.stop_reason

    @property
    def is_root(self) -> bool:
        """Whether this is the rank that logs and prints."""
        return self._current.ranks.is_root

    def measure(self) -> Sample:
        """Analyse the engine's present state. Nothing is logged. Under MPI, every rank calls it.

        Example:
            >>> analyzer.measure().clusters().largest
        """
        frame, pipeline = self._frame(), self._current
        sample = Sample(frame, pipeline.panel.sampler)
        if pipeline.ranks.size > 1:
            sample.costly_results()  # so that one rank alone can ask for them
        return sample

    def _frame(self) -> Frame:
        """This rank's particles now."""
        raise InputError("stored frames have no present state: use Classifier.classify on one")

    def stop(self, reason: str = "it was asked to") -> None:
        """End the run at the next call from the engine. It suits callbacks and signal handlers."""
        if self._pipeline:
            self._pipeline.stop_request = reason

    def set_points(
        self, *, temperature: float | None = None, pressure: float | None = None
    ) -> None:
        """Say that set points which cannot be read from the engine have changed.

        Example:
            >>> analyzer.set_points(temperature=0.8)
        """
        given = {"temperature": temperature, "pressure": pressure}
        changes = {name: value for name, value in given.items() if value is not None}
        checked = Options.checked(changes, "set_points")
        update = {name: getattr(checked, name) for name in changes}
        self._current.options = self._current.options.model_copy(update=update)

    def open_run(self) -> Run:
        """The log as it stands."""
        if (folder := self._current.folder) is None:
            raise InputError("there is no log: pass log= to keep one")
        return open_run(folder)

    def close(self) -> None:
        """Finish the log, and leave the engine. Under MPI, every rank calls it."""
        self._close(together=True)

    def _close_at_exit(self) -> None:
        self._close(together=False)

    def _close(self, *, together: bool) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        atexit.unregister(self._close_at_exit)
        try:
            if self._pipeline:
                self._pipeline.close(together=together)
        finally:
            if together:
                self._detach()

    def _detach(self) -> None:
        """Take out of the engine all that was put into it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if self._pipeline is None:
            return "<Analyzer, waiting for particles>"
        return f"<Analyzer at step {self.step:,}: {shares(self.populations)}>"
