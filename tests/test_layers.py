"""Imports point one way, and engines and TensorFlow stay where they belong."""

import ast
from collections import Counter
from pathlib import Path

import pytest

import insitu
from insitu.protocols.selftest import require_shared_libraries

PACKAGE = Path(insitu.__file__).parent
LAYERS = [
    "version errors names progress units",
    "foreign settings storage",
    "frame",
    "compute",
    "monitor structure series trajectories",
    "clusters",
    "phases potentials runlog",
    "monitors",
    "analyzer",
    "systems",
    "engines",
    "protocols",
    "sweep",
    "diagrams",
    "report",
    "discovery",
    "cli",
    "__init__ __main__",
]
HEIGHT = {name: height for height, layer in enumerate(LAYERS) for name in layer.split()}
# A protocol, at the place where users import it from.
ELSEWHERE = {("engines", "potential_loop"): "protocols"}
HOMES = {"hoomd": "engines", "lammps": "engines", "tensorflow": "training", "keras": "training"}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, path
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_point_one_way():
    faults = []
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for top, *rest in imports_of(path):
            if top == "insitu":
                name = rest[0] if rest else "__init__"
                name, own = ELSEWHERE.get(tuple(rest[:2]), name), ELSEWHERE.get(parts, parts[0])
                is_fine = name == own or HEIGHT.get(name, len(LAYERS)) < HEIGHT[own]
            else:
                is_fine = top not in HOMES or HOMES[top] in parts
            faults += [] if is_fine else [f"{'.'.join(parts)} imports {'.'.join([top, *rest])}"]
    assert not faults


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py"))
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert not [name for name, count in names.items() if count > 1]


def test_every_public_name_is_there():
    assert all(getattr(insitu, name) for name in insitu.__all__) and insitu.potentials.Committee


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["/a/libmpi.so.40", "/b/libmpich.so.12"], "share one MPI"),
        (["/a/libpython3.7.so.1.0"], "was built for"),
    ],
)
def test_engines_that_do_not_share_their_libraries_are_refused(files, message):
    require_shared_libraries("7f r-xp 00:00 1 /a/libmpi.so.40\n7f r--p 00:00 1 /a/libmpi.so.40")
    with pytest.raises(insitu.InputError, match=message):
        require_shared_libraries("\n".join(f"7f00-7f01 r-xp 0 00:00 1  {file}" for file in files))
