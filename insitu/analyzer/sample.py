"""What a sample holds: which particles are sites, and the columns of its row."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from insitu.analyzer.observer import Observation
from insitu.analyzer.options import Options
from insitu.analyzer.state import Engine, State
from insitu.errors import FrameError, InputError, listing
from insitu.frame import Frame
from insitu.monitor import Reading
from insitu.phases.classifier import Classifier
from insitu.runlog import layout
from insitu.runlog.layout import Header
from insitu.structure.bond_order import MAX_SPECIES
from insitu.structure.species import SiteSelector, Species, types_in
from insitu.version import __version__

MOST_UNNAMED_SPECIES = 8
"""More types than this, as in a polydisperse system, are one species unless they are named."""


def sites_of(
    species: Species | None, classifier: Classifier | None, frame: Frame, engine: Engine
) -> tuple[SiteSelector, list[str]]:
    """Check the species against the model and the particles. Returns warnings too."""
    known = classifier.species if classifier else ()
    ranks = engine.ranks
    if species is None and engine.centre_types:
        frame = frame.select(~np.isin(frame.types, engine.centre_types))
    present = types_in(frame, ranks)
    if species is None and not known and len(present) > MOST_UNNAMED_SPECIES:
        species = {"all": list(present)}
    selector = SiteSelector(species, known, frame, ranks)
    if len(selector.names) > MAX_SPECIES:
        raise InputError(f"{len(selector.names)} species exceed the limit of {MAX_SPECIES}")
    try:
        selector.select(frame, ranks)
    except FrameError as error:
        if present:  # an empty box may be filled by the run
            raise InputError(str(error)) from None
    names = {*present, *present.values()}
    absent = [t for types in selector.types.values() for t in types if t not in names]
    if species is None or not absent:
        return selector, []
    return selector, [f"species lists the type {listing(absent)}, which no particle has now"]


class Columns:
    """The columns of `samples.csv`, for a model, its species and the monitors."""

    def __init__(
        self, classifier: Classifier | None, selector: SiteSelector, options: Options
    ) -> None:
        self._classifier, self._selector, self._options = classifier, selector, options
        self.labels = classifier.labels if classifier else ()
        self.species = selector.names
        self.clustered = classifier.phases if classifier else ()
        if classifier and classifier.crystals:
            self.clustered += (layout.ALL_CRYSTALS,)
        if strangers := [name for name in options.cluster_limits if name not in self.clustered]:
            raise InputError(
                f"stop_at_cluster: the model has no {listing(strangers)} clusters; give a size "
                f"for one of {listing(self.clustered)}, as in {{'{self.clustered[0]}': 100}}"
            )
        mixed = self.species if len(self.species) > 1 else ()
        self._structure = (
            "sites",
            *self.labels,
            *map(layout.cluster_column, self.clustered),
            *(layout.species_column(name, label) for name in mixed for label in self.labels),
        )
        monitored = (str(column) for monitor in options.monitors for column in monitor.columns)
        self.names = (*layout.STATE_COLUMNS[:-1], *self._structure, *monitored)
        if twice := sorted({name for name in self.names if self.names.count(name) > 1}):
            raise InputError(f"two columns of the log would be called {listing(twice)}")
        if unprintable := [repr(name) for name in self.names if not name.isprintable()]:
            raise InputError(f"a column of the log cannot be called {listing(unprintable)}")

    def structure(self, observation: Observation) -> dict[str, float]:
        counts = observation.counts
        sites = int(counts.sum())
        values = [sites]
        if self.labels:
            values += [*(counts.sum(axis=0) / sites).tolist(), *observation.clusters]
        if self.labels and len(self.species) > 1:
            values += (counts / counts.sum(axis=1, keepdims=True).clip(1)).ravel().tolist()
        return dict(zip(self._structure, values, strict=True))

    def sample(
        self, state: State, observation: Observation, readings: Sequence[Reading]
    ) -> dict[str, float]:
        thermo, structure = state.thermo, self.structure(observation)
        density = (thermo.molecules or structure["sites"]) / (thermo.volume or math.nan)
        numbers = thermo.temperature, thermo.pressure, thermo.volume, density, thermo.energy
        sample = dict(zip(self.names, (state.step, state.time, *numbers), strict=False)) | structure
        for monitor, reading in zip(self._options.monitors, readings, strict=True):
            sample |= {name: float(reading.values.get(name, math.nan)) for name in monitor.columns}
        return sample

    def header(self, engine: Engine, step: int, initial: Mapping[str, float] | None) -> Header:
        classifier = self._classifier
        return Header(
            start_step=step,
            engine=engine.name,
            versions={"insitu": __version__, **engine.versions},
            ranks=engine.ranks.size,
            units=engine.units,
            model=classifier.name if classifier else None,
            model_hash=classifier.digest if classifier else None,
            labels=self.labels,
            crystals=classifier.crystals if classifier else (),
            species={str(name): types for name, types in self._selector.types.items()},
            columns=self.names,
            settings=self._options.recorded(),
            initial=None if initial is None else dict(initial),
        )

    def greeting(self, folder: Path | None) -> str:
        model = "no model"
        if self._classifier:
            is_default = self._options.has_default_model
            model = f"the {'default ' * is_default}model {self._classifier.name!r}"
            model += f" ({listing(self._classifier.phases)})"
        return f"watching with {model}; " + (f"logging to {folder}" if folder else "keeping no log")
