"""`Bench`: prepares the crystal, the melt and the two in contact, and says what they hold."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from insitu.compute.ranks import ALONE
from insitu.engines.driver import Driver, build
from insitu.engines.forces import AnySystem, force_field_of, molecules_of
from insitu.errors import FrameError, InputError
from insitu.frame import Frame
from insitu.monitors.profile import heights
from insitu.monitors.sample import Sample, Sampler
from insitu.phases.classifier import Classifier
from insitu.protocols.loop import run_until
from insitu.protocols.melting.cell import CrystalCell
from insitu.series.checks import Array
from insitu.structure.species import SiteSelector
from insitu.systems.forcefield import UNITS
from insitu.systems.lattices import repeated

WARMER, COOLER = 1.2, 0.85
"""The factors by which a setback moves the guess."""

_DRAWS = 4  # of the velocities, in one look: far quicker than a thermostat
_FIRST_HEATING, _HEATING, _HEATINGS = 1.6, 1.25, 16
_MOLTEN = 0.15  # what is left of a reflection, among molecules that have left their sites
_SURVIVING = 0.25  # of a reflection in the given cell
_LARGEST_DISTORTION = 0.15  # of the ratio of two lengths; from bcc to fcc it is 0.35
_BOILED = 2.5  # times the crystal's volume. The open melt of CSW has 1.8 times that of II
_HELD = 0.44  # of a slab stays crystal; the melt next to it soon joins it
_LAYER = 2.0  # in spacings


class SetbackError(Exception):
    """Why a slab gives no melting point, and the factor by which the guess should move."""

    def __init__(self, reason: str, factor: float = 1.0) -> None:
        super().__init__(reason)
        self.factor = factor


class Bench:
    """What all the runs for one melting point share.

    Attributes:
        look: the steps between looks, in which a molecule flies about one spacing.
        particle_steps: the work done so far.
        ranks: those of the latest driver.
    """

    def __init__(
        self, engine: str, system: AnySystem, cell: CrystalCell, pressure: float, molecules: int
    ) -> None:
        self.engine, self.system, self.cell, self.pressure = engine, system, cell, pressure
        self.block_counts, self.slab_counts = cell.counts(molecules)
        self.field = force_field_of(system)
        self.units = UNITS[self.field.units]
        self.look, self.particle_steps, self.ranks = 0, 0, ALONE
        self._block = repeated(cell.frame, self.block_counts.tolist())
        self._block_molecules = molecules_of(system, self._block)
        classifier = Classifier.load("order")
        selector = SiteSelector(None, classifier.species, Frame([[0, 0, 0]], [1, 1, 1]))
        self._sampler = Sampler(classifier, selector, threads=1)

    def look_at(self, temperature: float) -> int:
        """The steps between looks that suit a temperature, and the thermostat and barostat."""
        field, molecules, units = self.field, self._block_molecules, self.units
        mass = np.take(field.masses, molecules.types - 1).sum() / len(molecules)
        speed = math.sqrt(units.boltzmann * temperature / (mass * units.mass_speed_squared))
        bath, piston = field.relaxation_times
        time = max(self.cell.spacing / speed, bath, piston / 5)
        return 4 * _DRAWS * math.ceil(time / field.timestep / (4 * _DRAWS))

    @contextmanager
    def running(self, driver: Driver) -> Iterator[Driver]:
        """Count a driver's work and close it. A run that blows up was too hot."""
        first, self.ranks = driver.step, driver.ranks
        with driver:
            try:
                yield driver
            except FrameError as error:
                raise SetbackError(f"the run broke down ({error})", COOLER) from None
            finally:
                self.particle_steps += (driver.step - first) * len(driver.molecules.numbers)

    def sites(self, driver: Driver) -> Sample:
        """The molecules' centres, unwrapped, to be labelled solid or liquid."""
        frame = driver.frame()
        centres = Frame(driver.molecules.poses(frame)[0], frame.box, origin=frame.origin)
        return Sample(centres, self._sampler)

    @contextmanager
    def crystal(self, temperature: float, seed: int, box: Array | None = None) -> Iterator[Driver]:
        """A block of the crystal whose three lengths are free, begun with this cell."""
        block = self._resized(self._block, box)
        with self.running(self._built(block, temperature, seed)) as driver:
            self._bring_to(driver, temperature, seed)
            driver.hold(temperature, self.pressure, "per-axis")
            yield driver

    def require_crystal(self, sites: Sample) -> None:
        """Raise a setback unless a block is still the crystal that was given."""
        box = sites.box / self.block_counts[:, None]
        left = abs(np.exp(1j * sites.positions @ self.cell.waves(box)).mean(axis=0))
        strains = np.log(box.diagonal() / self.cell.frame.box.diagonal())
        if (left < _SURVIVING * self.cell.amplitudes).any() or (
            np.ptp(strains) > _LARGEST_DISTORTION
        ):
            if sites.populations["solid"] < 0.7:
                raise SetbackError("the crystal melted by itself", COOLER)
            raise SetbackError("the crystal turned into another by itself", WARMER)

    @contextmanager
    def melt(self, temperature: float, seed: int, box: Array) -> Iterator[Driver]:
        """A block of the melt under the pressure, made from a crystal with this cell."""
        with self.running(self._built(self._resized(self._block, box), temperature, seed)) as hot:
            self._heat(hot, np.ones(len(hot.molecules), bool), box, temperature, seed)
            self._bring_to(hot, temperature, seed, looks=2)
            hot.hold(temperature, self.pressure, "isotropic")
            yield hot

    def require_melt(self, sites: Sample, box: Array) -> None:
        """Raise a setback unless a block is still a liquid."""
        self.require_no_vapour(sites, box)
        if sites.populations["solid"] > 0.4:
            raise SetbackError("the melt froze by itself", WARMER)

    def require_no_vapour(self, sites: Frame, box: Array) -> None:
        if not sites.volume / len(sites) < _BOILED * np.linalg.det(box) / self.cell.molecules:
            raise SetbackError("the melt boiled, so the crystal may sublime instead", COOLER)

    @contextmanager
    def slab(self, temperature: float, seed: int, box: Array, expansion: float) -> Iterator[Driver]:
        """Crystal and melt in contact. Only the length across them is free.

        Args:
            box: the unstrained crystal's cell.
            expansion: the melt's volume over the crystal's.
        """
        whole = self._resized(repeated(self.cell.frame, self.slab_counts.tolist()), box)
        molecules = molecules_of(self.system, whole)
        centres, rotations = molecules.poses(whole)
        height = heights(Frame(centres, whole.box, origin=whole.origin), 2)
        along = (centres - whole.origin) @ np.linalg.inv(whole.box)
        along[:, 2] = height + (expansion - 1) * (height - _HELD).clip(0)
        positions = molecules.placed(along @ whole.box, rotations)
        longer = whole.box * [[1], [1], [_HELD + (1 - _HELD) * expansion]]
        start = Frame(positions, longer, whole.types, type_names=whole.type_names)
        with self.running(self._built(start, temperature, seed)) as driver:
            driver.hold_group((height < _HELD)[molecules.numbers])
            self._heat(driver, abs(height - (1 + _HELD) / 2) < _HELD / 2.5, box, temperature, seed)
            self._bring_to(driver, temperature, seed)
            driver.hold_group([])
            self._bring_to(driver, temperature, seed + 1)
            driver.hold(temperature, self.pressure, "z")
            yield driver

    def layered_order(self, sites: Frame, box: Array) -> Array:
        """Each reflection's amplitude, summed over layers without regard to their phases.

        It measures how much of a box is the given crystal, wherever that has moved to.
        """
        bins = max(round(sites.widths[2] / (_LAYER * self.cell.spacing)), 1)
        height = heights(sites, 2)
        crossings = np.rint(
            (sites.positions - sites.origin) @ np.linalg.inv(sites.box)[:, 2] - height
        )
        inside = sites.positions - np.outer(crossings, sites.box[2])
        sums = np.zeros((bins + 1, len(self.cell.orders)), complex)
        np.add.at(sums, (height * bins).astype(int), np.exp(1j * inside @ self.cell.waves(box)))
        return abs(sums).sum(axis=0) / len(sites)

    def _resized(self, block: Frame, box: Array | None) -> Frame:
        factors = 1 if box is None else box.diagonal() / self.cell.frame.box.diagonal()
        return molecules_of(self.system, block).stretched(block, factors)

    def _built(self, frame: Frame, temperature: float, seed: int) -> Driver:
        try:
            return build(
                self.engine, self.system, frame, temperature=temperature, pressure=None, seed=seed
            )
        except InputError as error:
            if "too few" in str(error):
                raise InputError(f"{error}. A phase alone has a quarter of molecules=") from None
            raise

    def _bring_to(self, driver: Driver, temperature: float, seed: int, looks: int = 1) -> None:
        driver.hold(temperature, None)
        last = driver.step + looks * self.look
        draw = lambda: driver.reseed(seed + driver.step)  # noqa: E731
        run_until(driver, last, every=self.look // _DRAWS, until=draw)

    def _heat(
        self, driver: Driver, watched: NDArray[np.bool_], box: Array, start: float, seed: int
    ) -> None:
        """Heat until the watched molecules have left the lattice, and not just slid along it."""
        before = self.sites(driver).positions[watched]
        for heating in range(_HEATINGS):
            self._bring_to(driver, start * _FIRST_HEATING * _HEATING**heating, seed)
            moves = self.sites(driver).positions[watched] - before
            if abs(np.exp(1j * moves @ self.cell.waves(box)).mean(axis=0)).max() < _MOLTEN:
                return
        raise SetbackError("the crystal did not melt on heating", WARMER**4)
