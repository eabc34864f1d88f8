"""`Dynamics` on LAMMPS, in metal units. Under MPI, every rank makes every call."""

from typing import Any

import lammps
import numpy as np
from numpy.typing import NDArray

from insitu.engines.lammps.potential import use_committee
from insitu.engines.potential_dynamics import BAROSTAT_TIME, THERMOSTAT_TIME, TIME_UNIT, Dynamics
from insitu.errors import FrameError
from insitu.frame import Frame
from insitu.potentials import Committee
from insitu.potentials.units import FS_PER_PS

_SKIN = 1.0


def create_atoms(start: Frame, types: NDArray[np.integer], units: str = "metal") -> Any:
    """A LAMMPS instance that holds a frame with an upright cell. Atom i + 1 is row i."""
    lmp = lammps.lammps(cmdargs=["-log", "none", "-screen", "none", "-nocite"])
    corners = np.column_stack([start.origin, start.origin + start.box.diagonal()])
    tilts = start.box[[1, 2, 2], [0, 0, 1]]
    shape = ["prism", *corners.flat, *tilts] if tilts.any() else ["block", *corners.flat]
    lmp.commands_list(
        [
            f"units {units}",
            "atom_modify map yes",
            f"region cell {' '.join(map(str, shape))}",
            f"create_box {types.max()} cell",
            "mass * 1",
            f"neighbor {_SKIN} bin",
        ]
    )
    ids = list(range(1, len(start) + 1))
    lmp.create_atoms(len(ids), ids, types.tolist(), start.positions.ravel().tolist())
    return lmp


def gathered(lmp: Any, name: str) -> NDArray[np.float64]:
    """A vector of every atom, in the order of their ids."""
    return np.array(np.ctypeslib.as_array(lmp.gather_atoms(name, 1, 3))).reshape(-1, 3)


class EngineDynamics(Dynamics):
    def _build(self, committee: Committee, start: Frame, velocities: NDArray) -> None:
        # LAMMPS keeps masses by type, so each isotope is a type of its own.
        kinds, rows = np.unique(np.c_[self.type_rows, self.masses], axis=0, return_inverse=True)
        self.types = [self.symbols[int(row)] for row in kinds[:, 0]]
        lmp = self.simulation = create_atoms(start, rows + 1)
        speeds = np.ascontiguousarray(velocities * (FS_PER_PS / TIME_UNIT)).ravel()
        lmp.scatter_atoms("v", 1, 3, np.ctypeslib.as_ctypes(speeds))
        lmp.commands_list([f"mass {number} {mass}" for number, mass in enumerate(kinds[:, 1], 1)])
        use_committee(lmp, committee, self.types)
        given = self.conditions
        # Without ptemp, the barostat would take its mass from the temperature of the moment.
        barostat = f"nph iso {given.pressure} {given.pressure} {BAROSTAT_TIME / FS_PER_PS}"
        barostat += f" ptemp {given.temperature}"
        lmp.command(f"timestep {self.timestep / FS_PER_PS}")
        lmp.command(f"fix motion all {barostat if given.ensemble == 'npt' else 'nve'}")
        if given.ensemble != "nve":
            bath = f"{given.temperature} {given.temperature} {THERMOSTAT_TIME / FS_PER_PS}"
            lmp.command(f"fix bath all temp/csvr {bath} {given.seed}")
        self._is_set_up, self.is_root = False, lmp.extract_setting("world_rank") == 0

    @property
    def step(self) -> int:
        return self.simulation.extract_global("ntimestep")

    def advance(self, steps: int) -> None:
        try:
            self.simulation.command(f"run {steps} pre {'no' if self._is_set_up else 'yes'} post no")
        except Exception as error:
            if type(error) is not Exception:  # LAMMPS has no class of its own
                raise
            raise FrameError(f"the run broke down at step {self.step}: {error}") from None
        self._is_set_up = True

    def frame(self) -> Frame:
        low, high, xy, yz, xz, *_ = self.simulation.extract_box()
        box = np.diag(np.subtract(high, low))
        box[[1, 2, 2], [0, 0, 1]] = xy, xz, yz
        positions = gathered(self.simulation, "x")
        return Frame(positions, box, self.type_rows, step=self.step, origin=low)

    def velocities(self) -> NDArray[np.float64]:
        return gathered(self.simulation, "v") * (TIME_UNIT / FS_PER_PS)

    def energies(self) -> tuple[float, float]:
        return self.simulation.get_thermo("pe"), self.simulation.get_thermo("ke")

    @property
    def set_points(self) -> dict[str, float]:
        return self._set_points(1.0, 1.0)

    def close(self) -> None:
        self.simulation.close()
