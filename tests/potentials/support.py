"""Small systems, random committees, and the plain NumPy twin of the kernel."""

import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.neighborlist import neighbor_list

from insitu.potentials import Committee
from insitu.potentials.elements import frame_of
from insitu.potentials.evaluation import ElementNetwork
from insitu.potentials.labelling import label
from insitu.potentials.symmetry import Function, generic_functions

CUTOFFS = {
    "tanh": lambda u: np.tanh(1 - u) ** 3,
    "normalised tanh": lambda u: (np.tanh(1 - u) / np.tanh(1)) ** 3,
    "cosine": lambda u: (np.cos(np.pi * u) + 1) / 2,
}


def unusual_functions(elements):
    """Every kind of function that the generic set lacks."""
    a, b = elements[0], elements[-1]
    return [
        Function("radial", (a,), 4.0, 1.3, 1.1),
        Function("radial", (b,), 5.0, 0.0),
        Function("narrow", (a, b), 5.0, 0.3, zeta=2, sign=-1),
        Function("narrow", (a, b), 5.0, 0.3),
        Function("narrow", (b, b), 4.0, 0.01, zeta=7),
        Function("wide", (a, a), 4.5, 0.02, zeta=4, sign=-1),
        Function("wide", (a, b), 4.5, 0.2, sign=-1),
        Function("wide", (a, b), 3.5, 0.5, 2.2, zeta=3),
        Function("narrow", (a, b), 4.5, 0.1, 1.5, zeta=3),
        Function("wide", (a, b), 3.5, 0.5, 2.2, zeta=12, sign=-1),  # a sibling of that with ζ = 3
        Function("wide", (a, b), 3.5, 0.5, 1.6, zeta=6),
    ]


def random_committee(elements, members=3, hidden=(6, 5), functions=None, shape="tanh", seed=0):
    rng = np.random.default_rng(seed)
    functions = functions or generic_functions(elements)
    sizes = [len(functions), *hidden, 1]
    networks = {
        element: ElementNetwork(
            functions,
            rng.uniform(0, 0.1, sizes[0]),
            rng.uniform(1, 5, sizes[0]),
            [
                rng.normal(0, sizes[i] ** -0.5, (members, *sizes[i : i + 2]))
                for i in range(len(sizes) - 1)
            ],
            [rng.normal(0, 0.3, (members, size)) for size in sizes[1:]],
        )
        for element in elements
    }
    return Committee(networks, shape)


def random_atoms(elements, counts=(3, 3, 2), tilt=0.3, pbc=True, seed=0):
    """A jittered grid, with every element present if there is room."""
    rng = np.random.default_rng(seed)
    cell = (np.eye(3) + tilt * rng.uniform(-1, 1, (3, 3))) * 2.4 * np.array(counts)[:, None]
    grid = np.indices(counts).reshape(3, -1).T
    positions = (grid + rng.uniform(-0.2, 0.2, grid.shape)) / counts @ cell
    return Atoms(rng.permutation(np.resize(elements, len(grid))), positions, cell=cell, pbc=pbc)


def plain_energies(committee, atoms):
    """(atoms, members), straight from the definitions and in float64."""
    centres, others, vectors = neighbor_list("ijD", atoms, committee.cutoff)
    symbols, shape = np.array(atoms.get_chemical_symbols()), CUTOFFS[committee.cutoff_shape]
    energies = []
    for atom, symbol in enumerate(symbols):
        bonds, kinds = vectors[centres == atom], symbols[others[centres == atom]]
        r = np.linalg.norm(bonds, axis=1)
        j, k = np.triu_indices(len(r), 1)
        cosine = (bonds[j] * bonds[k]).sum(axis=1) / (r[j] * r[k])
        apart = np.linalg.norm(bonds[j] - bonds[k], axis=1)
        network, values = committee.networks[symbol], []
        for f in network.functions:

            def envelope(length, f=f):
                cut = shape(np.minimum(length / f.cutoff, 1))
                return cut * np.exp(-f.eta * (length - f.shift) ** 2)

            if f.kind == "radial":
                values.append(envelope(r[kinds == f.neighbours[0]]).sum())
                continue
            is_a, is_b = (kinds == name for name in f.neighbours)
            terms = 2.0 ** (1 - f.zeta) * (1 + f.sign * cosine) ** f.zeta
            terms *= (
                envelope(r)[j] * envelope(r)[k] * (envelope(apart) if f.kind == "narrow" else 1)
            )
            values.append(terms[is_a[j] & is_b[k] | is_b[j] & is_a[k]].sum())
        signal = np.tile((values - network.mean) * network.scale, (committee.members, 1))
        for weights, biases in zip(network.weights, network.biases, strict=True):
            sums = np.einsum("mi,mio->mo", signal, weights) + biases
            signal = np.tanh(sums)
        energies.append(sums[:, 0])
    return np.array(energies)


def alloy(rattle=0.0, seed=0):
    """32 atoms of Cu3Au, which ASE's EMT describes."""
    atoms = bulk("Cu", a=3.72, cubic=True)
    atoms.symbols[0] = "Au"
    atoms = atoms.repeat(2)
    atoms.rattle(rattle, seed=seed)
    return atoms


def alloy_examples(count, seed=0):
    frames = (frame_of(alloy(0.03 + 0.01 * (i % 7), 1000 * seed + i)) for i in range(count))
    return [label(frame, EMT()) for frame in frames]
