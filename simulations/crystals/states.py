"""Reading what simulate.py wrote."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import insitu
from insitu import Frame

SAMPLE = Path(__file__).resolve().parents[2] / "tests" / "data" / "crystals_frames.npz"
"""Frames of the test materials, for the benchmark and the tests."""

_STEPS = 2**16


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
    for path in sorted(data.glob("*/[a-z]*-*.json")):
        record = json.loads(path.read_text())
        if record["split"] == split and record["passed"]:
            frames = [_with_named_types(frame) for frame in insitu.read(path.with_suffix(".gsd"))]
            facts = [record[key] for key in ("material", "kind", "structure", "t_over_tm")]
            yield Simulated(*facts, record.get("seed_size", 0), frames)


def pack(states: Iterable[Simulated], path: Path) -> None:
    """Keep the last frame of each state in one small file, with positions as 16-bit fractions."""
    arrays = {}
    for state in states:
        frame = state.frames[-1]
        fractions = (frame.positions - frame.origin) @ np.linalg.inv(frame.box) % 1
        arrays[f"{state.name}/fractions"] = (fractions * _STEPS).astype(np.uint16)
        arrays[f"{state.name}/box"] = frame.box
    np.savez_compressed(path, allow_pickle=False, **arrays)


def unpacked(path: Path) -> Iterator[Simulated]:
    """Yield what `pack` kept. Every atom's type is the state's structure."""
    with np.load(path) as arrays:
        for name in dict.fromkeys(key.partition("/")[0] for key in arrays):
            material, kind, structure, size, homologous = name.split()
            box = arrays[f"{name}/box"]
            positions = arrays[f"{name}/fractions"] / _STEPS @ box
            frame = Frame(positions, box, np.full(len(positions), structure))
            yield Simulated(material, kind, structure, float(homologous), int(size), [frame])


def bare(frame: Frame) -> Frame:
    """Return a frame without its labels, as a classifier has to see it."""
    return Frame(frame.positions, frame.box)


def _with_named_types(frame: Frame) -> Frame:
    names = np.array(list(frame.type_names.values()))
    return Frame(frame.positions, frame.box, names[frame.types], origin=frame.origin)
