"""The six lattices and close-packed stackings, with nearest neighbours 1 apart."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from insitu import Frame

Vectors = NDArray[np.float64]

LATTICES = ("fcc", "bcc", "hcp", "sc", "diamond", "hex_diamond")
HEXAGONAL = ("hcp", "hex_diamond")
TETRAHEDRAL = ("diamond", "hex_diamond")
_LAYER_HEIGHT = np.sqrt(2 / 3)


def unit_cell(lattice: str) -> Frame:
    """Return the orthorhombic cell of a lattice."""
    match lattice:
        case "sc":
            return Frame([[0, 0, 0]], [1, 1, 1])
        case "bcc":
            return scaled(Frame([[0, 0, 0], [1, 1, 1]], [2, 2, 2]), 1 / np.sqrt(3))
        case "fcc":
            return scaled(Frame([[0, 0, 0], [1, 1, 0], [1, 0, 1], [0, 1, 1]], [2, 2, 2]), 0.5**0.5)
        case "hcp":
            return stacking([0, 1])
        case "diamond":
            return with_partners(unit_cell("fcc"), np.full(3, 1 / np.sqrt(3)))
        case "hex_diamond":
            return with_partners(unit_cell("hcp"), np.array([0, 0, 1]))
    raise ValueError(f"no lattice is named {lattice!r}")


def stacking(layers: list[int]) -> Frame:
    """Stack close-packed layers in positions 0, 1 or 2. The types say "fcc" or "hcp"."""
    positions, types = [], []
    for height, layer in enumerate(layers):
        first = np.array([0, layer / np.sqrt(3), height * _LAYER_HEIGHT])
        positions += [first, first + np.array([0.5, np.sqrt(3) / 2, 0])]
        mirrored = layers[height - 1] == layers[(height + 1) % len(layers)]
        types += ["hcp" if mirrored else "fcc"] * 2
    return Frame(positions, [1, np.sqrt(3), len(layers) * _LAYER_HEIGHT], types)


def random_stacking(n_layers: int, rng: np.random.Generator) -> Frame:
    """Stack layers that are fcc or hcp with equal chance. Only the two ends may not match."""
    return stacking((np.cumsum(rng.choice([-1, 1], n_layers)) % 3).tolist())


def block(cell: Frame, n_atoms: int, elongation: float = 1.0) -> Frame:
    """Repeat a cell to about `n_atoms`, `elongation` times as long along z as it is wide."""
    lengths = np.linalg.norm(cell.box, axis=1)
    width = (n_atoms / len(cell) * cell.volume / elongation) ** (1 / 3)
    nx, ny = np.maximum(1, np.rint(width / lengths[:2]))
    nz = max(1, round(n_atoms / (len(cell) * nx * ny)))
    return repeated(cell, (int(nx), int(ny), nz))


def repeated(cell: Frame, counts: tuple[int, int, int]) -> Frame:
    """Tile a cell. The result is centred on the origin."""
    shifts = (np.array(list(np.ndindex(counts))) - np.array(counts) / 2) @ cell.box
    positions = (shifts[:, None] + cell.positions - cell.origin).reshape(-1, 3)
    box = cell.box * np.array(counts)[:, None]
    return Frame(positions, box, np.tile(cell.types, len(shifts)), origin=-box.sum(axis=0) / 2)


def scaled(frame: Frame, factor: ArrayLike) -> Frame:
    """Stretch by one factor, or by one for each axis."""
    return deformed(frame, np.eye(3) * factor)


def deformed(frame: Frame, matrix: Vectors) -> Frame:
    """Apply a linear map to the atoms and the cell."""
    return Frame(
        frame.positions @ matrix, frame.box @ matrix, frame.types, origin=frame.origin @ matrix
    )


def rattled(frame: Frame, noise: float, rng: np.random.Generator) -> Frame:
    """Add Gaussian noise along each axis."""
    positions = frame.positions + noise * rng.normal(size=frame.positions.shape)
    return Frame(positions, frame.box, frame.types, origin=frame.origin)


def neighbour_distances(cell: Frame, count: int) -> Vectors:
    """Return each atom's distances from its nearest neighbours. Atoms must be inside the cell."""
    around = repeated(cell, (5, 5, 5)).positions
    middle = around.reshape(125, -1, 3)[62]
    return KDTree(around).query(middle, count + 1)[0][:, 1:]


def with_unit_spacing(cell: Frame) -> Frame:
    """Scale a cell so that its closest atoms are 1 apart."""
    return scaled(cell, 1 / neighbour_distances(cell, 1).min())


def with_partners(close_packed: Frame, bond: NDArray) -> Frame:
    """Turn a close-packed cell into a tetrahedral one."""
    cell = scaled(close_packed, np.sqrt(8 / 3))
    types = np.where(cell.types.astype(str) == "hcp", "hex_diamond", "diamond")
    return Frame(np.vstack([cell.positions, cell.positions + bond]), cell.box, np.tile(types, 2))
