"""A convex polyhedron around the origin that planes cut down, in float64.

Every vertex lies on exactly three planes and knows the vertex at the other end of each of its
edges; edge e is shared by its planes e and e + 1. New vertices are interpolated along edges, so
nearly parallel planes cannot throw them far. Unused vertices wait at the origin, where no plane
reaches them.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.jit import step
from insitu.simd import LANES, bits, load, pointer, store

WALL = -1  # the neighbour behind a plane of the starting box
UNUSED = -1

# Outcomes of a cut.
MISSED = 0
CUT = 1
TANGLED = 2  # rounding made the part that is cut off something other than one cap
FULL = 3

VERTEX_COUNT, PLANE_COUNT, _SPARE_COUNT = range(3)


class Polyhedron(NamedTuple):
    counts: NDArray[np.int64]
    position: NDArray[np.float64]  # (3, room)
    planes: NDArray[np.int64]  # (room, 3)
    across: NDArray[np.int64]  # (room, 3)
    is_checked: NDArray[np.bool_]  # for the caller; cleared on new vertices
    bond: NDArray[np.float64]  # (room, 3): a plane bisects its bond
    neighbour: NDArray[np.int64]
    depth: NDArray[np.float64]
    spare: NDArray[np.int64]
    rim_vertex: NDArray[np.int64]  # per plane, the newest vertex that has it first


def empty_polyhedron(room: int) -> Polyhedron:
    """Memory for up to `room` vertices and planes, a multiple of LANES."""
    triples, integers = np.zeros((2, room, 3), np.int64), np.zeros((3, room), np.int64)
    return Polyhedron(
        np.zeros(3, np.int64),
        np.zeros((3, room)),
        triples[0],
        triples[1],
        np.zeros(room, np.bool_),
        np.zeros((room, 3)),
        integers[0],
        np.zeros(room),
        integers[1],
        integers[2],
    )


@step
def start_as_box(shape: Polyhedron, corners: NDArray) -> None:
    """Reset to the box between two corners. Wall 2 * axis + side bounds that side of an axis."""
    for vertex in range(shape.counts[VERTEX_COUNT]):
        _park(shape, vertex)
    shape.counts[VERTEX_COUNT], shape.counts[PLANE_COUNT], shape.counts[_SPARE_COUNT] = 8, 6, 0
    for vertex in range(8):
        is_mirrored = (vertex ^ vertex >> 1 ^ vertex >> 2) & 1 == 0
        for corner in range(3):
            axis = 2 - corner if is_mirrored else corner
            side = vertex >> axis & 1
            shape.position[axis, vertex] = corners[side, axis]
            shape.planes[vertex, corner] = 2 * axis + side
            edge_axis = (axis + (1 if is_mirrored else 2)) % 3
            shape.across[vertex, corner] = vertex ^ (1 << edge_axis)
        shape.is_checked[vertex] = False
    for wall in range(6):
        shape.neighbour[wall], shape.rim_vertex[wall] = WALL, 0


@step
def _park(shape: Polyhedron, vertex: int) -> None:
    for axis in range(3):
        shape.position[axis, vertex] = 0.0
    shape.planes[vertex, 0] = UNUSED
    shape.is_checked[vertex] = True


@step
def _measure_depths(shape: Polyhedron, x: float, y: float, z: float, tolerance: float) -> bool:
    """Note how far beyond the bisector of a bond each vertex is; return whether any is."""
    xs, ys = pointer(shape.position[0]), pointer(shape.position[1])
    zs, half_square = pointer(shape.position[2]), (x * x + y * y + z * z) / 2
    beyond = 0
    for at in range(0, shape.counts[VERTEX_COUNT], LANES):
        depth = load(xs, at) * x + load(ys, at) * y + load(zs, at) * z - half_square
        store(pointer(shape.depth), at, depth)
        beyond |= bits(depth > tolerance)
    return beyond != 0


@step
def _split_edge(shape: Polyhedron, lost: int, edge: int, plane: int) -> int:
    """Put a new vertex where the plane crosses an edge from a lost vertex to a kept one."""
    counts, kept = shape.counts, shape.across[lost, edge]
    if counts[_SPARE_COUNT]:
        counts[_SPARE_COUNT] -= 1
        new = shape.spare[counts[_SPARE_COUNT]]
    else:
        new = counts[VERTEX_COUNT]
        counts[VERTEX_COUNT] += 1
    share = max(0.0, shape.depth[kept] / (shape.depth[kept] - shape.depth[lost]))
    for axis in range(3):
        start = shape.position[axis, kept]
        shape.position[axis, new] = start + share * (shape.position[axis, lost] - start)
        if shape.across[kept, axis] == lost:
            shape.across[kept, axis] = new
    shape.planes[new, 0] = shape.planes[lost, edge]
    shape.planes[new, 1] = shape.planes[lost, 0 if edge == 2 else edge + 1]
    shape.planes[new, 2] = plane
    shape.across[new, 0] = kept
    shape.depth[new], shape.is_checked[new] = 0.0, False
    return new


@step
def cut(shape: Polyhedron, x: float, y: float, z: float, neighbour: int, margin: float) -> int:
    """Cut with the bisector of a bond, unless it goes less than `margin` deep."""
    tolerance = margin * math.sqrt(x * x + y * y + z * z)
    if not _measure_depths(shape, x, y, z, tolerance):
        return MISSED
    vertices, plane = shape.counts[VERTEX_COUNT], shape.counts[PLANE_COUNT]
    if vertices + plane >= len(shape.depth):
        return FULL
    shape.counts[PLANE_COUNT] += 1
    shape.bond[plane, 0], shape.bond[plane, 1], shape.bond[plane, 2] = x, y, z
    shape.neighbour[plane], shape.rim_vertex[plane] = neighbour, 0

    rim, new = 0, 0
    for lost in range(vertices):
        if shape.depth[lost] > tolerance:
            for edge in range(3):
                if shape.depth[shape.across[lost, edge]] <= tolerance:
                    face = shape.planes[lost, edge]
                    other = shape.rim_vertex[face]
                    if shape.planes[other, 0] == face and shape.planes[other, 2] == plane:
                        return TANGLED
                    new = _split_edge(shape, lost, edge, plane)
                    shape.rim_vertex[face] = new
                    rim += 1
    vertex = new
    for joined in range(1, rim + 1):
        following = shape.rim_vertex[shape.planes[vertex, 1]]
        if (following == new) != (joined == rim):
            return TANGLED
        shape.across[vertex, 1], shape.across[following, 2] = following, vertex
        vertex = following
    for lost in range(vertices):
        if shape.depth[lost] > tolerance:
            _park(shape, lost)
            shape.spare[shape.counts[_SPARE_COUNT]] = lost
            shape.counts[_SPARE_COUNT] += 1
    return CUT if rim >= 3 else TANGLED


@step
def vertex_at(shape: Polyhedron, vertex: int) -> tuple[float, float, float]:
    return shape.position[0, vertex], shape.position[1, vertex], shape.position[2, vertex]


@step
def farthest_vertex(shape: Polyhedron) -> float:
    """The distance of the farthest vertex from the origin."""
    square = 0.0
    for vertex in range(shape.counts[VERTEX_COUNT]):
        x, y, z = vertex_at(shape, vertex)
        square = max(square, x * x + y * y + z * z)
    return math.sqrt(square)


AREA, PERIMETER, CORNERS, _ANCHOR = range(4)


@step
def measure_faces(shape: Polyhedron, measures: NDArray) -> None:
    """Fill row p of `measures` with the AREA, PERIMETER and CORNERS of the face on plane p."""
    for plane in range(shape.counts[PLANE_COUNT]):
        measures[plane, AREA] = measures[plane, PERIMETER] = measures[plane, CORNERS] = 0.0
    for vertex in range(shape.counts[VERTEX_COUNT]):
        if shape.planes[vertex, 0] == UNUSED:
            continue
        x, y, z = vertex_at(shape, vertex)
        for edge in range(3):
            face = measures[shape.planes[vertex, edge]]
            if face[CORNERS] == 0:
                face[_ANCHOR] = vertex
            # A fan of triangles from one corner stays exact for faces that are tiny and far away.
            anchor_x, anchor_y, anchor_z = vertex_at(shape, int(face[_ANCHOR]))
            next_x, next_y, next_z = vertex_at(shape, shape.across[vertex, edge])
            ux, uy, uz = anchor_x - x, anchor_y - y, anchor_z - z
            vx, vy, vz = next_x - x, next_y - y, next_z - z
            nx, ny, nz = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
            face[AREA] += math.sqrt(nx * nx + ny * ny + nz * nz) / 2
            face[PERIMETER] += math.sqrt(vx * vx + vy * vy + vz * vz)
            face[CORNERS] += 1
