"""The examples in these modules' docstrings print what they show."""

import doctest
import shutil
from importlib import import_module
from pathlib import Path

import ase.build
import numpy as np
import pytest

import insitu
from insitu.potentials.elements import frame_of
from insitu.potentials.examples import Example, write_examples
from tests.report.examples import melting_point, nucleation_rate

MODULES = """
    frame monitor structure.neighbours structure.descriptors trajectories.formats
    trajectories.labels phases.classifier clusters.connected clusters.criterion runlog.run
    series.response series.estimate series.detector series.diffusion series.entropy
    potentials.committee potentials.examples potentials.scores potentials.sources
    protocols.melting.result protocols.nucleation.result diagrams.reader
    report.colours report.exporting report.figures report.publishing
"""


@pytest.mark.parametrize("name", MODULES.split())
def test_examples(name, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "data/released/1", tmp_path, dirs_exist_ok=True)
    melting_point().save(tmp_path / "tm")
    nucleation_rate().save(tmp_path / "rate")
    water = frame_of(ase.build.molecule("H2O"))
    write_examples(tmp_path / "water.xyz", [Example(water, -14.2, np.full((3, 3), 0.1))])
    monkeypatch.chdir(tmp_path)
    names = {"insitu": insitu, "np": np, "ase": ase}
    failed, tried = doctest.testmod(import_module(f"insitu.{name}"), globs=names, verbose=False)
    assert tried and not failed
