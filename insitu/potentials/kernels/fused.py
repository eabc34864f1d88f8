"""The one kernel: bonds in; each atom's energies, and their gradient by each of its bonds, out."""

import numpy as np
from numpy.typing import NDArray

from insitu.compute.jit import kernel, step
from insitu.compute.simd import LANES, Pointer, keep_alive, load, pointer, splat, store
from insitu.potentials.kernels.angular import (
    FAMILY_SIZE,
    PARTIAL_STEP,
    TAPE_STEP,
    add_angular_gradient,
    angular_values,
    collect_partial,
    family_at,
    is_weighed,
    tape_length,
    tape_triangles,
)
from insitu.potentials.kernels.functions import add_lane_sums
from insitu.potentials.kernels.network import Networks, run_networks
from insitu.potentials.kernels.shell import (
    SHELL_ROWS,
    Basis,
    Shell,
    add_radial_gradient,
    fill_envelope,
    finish_shell,
    radial_value,
    sort_shell,
)

# What is differentiated: the mean energy, each member's, or (for training) each channel.
MEAN, MEMBERS, CHANNELS = 0, 1, 2


@step
def _describe(
    basis: Basis, shell: Shell, element: int, slopes: Pointer, tape: Pointer, values: Pointer
) -> None:
    channel = 0
    for row in range(basis.radial_start[element], basis.radial_start[element + 1]):
        neighbour, envelope = basis.radial[row, 0], basis.radial[row, 1]
        gaussian = pointer(basis.gaussians[row])
        values[channel] = radial_value(shell, neighbour, envelope, gaussian, slopes, channel)
        channel += 1
    first = taped = 0
    for row in range(basis.family_start[element], basis.family_start[element + 1]):
        family = family_at(pointer(basis.families), row)
        if family.siblings:
            table = pointer(basis.envelopes[family.envelope])
            first, taped = taped, tape_triangles(shell, family, table, tape, taped)
        angular_values(family.zeta, tape, first, taped, values, channel)
        channel += FAMILY_SIZE


@step
def _differentiate(
    basis: Basis,
    shell: Shell,
    size: int,
    element: int,
    weights: Pointer,
    slopes: Pointer,
    tape: Pointer,
    weighed: Pointer,
    partial: Pointer,
) -> None:
    """Fill the shell's gradient with that of a weighted sum of the channels."""
    for at in range(0, size, LANES):
        for sums in (shell.along, shell.across_x, shell.across_y, shell.across_z):
            store(sums, at, splat(np.float32(0)))
    channel = 0
    for row in range(basis.radial_start[element], basis.radial_start[element + 1]):
        if weights[channel] != 0:
            add_radial_gradient(shell, basis.radial[row, 0], weights[channel], slopes, channel)
        channel += 1
    rows, taped, any_angular = pointer(basis.families), 0, False
    for row in range(basis.family_start[element], basis.family_start[element + 1]):
        family = family_at(rows, row)
        if is_weighed(weights, channel, family.siblings):
            add_angular_gradient(shell, rows, row, weights, channel, tape, taped, weighed, partial)
            any_angular = True
        taped += tape_length(shell, family)
        channel += FAMILY_SIZE
    if any_angular:
        collect_partial(shell, size, partial)


@step
def _write_gradient(shell: Shell, size: int, elements: int, gradient: Pointer) -> None:
    for at in range(0, size, LANES):
        along, per_length = load(shell.along, at), load(shell.per_length, at)
        for unit, sums in (
            (shell.x, shell.across_x),
            (shell.y, shell.across_y),
            (shell.z, shell.across_z),
        ):
            store(sums, at, along * load(unit, at) + load(sums, at) * per_length)
    for element in range(elements):
        for at in range(shell.start[element], shell.stop[element]):
            row = 3 * shell.bond[at]
            gradient[row], gradient[row + 1] = shell.across_x[at], shell.across_y[at]
            gradient[row + 2] = shell.across_z[at]


@step
def _choose_weights(
    mode: int, which: int, members: int, by_member: NDArray, channels: int, weights: Pointer
) -> None:
    for channel in range(channels):
        weights[channel] = mode == CHANNELS and channel == which
    if mode == MEMBERS:
        for channel in range(channels):
            weights[channel] = by_member[which // LANES, channel * LANES + which % LANES]
    if mode == MEAN:
        for group in range(len(by_member)):
            for channel in range(0, channels, LANES):
                add_lane_sums(pointer(by_member[group]), channel * LANES, LANES, weights, channel)
        for channel in range(channels):
            weights[channel] *= np.float32(1 / members)


@kernel
def evaluate_bonds(
    basis: Basis,
    networks: Networks,
    mode: int,
    centres: NDArray[np.int32],
    bond_start: NDArray[np.int64],
    kinds: NDArray[np.int32],
    vectors: NDArray[np.float64],
    results: NDArray[np.float32],
    gradients: NDArray[np.float64],
) -> None:
    """Evaluate some atoms.

    Args:
        centres: the element of each atom.
        bond_start: where each atom's bonds begin, and where the last one's end.
        kinds, vectors: per bond, the neighbour's element and the vector to it.
        results: gets a row per atom: the members' energies, or the channels in mode CHANNELS.
        gradients: (1, members or channels; bonds; 3). With no rows, none are computed.
    """
    elements, groups = networks.start.shape
    channels, envelopes = networks.centre.shape[1], len(basis.envelopes)
    most = 0
    for atom in range(len(centres)):
        most = max(most, bond_start[atom + 1] - bond_start[atom])
    room = (most // LANES + elements + 1) * LANES
    neurons = networks.widths.sum()

    integers = np.empty((4, max(room, (len(basis.zones) + 1) * elements)), np.int64)
    rows = np.empty((SHELL_ROWS + 2 * envelopes, room), np.float32)
    slopes = np.empty(channels * room, np.float32)
    weighed = np.empty(room * TAPE_STEP, np.float32)
    partial = np.zeros(room * PARTIAL_STEP, np.float32)
    by_member = np.zeros((groups, (neurons + channels) * LANES), np.float32)
    values, weights = np.zeros(channels, np.float32), np.empty(channels, np.float32)
    tape = np.empty(0, np.float32)

    for atom in range(len(centres)):
        shell = _shell_in(integers, rows, envelopes)
        element, first, stop = centres[atom], bond_start[atom], bond_start[atom + 1]
        size = sort_shell(
            shell, elements, basis.zones, pointer(kinds), pointer(vectors), first, stop
        )
        finish_shell(shell, size)
        for row in range(envelopes):
            fill_envelope(shell, size, pointer(basis.envelopes[row]), row)
        needed = 0
        for row in range(basis.family_start[element], basis.family_start[element + 1]):
            needed += tape_length(shell, family_at(pointer(basis.families), row))
        if needed > len(tape):
            tape = np.empty(needed + needed // 2, np.float32)
        for channel in range(channels):
            values[channel] = 0
        _describe(basis, shell, element, pointer(slopes), pointer(tape), pointer(values))

        if mode == CHANNELS:
            for channel in range(channels):
                results[atom, channel] = values[channel]
        else:
            for group in range(groups):
                derivatives = pointer(by_member[group])
                energies = run_networks(networks, element, group, pointer(values), derivatives)
                store(pointer(results[atom]), group * LANES, energies)

        for which in range(len(gradients)):
            _choose_weights(mode, which, networks.members, by_member, channels, pointer(weights))
            _differentiate(
                basis,
                shell,
                size,
                element,
                pointer(weights),
                pointer(slopes),
                pointer(tape),
                pointer(weighed),
                pointer(partial),
            )
            _write_gradient(shell, size, elements, pointer(gradients[which]))
    keep_alive((integers, rows, slopes, weighed, partial, by_member, values, weights, tape))


@step
def _shell_in(integers: NDArray, rows: NDArray, envelopes: int) -> Shell:
    return Shell(
        pointer(integers[0]),
        pointer(integers[1]),
        pointer(integers[2]),
        pointer(integers[3]),
        pointer(rows[0]),
        pointer(rows[1]),
        pointer(rows[2]),
        pointer(rows[3]),
        pointer(rows[4]),
        pointer(rows[5]),
        pointer(rows[6]),
        pointer(rows[7]),
        pointer(rows[8]),
        rows.shape[1],
        pointer(rows[SHELL_ROWS]),
        pointer(rows[SHELL_ROWS + envelopes]),
    )
