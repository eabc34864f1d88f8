"""The runs that `equilibrium` adds to a sweep, once the plan's own have ended."""

import math
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from pathlib import Path

from insitu.diagrams.equilibrium.choices import compared, follower, next_anchor
from insitu.diagrams.equilibrium.energies import FreeEnergies
from insitu.diagrams.equilibrium.survival import MELT, Survival
from insitu.diagrams.reader import open_sweep
from insitu.sweep import pool, store
from insitu.sweep.anchors import COMPARISON, Anchor, AnchorTask
from insitu.sweep.dispatcher import Dispatcher
from insitu.sweep.plan import Member, Route, SweepPlan
from insitu.sweep.progress import SweepProgress
from insitu.sweep.schedule import Sheet

Report = Callable[[SweepProgress], object]

_SETTLING_STEPS = 1000  # of a fresh crystal, where the plan has no ramp


class Follower:
    """Follows each phase as far as it lasts, and anchors each crystal, until nothing is wanted."""

    def __init__(self, plan: SweepPlan, folder: Path) -> None:
        self._plan, self._folder = plan, folder
        self._asked: set[tuple] = set()  # so what fails is tried once by each command

    def run(self, slots: list[pool.Slot], report: Report) -> set[str]:
        """Return the ids of the runs that it asked for."""
        ids: set[str] = set()
        while True:
            sweep, crystals = open_sweep(self._folder), store.read_header(self._folder).crystals
            survivals = []
            for member in self._plan.members():
                with store.claim(self._folder, wait=True):
                    comparison = compared(self._plan, member, sweep, crystals)
                    store.write_json(
                        comparison.folder(self._folder) / COMPARISON, comparison.model_dump()
                    )
                if comparison.crystals:
                    survivals.append((member, Survival(comparison, sweep.runs, crystals)))
            progress, asked = sweep.progress, len(self._asked)
            if sheets := [sheet for one in survivals for sheet in self._sheets(*one)]:
                dispatcher = Dispatcher(self._plan, self._folder, sheets)
                dispatcher.run(slots, partial(_show, report, progress, len(self._asked) - asked))
                ids |= dispatcher.ids
            elif tasks := [task for one in survivals for task in self._anchors(*one)]:
                _run_all(tasks, slots, partial(_show, report, progress, len(tasks)))
            else:
                return ids

    def _is_new(self, *key: object) -> bool:
        is_new = key not in self._asked
        self._asked.add(key)
        return is_new

    def _sheets(self, member: Member, survival: Survival) -> list[Sheet]:
        """One more state on each isobar of each phase."""
        comparison, runs, sheets = survival.comparison, survival.runs, []
        for phase in survival.phases:
            firsts = (
                next((state for state in left if self._is_new(member.name, phase, state)), None)
                for left in survival.untried(phase)
            )
            if not (states := {*filter(None, firsts)}):
                continue
            route = comparison.model_dump(include={"temperatures", "pressures"})
            if phase == MELT:  # each state starts from the one before
                route["kind"], done = "cooling", runs[runs["path"] == follower(MELT)]
                states |= {*zip(done["temperature"], done["pressure"], strict=True)}
            else:  # each starts afresh, so no defect or change of structure is handed on
                route |= {"start": comparison.crystals[phase].start, "coupling": "per-axis"}
                route["start_steps"] = self._plan.steps.ramp or _SETTLING_STEPS
            sheets.append(Sheet(self._plan, member, Route(name=follower(phase), **route), states))
        return sheets

    def _anchors(self, member: Member, survival: Survival) -> list[AnchorTask]:
        """For each crystal, the melting points that are unfinished, or else the next one."""
        comparison, settings, tasks = survival.comparison, self._plan.equilibrium, []
        assert settings
        anchors = comparison.anchors(self._folder)
        energies = FreeEnergies(survival, anchors, getattr(member.system, "units", "lj"))
        for crystal, contender in comparison.crystals.items():
            tried = [anchor for anchor in anchors if anchor.crystal == crystal]
            unfinished = (one for one in tried if not one.is_known_to(settings.precision))
            wanted = [one for one in unfinished if self._is_new(member.name, crystal, one.pressure)]
            place = None if wanted else next_anchor(energies, crystal, tried)
            if place and self._is_new(member.name, crystal, place[0]):
                fields = {"pressure": float(place[0]), "guess": float(place[1])}
                wanted = [Anchor(crystal=crystal, molecules=settings.molecules, **fields)]
            for anchor in wanted:
                folder = anchor.folder(comparison.folder(self._folder))
                folder.mkdir(exist_ok=True)
                tasks.append(AnchorTask(self._plan, member.system, contender.start, anchor, folder))
        return tasks


def _show(report: Report, before: SweepProgress, added: int, now: SweepProgress) -> None:
    """The whole sweep's counts during one round. How many rounds are left is not known."""
    done = before.done + added - now.pending - now.running
    counts = {"total": before.total + added, "done": done, "running": now.running}
    report(before._replace(**counts, seconds_left=math.nan))


def _run_all(tasks: list[AnchorTask], slots: list[pool.Slot], report: Report) -> None:
    """In the progress, a melting point counts as one more run."""
    running: dict[Future, pool.Slot] = {}
    while tasks or running:
        while tasks and slots:
            slot = slots.pop()
            running[slot(tasks.pop())] = slot
        report(SweepProgress(len(tasks) + len(running), 0, 0, len(running), 0, math.nan))
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            slots.append(running.pop(future))
            future.result()
