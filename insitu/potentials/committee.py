"""`Committee`: neural network potentials that share their descriptors."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.compute.ranks import Ranks
from insitu.compute.threads import thread_count
from insitu.errors import InputError, listing, require
from insitu.frame import Frame
from insitu.potentials import export, n2p2
from insitu.potentials.elements import TypeMap, element_indices, frame_of, symbols_of
from insitu.potentials.evaluation import ElementNetwork, Evaluator
from insitu.potentials.kernels.fused import MEAN, MEMBERS
from insitu.potentials.symmetry import CUTOFF_SHAPES, Function
from insitu.storage import read_arrays, writing

FORMAT_VERSION = 2
FILE_NAME = "committee.npz"
_MOST_BYTES = 1 << 30

PressureBasis = Literal["stresses", "volumes", "nothing", "contradiction", "unknown", "trusted"]
"""What in the training data determined the pressure. "trusted" is the user's word for it."""


class Prediction(NamedTuple):
    """The members' mean, in eV and Å. The last three are None unless `disagreement` was asked for.

    Attributes:
        energies, forces, virials: per atom. The stress is minus the summed virial over the volume.
        member_energies: (members,).
        member_forces: (members, atoms, 3).
        disagreement: per atom, the members' standard deviation of a force component.
        member_virials: (members, 3, 3), summed over the atoms.
    """

    energy: float
    energies: NDArray[np.float64]
    forces: NDArray[np.float64]
    virials: NDArray[np.float64]
    member_energies: NDArray[np.float64]
    member_forces: NDArray[np.float64] | None = None
    disagreement: NDArray[np.float64] | None = None
    member_virials: NDArray[np.float64] | None = None


class Calibration(NamedTuple):
    """What held-out frames showed. Errors are root mean squares of a force component, in eV/Å."""

    factor: float  # true error over disagreement
    force_error: float
    largest_estimate: float  # of any one atom
    frames: int
    pressure_factor: float | None = None  # the same for the pressure, if they had stresses
    pressure_error: float | None = None  # in bar


def spread(member_forces: NDArray[np.float64]) -> NDArray[np.float64]:
    """Per atom, the members' standard deviation of a force component."""
    return np.sqrt(member_forces.var(axis=0).mean(axis=1))


class Committee:
    r"""A committee potential. Get one from `Committee.load` or from `train`.

    Its energy is the mean over :math:`M` members, each a sum over the atoms of a network of their
    symmetry functions :math:`G_i`, plus the repulsive core if it has one:

    .. math:: E = \frac{1}{M} \sum_{m=1}^M \Big( \sum_i E_m(G_i) + E_m^\mathrm{core} \Big)

    It follows Schran, Thiemann, Rowe, Müller, Marsalek and Michaelides, PNAS 118, e2110077118
    (2021).

    Attributes:
        core_radii: per pair of elements, the distance in Å below which the repulsive core acts.
        pressure_basis: what in the training data determined the pressure.
    """

    def __init__(
        self,
        networks: Mapping[str, ElementNetwork],
        cutoff_shape: str = "tanh",
        calibration: Calibration | None = None,
        core_radii: NDArray[np.float64] | None = None,
        pressure_basis: PressureBasis = "unknown",
    ) -> None:
        self.core_radii, self.pressure_basis = core_radii, pressure_basis
        self.networks = dict(networks)
        self.elements = tuple(networks)
        self.cutoff_shape = cutoff_shape
        self.calibration = calibration
        self.members = len(self.networks[self.elements[0]].weights[0])
        _check(self)
        self.evaluator = Evaluator(self.elements, list(networks.values()), cutoff_shape, core_radii)
        self.cutoff = self.evaluator.cutoff

    def __repr__(self) -> str:
        return f"<Committee of {self.members} members for {listing(self.elements)}>"

    @classmethod
    def load(cls, path: str | os.PathLike[str], units: str | None = None) -> "Committee":
        """Read our file, a training folder, or a folder of n2p2 members.

        Args:
            units: of n2p2 members, which record none. By default "bohr,hartree", with a warning.

        Example:
            >>> insitu.potentials.Committee.load("committee.npz").elements
            ('H', 'O')
        """
        path = Path(path).expanduser()
        if not path.exists():
            raise InputError(f"{path} does not exist")
        if path.is_dir() and not (path / FILE_NAME).exists():
            return cls(*n2p2.read_members(path, units))
        if units is not None:
            raise InputError(f"{path} is in Å and eV; units are only for n2p2 members")
        return _read(path / FILE_NAME if path.is_dir() else path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one .npz file of arrays and a JSON description."""
        description = {
            "format": FORMAT_VERSION,
            "cutoff_shape": self.cutoff_shape,
            "calibration": self.calibration and self.calibration._asdict(),
            "core_radii": None if self.core_radii is None else self.core_radii.tolist(),
            "pressure_basis": self.pressure_basis,
            "functions": {
                element: [function._asdict() for function in network.functions]
                for element, network in self.networks.items()
            },
        }
        arrays: dict[str, Any] = {
            "description": np.frombuffer(json.dumps(description).encode(), np.uint8)
        }
        for element, network in self.networks.items():
            arrays |= {f"{element}.mean": network.mean, f"{element}.scale": network.scale}
            arrays |= {f"{element}.weights.{i}": w for i, w in enumerate(network.weights)}
            arrays |= {f"{element}.biases.{i}": b for i, b in enumerate(network.biases)}
            arrays |= {} if network.limits is None else {f"{element}.limits": network.limits}
        with writing(Path(path).expanduser()) as temporary, temporary.open("wb") as file:
            np.savez(file, **arrays)

    def export_n2p2(self, folder: str | os.PathLike[str], units: str = "bohr,hartree") -> str:
        """Write a folder for each member, as n2p2 and LAMMPS's `pair hdnnp` read them.

        Returns the `pair_style` and `pair_coeff` lines that run the first member.
        """
        return export.write_members(Path(folder).expanduser(), self, units)

    def element_indices(self, frame: Frame, types: TypeMap = None) -> NDArray[np.int32]:
        """Each particle's place in `elements`. An element that the model lacks is refused."""
        return element_indices(symbols_of(frame, types), self.elements)

    def evaluate(
        self,
        frame: Any,
        *,
        types: TypeMap = None,
        disagreement: bool = False,
        threads: int | None = None,
    ) -> Prediction:
        r"""Evaluate a `Frame` or ASE atoms. The disagreement takes about four times as long.

        The result has the members' mean `energy` in eV, and each atom's `energies`, `forces` in
        eV/Å and `virials`. An atom's `disagreement` is the spread of the :math:`M` members' forces,

        .. math:: \sigma_i^2 = \frac{1}{3 M} \sum_m |\mathbf F_{im} - \bar{\mathbf F}_i|^2

        Example:
            >>> committee = insitu.potentials.Committee.load("committee.npz")
            >>> prediction = committee.evaluate(ase.build.molecule("H2O"), disagreement=True)
            >>> prediction.forces.shape, prediction.disagreement.shape
            ((3, 3), (3,))
        """
        frame = frame if isinstance(frame, Frame) else frame_of(frame)
        elements = self.element_indices(frame, types)
        mode, sets = (MEMBERS, self.members) if disagreement else (MEAN, 1)
        by_member, forces, virials = self.evaluator.forces(
            frame, elements, mode, sets, thread_count(threads), len(frame)
        )
        energies = by_member.mean(axis=1)
        mean = float(energies.sum()), energies, forces.mean(axis=0), virials.mean(axis=0)
        extras = (forces, spread(forces), virials.sum(axis=1)) if disagreement else ()
        return Prediction(*mean, by_member.sum(axis=0), *extras)

    def share_of_members(self, whole: Frame, ranks: Ranks) -> tuple[NDArray, NDArray]:
        """This rank's part of the sums that are `member_forces` and `member_virials`."""
        # The evaluator takes the first atoms as its own.
        edges = np.arange(ranks.size + 1) * len(whole) // ranks.size
        first, stop = edges[ranks.rank : ranks.rank + 2].tolist()
        turned = whole.select(np.roll(np.arange(len(whole)), -first))
        threads = thread_count(ranks.default_threads)
        _, forces, virials = self.evaluator.forces(
            turned, self.element_indices(turned), MEMBERS, self.members, threads, stop - first
        )
        return np.roll(forces, first, axis=1), virials.sum(axis=1)

    def calculator(self, threads: int | None = None) -> Any:
        """An ASE calculator of the members' mean.

        Example:
            >>> atoms = ase.build.molecule("H2O")
            >>> atoms.calc = insitu.potentials.Committee.load("committee.npz").calculator()
            >>> atoms.get_forces().shape
            (3, 3)
        """
        require("ase", extra="potentials")
        from insitu.potentials.calculator import CommitteeCalculator

        return CommitteeCalculator(self, threads)


def _check(committee: Committee) -> None:
    """The kernel checks no bounds, so every shape is checked here."""
    if committee.cutoff_shape not in CUTOFF_SHAPES:
        raise InputError(f"the cutoff shape must be one of {listing(CUTOFF_SHAPES)}")
    if len({len(network.weights) for network in committee.networks.values()}) > 1:
        raise InputError("the networks of all elements must have the same number of layers")
    radii, count = committee.core_radii, len(committee.elements)
    if radii is not None and not (radii.shape == (count, count) and np.isfinite(radii).all()):
        raise InputError("the core needs one radius for each pair of elements")
    for element, (functions, mean, scale, weights, biases, _) in committee.networks.items():
        sizes = [len(functions), *(np.shape(bias)[-1] for bias in biases[:-1]), 1]
        expected = [(sizes[0],)] * 2 + [(committee.members, size) for size in sizes[1:]]
        expected += [(committee.members, *sizes[i : i + 2]) for i in range(len(sizes) - 1)]
        arrays = [mean, scale, *biases, *weights]
        if (
            len(weights) < 2
            or [a.shape for a in arrays] != expected
            or 0 in expected[-1] + (*sizes,)
        ):
            raise InputError(f"the arrays of the network for {element} do not fit together")
        if not all(np.isfinite(array).all() for array in arrays):
            raise InputError(f"the network for {element} holds numbers that are not finite")


def _read(path: Path) -> Committee:
    arrays = read_arrays(path, _MOST_BYTES)
    try:
        description = json.loads(arrays["description"].tobytes())
        if description["format"] not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{path} has format version {description['format']}, and this insitu reads "
                f"up to version {FORMAT_VERSION}: upgrade insitu"
            )
        networks = {}
        for element, functions in description["functions"].items():
            layers = range(sum(name.startswith(f"{element}.weights.") for name in arrays))
            networks[element] = ElementNetwork(
                [Function(**f | {"neighbours": tuple(f["neighbours"])}) for f in functions],
                arrays[f"{element}.mean"],
                arrays[f"{element}.scale"],
                [arrays[f"{element}.weights.{layer}"] for layer in layers],
                [arrays[f"{element}.biases.{layer}"] for layer in layers],
                arrays.get(f"{element}.limits"),
            )
        calibration = description["calibration"] and Calibration(**description["calibration"])
        radii = description.get("core_radii")
        return Committee(
            networks,
            description["cutoff_shape"],
            calibration,
            radii and np.array(radii, np.float64),
            description.get("pressure_basis", "unknown"),
        )
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a committee saved by insitu, or it is damaged ({error!r})"
        ) from None
