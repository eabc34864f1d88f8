"""`Interface`: one analysis for a live run and for a file."""

import os
import warnings
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field, PositiveInt
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

from insitu.compute.ranks import ALONE, Ranks
from insitu.errors import FrameError, InputError, listing
from insitu.frame import Frame
from insitu.monitor import Reading
from insitu.potentials.committee import Committee
from insitu.potentials.elements import TypeMap, whole_frame
from insitu.potentials.files import require_unused
from insitu.potentials.interface.geometry import SlabGeometry, TubeGeometry
from insitu.potentials.interface.mobility import Mobility
from insitu.potentials.interface.sums import Sums
from insitu.potentials.interface.water import find_water
from insitu.potentials.monitor import estimates
from insitu.potentials.scores import curve_score
from insitu.settings import Settings
from insitu.storage import writing

MAP_SHAPE = (40, 40)
COSINE_BINS = 20
FEWEST_SAMPLES = 20  # in a bin, for its means to count
_WATER_DENSITY = 18.01528 / 0.602214076  # g/cm³ for one molecule per Å³
_FRAMES_BETWEEN_SAVES = 20
_SMOOTHING = 0.15  # Å, before the contact layer's edge is sought
_PROMINENCE = 0.1  # of the highest density


class InterfaceSettings(Settings):
    """Lengths are in Å and times in fs."""

    geometry: Literal["slab", "tube"] = "slab"
    axis: Literal["x", "y", "z", "-x", "-y", "-z"] = "z"  # a cell vector: the normal, or the tube's
    surface: str | None = None  # an element; by default the commonest besides O and H
    bin_width: float = Field(0.1, ge=0.02, le=5)
    timestep: float | None = Field(None, gt=0)  # without it, no diffusion
    lag: float = Field(2000.0, gt=0)
    repeats: tuple[PositiveInt, PositiveInt] = (1, 1)  # surface cells that the map is folded over


class InterfaceProfiles(NamedTuple):
    """Densities are in g/cm³, free energies in kT, errors in eV/Å and diffusion in m²/s.

    Attributes:
        orientation: (bins, cosines), the distribution of the cosine of dipole and normal.
        contact_layer: the heights or radii between which the first layer lies.
        contact_map: its free energy, over the parallelogram of the two `map_vectors`.
    """

    frames: int
    profile: pd.DataFrame
    diffusion: pd.DataFrame
    orientation: NDArray[np.float64]
    contact_layer: tuple[float, float]
    contact_map: NDArray[np.float64]
    map_vectors: NDArray[np.float64]

    def sampled(self) -> pd.DataFrame:
        """The profile, with NaN for the means in bins that hardly any molecule visited."""
        rare = self.profile["samples"] < FEWEST_SAMPLES
        return self.profile.assign(
            **{n: self.profile[n].mask(rare) for n in self.profile.columns[1:]}
        )

    def scores(self, reference: "InterfaceProfiles") -> dict[str, float]:
        """The curve score of each profile against a reference's, from 0 to 100.

        Means per molecule are weighted by the density, so a bin counts as much as it is visited.
        """
        tables = []
        for own in (reference.profile, self.profile):
            table = own.set_index(own.iloc[:, 0].round(6))
            means = table[["hydrogen_bonds", "dipole_cosine"]].mul(table["density"], axis=0)
            tables.append(table[["density", "hydrogen_density"]].join(means))
        theirs, ours = (table.fillna(0) for table in tables[0].align(tables[1]))
        return {name: curve_score(theirs[name].to_numpy(), ours[name].to_numpy()) for name in ours}

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the tables as CSV files."""
        cosines = np.linspace(-1, 1, 2 * COSINE_BINS + 1)[1::2].round(3)
        cells = (np.indices(MAP_SHAPE).reshape(2, -1).T + 0.5) / MAP_SHAPE @ self.map_vectors
        tables = {
            "profile": self.profile,
            "diffusion": self.diffusion,
            "orientation": self.profile.iloc[:, :1].join(
                pd.DataFrame(self.orientation, None, cosines)
            ),
            "contact-map": pd.DataFrame(
                {"u": cells[:, 0], "v": cells[:, 1], "free_energy": self.contact_map.ravel()}
            ),
        }
        for name, table in tables.items():
            with writing(Path(folder, f"{name}.csv").expanduser()) as temporary:
                table.to_csv(temporary, index=False, float_format="%.6g")


class Interface:
    """A monitor for `attach`, or feed it frames with `measure`. Then ask for `profiles`.

    Args:
        committee: gives the force error by height.
        types: the element of each particle type, unless the types are named as elements.
        out: a new folder in which the tables are kept up to date, so that a kill loses little.
        settings: those of `InterfaceSettings`.
    """

    columns = ("water_molecules", "hydrogen_bonds")

    def __init__(
        self,
        committee: Committee | None = None,
        *,
        types: TypeMap = None,
        out: str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        self.settings = InterfaceSettings.checked(settings, "interface")
        self._committee, self._types, self._out = committee, types, out
        if out is not None:
            require_unused(Path(out).expanduser())
        self._frames, self._measure, self._last_step = 0, 0.0, -1

    def _begin(self, frame: Frame) -> None:
        given = self.settings
        symbols, counts = np.unique(frame.types, return_counts=True)
        others = [str(s) for s in symbols[np.argsort(-counts)] if s not in ("O", "H")]
        surface = given.surface.capitalize() if given.surface else next(iter(others), None)
        if surface not in others or not {"O", "H"} <= set(symbols):
            raise InputError(
                f"an interface needs O, H and {surface or 'the element of a surface'} besides; "
                f"the frame has {listing(symbols)}"
            )
        solid, oxygens = np.flatnonzero(frame.types == surface), np.flatnonzero(frame.types == "O")
        shape = SlabGeometry if given.geometry == "slab" else TubeGeometry
        sign = -1 if given.axis.startswith("-") else 1
        self._geometry = shape(frame, solid, "xyz".index(given.axis[-1]), sign)
        self._sums = Sums(self._geometry.start, given.bin_width)
        self._mobility = Mobility(self._geometry, solid, oxygens, given.lag)
        self._symbols = frame.types

    def measure(self, frame: Frame, ranks: Ranks = ALONE) -> Reading:
        """Add one frame. Its columns are the molecules, and their mean count of hydrogen bonds."""
        frame = whole_frame(frame, self._types, ranks)
        if not self._frames:
            self._begin(frame)
        if not np.array_equal(frame.types, self._symbols):
            raise FrameError(f"at step {frame.step}, the atoms are not those of the first frame")
        water, sums = find_water(frame), self._sums
        errors = estimates(self._committee, frame, ranks)[0] if self._committee else None
        depth, normal, lateral = self._geometry.place(frame, frame.positions)
        own = water.oxygens
        cosines = (water.dipoles * normal[own]).sum(axis=1)
        bonds = {
            "donated": water.donated,
            "accepted": water.accepted,
            "surface": water.with_surface,
        }
        sums.add(depth[own], molecules=1.0, cosine=cosines, **bonds)
        sums.add(depth[water.hydrogens.ravel()], hydrogens=1.0)
        sums.count("orientation", depth[own], (cosines[:, None] + 1) / 2, (COSINE_BINS,))
        sums.count("map", depth[own], lateral[own] * self.settings.repeats % 1, MAP_SHAPE)
        if errors is not None:
            sums.add(depth, atoms=1.0, error_squared=errors**2)
        # Steps repeat after a restart from a checkpoint.
        if self.settings.timestep and frame.step > self._last_step:
            self._mobility.add(frame.step * self.settings.timestep, frame, own)
            self._last_step = frame.step
        self._frames += 1
        self._measure += self._geometry.measure(frame)
        if self._out and ranks.is_root and len(own) and self._frames % _FRAMES_BETWEEN_SAVES == 0:
            try:
                self.profiles().save(self._out)
            except InputError as error:  # a full disk must not end the run
                warnings.warn(f"the interface tables could not be saved: {error}", stacklevel=2)
        per_molecule = (water.donated + water.accepted).mean() if len(own) else np.nan
        return Reading(dict(zip(self.columns, (len(own), float(per_molecule)), strict=True)))

    def profiles(self) -> InterfaceProfiles:
        """The averages over the frames so far."""
        if not self._frames or not self._sums["molecules"].any():
            raise InputError("no frame with water molecules has been measured")
        sums, geometry = self._sums, self._geometry
        volumes = geometry.volumes(sums.edges) * self._measure
        density = sums["molecules"] / volumes * _WATER_DENSITY
        donated, accepted = (sums.mean(kind, "molecules") for kind in ("donated", "accepted"))
        profile = {
            geometry.coordinate: sums.centres,
            "density": density,
            "hydrogen_density": sums["hydrogens"] / 2 / volumes * _WATER_DENSITY,
            "free_energy": _free_energy(density),
            "hydrogen_bonds": donated + accepted,
            "donated": donated,
            "accepted": accepted,
            "with_surface": sums.mean("surface", "molecules"),
            "dipole_cosine": sums.mean("cosine", "molecules"),
            "samples": sums["molecules"],
        }
        if self._committee:
            name = "force_error" if self._committee.calibration else "force_disagreement"
            profile[name] = np.sqrt(sums.mean("error_squared", "atoms"))
        layer = self._contact_layer(density)
        per_bin = np.where(sums["molecules"] > 0, sums["molecules"], np.nan)[:, None]
        return InterfaceProfiles(
            self._frames,
            pd.DataFrame(profile),
            pd.DataFrame(self._mobility.table()),
            sums["orientation"] / per_bin * (COSINE_BINS / 2),
            (float(sums.edges[layer.min()]), float(sums.edges[layer.max() + 1])),
            _free_energy(sums["map"][layer].sum(axis=0)),
            geometry.map_vectors / np.array(self.settings.repeats)[:, None],
        )

    def _contact_layer(self, density: NDArray) -> NDArray[np.intp]:
        """The bins from the solid to the first clear minimum of the density."""
        bins, geometry = np.arange(len(density)), self._geometry
        if isinstance(geometry, TubeGeometry):
            is_inside = self._sums.centres < geometry.radius
            bins = bins[is_inside][::-1] if density[is_inside].any() else bins[~is_inside]
        smooth = gaussian_filter1d(density[bins], _SMOOTHING / self.settings.bin_width)
        minima = find_peaks(-smooth, prominence=_PROMINENCE * smooth.max())[0]
        layer = bins[: minima[0] + 1] if len(minima) else bins
        return layer[np.argmax(density[layer] > 0) :]


def _free_energy(density: NDArray) -> NDArray[np.float64]:
    """In kT above the lowest point. NaN where nothing was seen."""
    return np.log(density.max() / np.where(density > 0, density, np.nan))
