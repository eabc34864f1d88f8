"""The CSW models written out plainly, as a reference for both engines."""

import numpy as np

from insitu.systems import System, starting_configuration

SYSTEMS = {
    "pure": System(molecules=300),
    "methanol": System(alcohol="methanol", fraction=0.1, molecules=300),
    "ethanol": System(alcohol="ethanol", fraction=0.05, molecules=300),
    "propanol": System(alcohol="propanol", fraction=0.1, molecules=300),
    "no water": System(alcohol="ethanol", fraction=1, molecules=300),
    "overridden": System(
        alcohol="ethanol",
        fraction=0.2,
        molecules=300,
        site={"cutoff": 3.2, "hydroxyl_mass": 1.5},
        tail={
            "mass": 0.7,
            "bond_length": 0.8,
            "sigma": 1.1,
            "epsilon": 0.2,
            "site_sigma": 1.05,
            "site_epsilon": 0.4,
            "repulsion": 12,
            "attraction": 5,
            "cutoff": 2.8,
            "shifted": True,
        },
    ),
}


def melt(system, seed=1):
    return starting_configuration(system, "melt", seed)


def separations(configuration):
    """Vectors between all beads, and which pairs belong to different molecules."""
    beads, box = configuration.frame().positions, configuration.box
    vectors = beads[:, None] - beads
    molecules = configuration.bead_layout()[0]
    return vectors - box * np.round(vectors / box), molecules[:, None] != molecules


def _pair_energies(system, r, tails):
    tail = system.tail
    n, m = tail.repulsion, tail.attraction
    sigma = np.where(tails == 2, tail.sigma, tail.site_sigma)
    epsilon = np.where(tails == 2, tail.epsilon, tail.site_epsilon)

    def mie(r):
        depth = n / (n - m) * (n / m) ** (m / (n - m))
        return depth * epsilon * ((sigma / r) ** n - (sigma / r) ** m)

    csw = 2 / (1 + np.exp(15 * (r - 1.6))) - np.exp(-((r - 2) ** 2) / 0.2) + r**-24
    return np.where(tails == 0, csw, mie(r) - tail.shifted * mie(tail.cutoff))


def energy_and_forces(configuration):
    """The potential energy, and the force on each bead from a numerical derivative."""
    system = configuration.system
    vectors, apart = separations(configuration)
    r = np.linalg.norm(vectors, axis=2)
    is_tail = (np.arange(len(r)) >= len(configuration)).astype(int)
    tails = is_tail[:, None] + is_tail
    i, j = np.nonzero(apart & (r < np.where(tails, system.tail.cutoff, system.site.cutoff)))
    below, at, above = (_pair_energies(system, r[i, j] + h, tails[i, j]) for h in (-1e-6, 0, 1e-6))
    forces = np.zeros((len(r), 3))
    np.add.at(forces, i, ((below - above) / 2e-6 / r[i, j])[:, None] * vectors[i, j])
    return at.sum() / 2, forces
