"""The examples in these modules' docstrings print what they show."""

import doctest
import shutil
from importlib import import_module
from pathlib import Path

import ase.build
import numpy as np
import pytest

import insitu

MODULES = """
    frame monitor structure.neighbours structure.descriptors trajectories.formats
    trajectories.labels phases.classifier clusters.connected clusters.criterion runlog.run
    series.response series.estimate series.detector series.diffusion series.entropy
"""


@pytest.mark.parametrize("name", MODULES.split())
def test_examples(name, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "data/released/1/run", tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    names = {"insitu": insitu, "np": np, "ase": ase}
    failed, tried = doctest.testmod(import_module(f"insitu.{name}"), globs=names, verbose=False)
    assert tried and not failed
