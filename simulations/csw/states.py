"""The state points behind the "csw" model, and the split that each belongs to.

States are visited along routes, each starting where the last one ended. A whole route is in one
split, and so is every crystal that it starts from: no test frame descends from a training frame.
"""

import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.stats.qmc import LatinHypercube

from insitu.systems import System

DATA = Path(__file__).resolve().parents[1] / "data" / "csw"
CHOSEN = Path(__file__).with_name("chosen.json")
FOREIGN = DATA.parent / "csw-foreign"
MODELS = {
    "csw": DATA.parents[2] / "insitu" / "phases" / "models" / "csw",
    "wide": DATA.parent / "csw-models" / "wide",
    "paper": DATA.parent / "csw-models" / "paper",
}
PHASES = ("I", "II", "III", "LDL", "HDL")
SYSTEMS = (
    (None, 0.0),
    *(
        (alcohol, fraction)
        for fraction in (0.10, 0.05, 0.01)
        for alcohol in ("ethanol", "methanol", "propanol")
    ),
)

# (temperatures, pressures). Held-out states lie safely inside a phase; training reaches further.
INSIDE = {
    "I": ((0.20, 0.28), (0.01, 0.05)),
    "II": ((0.20, 0.42), (0.13, 0.15)),
    "III": ((0.20, 0.30), (0.24, 0.30)),
    "LDL": ((0.46, 0.70), (0.01, 0.06)),
    "HDL": ((0.54, 0.70), (0.20, 0.30)),
}
REACH = {
    "I": ((0.19, 0.33), (0.005, 0.065)),
    "II": ((0.19, 0.46), (0.11, 0.17)),
    "III": ((0.19, 0.34), (0.225, 0.31)),
    "LDL": ((0.43, 0.72), (0.005, 0.08)),
    "HDL": ((0.52, 0.72), (0.16, 0.31)),
}
GROWN_CRYSTALS = {"train": 4, "validation": 1, "test": 2}

_MOLECULES = {"train": (500, 900), "validation": (600, 1000), "test": (700, 1300)}
_FIRST_SET = 50  # routes, which cover water and each alcohol at a fraction of 0.1
_MELTING = 0.6
_COOLING_STEPS = (500, 12_000)


@dataclass(frozen=True)
class State:
    """One state point. `aim` is the phase that its preparation should give, if any."""

    temperature: float
    pressure: float
    aim: str | None
    ramp_steps: int = 800
    settle_steps: int = 1200
    until_crystal: bool = False


@dataclass(frozen=True)
class Route:
    """States in a row. `start` is "melt", a lattice, or the name of a pure state."""

    name: str
    split: str
    system: System
    start: str
    states: tuple[State, ...]
    start_temperature: float | None = None
    engine: str = "lammps"
    coupling: str = "isotropic"

    @property
    def seed(self) -> int:
        return zlib.crc32(self.name.encode())

    def state_name(self, index: int) -> str:
        return f"{self.name}-{index}"


def system_name(alcohol: str | None, fraction: float) -> str:
    return f"{alcohol}{round(100 * fraction):02}" if alcohol else "pure"


def route_through(
    phase: str, split: str, mixture: tuple[str | None, float], points: list, tag: str = ""
) -> Route:
    """Prepare a phase at the first (T, P) of `points`, in a way drawn from the route's name."""
    name = f"{split}-{phase}-{system_name(*mixture)}{tag}"
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    molecules = int(rng.integers(*_MOLECULES[split]))
    system = System(alcohol=mixture[0], fraction=mixture[1], molecules=molecules)
    engine = "hoomd" if rng.random() < (0.1 if split == "train" else 0.25) else "lammps"
    start, start_temperature, coupling, ramp_steps = "melt", None, "isotropic", 0
    if phase == "I":
        start = "I"
    elif phase == "II":
        start = f"{split}-grown{rng.integers(GROWN_CRYSTALS[split])}-1"
        coupling = str(rng.choice(["isotropic", "per-axis"]))
    elif phase == "III":
        start_temperature = _MELTING
        ramp_steps = int(np.exp(rng.uniform(*np.log(_COOLING_STEPS))))
    first, *others = ((round(float(t), 3), round(float(p), 3)) for t, p in points)
    states = (State(*first, phase, ramp_steps, 2500), *(State(*point, phase) for point in others))
    return Route(name, split, system, start, states, start_temperature, engine, coupling)


def _phase_routes(phase: str, split: str) -> Iterator[Route]:
    per_route, region = (2, REACH[phase]) if split == "train" else (1, INSIDE[phase])
    mixtures = SYSTEMS[PHASES.index(phase) % 2 :: 2] if split == "validation" else SYSTEMS
    low, high = np.transpose(region)
    sampler = LatinHypercube(2, rng=zlib.crc32(f"{phase} {split}".encode()))
    points = low + (high - low) * sampler.random(per_route * len(mixtures))
    for mixture, visited in zip(mixtures, points.reshape(-1, per_route, 2), strict=True):
        yield route_through(phase, split, mixture, sorted(visited.tolist(), reverse=True))


def _growth_routes() -> Iterator[Route]:
    for split, count in GROWN_CRYSTALS.items():
        for index in range(count):
            growth = State(0.43, 0.14, None, 0, 2000, until_crystal=True)
            annealed = State(0.42, 0.14, "II", 500, 5000)
            system = System(molecules=(1000, 700, 850, 600)[index])
            yield Route(f"{split}-grown{index}", split, system, "melt", (growth, annealed))


def _metastable_routes() -> Iterator[Route]:
    """Crystals outlast their phases by far, and runs that melt or squeeze them start there."""
    paths = {
        "I": [
            [(0.42, 0.03), (0.54, 0.03), (0.57, 0.04)],
            [(0.38, 0.08), (0.25, 0.11), (0.5, 0.06)],
        ],
        "II": [
            [(0.49, 0.14), (0.45, 0.09), (0.25, 0.06)],
            [(0.4, 0.2), (0.25, 0.23), (0.52, 0.15)],
        ],
    }
    for phase, choices in paths.items():
        for number, mixture in enumerate([SYSTEMS[0], *SYSTEMS[:4]]):
            tag = f"+metastable{number}"
            route = route_through(phase, "train", mixture, choices[number % 2], tag)
            yield replace(route, start=phase, engine="lammps")


def _other_preparations() -> Iterator[Route]:
    """A solid remembers how it was made: cool slowly or at once, squeeze, or freeze a mixture."""

    def cooled(temperature: float, pressure: float, steps: int) -> tuple[State, ...]:
        hot = State(0.48, pressure, "HDL", 500, 500)
        return hot, State(temperature, pressure, "III", steps), State(0.2, pressure, "III")

    def frozen(temperature: float, pressure: float, phase: str) -> tuple[State, ...]:
        growth = State(temperature, pressure, None, 0, 2000, until_crystal=True)
        return growth, State(temperature - 0.1, pressure, phase, 3000), State(0.2, pressure, phase)

    squeezed = State(0.25, 0.08, None), State(0.25, 0.27, "III", 3000, 2500)
    preparations = [
        ("train", 0, cooled(0.3, 0.3, 40_000)),
        ("train", 0, cooled(0.3, 0.24, 30_000)),
        ("train", 1, cooled(0.3, 0.29, 30_000)),
        ("train", 3, cooled(0.28, 0.25, 25_000)),
        ("train", 2, cooled(0.28, 0.3, 25_000)),
        ("validation", 5, cooled(0.27, 0.28, 30_000)),
        ("train", 0, (State(0.2, 0.24, "III", 1, 2000),)),
        ("train", 6, (State(0.29, 0.24, "III", 1, 2000),)),
        ("train", 0, squeezed),
        ("train", 1, squeezed),
        ("train", 1, frozen(0.45, 0.14, "II")),
        ("train", 6, frozen(0.43, 0.13, "II")),
        ("train", 0, frozen(0.40, 0.15, "II")),
        ("train", 0, frozen(0.36, 0.05, "I")),
    ]
    for number, (split, mixture, states) in enumerate(preparations):
        alcohol, fraction = SYSTEMS[mixture]
        name = f"{split}-{states[-1].aim}-{system_name(alcohol, fraction)}+prepared{number}"
        system = System(alcohol=alcohol, fraction=fraction, molecules=600)
        yield Route(name, split, system, "melt", states, start_temperature=_MELTING)


def _boundary_routes() -> Iterator[Route]:
    """States in the gaps. Those with no label only keep such states from being called foreign."""
    paths: dict[str, list[tuple[float, float, str | None]]] = {
        "widom": [
            (0.68, 0.10, "LDL"),
            (0.68, 0.12, "LDL"),
            (0.66, 0.14, "LDL"),
            (0.58, 0.12, "LDL"),
        ],
        "vitrifying": [(0.49, 0.27, "HDL"), (0.44, 0.22, "HDL"), (0.39, 0.26, None)],
        "glass": [(0.36, 0.01, None), (0.24, 0.02, None), (0.25, 0.08, None)],
    }
    for mixture in SYSTEMS[:4]:
        for kind, points in paths.items():
            system = System(alcohol=mixture[0], fraction=mixture[1], molecules=700)
            states = tuple(State(*point) for point in points)
            name = f"boundary-{kind}-{system_name(*mixture)}"
            yield Route(name, "train", system, "melt", states, start_temperature=_MELTING)


def _melting_routes() -> Iterator[Route]:
    """Crystals pushed to their limits; two of them melt while frames are being taken."""
    cases = [("I", 0.6, 0.03), ("I", 0.61, 0.05), ("II", 0.64, 0.14), ("I", 0.4, 0.2)]
    for number, (start, temperature, pressure) in enumerate(cases):
        alcohol, fraction = SYSTEMS[number % 2]
        system = System(alcohol=alcohol, fraction=fraction, molecules=900)
        states = (State(temperature, pressure, None, 0, 0),) * 2
        yield Route(f"boundary-melting{number}", "train", system, start, states)


def _chosen_routes() -> Iterator[Route]:
    """The training states that choose.py added."""
    for number, choice in enumerate(json.loads(CHOSEN.read_text())):
        mixture = (choice["alcohol"], choice["fraction"])
        point = (choice["temperature"], choice["pressure"])
        yield route_through(choice["phase"], "train", mixture, [point], f"+chosen{number}")


def routes() -> list[Route]:
    """Return every route, a thin but complete set first, and crystals before their uses."""
    planned = [
        route
        for split in ("test", "train", "validation")
        for phase in PHASES
        for route in _phase_routes(phase, split)
    ]
    planned.sort(
        key=lambda route: SYSTEMS.index((route.system.alcohol, route.system.fraction)) // 2
    )
    unusual = [
        *_metastable_routes(),
        *_boundary_routes(),
        *_melting_routes(),
        *_other_preparations(),
    ]
    dilute = sorted(planned[_FIRST_SET:], key=lambda route: route.split != "test")
    planned = [*planned[:_FIRST_SET], *unusual, *_chosen_routes(), *dilute]
    growths = {route.state_name(1): route for route in _growth_routes()}
    ordered = []
    for route in planned:
        if route.start in growths:
            ordered.append(growths.pop(route.start))
        ordered.append(route)
    return [*ordered, *growths.values()]


def records(split: str) -> list[dict]:
    """Return what was measured on each simulated state of a split."""
    found = (json.loads(file.read_text()) for file in sorted(DATA.glob("*.json")))
    return [record for record in found if record["split"] == split]
