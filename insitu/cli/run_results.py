"""What `insitu run` prints at its end."""

from pathlib import Path
from typing import TYPE_CHECKING

from insitu.cli.common import messages, print_json, results
from insitu.errors import worded
from insitu.names import shares
from insitu.units import state_of, unit_of

if TYPE_CHECKING:
    from insitu.runlog import Run

_QUANTITIES = {"cp": "C_P per molecule", "cv": "C_V per molecule"}
_QUANTITIES |= {"kappa_t": "kappa_T", "alpha_p": "alpha_P", "diffusion": "diffusion constant"}
_SET_POINTS = ("temperature", "pressure")
_MOST_STAGES_SHOWN = 5
_MOST_TRANSITIONS_SHOWN = 20


def finish(folder: Path, plot: Path | None, json: bool) -> None:
    """Print a run's results, and save its plot."""
    from insitu.runlog import open_run

    run = open_run(folder)
    if json:
        print_json(run.summary())
    else:
        _print_results(run)
    if plot:
        from insitu.report import save_figure, transition_figure

        save_figure(transition_figure(run), plot)
        messages.print(f"The plot is in {plot}")


def _print_results(run: "Run") -> None:
    stages = [stage for stage in run.stages if stage.stage_summary()["samples"]]
    if not stages:
        results.print("No sample was taken.")
    if (hidden := len(stages) - _MOST_STAGES_SHOWN) > 0:
        results.print(f"{hidden} earlier stages are in the log.")
    for stage in stages[-_MOST_STAGES_SHOWN:]:
        _print_stage(stage, is_one_of_many=len(run.stages) > 1)


def _print_stage(run: "Run", *, is_one_of_many: bool) -> None:
    from rich import box
    from rich.table import Table

    from insitu.report.text import measured

    summary, units = run.stage_summary(), run.header.units.name
    where = f"Stage {summary['stage']}, at" if is_one_of_many else "At"
    results.print(f"\n{where} step {summary['step']:,}: {shares(summary['populations'])}")
    transitions = [one for one in run.transitions if one.stage == summary["stage"]]
    if (hidden := len(transitions) - _MOST_TRANSITIONS_SHOWN) > 0:
        results.print(f"{hidden} earlier transitions are in the log.")
    for transition in transitions[-_MOST_TRANSITIONS_SHOWN:]:
        before, after = transition.before.density, transition.after.density
        change = f"{before:.4g} -> {measured(after, 'density', units)}"
        results.print(f"Transition {transition}; density {change}")
    if not transitions:
        results.print("No transition.")
    if state := summary["state"]:
        words = (state_of({name: state[name]}, units) for name in _SET_POINTS)
        held = " and ".join(text or "constant volume" for text in words)
        results.print(f"At {held}, from step {state['since_step']:,} on:")
    table = Table("", "value", "95% interval", "unit", box=box.SIMPLE_HEAD)
    missing: dict[str, list[str]] = {}
    for name, text in _QUANTITIES.items():
        estimate = getattr(run if name == "diffusion" else run.response, name)
        if estimate.available:
            interval = "{:.3g} to {:.3g}".format(*estimate.interval)
            table.add_row(text, str(estimate), interval, unit_of(name, units))
        else:
            missing.setdefault(measured(estimate, name, units), []).append(text)
    if len(run.rdf):
        table.add_row("pair entropy s2 per site", f"{run.s2:.3g}", "", unit_of("s2", units))
    results.print(table if table.row_count else "")
    for reason, names in missing.items():
        results.print(f"{', '.join(names)}: {worded(reason)}")
