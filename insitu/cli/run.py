"""`insitu run`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from insitu.cli import analysis
from insitu.cli.common import JsonFlag, given, job_file, messages, option, progress_bar
from insitu.cli.lammps_input import Script, Switches, Variables, run_script
from insitu.cli.run_results import finish
from insitu.errors import InputError, require


def _option(help: str) -> Any:
    return option(help, "Simulation")


def _setting(help: str) -> Any:
    return option(help, "Analysis")


def run(
    file: Annotated[Path | None, typer.Argument(help="A TOML file; flags override it.")] = None,
    out: Annotated[Path, typer.Option(help="The run folder.")] = Path("run"),
    engine: Annotated[str | None, _option("lammps (the default) or hoomd.")] = None,
    temperature: Annotated[str | None, _option("A set point, or a ramp such as 0.7:0.3.")] = None,
    pressure: Annotated[str | None, _option("Likewise. Without it, the volume is fixed.")] = None,
    steps: Annotated[int | None, _option("By default 100000.")] = None,
    start: Annotated[str | None, _option("melt (the default), I, II, a lattice or a file.")] = None,
    molecules: Annotated[int | None, _option("By default 1000; in a script, counted.")] = None,
    alcohol: Annotated[str | None, _option("methanol, ethanol or propanol.")] = None,
    fraction: Annotated[float | None, _option("The alcohol's mole fraction.")] = None,
    density: Annotated[float | None, _option("Molecules per volume at the start.")] = None,
    seed: Annotated[int | None, _option("By default 1.")] = None,
    checkpoint_every: Annotated[int | None, _option("Steps between checkpoints.")] = None,
    fresh: Annotated[bool, _option("Start again in a folder that has a checkpoint.")] = False,
    lammps_input: Script = None,
    var: Variables = None,
    lammps_flags: Switches = None,
    every: Annotated[int | None, _setting("Steps between samples; 1000.")] = None,
    model: analysis.Model = None,
    species: analysis.Species = None,
    unknown: Annotated[bool | None, _setting("Give no phase to unfamiliar sites; on.")] = None,
    ensemble: Annotated[str | None, _setting("Vouch for npt or nvt.")] = None,
    shifted: Annotated[bool | None, _setting("Vouch that no energy jumps at a cutoff.")] = None,
    thermo_every: Annotated[int | None, _setting("Steps between readings of energy.")] = None,
    slow_every: Annotated[int | None, _setting("Samples between g(r) and diffusion.")] = None,
    keep_frames: Annotated[int | None, _setting("Recent frames to save at an event.")] = None,
    labels: Annotated[bool | None, _setting("Provide f_insitu_phase to LAMMPS.")] = None,
    budget: Annotated[float | None, _setting("Our share of the time, as 0.02.")] = None,
    background: Annotated[bool | None, _setting("Analyse in a second process.")] = None,
    threads: Annotated[int | None, _setting("By default, all that are allowed.")] = None,
    device: Annotated[str | None, _setting("Analyse on the cpu or the gpu.")] = None,
    quiet: Annotated[bool | None, _setting("Print warnings and results only.")] = None,
    stop_on_transition: Annotated[bool | None, _setting("End at a transition.")] = None,
    stop_at_cluster: Annotated[
        list[str] | None, _setting("End at this crystal size, or as fcc=200.")
    ] = None,
    stop_below_cluster: Annotated[
        list[str] | None, _setting("End once the largest crystal is smaller.")
    ] = None,
    nuclei: Annotated[str | None, _setting("Count them: close-packed or tetrahedral.")] = None,
    stop_at_precision: Annotated[
        float | None, _setting("End at this relative error of C_P and kappa_T.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Save a plot, as PNG or PDF.")] = None,
    json: JsonFlag = False,
) -> None:
    """Simulate one state point or a ramp, or run a LAMMPS script, and analyse it live.

    The same command carries on from the last checkpoint.

    Example: insitu run --start I --temperature 0.59 --pressure 0.03 --every 100 --out melting
    """
    from insitu.protocols import job as jobs
    from insitu.settings import with_lower_keys

    settings = analysis.parse_model(model) | given(
        every=every,
        species=analysis.parse_species(species),
        unknown=unknown,
        ensemble=ensemble,
        shifted=shifted,
        thermo_every=thermo_every,
        slow_every=slow_every,
        keep_frames=keep_frames,
        labels=labels,
        budget=budget,
        background=background,
        threads=threads,
        device=device,
        quiet=quiet,
        stop_on_transition=stop_on_transition,
        stop_at_cluster=_cluster_limits("--stop-at-cluster", stop_at_cluster),
        stop_below_cluster=_cluster_limits("--stop-below-cluster", stop_below_cluster),
        nuclei=nuclei,
        stop_at_precision=stop_at_precision,
    )
    set_points = given(temperature=_ramp(temperature), pressure=_ramp(pressure))
    system = given(molecules=molecules, alcohol=alcohol, fraction=fraction)
    job = given(
        engine=engine,
        steps=steps,
        start=start,
        density=density,
        seed=seed,
        checkpoint_every=checkpoint_every,
    )
    if plot:
        _require_plot(plot)
    status = 0
    if lammps_input:
        harmless = "molecules", *["engine"] * (str(engine).lower() == "lammps")
        unused = [name for name in (*job, *system) if name not in harmless]
        settings |= set_points | given(molecules=molecules) | {"log": out}
        script = lammps_input, var, lammps_flags, file
        status, is_root = run_script(*script, settings, unused, silent=json)
    elif var or lammps_flags:
        raise InputError("--var and --lammps-flags go with --lammps-input")
    else:
        values = job_file(file) | job | set_points
        tables = {"force_field" if "force_field" in values else "system": system}
        tables["analysis"] = settings
        if start and Path(start).is_file():
            values["start"] = str(Path(start).absolute())
        for table, flags in tables.items():
            in_file = values.get(table, {})
            values[table] = (
                with_lower_keys(in_file) | flags if isinstance(in_file, Mapping) else in_file
            )
        checked = jobs.Job.checked(values, file or "insitu run")
        with progress_bar(hidden=bool(checked.analysis.get("quiet")), is_job=True) as progress:
            step, is_root = jobs.run_job(checked, out, progress, fresh=fresh)
        if is_root and step < checked.steps:
            messages.print(f"Stopped at step {step:,}. The same command carries on from there.")
    if is_root:
        finish(out, plot, json)
    if status:
        raise typer.Exit(status)


def _require_plot(plot: Path) -> None:
    if plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"--plot must end in .png, .pdf or .svg, not {plot.name}")
    require("matplotlib", extra="report")
    from insitu.report.output import is_ours

    if (path := plot.expanduser()).exists() and not (path.is_file() and is_ours(path)):
        raise InputError(f"--plot: {plot} exists and is no plot of insitu's; choose another name")


def _cluster_limits(flag: str, texts: list[str] | None) -> Any:
    if not texts or (len(texts) == 1 and "=" not in texts[0]):
        return texts and texts[0]
    return dict(analysis.parse_pair(flag, text) for text in texts)


def _ramp(text: str | None) -> float | tuple[float, ...] | None:
    try:
        ends = () if text is None else tuple(map(float, text.split(":", 1)))
    except ValueError:
        raise InputError(f"{text!r} is neither a number nor a ramp such as 0.7:0.3") from None
    return ends[0] if len(ends) == 1 else ends or None
