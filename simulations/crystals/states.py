"""Reading what simulate.py wrote."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import insitu
from insitu import Frame


@dataclass(frozen=True)
class Simulated:
    """A state that passed its checks. The frames' types are the labels."""

    material: str
    kind: str
    structure: str
    homologous: float
    seed_size: int
    frames: list[Frame]

    @property
    def name(self) -> str:
        return f"{self.material} {self.kind} {self.structure} {self.seed_size} {self.homologous}"


def simulated(data: Path, split: str) -> Iterator[Simulated]:
    """Yield the states of one split."""
    for path in sorted(data.glob("*/*-*.json")):
        record = json.loads(path.read_text())
        if record["split"] == split and record["passed"]:
            frames = [_with_named_types(frame) for frame in insitu.read(path.with_suffix(".gsd"))]
            facts = [record[key] for key in ("material", "kind", "structure", "t_over_tm")]
            yield Simulated(*facts, record.get("seed_size", 0), frames)


def bare(frame: Frame) -> Frame:
    """Return a frame without its labels, as a classifier has to see it."""
    return Frame(frame.positions, frame.box)


def _with_named_types(frame: Frame) -> Frame:
    names = np.array(list(frame.type_names.values()))
    return Frame(frame.positions, frame.box, names[frame.types], origin=frame.origin)
