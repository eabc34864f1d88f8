"""The ensemble of a LAMMPS run, from the styles of its fixes.

Styles can be asked for only between runs, and asking a fix for a vector that it lacks is an error
that disturbs a run. So a fix is read during a run only if it was there at the last inspection.
"""

import math
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from insitu.analyzer.state import Ensemble
from insitu.compute.ranks import Ranks
from insitu.engines.lammps.chains import NoseHoover
from insitu.engines.lammps.reading import do, evaluate
from insitu.engines.lammps.syntax import quoted
from insitu.errors import listing

OURS = "insitu_"

_LISTED = re.compile(r"^Fix\[\s*\d+\]:\s*(\S+),\s*style = (\S+),\s*group = (\S+)", re.MULTILINE)
ACCELERATOR = re.compile(r"/(omp|opt|intel|gpu|kk(/device|/host)?)$")
_INTEGRATORS = re.compile(r"nve|nvt|npt|nph|gjf|rigid(/n(ve|vt|pt|ph))?(/small)?")
_THERMOSTATS = re.compile(r"nvt|npt|gjf|langevin|temp/cs(vr|ld)|rigid/n[vp]t(/small)?")
_BAROSTATS = re.compile(r"npt|nph|press/langevin|rigid/np[th](/small)?")
_WRONG_FLUCTUATIONS = re.compile(r"temp/berendsen|temp/rescale|press/berendsen")
_HARMLESS = re.compile(
    r"[A-Z].*|ave/.*|store/.*|qeq/.*|reax(ff|/c)/.*|property/atom|print|vector|halt|balance"
    r"|momentum|recenter|shake|rattle|cmap|pair|tune/kspace|python/invoke"
)
_INTERNAL_ID = re.compile(
    r"package_.*|.*_(COMPUTE|FIX|DUMP)_STORE.*|NEIGH_HISTORY.*|RESPA.*|REAXFF.*"
)
_LOOK_AGAIN = "put `python attach_input invoke` before the run, or start it from Python"


class Fix(NamedTuple):
    name: str
    style: str
    group: str


def is_users(name: str) -> bool:
    """Whether a fix ID is neither ours nor one that LAMMPS makes for its own use."""
    return not (name.startswith(OURS) or _INTERNAL_ID.fullmatch(name))


def written(lmp: Any, ranks: Ranks, command: str) -> str:
    """What a command writes to the file whose name goes into its braces. Not during a run."""
    with TemporaryDirectory(prefix="insitu-") as scratch:
        file = Path(scratch, "written")
        do(lmp, command.format(quoted(file)))
        return ranks.from_root(file.read_text() if ranks.is_root else "")


def info(lmp: Any, ranks: Ranks, topic: str) -> str:
    """What LAMMPS's `info` command says."""
    return written(lmp, ranks, f"info {topic} out overwrite {{}}")


def list_fixes(lmp: Any, ranks: Ranks) -> list[Fix]:
    """The user's fixes. Not during a run."""
    listed = _LISTED.findall(info(lmp, ranks, "fixes"))
    fixes = [Fix(name, ACCELERATOR.sub("", style), group) for name, style, group in listed]
    return [fix for fix in fixes if not fix.name.startswith(OURS)]


class Fixes:
    """What the fixes were at an inspection, and what their set points are now."""

    def __init__(self, lmp: Any, ranks: Ranks) -> None:
        self._lmp = lmp
        self.listed = list_fixes(lmp, ranks)
        self.has_bodies = any(fix.style.startswith("rigid") for fix in self.listed)
        self._chains = {
            fix.name: NoseHoover(lmp, fix.name, fix.style)
            for fix in self.listed
            if fix.style in ("nvt", "npt", "nph")
        }
        groups = {fix.group for fix in self.listed if _INTEGRATORS.fullmatch(fix.style)}
        self._has_frozen = "all" not in groups and (
            sum(evaluate(lmp, f"count({group})") for group in groups) < lmp.get_natoms()
        )
        self._names: list[str] = []
        self._thermostats: list[str] = []
        self._barostats: list[str] = []
        self._obstacle: str | None = None

    def ensemble(self, marker: str, volume: float, *, may_differ: bool) -> Ensemble:
        """Fixes are listed in the order of their making, so any after `marker` are new.

        Args:
            may_differ: commands that we have not seen may have added or removed some.
        """
        names = self._lmp.available_ids("fix") if may_differ or not self._names else self._names
        if names != self._names:
            self._sort(names, names.index(marker))
        self._names = names
        read = {
            name: chain.set_points(volume)
            for name, chain in self._chains.items()
            if name in self._thermostats or name in self._barostats
        }
        obstacles = [self._obstacle, *(obstacle for _, _, obstacle in read.values())]
        pistons = [kt for name, (kt, _, _) in read.items() if kt and name not in self._thermostats]
        return Ensemble(
            tuple(read[name][0] if name in read else None for name in self._thermostats),
            tuple(read[name][1] if name in read else None for name in self._barostats),
            next(filter(None, obstacles), None),
            tuple(map(self._lmp.get_thermo, ("lx", "ly", "lz"))) if self._barostats else (),
            pistons[0] if pistons else math.nan,
        )

    def _sort(self, names: list[str], marker: int) -> None:
        known = [fix for fix in self.listed if fix.name in names[:marker]]
        self._thermostats = [fix.name for fix in known if _THERMOSTATS.fullmatch(fix.style)]
        self._barostats = [fix.name for fix in known if _BAROSTATS.fullmatch(fix.style)]
        obstacles = [_objection(fix) for fix in known]
        if new := [n for n in names[marker:] if is_users(n)]:
            obstacles.insert(
                0, f"fix {listing(new)} was defined after insitu looked: {_LOOK_AGAIN}"
            )
        if self._has_frozen:
            obstacles.append("some atoms are frozen")
        self._obstacle = next(filter(None, obstacles), None)


def _objection(fix: Fix) -> str | None:
    if _WRONG_FLUCTUATIONS.fullmatch(fix.style):
        return f"fix {fix.name} ({fix.style}) has the wrong fluctuations"
    if any(
        kind.fullmatch(fix.style) for kind in (_INTEGRATORS, _THERMOSTATS, _BAROSTATS, _HARMLESS)
    ):
        return None
    return f"fix {fix.name} ({fix.style}) may drive, bias or constrain the system"
