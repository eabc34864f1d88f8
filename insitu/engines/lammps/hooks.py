"""How LAMMPS comes to call us at the end of a step, and how a run is stopped from there."""

import math
import re
from collections.abc import Callable
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import __main__
from insitu.compute.ranks import Ranks
from insitu.engines.lammps import reading
from insitu.engines.lammps.doorbell import Doorbell
from insitu.engines.lammps.fixes import OURS, info
from insitu.engines.lammps.interpreter import Command, Interpreter
from insitu.engines.lammps.syntax import quoted

_NUMBERS = count(1)
_LONGEST_PERIOD = 2**31 - 1
_BARRED_BY_DUMPS = {"reset_timestep", "read_dump", "ortho", "triclinic", "boundary"}


class Hooks:
    """Calls through `fix python/invoke`. Our fixes come after the user's.

    Args:
        periods: of the readings of the energy, and of the samples.
        tick: is given each step that is a multiple of either, once. It must not raise.

    Attributes:
        name: starts the ID of each fix, and is the ID of the first.
    """

    def __init__(
        self,
        lmp: Any,
        interpreter: Interpreter,
        periods: tuple[int, int],
        tick: Callable[[int], None],
    ) -> None:
        self._lmp, self._interpreter, self._tick = lmp, interpreter, tick
        self._ranks: Ranks = interpreter.ranks
        self.name = f"{OURS}{max(self._ranks.from_all(next(_NUMBERS)))}"
        self._thermo_period, self._sample_period = periods
        self._published: dict[str, Callable[..., Any]] = {}
        self._time_left: float | None = None  # on the user's timer, when we stopped the run
        self._is_left_to_engine = False

    @property
    def _periods(self) -> list[int]:
        """As a rule one fix serves both purposes."""
        is_multiple = self._sample_period % self._thermo_period == 0
        return [self._thermo_period, *[self._sample_period] * (not is_multiple)]

    def do(self, *commands: str) -> None:
        reading.do(self._lmp, *commands)

    def change(self, *commands: str) -> None:
        """Add or remove fixes or dumps."""
        self.do(*commands)
        self._interpreter.needs_setup |= bool(commands)

    def publish(self, suffix: str, function: Callable[..., Any]) -> str:
        """LAMMPS looks functions up in `__main__`. Returns the name there."""
        name, published = f"{self.name}_{suffix}", self._published
        published[name] = function
        # LAMMPS never lets go of what it is given, so that must not hold the analyzer for good.
        setattr(__main__, name, lambda *arguments: published[name](*arguments))
        return name

    def publish_variable(self, suffix: str, function: Callable[[], Any]) -> str:
        """Returns the name of a variable that is 0, and whose evaluation calls the function."""
        name = self.publish(suffix, lambda: function() or 0)
        self.do(f"variable {name} python {name}", f"python {name} return v_{name} format i exists")
        return name

    def _own(self, category: str) -> list[str]:
        names = self._lmp.available_ids(category)
        return [name for name in names if f"{name}_".startswith(f"{self.name}_")]

    @property
    def is_installed(self) -> bool:
        return bool(self._lmp.has_id("fix", self.name))

    @property
    def is_outdated(self) -> bool:
        """Whether they have to be installed again, though the user's fixes are the same."""
        return False

    def install(self) -> None:
        """Define the fixes, or move them behind those that the user has added."""
        self._uninstall()
        self._is_left_to_engine = False
        self.change(f"fix {self.name} all print {_LONGEST_PERIOD} mark screen no")
        for number, period in enumerate(self._periods):
            self._define(f"call{number}", period)

    def _define(self, suffix: str, period: int) -> None:
        self._tally(suffix, period)
        function = self.publish(suffix, lambda _: self._called(period))
        self.change(f"fix {function} all python/invoke {period} end_of_step {function}")

    def _tally(self, suffix: str, period: int) -> None:
        """Printing to nowhere has the energy and the virial tallied, also after any reset."""
        text = '"$(c_thermo_pe) $(c_thermo_press)" screen no'
        self.change(f"fix {self.name}_{suffix}_tally all print {period} {text}")

    def _called(self, period: int) -> None:
        step = self._lmp.extract_global("ntimestep")
        if period == self._thermo_period or step % self._thermo_period:
            self._tick(step)

    def make_way(self, command: Command) -> None:
        """Take out whatever would make LAMMPS refuse a command."""

    def run_begins(self, command: Command) -> None:
        """Get ready for a command that may run."""

    def leave_stops_to_engine(self, is_wanted: bool) -> None:
        """Where we get no turn between runs, only a `fix halt` can end one and allow the next.

        Some releases then also lift the user's own halts, so it is off when possible. Replacing a
        fix needs no set-up.
        """
        if is_wanted == self._is_left_to_engine:
            return
        self._is_left_to_engine, name = is_wanted, f"{self.name}_halt"
        give = self.do if self._lmp.has_id("fix", f"{name}0") else self.change
        self.do(f"variable {name}_at string -1", f"variable {name} equal step==v_{name}_at")
        ending = f"error {'continue' if is_wanted else 'soft'} message no"
        for number, period in enumerate(self._periods):
            give(f"fix {name}{number} all halt {period} v_{name} > 0 {ending}")

    @property
    def is_stopping(self) -> bool:
        return self._time_left is not None

    def decide(self, step: int, stop: bool) -> None:
        """End the run with this step, or not. Once time is up, all its later pieces are skipped."""
        if self._is_left_to_engine:
            reading.set_string(self._lmp, f"{self.name}_halt_at", step if stop else -1)
        elif stop:
            if self._time_left is None:
                self._time_left = self._ranks.from_root(self._lmp.get_thermo("timeremain"))
            self._lmp.force_timeout()

    def carry_on(self) -> None:
        """After a stop, set the timer back to what the user had."""
        time_left, self._time_left = self._time_left, None
        if time_left is not None:
            self.do(f"timer timeout {math.ceil(time_left) or 'off'}")

    def _uninstall(self) -> None:
        for category in ("dump", "fix"):
            self.change(*(f"un{category} {name}" for name in self._own(category)))

    def remove(self) -> None:
        if self._lmp.lmp:  # the user may have closed the engine first
            self._uninstall()
            self.do(*(f"variable {name} delete" for name in self._own("variable")))
        while self._published:
            delattr(__main__, self._published.popitem()[0])


class DumpHooks(Hooks):
    """For builds without the PYTHON package: each rank dumps no atoms to a `Doorbell`.

    Their one callback, `fix external`, comes before the velocities are final, and never under
    r-RESPA.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._scratch = TemporaryDirectory(prefix="insitu-")
        self._bell = Doorbell(Path(self._scratch.name, f"bell.{self._ranks.rank}"), self._rung)
        self._last_step: int | None = None

    def _define(self, suffix: str, period: int) -> None:
        self._tally(suffix, period)

    def make_way(self, command: Command) -> None:
        keys = command.words if command.name == "change_box" else [command.name]
        if not _BARRED_BY_DUMPS.isdisjoint(keys):
            self.change(*(f"undump {name}" for name in self._own("dump")))

    def run_begins(self, command: Command) -> None:
        # Dumps are also written as a run begins, which repeats the last step of the one before.
        is_rerun = command.name == "rerun"
        self._last_step = None if is_rerun else self._lmp.extract_global("ntimestep")
        with self._ranks.together():
            self._bell.listen()
        if self.is_installed and not self._own("dump"):
            path = quoted(Path(self._scratch.name, "bell.%"))
            for period in self._periods:
                name = f"{self.name}_{period}"
                self.change(f"dump {name} all custom {period} {path} type")
                self.change(f"dump_modify {name} thresh type < 0")

    def _rung(self) -> None:
        step = self._lmp.extract_global("ntimestep")
        if self._lmp.is_running and step != self._last_step:  # a minimisation is not running
            self._last_step = step
            self._tick(step)

    def remove(self) -> None:
        super().remove()
        self._bell.close()
        self._scratch.cleanup()


class DeviceHooks(Hooks):
    """For Kokkos on a GPU, which copies all atom arrays both ways at each call of a host fix.

    Between samples we are called through the target of a `temp/rescale/kk` whose window is too
    wide for it ever to act. It asks for no array, and the computes that we read need none.
    """

    suffix = "/kk"
    _tallied = -1  # the next step for which we have asked for the energy

    @classmethod
    def fit(cls, lmp: Any) -> bool:
        has_parts = hasattr(lmp, "addstep_compute_all") and lmp.has_style("fix", "temp/rescale/kk")
        return bool(has_parts and lmp.extract_setting("kokkos_ngpus") > 0)

    @property
    def _periods(self) -> list[int]:
        return [*{self._thermo_period: None, self._sample_period: None}]

    def _can_stay_on_device(self) -> bool:
        """The fix fails at a temperature of exactly 0, and a host compute would read old arrays."""
        computes = info(self._lmp, self._ranks, "computes")
        is_on_device = re.search(rf"\bthermo_temp,\s*style = temp{self.suffix}", computes)
        return bool(is_on_device) and reading.is_moving(self._lmp, self._ranks)

    @property
    def is_outdated(self) -> bool:
        return self._lmp.has_id("fix", f"{self.name}_device") and not self._can_stay_on_device()

    def _define(self, suffix: str, period: int) -> None:
        if period == self._sample_period or not self._can_stay_on_device():
            return super()._define(suffix, period)
        target = self.publish_variable("reading", self._called_on_device)
        rescale = f"temp/rescale{self.suffix} {period} v_{target} 0 1e300 1"
        return self.change(f"fix {self.name}_device all {rescale}")

    def _called(self, period: int) -> None:
        step = self._lmp.extract_global("ntimestep")
        if period == self._sample_period or step % self._sample_period:
            self._tick(step)

    def _called_on_device(self) -> None:
        if self._lmp.extract_global("ntimestep") == self._tallied:
            self._called(self._thermo_period)
        self._ask_for_tally()

    def run_begins(self, command: Command) -> None:
        self._ask_for_tally()

    def _ask_for_tally(self) -> None:
        step, period = self._lmp.extract_global("ntimestep"), self._thermo_period
        self._tallied = (step // period + 1) * period
        self._lmp.addstep_compute_all(self._tallied)


def hooks_for(lmp: Any) -> type[Hooks]:
    if not lmp.has_style("fix", "python/invoke"):
        return DumpHooks
    return DeviceHooks if DeviceHooks.fit(lmp) else Hooks
