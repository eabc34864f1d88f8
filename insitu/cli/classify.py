"""`insitu classify`."""

import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from insitu.cli import analysis
from insitu.cli.common import JsonFlag, messages, print_json, progress_bar, results
from insitu.errors import InputError
from insitu.names import shares

_MOST_ROWS = 20


def classify(
    file: Annotated[Path, typer.Argument(help="GSD, LAMMPS dump or data, XYZ, XTC, TRR or DCD.")],
    model: analysis.Model = None,
    species: analysis.Species = None,
    out: Annotated[
        Path | None, typer.Option(help="Write labelled frames: .gsd, .xyz or .lammpstrj.")
    ] = None,
    log: Annotated[
        Path | None, typer.Option(help="Write a run folder, as a live run does.")
    ] = None,
    topology: Annotated[Path | None, typer.Option(help="For XTC, TRR and DCD.")] = None,
    format: Annotated[str | None, typer.Option(help="If the file's name does not tell.")] = None,
    frames: Annotated[str, typer.Option(help="A Python slice, such as 100: or ::10.")] = ":",
    timestep: Annotated[float, typer.Option(help="For the diffusion constant.")] = 1.0,
    threads: Annotated[int | None, typer.Option(help="By default, all that are allowed.")] = None,
    json: JsonFlag = False,
) -> None:
    """Classify the particles in each frame of a file, and find its transitions.

    Example: insitu classify dump.lammpstrj --model crystals --out labelled.xyz
    """
    from insitu.analyzer.options import DEFAULT_MODEL
    from insitu.analyzer.replay import replay
    from insitu.phases.classifier import Classifier
    from insitu.trajectories import LabelWriter, TruncationWarning, read

    settings = analysis.given(model=model, species=analysis.parse_species(species), threads=threads)
    labels = Classifier.load(model or DEFAULT_MODEL).labels
    if out and out.exists():
        raise InputError(f"{out} exists: remove it, or choose another name")
    rows: list[dict[str, Any]] = []
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore", category=TruncationWarning))
        trajectory = read(file, topology=topology, format=format)[_slice(frames)]
        progress = stack.enter_context(progress_bar())
        writer = out and stack.enter_context(LabelWriter(out, labels))

        def show(sample: dict[str, float]) -> None:
            populations = {label: sample[label] for label in labels}
            rows.append({"step": sample["step"], "populations": populations})
            progress(f"step {sample['step']:,}  {shares(populations)}", trajectory.progress, 1)

        try:
            analyzer = replay(
                trajectory,
                timestep=timestep,
                on_frame=writer.append if writer else None,
                on_sample=show,
                log=log,
                **settings,
            )
            if not rows:
                raise InputError(f"no frame of {file} could be analysed")
        except InputError:
            if out and not rows:  # so that the corrected command is not refused
                out.unlink(missing_ok=True)
            raise
    if trajectory.truncated:
        messages.print(f"insitu: {trajectory.truncated}")
    if json:
        transitions = [transition.to_dict() for transition in analyzer.transitions]
        summary = {"populations": rows[-1]["populations"], "transitions": transitions}
        print_json(summary | {"truncated": trajectory.truncated, "frames": rows})
        return
    shown = rows[:: -(-len(rows) // _MOST_ROWS)]
    for row in shown if shown[-1] is rows[-1] else [*shown, rows[-1]]:
        results.print(f"step {row['step']:>12,}  {shares(row['populations'])}")
    for transition in analyzer.transitions:
        results.print(f"Transition {transition}")


def _slice(text: str) -> slice:
    try:
        parts = [int(part) if part.strip() else None for part in text.split(":")]
        chosen = slice(*parts) if len(parts) > 1 else slice(int(text), int(text) + 1 or None)
    except (TypeError, ValueError):
        raise InputError(f"--frames takes a slice such as 100: or ::10, not {text!r}") from None
    if chosen.step is not None and chosen.step < 1:
        raise InputError(f"the step of --frames must be at least 1, not {chosen.step}")
    return chosen
