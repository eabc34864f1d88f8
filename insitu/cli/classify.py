"""`insitu classify`."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from insitu.cli import analysis
from insitu.cli.common import JsonFlag, given, messages, print_json, progress_bar, results
from insitu.errors import InputError
from insitu.names import shares

_MOST_ROWS = 20


def _reading(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="Reading")


def classify(
    files: Annotated[
        list[Path],
        typer.Argument(help="A trajectory or structure: one file, several, or a pattern."),
    ],
    model: analysis.Model = None,
    species: analysis.Species = None,
    out: Annotated[
        Path | None, typer.Option(help="Write labelled frames: .gsd, .xyz or .lammpstrj.")
    ] = None,
    log: Annotated[
        Path | None, typer.Option(help="Write a run folder, as a live run does.")
    ] = None,
    topology: Annotated[Path | None, _reading("Names the atoms of XTC, DCD and the like.")] = None,
    types_from: Annotated[str | None, _reading("The atoms' name, type or element.")] = None,
    format: Annotated[str | None, _reading("If the file's name does not tell.")] = None,
    atom_style: Annotated[str | None, _reading("Of a LAMMPS data file, if it is unclear.")] = None,
    cell: Annotated[str | None, _reading("3 lengths or 9 components, if there is none.")] = None,
    periodic: Annotated[str | None, _reading("The periodic directions: xyz, xy, none...")] = None,
    frames: Annotated[str, _reading("START:STOP:STEP, such as 100: or ::10.")] = ":",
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
    from insitu.trajectories import TruncationWarning, read

    settings = given(model=model, species=analysis.parse_species(species), threads=threads)
    labels = Classifier.load(model or DEFAULT_MODEL).labels
    if not 0 < timestep < math.inf:
        raise InputError(f"--timestep must be positive, not {timestep}")
    rows: list[dict[str, Any]] = []
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore", category=TruncationWarning))
        trajectory = read(
            files,
            topology=topology,
            types_from=types_from,
            format=format,
            atom_style=atom_style,
            cell=cell,
            periodic=_directions(periodic),
        )[_slice(frames)]
        progress = stack.enter_context(progress_bar())

        def show(sample: dict[str, float]) -> None:
            populations = {label: sample[label] for label in labels}
            rows.append({"step": sample["step"], "populations": populations})
            progress(f"step {sample['step']:,}  {shares(populations)}", trajectory.progress, 1)

        analyzer = replay(
            trajectory,
            timestep=timestep,
            on_frame=stack.enter_context(_labelling(out, labels)) if out else None,
            on_sample=show,
            log=log,
            **settings,
        )
        if not rows:
            raise InputError(f"no frame of {trajectory.path} could be analysed")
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


@contextmanager
def _labelling(out: Path, labels: tuple[str, ...]) -> Iterator[Callable[..., None]]:
    """Write `out` whole or not at all."""
    from insitu.storage import writing
    from insitu.trajectories.labels import LabelWriter, writable_format

    if (out := out.expanduser()).exists():
        raise InputError(f"{out} exists: remove it, or choose another name")
    writable_format(out)
    with writing(out) as partial, LabelWriter(partial, labels) as writer:
        yield writer.append


def _directions(text: str | None) -> list[bool] | None:
    if text is None:
        return None
    axes = "" if text.lower() == "none" else text.lower().replace(",", "").replace(" ", "")
    if not set(axes) <= set("xyz"):
        raise InputError(f"--periodic takes directions such as xy, or none, not {text!r}")
    return [axis in axes for axis in "xyz"]


def _slice(text: str) -> slice:
    try:
        parts = [int(part) if part.strip() else None for part in text.split(":")]
        chosen = slice(*parts) if len(parts) > 1 else slice(int(text), int(text) + 1 or None)
    except (TypeError, ValueError):
        raise InputError(f"--frames takes a slice such as 100: or ::10, not {text!r}") from None
    if chosen.step is not None and chosen.step < 1:
        raise InputError(f"the step of --frames must be at least 1, not {chosen.step}")
    return chosen
