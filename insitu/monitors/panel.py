"""`Panel`: all the monitors of one run, ours and the user's. Every rank takes part."""

import math
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu.errors import FrameError, InputError, listing
from insitu.monitor import Alarm, Monitor, Reading
from insitu.monitors.averages import Averages, SlowMonitor
from insitu.monitors.diffusion import TracerDiffusion
from insitu.monitors.functions import FunctionMonitor, per_particle
from insitu.monitors.nuclei import NucleusTracker
from insitu.monitors.pairs import PairDistribution
from insitu.monitors.phases import LargestClusters, Populations, SpeciesPopulations, clustered_by
from insitu.monitors.sample import Sample, Sampler
from insitu.runlog import layout
from insitu.structure.species import NOT_A_SITE


@dataclass
class Measurement:
    """What the monitors made of one sample.

    Attributes:
        codes, per_particle: of this rank's particles; -1 and NaN for those that are not sites.
        lines: the `curves` of our own monitors, each a line for the file that it is named after.
        slow: the curves of each slow monitor, if they were due.
        failure: why the sample could not be analysed. The user's monitors were still asked.
    """

    codes: NDArray[np.int8]
    values: dict[str, float] = field(default_factory=dict)
    per_particle: dict[str, NDArray] = field(default_factory=dict)
    curves: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    lines: dict[str, Any] = field(default_factory=dict)
    slow: list[Mapping[str, Any]] = field(default_factory=list)
    alarms: list[Alarm] = field(default_factory=list)
    failure: Exception | None = None


class Panel:
    """A fault of our monitors spoils one sample. What a user's monitor raises passes through.

    Attributes:
        columns: of `samples.csv`.
        clustered: the phases whose largest cluster is measured.
    """

    def __init__(self, sampler: Sampler, users: Mapping[str, Monitor]) -> None:
        self.sampler, self._users, self._ranks = sampler, users, sampler.ranks
        classifier, self.species = sampler.classifier, sampler.selector.names
        self.labels = classifier.labels if classifier else ()
        self.clustered = *clustered_by(classifier), *[layout.COUNTED] * bool(sampler.count)
        self._ours, self._slow = _our_monitors(sampler), self._slow_monitors()
        monitored = (str(name) for one in (*self._ours, *users.values()) for name in one.columns)
        # A restart needs the columns in the order of its log, which has the count last.
        self.columns = *layout.STATE_COLUMNS[:-1], *sorted(monitored, key=layout.NUCLEUS.__eq__)
        if twice := sorted({name for name in self.columns if self.columns.count(name) > 1}):
            raise InputError(f"two columns of the log would be called {listing(twice)}")
        if unprintable := [repr(name) for name in self.columns if not name.isprintable()]:
            raise InputError(f"a column of the log cannot be called {listing(unprintable)}")

    @property
    def users_columns(self) -> tuple[str, ...]:
        return tuple(str(name) for one in self._users.values() for name in one.columns)

    @property
    def site_columns(self) -> tuple[str, ...]:
        """The names of the per-site values. A function's is known once it has been called."""
        return tuple(name for one in self._users.values() for name in _site_columns(one))

    def new_averages(self, since: int) -> Averages:
        """Begin the slow monitors anew, as for another system. Only the root's remember."""
        self._slow = self._slow_monitors()
        return Averages(self._slow, since)

    def _slow_monitors(self) -> list[SlowMonitor]:
        return [PairDistribution(self.species), TracerDiffusion()]

    def measure(self, sample: Sample, *, slow: bool) -> Measurement:
        """Ask all the monitors."""
        return self._measure(sample, self._users.values(), slow)

    def preview(self, sample: Sample) -> Measurement:
        """For a state that is not logged: ask only functions and monitors of per-site values."""
        users = self._users.values()
        chosen = (one for one in users if isinstance(one, FunctionMonitor) or _site_columns(one))
        return self._measure(sample, chosen, slow=False)

    def _measure(self, sample: Sample, users: Iterable[Monitor], slow: bool) -> Measurement:
        result, ranks = Measurement(np.full(len(sample), NOT_A_SITE, np.int8)), self._ranks
        try:
            for monitor in self._ours:
                reading = monitor.measure(sample, ranks)
                result.values |= reading.values
                result.lines |= reading.curves
                for name, values in reading.per_site.items():
                    result.per_particle[name] = sample.by_particle(np.asarray(values))
            if slow and sample.volume > 0:
                result.slow = [monitor.measure(sample, ranks).curves for monitor in self._slow]
            if sample.has_labels:
                result.codes = sample.by_particle(sample.codes)
        except FrameError as error:
            result.failure = error
        except Exception as error:  # not even a fault of ours, or a lack of memory, ends the run
            ranks.abort_unless_shared(error)
            error.add_note(traceback.format_exc())
            result.failure = error
        for monitor in users:
            with ranks.together():
                self._ask(monitor, sample, result)
        return result

    def _ask(self, monitor: Monitor, sample: Sample, result: Measurement) -> None:
        try:
            reading = monitor.measure(sample, self._ranks)
        except FrameError:
            reading = Reading()
        for name in monitor.columns:
            result.values[name] = float(reading.values.get(name, math.nan))
        for name, values in reading.per_site.items():
            result.per_particle[name] = per_particle(name, values, sample).astype(np.float32)
        result.curves |= {name: np.array(one, np.float64) for name, one in reading.curves.items()}
        result.alarms += [reading.alarm] if reading.alarm else []

    def states(self) -> dict[str, Any]:
        """What the user's monitors remember, by their names."""
        users: Mapping[str, Any] = self._users
        return {name: one.state() for name, one in users.items() if _has_state(one)}

    def restore(self, states: Mapping[str, Any]) -> None:
        users: Mapping[str, Any] = self._users
        for name in filter(states.__contains__, users):
            if _has_state(users[name]):
                users[name].restore(states[name])


def _our_monitors(sampler: Sampler) -> list[Monitor]:
    classifier, species = sampler.classifier, sampler.selector.names
    monitors: list[Monitor] = [Populations(classifier.labels if classifier else ())]
    if classifier:
        monitors.append(LargestClusters(classifier))
    if classifier and len(species) > 1:
        monitors.append(SpeciesPopulations(species, classifier.labels))
    if sampler.count or sampler.follows_crystals:
        monitors.append(NucleusTracker(sampler.count))
    return monitors


def _site_columns(monitor: Monitor) -> tuple[str, ...]:
    return tuple(getattr(monitor, "site_columns", ()))


def _has_state(monitor: Monitor) -> bool:
    return all(callable(getattr(monitor, name, None)) for name in ("state", "restore"))
