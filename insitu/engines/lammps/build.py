"""The driver on LAMMPS. Atom i + 1 is row i of the frame."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import lammps
import numpy as np
from numpy.typing import NDArray

from insitu.engines.checkpoint import Arrays, Schedule
from insitu.engines.driver import Driver, Readout
from insitu.engines.lammps.reading import engines_message, ranks_of, read_cell, require_supported
from insitu.engines.lammps.syntax import quoted
from insitu.errors import FrameError, InputError
from insitu.frame import Frame

_LONGEST_RUN = 2**31 - 1
_FIXES = ("driver_points", "driver_bodies")
_GROUP = "driver_chosen"
_SEED = "SEED"  # stands for it in the arguments of a fix


class LammpsDriver(Driver):
    """An MTK barostat, with Bussi's thermostat or Nosé-Hoover chains.

    A copy is a restart file's bytes, since nothing else holds the state of the fixes. LAMMPS
    writes only in a scratch folder, so no path of a checkpoint enters a command.
    """

    engine = "lammps"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.simulation = lammps.lammps(cmdargs=["-log", "none", "-screen", "none", "-nocite"])
        require_supported(self.simulation)
        self.ranks = ranks_of(self.simulation)
        self._names: tuple[str, ...] = _FIXES
        self._integrators: dict[str, str] = {}
        self._followed: tuple[Any, ...] = ()
        self._fixes_at_set_up: list[str] | None = None  # None if the next run needs a set-up

    @property
    def step(self) -> int:
        return self.simulation.extract_global("ntimestep")

    def frame(self) -> Frame:
        return Frame(
            gathered(self.simulation, "x"),
            types=self.molecules.types,
            images=gathered(self.simulation, "image", is_integer=True),
            step=self.step,
            type_names=self._type_names,
            **read_cell(self.simulation),
        )

    def velocities(self) -> NDArray[np.float64]:
        return gathered(self.simulation, "v")

    def thermo(self) -> Readout:
        energy = self._computed("driver_kinetic") + self.potential_energy()
        volume = self.simulation.get_thermo("vol")
        temperature, pressure = map(self._computed, ("thermo_temp", "thermo_press"))
        return Readout(temperature, pressure, volume, energy)

    def potential_energy(self) -> float:
        return self._computed("thermo_pe")

    def shear_stress(self) -> float:
        self.thermo()
        vector = lammps.LMP_STYLE_GLOBAL, lammps.LMP_TYPE_VECTOR
        return self.simulation.extract_compute("thermo_press", *vector)[3]

    def close(self) -> None:
        self.simulation.close()

    def _computed(self, name: str) -> float:
        """Computes give totals, whereas thermo keywords are per atom in reduced units."""
        if self._fixes_at_set_up is None:
            self._advance(0, untouched=False)
        scalar = lammps.LMP_STYLE_GLOBAL, lammps.LMP_TYPE_SCALAR
        return self.simulation.extract_compute(name, *scalar)

    def _do(self, *commands: str) -> None:
        for command in commands:
            self.simulation.command(command)
            self._fixes_at_set_up = None

    def _advance(self, steps: int, untouched: bool) -> None:
        lmp, end, schedule = self.simulation, self.step + steps, self.schedule
        first, last = schedule.first_step, schedule.last_step
        edges = () if schedule.is_constant else (first, last)
        while True:
            stop = min(end, self.step + _LONGEST_RUN, *(edge for edge in edges if edge > self.step))
            span = f"start {first} stop {last}" if self._is_ramping else ""
            is_set_up = untouched and self._fixes_at_set_up == lmp.available_ids("fix")
            command = f"run {stop - self.step} {span} pre {'no' if is_set_up else 'yes'} post no"
            with _failing_as(FrameError, lambda: f"LAMMPS failed at step {self.step}"):
                self._do(command)
            self._fixes_at_set_up = lmp.available_ids("fix")
            if edges:
                self._follow_controls()
            # A run that was cut short, by a timeout say, must not be started again.
            if self.step == end or self.step < stop:
                break

    @property
    def _is_ramping(self) -> bool:
        schedule = self.schedule
        return not schedule.is_constant and schedule.first_step <= self.step < schedule.last_step

    def _follow_controls(self) -> None:
        now = self.schedule if self._is_ramping else Schedule.constant(*self.schedule.at(self.step))
        groups, integrators = self._integration(now)
        apart, seed = self._apart.tobytes(), self._controls.seed
        # A new fix starts its thermostat and barostat from rest, so keep one that is still right.
        if integrators != self._integrators or apart != self._followed[0]:
            self._unfix()
            for name, molecules in groups.items():
                self._assign(name, molecules)
            self._integrators = integrators
            self._fix(integrators)
            for name, arguments in integrators.items():
                if groups and arguments.split()[1] in ("nvt", "temp/csvr"):
                    # A part exchanges momentum with the rest, so its centre of mass is not fixed.
                    self._do(f"compute_modify {name}_temp extra/dof 0")
            still = 3 * np.count_nonzero(self._still[self.molecules.numbers])
            self._do(f"compute_modify thermo_temp extra/dof {still or 3}")
        elif seed != self._followed[1]:
            self._renew_noise()
        self._followed = apart, seed

    def _fix(self, integrators: dict[str, str]) -> None:
        for number, (name, arguments) in enumerate(integrators.items()):
            seed = self._controls.engine_seed(self.step, number)
            self._do(f"fix {name} {arguments.replace(_SEED, str(seed))}")

    def _unfix(self) -> None:
        self._do(*(f"unfix {name}" for name in self._integrators))
        self._integrators = {}

    def _renew_noise(self) -> None:
        baths = {name: text for name, text in self._integrators.items() if _SEED in text}
        self._fix(baths)
        parts = (name for name, text in baths.items() if not text.startswith("all "))
        self._do(*(f"compute_modify {name}_temp extra/dof 0" for name in parts))

    def _integration(self, now: Schedule) -> tuple[dict[str, NDArray[np.bool_]], dict[str, str]]:
        """The groups of molecules, unless all move as one, and the arguments of each fix."""
        controls, is_body = self._controls, self.molecules.is_body
        points, bodies = self._names
        own = controls.group_temperature
        # The barostat has to sit on the bodies: on the points it misses the set pressure.
        parts = [(bodies, is_body & ~self._apart), (points, ~is_body & ~self._apart)]
        if own:
            parts += [(f"{bodies}2", is_body & self._apart), (f"{points}2", ~is_body & self._apart)]
        groups = {name: molecules for name, molecules in parts if molecules.any()}
        fixes, pressure = {}, now.pressure
        for name, molecules in groups.items():
            group = "all" if molecules.all() else name
            ends = (own, own) if own and name.endswith("2") else now.temperature
            bath = ends and "{!r} {!r} {!r}".format(*ends, self.force_field.relaxation_times[0])
            is_rigid, barostat = name.startswith(bodies), self._barostat(pressure)
            is_chain = bath and (is_rigid or self.force_field.thermostat == "nose-hoover")
            style = ("nve", "nph", "nvt", "npt")[2 * bool(is_chain) + bool(barostat)]
            options = f"temp {bath} {barostat}" if is_chain else barostat
            if is_rigid:
                # Each run would otherwise take the shapes from atoms that the barostat stretched.
                options = f"molecule {options} {'dilate all' * bool(barostat)} reinit no"
                style = f"rigid/{style}/small"
            elif style == "nph":
                # Without ptemp, the piston would take its mass from the temperature of the moment.
                options += f" ptemp {controls.temperature!r} pchain {3 if bath else 0}"
            fixes[name], pressure = f"{group} {style} {options}", None
            if bath and not is_chain:
                fixes[f"{name}_bath"] = f"{group} temp/csvr {bath} {_SEED}"
        return {name: part for name, part in groups.items() if not part.all()}, fixes

    def _barostat(self, pressure: tuple[float, float] | None) -> str:
        if pressure is None:
            return ""
        time, molecules = self.force_field.relaxation_times[1], self.molecules
        if bodies := int(molecules.is_body.sum()):
            # A rigid fix takes the piston's mass from its bodies alone, however few they are.
            freedom = 3 + np.count_nonzero(molecules.inertia)
            time *= math.sqrt((len(molecules) + 1) / (freedom * bodies + 3))
        coupling = self._controls.coupling
        keywords = {"isotropic": ["iso"], "per-axis": ["aniso"]}.get(coupling, list(coupling))
        return " ".join("{} {!r} {!r} {!r}".format(word, *pressure, time) for word in keywords)

    def _assign(self, group: str, molecules: NDArray[np.bool_]) -> None:
        """Set the members of a group at once: the `group` command is slow with many IDs."""
        self._do(f"group {group} empty")
        bit = 1 << self.simulation.available_ids("group").index(group)
        masks = gathered(self.simulation, "mask", 1, is_integer=True).ravel()
        masks = np.where(molecules[self.molecules.numbers], masks | bit, masks & ~bit)
        self.simulation.scatter_atoms("mask", 0, 1, np.ctypeslib.as_ctypes(masks))

    def _draw_velocities(self, molecules: NDArray[np.bool_], temperature: float) -> None:
        if not molecules.any():
            return
        if self.molecules.is_body.any():  # a rigid fix takes its momenta only when it is new
            self._unfix()
        group = "all" if molecules.all() else _GROUP
        if group == _GROUP:
            self._assign(group, molecules)
        seed = self._controls.engine_seed()
        is_drawn = temperature and molecules.sum() > 1
        how = f"create {temperature!r} {seed} dist gaussian" if is_drawn else "set 0 0 0"
        self._do(f"velocity {group} {how}")
        self._follow_controls()

    def _create(self, frame: Frame, velocities: NDArray[np.float64] | None) -> None:
        field, molecules = self.force_field, self.molecules
        has_bodies = molecules.is_body.any()
        columns = [frame.ids + 1, *[molecules.numbers + 1] * has_bodies.item(), frame.types]
        columns += [np.array(field.charges)[frame.types - 1]] if field.charges else []
        style = ("atomic", "bond", "charge", "full")[has_bodies + 2 * bool(field.charges)]
        with _scratch_file() as file:
            _write_data(file, frame, len(field.masses), columns)
            self._do(f"units {field.units}", f"atom_style {style}", "atom_modify map yes")
            self._do(f"read_data {quoted(file)}")
        self._do(*(f"labelmap atom {number} {name}" for number, name in self._type_names.items()))
        self._define_forces()
        if velocities is None:
            self._draw_velocities(~self._apart, self._controls.temperature)
        else:
            self.simulation.scatter_atoms("v", 1, 3, np.ctypeslib.as_ctypes(velocities.ravel()))
        self._begin()

    def _define_forces(self) -> None:
        field, lmp = self.force_field, self.simulation
        masses = [f"mass {number} {mass!r}" for number, mass in enumerate(field.masses, 1)]
        self._do(*masses, "neigh_modify every 1 delay 0 check yes")
        if self.molecules.is_body.any():
            self._do("neigh_modify exclude molecule/intra all")
            self._do(f"comm_modify cutoff {1.5 * self.molecules.size}")
        with _failing_as(InputError, lambda: "LAMMPS cannot use the force field"):
            self._do(*(f"variable {k} internal {v!r}" for k, v in field.parameters.items()))
            self._do(*["suffix opt"] * lmp.has_package("OPT"))
            if callable(field.lammps):
                field.lammps(lmp)
            else:
                lmp.commands_string(field.commands(quoted))
        self._do(
            *masses,  # again, since a potential's file may bring its own
            f"timestep {self.timestep!r}",
            "compute driver_kinetic all ke",
            "thermo_style custom step temp press vol pe etotal",
        )
        self._integrators, self._followed = {}, ()

    def _begin(self) -> None:
        self._follow_controls()
        self._advance(0, untouched=False)

    def _state(self) -> Arrays:
        # A restart file leaves out half a pair of Gaussian numbers, so the noise starts afresh.
        self._renew_noise()
        with _scratch_file() as file:
            self._do(f"write_restart {quoted(file)}")
            restart = self.ranks.from_root(np.fromfile(file, np.uint8))
        return {"restart": restart, "fixes": np.array(self._names)}

    def _load(self, arrays: Arrays) -> None:
        self._names = tuple(arrays["fixes"].tolist())
        with _scratch_file() as file:
            arrays["restart"].tofile(file)
            self._do("clear", f"read_restart {quoted(file)}")
        self._define_forces()
        self._begin()


DRIVER = LammpsDriver


def gathered(lmp: Any, name: str, width: int = 3, *, is_integer: bool = False) -> NDArray:
    """A row for every atom, in the order of their IDs."""
    values = lmp.gather_atoms(name, int(not is_integer), width)
    return np.ctypeslib.as_array(values).reshape(-1, width)


@contextmanager
def _scratch_file() -> Iterator[Path]:
    with TemporaryDirectory(prefix="insitu-") as scratch:
        file = Path(scratch, "file")
        file.touch()  # LAMMPS writes only the first rank's
        yield file


@contextmanager
def _failing_as(kind: type[Exception], what: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if (message := engines_message(error)) is None:
            raise
        raise kind(f"{what()}: {message}") from None


def _write_data(file: Path, frame: Frame, types: int, columns: list[NDArray]) -> None:
    assert frame.images is not None
    ends = zip("xyz", frame.origin, frame.origin + frame.box.diagonal(), strict=True)
    bounds = "".join(f"{low:.17g} {high:.17g} {axis}lo {axis}hi\n" for axis, low, high in ends)
    if abs(tilts := frame.box[[1, 2, 2], [0, 0, 1]]).max() > 1e-12 * frame.box.max():
        bounds += "{:.17g} {:.17g} {:.17g} xy xz yz\n".format(*tilts)
    header = f"insitu\n\n{len(frame)} atoms\n{types} atom types\n{bounds}\nAtoms\n"
    rows = np.column_stack([*columns, frame.positions, frame.images])
    np.savetxt(file, rows, "%.17g", header=header, comments="")
