"""Molecular dynamics on LAMMPS in natural units, so that one recipe suits every material."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from lammps import lammps
from lattices import scaled
from materials import Folders, Material
from numpy.typing import NDArray

from insitu import Frame
from insitu.trajectories.cells import centred

# Times are in crossings: the time in which an atom at the thermal speed covers one spacing.
_THERMOSTAT_TIME = 0.5
_BAROSTAT_TIME = 1.0
_SKIN = 0.3


class Run:
    """One system in LAMMPS. Atoms keep the order of the starting frame."""

    def __init__(self, engine: lammps, material: Material, rng: np.random.Generator) -> None:
        self.engine = engine
        self.material = material
        self._rng = rng
        self._set_time_step(material.melting_guess)

    def thermalise(self, temperature: float) -> None:
        """Draw velocities."""
        self.engine.command(f"velocity all create {temperature} {self._seed()} mom yes")

    def couple(
        self,
        temperature: float,
        pressure: float | None = None,
        *,
        axes: str = "iso",
        thermostat: bool = True,
    ) -> None:
        """Set the ensemble: at constant volume unless there is a pressure."""
        self._set_time_step(temperature)
        for fix in ("motion", "bath"):
            if self.engine.has_id("fix", fix):
                self.engine.command(f"unfix {fix}")
        motion = "nve"
        if pressure is not None:
            motion = (
                f"nph {axes} {pressure} {pressure} {_BAROSTAT_TIME * self._crossing} "
                f"ptemp {temperature} fixedpoint 0 0 0 pchain {3 if thermostat else 0}"
            )
        self.engine.command(f"fix motion all {motion}")
        if thermostat:
            self.engine.command(
                f"fix bath all langevin {temperature} {temperature} "
                f"{_THERMOSTAT_TIME * self._crossing} {self._seed()} zero yes"
            )

    def group(self, name: str, rows: NDArray[np.intp]) -> None:
        """Name some atoms."""
        self.engine.command(f"group {name} id {' '.join(map(str, rows + 1))}")

    def tether(self, group: str, temperature: float, reach: float) -> None:
        """Tie atoms to where they are, by springs that alone allow an r.m.s. `reach`."""
        stiffness = 3 * self.engine.extract_global("boltz") * temperature / reach**2
        self.engine.command(f"fix tether_{group} {group} spring/self {stiffness}")

    def release(self, group: str) -> None:
        """Remove a tether."""
        self.engine.command(f"unfix tether_{group}")

    def advance(self, crossings: float) -> None:
        """Run for a time."""
        self.engine.command(f"run {round(crossings / self.material.time_step)} post no")

    def average(self, crossings: float, *keywords: str) -> NDArray[np.float64]:
        """Run for a time, and return the means of thermo keywords."""
        steps = round(crossings / self.material.time_step / 10) * 10
        self.engine.command("reset_timestep 0")
        for keyword in keywords:
            self.engine.command(f"variable {keyword} equal {keyword}")
        inputs = " ".join(f"v_{keyword}" for keyword in keywords)
        # The first input is doubled, so that the result is a vector even for one keyword.
        self.engine.command(
            f"fix mean all ave/time 10 {steps // 10} {steps} v_{keywords[0]} {inputs}"
        )
        self.engine.command(f"run {steps} post no")
        means = [self.engine.extract_fix("mean", 0, 1, i + 1) for i in range(len(keywords))]
        self.engine.command("unfix mean")
        return np.array(means)

    def sample(self, n_frames: int, gap: float) -> list[Frame]:
        """Run on, and return instantaneous frames that are `gap` crossings apart."""
        frames = []
        for _ in range(n_frames):
            self.advance(gap)
            frames.append(self.frame())
        return frames

    def frame(self) -> Frame:
        """Return the present configuration."""
        low, high, xy, yz, xz, *_ = self.engine.extract_box()
        box = np.diag(np.subtract(high, low)) + np.array([[0, 0, 0], [xy, 0, 0], [xz, yz, 0]])
        positions = np.array(self.engine.gather_atoms("x", 1, 3)).reshape(-1, 3)
        return Frame(positions, box, origin=low, step=self.engine.extract_global("ntimestep"))

    def frame_in_mean_cell(self, crossings: float) -> Frame:
        """Run on under a barostat, and return the last configuration in the mean cell."""
        lengths = self.average(crossings, "lx", "ly", "lz")
        frame = self.frame()
        return scaled(frame, lengths / np.diag(frame.box))

    def _set_time_step(self, temperature: float) -> None:
        # A cold crystal vibrates no slower than a hot one.
        hottest = max(temperature, self.material.melting_guess)
        units = self.engine.extract_global
        self._crossing = self.material.spacing * np.sqrt(units("mvv2e") / units("boltz") / hottest)
        self.engine.command(f"timestep {self.material.time_step * self._crossing}")

    def _seed(self) -> int:
        return int(self._rng.integers(1, 900_000_000))


@contextmanager
def simulation(
    material: Material, folders: Folders, start: Frame, rng: np.random.Generator
) -> Iterator[Run]:
    """Start LAMMPS from a frame."""
    start = centred(start)
    bounds = " ".join(
        f"{low} {low + length}"
        for low, length in zip(start.origin, np.diag(start.box), strict=True)
    )
    tilts = start.box[np.tril_indices(3, -1)]
    tilted = np.abs(tilts).max() > 1e-9
    region = f"prism {bounds} {' '.join(map(str, tilts))}" if tilted else f"block {bounds}"
    with lammps(cmdargs=["-log", "none", "-screen", "none", "-nocite", "-suffix", "opt"]) as engine:
        engine.commands_string(f"""
            units {material.potential.units}
            atom_modify map array
            region cell {region} units box
            create_box 1 cell
            {material.potential.commands(folders)}
            mass 1 1
            neighbor {_SKIN * material.spacing} bin
        """)
        n = len(start)
        engine.create_atoms(n, list(range(1, n + 1)), [1] * n, start.positions.ravel().tolist())
        yield Run(engine, material, rng)
