"""Build a `System` on LAMMPS. Atom i + 1 is bead i of `Configuration.frame`."""

import math
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import lammps
import numpy as np

from insitu.engines.driver import Arrays, Driver, Schedule, Setup, Thermo
from insitu.engines.lammps.fixes import quoted
from insitu.errors import InputError
from insitu.names import BEAD_TYPES, HYDROXYL, TAIL, WATER
from insitu.systems import Configuration
from insitu.systems.configuration import unit_vectors
from insitu.systems.pairs import Pair, pair_potentials

_TABLE_POINTS = 8000
_SKIN = 0.5
_LONGEST_RUN = 2**31 - 1
_ROD_DEGREES_OF_FREEDOM = 5


class EngineDriver(Driver):
    """Nosé-Hoover chains with an MTK barostat. Under MPI, every rank makes every call.

    LAMMPS reads and writes only in a scratch folder, so no user's path enters a command.
    """

    engine = "lammps"

    def __init__(self, setup: Setup, start: Configuration | Arrays) -> None:
        super().__init__(setup)
        self.simulation = lammps.lammps(cmdargs=["-log", "none", "-screen", "none", "-nocite"])
        self.is_root = self.simulation.extract_setting("world_rank") == 0
        self._integrators: dict[str, str] = {}
        with TemporaryDirectory(prefix="insitu-") as scratch:
            if isinstance(start, Configuration):
                self._alcohols = start.alcohols
                self._create_atoms(start, Path(scratch, "atoms"))
            else:
                self._alcohols = start["alcohols"]
                restart = Path(scratch, "restart")
                start["restart"].tofile(restart)
                self._do(f"read_restart {quoted(restart)}")
            self._define_pairs(Path(scratch, "table"))
        self._do(
            f"timestep {self.timestep!r}",
            "compute csw_kinetic all ke",
            "thermo_style custom step temp press vol pe etotal",
        )
        self._follow_schedule()
        self._advance(0)

    @property
    def step(self) -> int:
        return self.simulation.extract_global("ntimestep")

    def configuration(self) -> Configuration:
        low, high = np.array(self.simulation.extract_box()[:2])
        positions = np.reshape(self.simulation.gather_atoms("x", 1, 3), (-1, 3))
        images = np.reshape(self.simulation.gather_atoms("image", 0, 3), (-1, 3))
        beads = positions + images * (high - low) - (low + high) / 2
        sites, tails = np.split(beads, [len(self._alcohols)])
        axes = np.tile([1.0, 0.0, 0.0], (len(sites), 1))
        if len(tails):
            first_tails = tails[:: self.system.bead_types.count(TAIL)]
            axes[self._alcohols] = unit_vectors(first_tails - sites[self._alcohols])
        return Configuration(self.system, high - low, sites, axes, self._alcohols)

    def thermo(self) -> Thermo:
        # Computes give totals, whereas thermo keywords are per atom in reduced units.
        temperature, pressure, kinetic, potential = (
            self.simulation.extract_compute(name, lammps.LMP_STYLE_GLOBAL, lammps.LMP_TYPE_SCALAR)
            for name in ("thermo_temp", "thermo_press", "csw_kinetic", "thermo_pe")
        )
        return Thermo(temperature, pressure, self.simulation.get_thermo("vol"), kinetic + potential)

    def close(self) -> None:
        self.simulation.close()

    def _do(self, *commands: str) -> None:
        for command in commands:
            self.simulation.command(command)

    def _advance(self, steps: int) -> None:
        end = self.step + steps
        while True:
            self._follow_schedule()
            first, last = self.schedule.first_step, self.schedule.last_step
            stops = [end, self.step + _LONGEST_RUN]
            if not _is_constant(self.schedule):
                stops += [edge for edge in (first, last) if edge > self.step]
            span = f"start {first} stop {last}" if self._is_ramping else ""
            self._do(f"run {min(stops) - self.step} {span} post no")
            # A run that was cut short, by a timeout say, must not be started again.
            if self.step == end or self.step < min(stops):
                break
        self._follow_schedule()

    @property
    def _is_ramping(self) -> bool:
        schedule = self.schedule
        return not _is_constant(schedule) and schedule.first_step <= self.step < schedule.last_step

    def _follow_schedule(self) -> None:
        now = self.schedule if self._is_ramping else Schedule.constant(*self.schedule.at(self.step))
        integrators = self._integrator_fixes(now)
        # A new fix starts its thermostat and barostat from rest, so keep one that is still right.
        if integrators == self._integrators:
            return
        self._do(*(f"unfix {name}" for name in self._integrators))
        self._do(*(f"fix {name} {arguments}" for name, arguments in integrators.items()))
        if len(integrators) > 1:
            # Water exchanges momentum with the alcohols, so its centre of mass is not fixed.
            self._do("compute_modify csw_water_temp extra/dof 0")
        self._integrators = integrators

    def _integrator_fixes(self, schedule: Schedule) -> dict[str, str]:
        damping = self.system.damping
        thermostat = "temp {!r} {!r} {!r}".format(*schedule.temperature, damping.temperature)
        style, barostat = "nvt", ""
        if schedule.pressure is not None:
            coupling = "iso" if self._setup.coupling == "isotropic" else "aniso"
            style = "npt"
            barostat = "{} {!r} {!r} {!r}".format(coupling, *schedule.pressure, self._piston_time)
        if not self._alcohols.any():
            return {"csw_water": f"all {style} {thermostat} {barostat}"}

        # The barostat has to sit on the bodies: on the water it misses the set pressure.
        dilate = "dilate all" if barostat else ""
        # Each run would otherwise take the shapes from atoms that the barostat has just stretched.
        rigid = f"rigid/{style}/small molecule {thermostat} {barostat} {dilate} reinit no"
        fixes = {"csw_alcohol": f"csw_alcohol {rigid}"}
        if not self._alcohols.all():
            fixes["csw_water"] = f"csw_water nvt {thermostat}"
        return fixes

    @property
    def _piston_time(self) -> float:
        """The damping time that gives the piston the mass it has in pure water.

        A rigid fix takes that mass from its bodies alone, however few they are.
        """
        time, bodies = self.system.damping.pressure, int(self._alcohols.sum())
        if not bodies:
            return time
        return time * math.sqrt((len(self._alcohols) + 1) / (_ROD_DEGREES_OF_FREEDOM * bodies + 3))

    def _create_atoms(self, start: Configuration, file: Path) -> None:
        _write_data(file, start)
        temperature, seed = self.schedule.temperature[0], self._setup.engine_seed
        self._do(
            "units lj",
            "atom_style bond",
            "atom_modify map yes",
            f"read_data {quoted(file)}",
            *(f"labelmap atom {number} {name}" for name, number in BEAD_TYPES.items()),
            *(f"mass {name} {mass!r}" for name, mass in self.system.masses.items()),
            f"group csw_water type {BEAD_TYPES[WATER]}",
            f"group csw_alcohol type {BEAD_TYPES[HYDROXYL]} {BEAD_TYPES[TAIL]}",
            f"velocity all create {temperature!r} {seed} dist gaussian",
        )

    def _define_pairs(self, file: Path) -> None:
        self._do(f"pair_style table linear {_TABLE_POINTS}")
        for pair in pair_potentials(self.system):
            _write_table(file, pair)
            types = f"{_type_range(pair.first)} {_type_range(pair.second)}"
            self._do(f"pair_coeff {types} {quoted(file)} PAIR")
        self._do(f"neighbor {_SKIN} bin", "neigh_modify every 1 delay 0 check yes")
        if self._alcohols.any():
            self._do(
                "neigh_modify exclude molecule/intra csw_alcohol",
                f"comm_modify cutoff {self.system.bead_offsets[-1] + _SKIN}",
            )

    def _state(self) -> Arrays:
        with TemporaryDirectory(prefix="insitu-") as scratch:
            file = Path(scratch, "restart")
            file.touch()  # it stays empty on all ranks but the first
            self._do(f"write_restart {quoted(file)}")
            return {"restart": np.fromfile(file, np.uint8), "alcohols": self._alcohols}

    def _on_first_rank(self, action: Callable[[], None]) -> None:
        failure = None
        if self.is_root:
            try:
                action()
            except InputError as error:
                failure = error
        if self.simulation.extract_setting("world_size") > 1:
            world = self.simulation.get_mpi_comm()  # None without mpi4py
            failure = failure if world is None else world.bcast(failure)
        if failure:
            raise failure


def _is_constant(schedule: Schedule) -> bool:
    return schedule.at(schedule.first_step) == schedule.at(schedule.last_step)


def _type_range(names: tuple[str, ...]) -> str:
    return f"{BEAD_TYPES[names[0]]}*{BEAD_TYPES[names[-1]]}"


def _write_table(file: Path, pair: Pair) -> None:
    # Even in r², as LAMMPS stores it, so that the values are used without a spline in between.
    r = np.sqrt(np.linspace(pair.table_start**2, pair.cutoff**2, _TABLE_POINTS))
    rows = np.column_stack([np.arange(1, len(r) + 1), r, *pair.energy_and_force(r)])
    header = f"\nPAIR\nN {len(r)} RSQ {pair.table_start!r} {pair.cutoff!r}\n"
    np.savetxt(file, rows, "%.17g", header=header, comments="")


def _write_data(file: Path, start: Configuration) -> None:
    frame, molecules = start.frame(), start.bead_layout()[0]
    assert frame.images is not None
    bounds = "".join(
        f"{-half:.17g} {half:.17g} {axis}lo {axis}hi\n"
        for axis, half in zip("xyz", start.box / 2, strict=True)
    )
    header = f"insitu\n\n{len(frame)} atoms\n{len(BEAD_TYPES)} atom types\n{bounds}\nAtoms\n"
    columns = [frame.ids + 1, molecules + 1, frame.types, frame.positions, frame.images]
    np.savetxt(file, np.column_stack(columns), "%.17g", header=header, comments="")
