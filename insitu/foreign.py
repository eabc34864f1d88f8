"""The particles of ASE, MDAnalysis, GSD and HOOMD-blue, as the arguments of `Frame`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu.errors import FrameError, InputError

_PER_PARTICLE = ("positions", "types", "ids", "images")


def from_any(source: Any) -> dict[str, Any]:
    """Copy the object of any of those libraries, without importing one."""
    if hasattr(source, "get_chemical_symbols"):
        return from_ase(source)
    if hasattr(source, "universe"):
        return _from_mdanalysis(source.atoms)
    if hasattr(source, "configuration"):
        # A GSD frame may hold the image flags of frame 0, which are out of date.
        return from_hoomd(partial(_attribute, source), has_images=hasattr(source, "communicator"))
    raise InputError(
        "a Frame is made of ASE atoms, an MDAnalysis group, a GSD frame or a HOOMD-blue "
        f"snapshot, not of a {type(source).__name__}"
    )


def from_ase(atoms: Any) -> dict[str, Any]:
    """Copy ASE atoms, with their cell as it is."""
    return {
        "positions": atoms.get_positions(),
        "box": atoms.cell.array,
        "types": np.array(atoms.get_chemical_symbols(), str),
        "periodic": atoms.pbc,
        "ids": atoms.arrays["id"].astype(np.int64) if "id" in atoms.arrays else None,
        "origin": atoms.get_celldisp().ravel(),
    }


def _from_mdanalysis(atoms: Any) -> dict[str, Any]:
    state = atoms.universe.trajectory.ts
    box = state.triclinic_dimensions
    return mdanalysis_identities(atoms) | {
        "positions": atoms.positions,
        "box": np.zeros(3) if box is None else box,
        "periodic": box is not None,
        "step": state.data.get("step", state.frame),
    }


def mdanalysis_identities(atoms: Any, types_from: str | None = None) -> dict[str, Any]:
    """Return the `types` and `ids` of a group: its atoms' "name", "type" or "element"."""
    found = [source for source in ("name", "type", "element") if hasattr(atoms, f"{source}s")]
    if types_from and types_from not in found:
        raise InputError(f"it gives no atom {types_from!r}: types_from= can be {', '.join(found)}")
    types = getattr(atoms, f"{types_from or found[0]}s").astype(str) if found else None
    if types is not None and np.char.isdecimal(types).all():
        types = types.astype(np.int64)
    ids = getattr(atoms, "ids", atoms.indices).astype(np.int64)
    # PDB and GRO serial numbers start again after 99,999.
    return {"types": types, "ids": ids if len(np.unique(ids)) == len(ids) else atoms.indices}


def from_hoomd(
    field: Callable[[str, Any], Any], has_images: bool, ids: NDArray | None = None
) -> dict[str, Any]:
    """Copy particles of HOOMD-blue's schema, in which `field(name, default)` looks values up."""
    lx, ly, lz, xy, xz, yz = np.asarray(field("configuration/box", [1, 1, 1, 0, 0, 0]), float)
    if np.ravel(field("configuration/dimensions", 3))[0] != 3 or not lz:
        raise FrameError("the box is 2D, and insitu analyses 3D systems")
    box = np.array([[lx, 0, 0], [xy * ly, ly, 0], [xz * lz, yz * lz, lz]])
    n = int(np.ravel(field("particles/N", 0))[0])
    positions = field("particles/position", np.zeros((n, 3)))
    found = {
        "positions": positions,
        "box": box,
        "types": field("particles/typeid", np.zeros(n)).astype(np.int64),
        "ids": np.arange(len(positions)) if ids is None else ids,
        "step": np.ravel(field("configuration/step", 0))[0],
        "type_names": dict(enumerate(map(str, field("particles/types", ["A"])))),
        "origin": -box.sum(axis=0) / 2,
    }
    if has_images:
        found["images"] = field("particles/image", np.zeros((n, 3), np.int32))
    if (bodies := field("particles/body", None)) is not None:
        is_kept = ~_central(bodies.astype(np.int32))
        found |= {name: found[name][is_kept] for name in _PER_PARTICLE if name in found}
    return found


def _attribute(snapshot: Any, name: str, default: Any) -> Any:
    group, key = name.split("/")
    value = getattr(getattr(snapshot, group), key, None)
    return default if value is None else np.array(value)


def _central(bodies: NDArray[np.int32]) -> NDArray[np.bool_]:
    """Mark the central particles whose constituents are in the frame.

    A central particle's body is its own tag, and its constituents have the same body. Free
    particles and floppy bodies have negative ones.
    """
    own = bodies == np.arange(len(bodies))
    constituents = (bodies >= 0) & ~own
    central = np.zeros(len(bodies), bool)
    parents = bodies[constituents]
    # In a file that was written through a filter, rows are not tags and match only by chance.
    if (parents < len(bodies)).all() and own[parents].all():
        central[parents] = True
    return central
