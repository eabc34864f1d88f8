"""The names of a run folder's files and columns, and its header."""

import re
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from insitu.series.response import RESPONSES
from insitu.series.steady import Units
from insitu.settings import Settings

RUN_FORMAT = 1

HEADER = "run.json"
SAMPLES = "samples.csv"
THERMO = "thermo.csv"
ESTIMATES = "estimates.csv"
EVENTS = "events.jsonl"
CURVES = "curves.jsonl"
MONITORS = "monitors.jsonl"
NUCLEI = "nuclei.jsonl"
TRACERS = "tracers.f64"
LOCK = "writer.lock"
SNAPSHOTS = "snapshots.gsd"

STATE_COLUMNS = ("step", "time", "temperature", "pressure", "volume", "density", "energy", "sites")
THERMO_COLUMNS = (
    *("step", "temperature", "pressure", "volume", "energy"),
    *("set_temperature", "set_pressure", "molecules", "window"),
)
ESTIMATE_COLUMNS = (
    "step",
    *(f"{name}{part}" for name in RESPONSES for part in ("", "_error", "_low", "_high")),
    *("s2", "diffusion", "diffusion_error", "diffusion_bound"),
)
TRANSITION_EVENTS = ("transition", "transition_update")
NO_WINDOW = -1
ALL_CRYSTALS = "crystal"
COUNTED = "nucleus"  # the clusters of a standard count
NUCLEUS = f"cluster:{COUNTED}"
CLUSTER = "cluster"  # the per-particle value of saved frames

_SHARED_STEMS = (
    "run|samples|thermo|estimates|events|curves|monitors|nuclei|tracers|writer|snapshots"
)
_PART_FILE = re.compile(
    rf"(?:{_SHARED_STEMS})(?:\.([1-9]\d{{0,8}}))?\.(?:json|jsonl|csv|f64|lock|gsd)"
)


def part_path(folder: Path, name: str, part: int) -> Path:
    """Each writer has files of its own: "samples.csv", then "samples.2.csv", and so on."""
    stem, suffix = name.rsplit(".", 1)
    return folder / (name if part == 1 else f"{stem}.{part}.{suffix}")


def parts_in(folder: Path) -> list[int]:
    """The parts that have any file."""
    matches = (_PART_FILE.fullmatch(path.name) for path in folder.iterdir())
    return sorted({int(match[1] or 1) for match in matches if match})


def cluster_column(phase: str) -> str:
    return f"cluster:{phase}"


def is_count(column: str) -> bool:
    return column in ("step", "sites", "molecules", "window") or column.startswith("cluster:")


def species_column(species: str, phase: str) -> str:
    return f"{species}:{phase}"


class RunHeader(Settings):
    """What one part of a run was written by, and how it joins the parts before it.

    Attributes:
        follows: the part that this one continues, or None for a new run.
        start_step: the step at which the writer was attached. Later records of earlier parts in
            the same stage are superseded.
        stage: counts how often the engine's step counter was set back.
        labels: the phases, then "unknown"; empty without a model.
        initial: the populations at `start_step`, where the stage begins here.
    """

    model_config = ConfigDict(allow_inf_nan=True)

    format: int = RUN_FORMAT
    follows: int | None = Field(default=None, ge=1)
    start_step: int = Field(default=0, ge=0)
    stage: int = Field(default=0, ge=0, le=2**31)
    started: str = ""
    engine: str = ""
    versions: dict[str, str] = Field(default_factory=dict)
    ranks: int = 1
    units: Units = Units()
    model: str | None = None
    model_hash: str | None = None
    labels: tuple[str, ...] = ()
    crystals: tuple[str, ...] = ()
    species: dict[str, list[str]] = Field(default_factory=dict)
    columns: tuple[str, ...] = STATE_COLUMNS
    settings: dict[str, Any] = Field(default_factory=dict)
    initial: dict[str, float] | None = None
