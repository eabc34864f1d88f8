"""`insitu potential validate` and `interface`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table

from insitu.cli import potential_options as options
from insitu.cli.common import JsonFlag, messages, print_json, progress_bar, results
from insitu.errors import InputError

_MOST_FORCE_FRAMES = 500
_VDOS_INTERVAL = 2.0  # fs


def validate(
    model: options.Model,
    reference: Annotated[
        Path, typer.Argument(help="A trajectory, or frames with forces, or both.")
    ],
    out: Annotated[Path, typer.Option(help="The report.")] = Path("validation.html"),
    run: Annotated[Path | None, typer.Option(help="The committee's run or trajectory.")] = None,
    temperature: Annotated[
        float | None, typer.Option(help="Instead of --run: make one, at so many K.")
    ] = None,
    pressure: Annotated[
        float | None, typer.Option(help="And at so many bar, for the density.")
    ] = None,
    crystal: Annotated[
        Path | None, typer.Option(help="A cell, for its lattice and elastic constants.")
    ] = None,
    calculator: Annotated[
        Path | None,
        typer.Option(help="A script that sets `calculator`, for the crystal's reference."),
    ] = None,
    time: options.Time = 50.0,
    trust_pressure: options.TrustPressure = False,
    engine: options.Engine = "lammps",
    forces: Annotated[
        Path | None, typer.Option(help="Frames with forces, if the reference has none.")
    ] = None,
    interval: Annotated[
        float | None, typer.Option(help="fs between frames, in files that do not say.")
    ] = None,
    model_units: options.ModelUnits = None,
    units: options.Units = None,
    cell: options.Cell = None,
    types: options.Types = None,
    energy_key: options.EnergyKey = None,
    forces_key: options.ForcesKey = None,
    stress_key: options.StressKey = None,
    overwrite: Annotated[bool, typer.Option(help="Replace a file that is no report.")] = False,
    json: JsonFlag = False,
) -> None:
    """Score a committee's forces, pressure, density, RDF, VDOS and elasticity, in an HTML report.

    Example: insitu potential validate water aimd/ --temperature 300
    """
    from insitu.potentials import compare_forces
    from insitu.potentials.structures import read_frames, read_structure
    from insitu.potentials.training.learning import not_trained_on
    from insitu.potentials.validation import Validation, compare_crystals, summarise_source
    from insitu.report.output import require_free
    from insitu.report.potential import write_validation_report

    if run and temperature is not None:
        raise InputError("give --run for a run that exists, or --temperature to make one")
    if (pressure is not None and temperature is None) or (calculator and not crystal):
        raise InputError("--pressure goes with --temperature, and --calculator with --crystal")
    if out.suffix.lower() != ".html":
        raise InputError(f"the report's name must end in .html, unlike {out}")
    require_free(out, overwrite=overwrite, is_redrawn=True)
    committee = options.load_committee(model, model_units, trust_pressure=trust_pressure)
    keys = {"energy_key": energy_key, "forces_key": forces_key, "stress_key": stress_key}
    source = read_frames(
        reference, cell=cell, types=types, **({} if forces else {"units": units, **keys})
    )
    examples = source.examples
    if forces:
        examples = options.load_examples([forces], units=units, cell=cell, types=types, **keys)
    crystals = compare_crystals(
        committee,
        examples,
        crystal and read_structure(crystal),
        calculator and options.load_calculator(calculator),
    )
    examples = examples and not_trained_on(examples, model)
    if not (examples or crystals or run or temperature is not None):
        raise InputError(
            f"{reference} has no new frames with forces: give --forces, --run or --temperature"
        )
    found = Validation(committee, crystals=crystals)
    with progress_bar() as progress:
        if examples:
            spaced = examples[:: -(-len(examples) // _MOST_FORCE_FRAMES)]
            found = found._replace(forces=compare_forces(committee, spaced, progress))
        if run or temperature is not None:
            wanted = summarise_source(source, interval, None, types, progress)
            if run is None:
                from insitu.protocols.committee import run_committee

                run = out.with_name(f"{out.stem}-run")
                settings: dict[str, Any] = {
                    "temperature": temperature,
                    "time": time,
                    "interval": _VDOS_INTERVAL,
                    **options.ensemble_of(None, pressure),
                }
                start = read_structure(
                    reference, units=None if forces else units, cell=cell, types=types
                )
                outcome = run_committee(
                    committee, start, run, progress=progress, engine=engine, **settings
                )
                if outcome.stopped:
                    messages.print(f"insitu: alarms stopped the run at {outcome.time:g} ps")
            own = summarise_source(read_frames(run), interval, wanted.reach, types, progress)
            found = found._replace(reference=wanted, run=own)
    write_validation_report(out, found)
    if json:
        summary = {"report": out, "scores": found.scores(), "notes": found.notes()}
        summary["densities"] = {name: own.to_dict() for name, own in found.densities().items()}
        summary["crystal"] = {name: own.named() for name, own in crystals.items()}
        print_json(summary | found.errors())
        return
    for kind, scores in found.scores().items():
        parts = ", ".join(f"{name} {score:.1f}" for name, score in scores.items() if name != "mean")
        results.print(
            f"{kind.upper() if kind != 'force' else 'Force'} score {scores['mean']:.1f} ({parts})"
        )
    for name, text in found.facts().items():
        results.print(f"{name} {text}")
    if crystals:
        heads, rows = found.crystal_table()
        table = Table(*heads, title="Crystal at 0 K", box=None)
        for row in rows:
            table.add_row(*row)
        results.print(table)
    results.print("\n".join([*found.notes(), f"The report is {out}."]))


def interface(
    trajectory: Annotated[Path, typer.Argument(help="A run's folder, or a trajectory in Å.")],
    out: Annotated[Path, typer.Option(help="A new folder for the results.")] = Path("interface"),
    model: Annotated[Path | None, typer.Option(help="A committee, for the force error.")] = None,
    reference: Annotated[
        Path | None, typer.Option(help="The reference's trajectory, to draw beside it.")
    ] = None,
    reference_timestep: Annotated[
        float | None, typer.Option(help="Its fs per step, if its file does not say.")
    ] = None,
    geometry: Annotated[str, typer.Option(help="slab or tube.")] = "slab",
    axis: Annotated[
        str, typer.Option(help="The slab's normal or the tube's axis; -z for below.")
    ] = "z",
    surface: Annotated[str | None, typer.Option(help="The element that marks the surface.")] = None,
    bin_width: Annotated[float, typer.Option(help="In Å.")] = 0.1,
    timestep: Annotated[float | None, typer.Option(help="fs per step, for diffusion.")] = None,
    lag: Annotated[float, typer.Option(help="fs over which diffusion is measured.")] = 2000.0,
    repeats: Annotated[
        tuple[int, int], typer.Option(help="Surface unit cells to fold the map over.")
    ] = (1, 1),
    stride: Annotated[int, typer.Option(help="Use every so many frames.", min=1)] = 1,
    model_units: options.ModelUnits = None,
    units: options.Units = None,
    cell: options.Cell = None,
    types: options.Types = None,
    json: JsonFlag = False,
) -> None:
    """Profile water across a slab or in a tube: density, bonds, orientation, diffusion, error.

    Example: insitu potential interface run/ --model rutile --repeats 4 2
    """
    from insitu.potentials.files import require_unused
    from insitu.potentials.interface import Interface
    from insitu.potentials.structures import read_frames
    from insitu.report.potential_interface import write_interface_report

    require_unused(out)
    shape = {"geometry": geometry, "axis": axis, "surface": surface, "repeats": repeats}
    settings: dict[str, Any] = shape | {"bin_width": bin_width, "lag": lag, "types": types}

    def profiles_of(source: Any, committee: Any, step: float | None) -> Any:
        analysis = Interface(committee, timestep=step or source.timestep, **settings)
        frames = source.frames[::stride]
        with progress_bar() as progress:
            total = len(frames)
            for done, frame in enumerate(frames):
                progress("analysing frames", done, total)
                analysis.measure(frame)
        return analysis.profiles()

    # With a reference, the options for reading are about it.
    reading: dict[str, Any] = {"units": units, "cell": cell}
    source = read_frames(trajectory, types=types, **({} if reference else reading))
    other = reference and read_frames(reference, types=types, **reading)
    profiles = profiles_of(source, model and options.load_committee(model, model_units), timestep)
    wanted = profiles_of(other, None, reference_timestep) if other else None
    scores = profiles.scores(wanted) if wanted else {}
    profiles.save(out)
    if wanted:
        wanted.save(out / "reference")
    write_interface_report(out / "interface.html", profiles, wanted)
    if json:
        tables = {
            name: getattr(profiles, name).to_dict("list") for name in ("profile", "diffusion")
        }
        print_json(
            {"frames": profiles.frames, "contact_layer": profiles.contact_layer, "scores": scores}
            | tables
        )
        return
    low, high = profiles.contact_layer
    results.print(
        f"{profiles.frames} frames. The contact layer lies from {low:.2f} to {high:.2f} Å."
    )
    for name, score in scores.items():
        results.print(f"{name.replace('_', ' ').capitalize()} score {score:.1f}")
    results.print(f"The tables are in {out}, and the plots in {out / 'interface.html'}.")
