"""`insitu potential run` and `learn`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from insitu.cli import potential_options as options
from insitu.cli.common import JsonFlag, messages, print_json, progress_bar, results

ALARM_STATUS = 3

Out = Annotated[Path, typer.Option(help="A new folder for the results.")]
Every = Annotated[int, typer.Option(help="Steps between error estimates.")]


def run(
    model: options.Model,
    structure: options.Structure,
    out: Out = Path("run"),
    time: options.Time = 10.0,
    temperature: options.Temperature = 300.0,
    pressure: options.Pressure = None,
    ensemble: options.Ensemble = None,
    engine: options.Engine = "lammps",
    timestep: options.Timestep = None,
    equilibration: Annotated[float, typer.Option(help="ps to run before recording.")] = 0.0,
    interval: Annotated[float, typer.Option(help="fs between frames. A VDOS needs 2.")] = 10.0,
    every: Every = 100,
    threshold: options.Threshold = None,
    stop_after: Annotated[int, typer.Option(help="Alarms that end the run; 0 for never.")] = 10,
    seed: options.Seed = 1,
    trust_pressure: options.TrustPressure = False,
    model_units: options.ModelUnits = None,
    units: options.Units = None,
    cell: options.Cell = None,
    types: options.Types = None,
    json: JsonFlag = False,
) -> None:
    """Run molecular dynamics and log the error estimate. Status 3 means that alarms stopped it.

    Example: insitu potential run water start.xyz --temperature 300 --time 50 --out run
    """
    from insitu.potentials.structures import read_structure
    from insitu.protocols.committee import TO_LABEL, run_committee
    from insitu.runlog import open_run

    committee = options.load_committee(model, model_units, trust_pressure=trust_pressure)
    atoms = read_structure(structure, units=units, cell=cell, types=types)
    if not atoms.pbc.any():
        messages.print(
            f"insitu: {structure} has no periodic cell, so it runs in vacuum; see --cell"
        )
    with progress_bar() as progress:
        outcome = run_committee(
            committee,
            atoms,
            out,
            progress=progress,
            time=time,
            temperature=temperature,
            engine=engine,
            timestep=timestep,
            equilibration=equilibration,
            interval=interval,
            every=every,
            threshold=threshold,
            stop_after=stop_after,
            seed=seed,
            **options.ensemble_of(ensemble, pressure),
        )
    if outcome.is_root:
        summary: dict[str, Any] = {"run": out, "time": outcome.time, "stopped": outcome.stopped}
        lines = [
            f"{'Alarms stopped it at' if outcome.stopped else 'Ran'} {outcome.time:g} ps: {out}"
        ]
        if monitor := outcome.monitor:
            usual, largest, virial = (open_run(out).samples[name] for name in monitor.columns)
            values = dict(
                zip(monitor.columns, (usual.mean(), largest.max(), virial.mean()), strict=True)
            )
            summary |= values | {"threshold": monitor.threshold, "alarms": monitor.alarms}
            lines += [
                f"{k.replace('_', ' ')}: "
                + (f"{1e3 * v:.1f} meV/Å" if "force" in k else f"{v:.0f} bar")
                for k, v in values.items()
                if len(usual)
            ]
            lines += [f"{monitor.alarms} alarms above {1e3 * monitor.threshold:.0f} meV/Å"]
            lines += [f"Their frames are in {out / TO_LABEL}."] if monitor.alarms else []
        print_json(summary) if json else results.print("\n".join(lines))
    if outcome.stopped:
        raise typer.Exit(ALARM_STATUS)


def learn(
    model: Annotated[Path, typer.Argument(help="A training folder. It is not changed.")],
    structure: options.Structure,
    reference: Annotated[
        Path, typer.Option(help="A Python script that sets `calculator` to an ASE calculator.")
    ],
    out: Out = Path("learned"),
    time: options.Time = 10.0,
    temperature: options.Temperature = 300.0,
    pressure: options.Pressure = None,
    ensemble: options.Ensemble = None,
    engine: options.Engine = "lammps",
    timestep: options.Timestep = None,
    every: Every = 20,
    threshold: options.Threshold = None,
    max_cycles: Annotated[int, typer.Option(help="The most retrainings.")] = 20,
    frames_per_cycle: Annotated[int, typer.Option(help="The most alarms to label in each.")] = 10,
    steps: Annotated[int, typer.Option(help="The most of each retraining.")] = 3000,
    seed: options.Seed = 1,
    units: options.Units = None,
    cell: options.Cell = None,
    types: options.Types = None,
    json: JsonFlag = False,
) -> None:
    """Run, label the frames that raise alarms, retrain and go on. The same command resumes.

    Example: insitu potential learn water start.xyz --reference dft.py --temperature 500
    """
    from insitu.engines.potential_loop import learn_while_running
    from insitu.potentials.structures import read_structure

    options.show_warnings_plainly()
    atoms = read_structure(structure, units=units, cell=cell, types=types)
    calculator = options.load_calculator(reference)
    with progress_bar() as progress:
        learned = learn_while_running(
            model,
            atoms,
            calculator,
            out,
            max_cycles=max_cycles,
            frames_per_cycle=frames_per_cycle,
            steps=steps,
            progress=progress,
            on_cycle=lambda cycle: (messages if json else results).print(
                f"{cycle.run}: {cycle.alarms} frames to label; {cycle.time:g} of {time:g} ps done"
            ),
            time=time,
            temperature=temperature,
            engine=engine,
            timestep=timestep,
            every=every,
            threshold=threshold,
            seed=seed,
            **options.ensemble_of(ensemble, pressure),
        )
    if json:
        cycles = [cycle._asdict() for cycle in learned.cycles]
        print_json(
            {"model": out, "finished": learned.finished, "ending": learned.ending, "cycles": cycles}
        )
    else:
        results.print(f"{learned.ending} The committee is in {out}.")
    if not learned.finished:
        raise typer.Exit(ALARM_STATUS)
