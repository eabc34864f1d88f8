"""Finding the phases of trajectories that have no labels. docs/discovery.md has the method."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu.errors import InputError, require
from insitu.frame import Frame
from insitu.phases.classifier import Classifier
from insitu.phases.discovery import naming
from insitu.phases.discovery.domains import sites_alone
from insitu.phases.discovery.grouping import FEWEST_SITES, Collector, Variety, phases_of
from insitu.phases.discovery.pieces import StateFrames, blocks, spaced_frames
from insitu.phases.discovery.portraits import portrait, site_map
from insitu.phases.discovery.result import PAGE, RECORD, RECORD_FORMAT, Discovery
from insitu.phases.discovery.teaching import taught
from insitu.phases.model import require_room
from insitu.progress import Progress, silent
from insitu.structure.species import (
    ANY_SITE,
    BUILT_TYPES,
    SiteSelector,
    one_site_a_molecule,
    types_in,
)

MOST_STATES = 10_000


def require_libraries() -> None:
    """Fail now, and not after hours of simulation. Looking TensorFlow up does not load it."""
    require("spglib", extra="discover")
    if not find_spec("tensorflow"):
        require("tensorflow", extra="discover")


def find_phases(
    states: Sequence[StateFrames],
    out: Path | None,
    *,
    names: Mapping[str, str] | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    progress: Progress = silent,
) -> Discovery:
    """Sort the sites of some states into phases, train a model on them, and save it in `out`."""
    if not 0 < len(states) <= MOST_STATES:
        raise InputError(f"discovery takes 1 to {MOST_STATES:,} states, not {len(states):,}")
    require_libraries()
    changes = naming.read_names(out, names)
    if out:
        require_room(out, (RECORD, PAGE), overwrite=overwrite)
    collector, selectors, species = Collector(len(states), threads), [], set()
    for number, state in enumerate(states):
        progress(f"sorting the sites of {state.name}", number, len(states))
        with _naming(state):
            selector, name = _sites_of(state)
            for block, is_counted in _pieces(state, selector, len(states)):
                collector.add(number, block, is_counted)
        selectors.append(selector)
        species.add(name)
    if not (groups := phases_of(collector.varieties)):
        raise InputError(
            f"no phase was found: each needs {FEWEST_SITES} sites, in all frames together, that "
            "lie in pieces a few sites thick"
        )
    found = naming.found_names(groups, is_built_in=all(one.is_built for one in selectors))
    final = naming.renamed(found, changes)
    phases: dict[str, list[Variety]] = {name: [] for name in final}
    for name, group in zip(final, groups, strict=True):
        phases[name] += group
    model = taught(phases, species.pop() if len(species) == 1 else ANY_SITE, progress)

    classifier, rows = Classifier(model), []
    for number, (state, selector) in enumerate(zip(states, selectors, strict=True)):
        progress(f"labelling {state.name}", number, len(states))
        shares = _populations(classifier, _pieces(state, selector, len(states)), threads)
        about = {"name": state.name, "facts": dict(state.facts), "species": selector.types}
        rows.append(about | {"units": state.units, "populations": shares})
    record = {
        "format": RECORD_FORMAT,
        "names": dict(zip(found, final, strict=True)),
        "phases": {name: _about(group) for name, group in phases.items()},
        "states": rows,
        "map": site_map(phases),
    }
    discovery = Discovery(model, record)
    if out:
        discovery.save(out)
    return discovery


@contextmanager
def _naming(state: StateFrames) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise error if state.name in str(error) else InputError(f"{state.name}: {error}") from None


def _sites_of(state: StateFrames) -> tuple[SiteSelector, str]:
    """The sites, by default one for each molecule, and what the model should call them."""
    if not len(state.frames):
        raise InputError("it has no frames")
    frame, species = state.frames[len(state.frames) - 1], state.species
    present = set(types_in(frame).values())
    if species is None and not present <= BUILT_TYPES and (centre := one_site_a_molecule(frame)):
        species = {centre: centre}
    selector = SiteSelector(species, (ANY_SITE,), frame)
    chosen = set(types_in(selector.select(frame).frame).values())
    if chosen == present or selector.is_built:
        return selector, ANY_SITE
    return selector, chosen.pop() if len(chosen) == 1 else "+".join(selector.names)[:64]


def _pieces(
    state: StateFrames, selector: SiteSelector, states: int
) -> Iterator[tuple[Frame, NDArray[np.bool_]]]:
    for frame in spaced_frames(state.frames, states):
        yield from blocks(selector.select(frame).frame)


def _populations(
    classifier: Classifier, pieces: Iterator[tuple[Frame, NDArray]], threads: int | None
) -> dict[str, float]:
    counts = np.zeros(len(classifier.labels))
    for block, is_counted in pieces:
        codes = classifier.classify(sites_alone(block), threads=threads).codes
        counts += np.bincount(codes[is_counted], minlength=len(counts))
    return dict(zip(classifier.labels, (counts / counts.sum()).tolist(), strict=True))


def _about(group: Sequence[Variety]) -> dict[str, Any]:
    cell = naming.typical_cell(group)
    return {"cell": cell and cell._asdict() | {"parameters": cell.parameters}} | portrait(group)
