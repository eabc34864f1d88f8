"""The pair potentials of a `System`, as LAMMPS tables."""

from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from insitu.engines.lammps.syntax import quoted
from insitu.names import BEAD_TYPES
from insitu.systems import System
from insitu.systems.pairs import pair_potentials

_TABLE_POINTS = 8000
_SKIN = 0.5


def use_tables(system: System, lmp: Any) -> None:
    lmp.command(f"pair_style table linear {_TABLE_POINTS}")
    lmp.command(f"neighbor {_SKIN} bin")
    with TemporaryDirectory(prefix="insitu-") as scratch:
        file = Path(scratch, "table")
        for types, text in _tables(system):
            file.write_text(text)
            lmp.command(f"pair_coeff {types} {quoted(file)} PAIR")


@lru_cache(maxsize=4)  # each restored copy reads them again
def _tables(system: System) -> list[tuple[str, str]]:
    tables = []
    for pair in pair_potentials(system)[: None if system.alcohol else 1]:
        # Even in r², as LAMMPS stores it, so that the values are used without a spline in between.
        r = np.sqrt(np.linspace(pair.table_start**2, pair.cutoff**2, _TABLE_POINTS))
        rows = enumerate(np.column_stack([r, *pair.energy_and_force(r)]).tolist(), 1)
        header = f"\nPAIR\nN {len(r)} RSQ {pair.table_start!r} {pair.cutoff!r}\n\n"
        spans = (f"{BEAD_TYPES[one[0]]}*{BEAD_TYPES[one[-1]]}" for one in (pair.first, pair.second))
        text = header + "".join(f"{n} {r!r} {u!r} {f!r}\n" for n, (r, u, f) in rows)
        tables.append((" ".join(spans) if system.alcohol else "* *", text))
    return tables
