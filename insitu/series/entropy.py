"""The pair entropy of a mixture."""

from collections.abc import Mapping
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from insitu.errors import InputError, listing
from insitu.series.checks import finite_array, finite_number


def pair_entropy(
    r: ArrayLike, g_by_pair: Mapping[tuple[str, str], ArrayLike], densities: Mapping[str, float]
) -> float:
    r"""Return the pair entropy per particle, in units of k.

    .. math:: s_2 = -\frac{1}{2\rho} \sum_{a,b} \rho_a \rho_b
        \int_0^\infty (g_{ab} \ln g_{ab} - g_{ab} + 1) \, 4\pi r^2 \, dr

    It is the two-body term of the excess entropy: Baranyai and Evans, Phys. Rev. A 40, 3817 (1989).

    Args:
        r: the centres of the bins. Below the first bin g is taken as 0, and beyond the last as 1.
        g_by_pair: the partial g(r) of each pair of species, such as ("W", "A"), in either order.
        densities: the number density of each species. One at zero density needs no g(r).

    Example:
        Dilute hard spheres of unit diameter have :math:`s_2 = -2\pi\rho/3`.

        >>> from insitu.series import pair_entropy
        >>> r = np.arange(0.05, 3, 0.1)
        >>> round(pair_entropy(r, {("A", "A"): r > 1}, {"A": 0.01}), 4)
        -0.0209
    """
    centres = finite_array("r", r)
    if centres.ndim != 1 or len(centres) < 2 or centres[0] < 0 or (np.diff(centres) <= 0).any():
        raise InputError("r must be at least two bin centres, not negative and increasing")
    present = {a: rho for a, rho in densities.items() if finite_number(f"the density of {a}", rho)}
    if not present or min(present.values()) < 0:
        raise InputError(f"densities must not be negative or all zero, but are {dict(densities)}")

    padded = np.pad(centres, 1, mode="reflect", reflect_type="odd")
    edges = np.maximum((padded[1:] + padded[:-1]) / 2, 0)
    spheres = 4 / 3 * np.pi * edges**3
    total = 0.0
    for a, b in product(present, repeat=2):
        values = g_by_pair.get((a, b), g_by_pair.get((b, a)))
        if values is None:
            raise InputError(f"there is no g(r) for {(a, b)}, only for {listing(g_by_pair)}")
        g = finite_array(f"g(r) of {(a, b)}", values)
        if g.shape != centres.shape or (g < 0).any():
            raise InputError(f"g(r) of {(a, b)} must be {len(centres)} values, none negative")
        integrand = g * np.log(np.where(g > 0, g, 1)) - g + 1
        total += present[a] * present[b] * (spheres[0] + integrand @ np.diff(spheres))
    return float(-total / (2 * sum(present.values())))
