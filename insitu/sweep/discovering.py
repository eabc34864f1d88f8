"""A sweep whose model is "discover": its points run with "order", and are labelled at the end."""

from collections.abc import Sequence
from pathlib import Path

from insitu.frame import Frame
from insitu.phases.discovery import find_phases
from insitu.phases.discovery.pieces import StateFrames
from insitu.sweep import store
from insitu.sweep.workspace import relabel
from insitu.trajectories import read
from insitu.units import state_of


def states_in(folder: Path) -> list[StateFrames]:
    """The saved frames of a sweep's finished points."""
    header, states = store.read_header(folder), []
    for job, point, result in sorted(store.jobs(folder), key=lambda job: job[0].name):
        if result.get("status") == "done":
            facts = {key: getattr(point, key) for key in ("temperature", header.axis)}
            frames: Sequence[Frame] = read(job / store.FRAMES)  # type: ignore[assignment]
            species, units = header.species.get(point.system), header.units.get(point.system)
            name = str(point).replace(point.state, state_of(facts, units)) if units else str(point)
            states.append(StateFrames(name, frames, species, facts, units))
    return sorted(states, key=lambda state: list(state.facts.values())[::-1])


def discover_and_relabel(folder: Path) -> None:
    """Of several processes that share a sweep, the last to finish does it."""
    with store.claim(folder, wait=True):
        is_running = any(store.is_claimed(job) for job, _, _ in store.jobs(folder))
        if is_running or not (states := states_in(folder)):
            return
        classifier = find_phases(states, folder / store.MODEL, overwrite=True).classifier
        header = store.read_header(folder).model_copy(update=store.model_fields(classifier))
        relabel(folder, header, classifier)
        store.write_json(folder / store.HEADER, header.model_dump())
