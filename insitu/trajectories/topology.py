"""The types and ids that XTC, TRR and DCD files lack, through MDAnalysis."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from insitu.errors import InputError, listing, require

TYPE_SOURCES = ("name", "type", "element")


@dataclass(frozen=True)
class Topology:
    """One entry for each atom."""

    path: Path
    types: NDArray
    ids: NDArray[np.int64]


def read_topology(path: Path, types_from: str | None) -> Topology:
    """Read a topology. Its types are by default the atom names, where it has them."""
    mdanalysis = require("MDAnalysis", extra="files")
    try:
        atoms = mdanalysis.Universe(str(path), to_guess=()).atoms
    except (ValueError, LookupError, OSError, EOFError, NotImplementedError) as error:
        raise InputError(f"{path} cannot be read as a topology: {error}") from error
    available = [source for source in TYPE_SOURCES if hasattr(atoms, f"{source}s")]
    source = types_from or next(iter(available), TYPE_SOURCES[0])
    if source not in available:
        raise InputError(
            f"{path} gives no atom {source!r}: types_from can be {listing(available) or 'nothing'}"
        )
    types = getattr(atoms, f"{source}s").astype(str)
    if np.char.isdecimal(types).all():
        types = types.astype(np.int64)
    ids = getattr(atoms, "ids", atoms.indices).astype(np.int64)
    # PDB and GRO serial numbers start again after 99,999.
    return Topology(path, types, ids if len(np.unique(ids)) == len(ids) else atoms.indices)
