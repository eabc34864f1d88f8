"""What the `insitu potential` commands share."""

import runpy
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from insitu.cli.common import messages, option
from insitu.errors import InputError

Model = Annotated[
    Path, typer.Argument(help="A training folder, a committee.npz, or a folder of n2p2 members.")
]
Data = Annotated[
    list[Path],
    typer.Argument(help="CP2K or VASP output, n2p2 input.data, extended XYZ or DeePMD folders."),
]
Structure = Annotated[
    Path, typer.Argument(help="Any file that ASE or insitu reads. Its last frame is the start.")
]
ModelUnits = Annotated[str | None, option("The units of n2p2 members. Default: bohr,hartree.")]
Units = Annotated[str | None, option("The data's units, such as bohr,hartree or angstrom,eV.")]
Cell = Annotated[str | None, option("3 lengths or 9 components in Å, if the files have no cell.")]
Types = Annotated[str | None, option("The elements of numbered types, in order, such as O,H.")]
EnergyKey = Annotated[str | None, option("The name of the energy in extended XYZ.")]
ForcesKey = Annotated[str | None, option("The name of the forces in extended XYZ.")]
StressKey = Annotated[str | None, option("The name of the stress or virial, or none.")]
Engine = Annotated[str, typer.Option(help="lammps or hoomd.")]
Ensemble = Annotated[str | None, option("nve, nvt or npt. Default: nvt, or npt with --pressure.")]
Temperature = Annotated[float, typer.Option(help="In K.")]
Pressure = Annotated[float | None, option("In bar.")]
TrustPressure = Annotated[
    bool,
    typer.Option(help="Allow a barostat although the model's pressure is not known to be founded."),
]
Time = Annotated[float, typer.Option(help="The length of the run in ps.")]
Timestep = Annotated[float | None, option("In fs. Default: 0.5 with hydrogen, or else 1.")]
Threshold = Annotated[
    float | None, option("One atom's error in eV/Å that raises an alarm. Default: from the model.")
]
Seed = Annotated[int, typer.Option(help="Of the random numbers.")]


def show_warnings_plainly() -> None:
    """Print a warning as one line, without its place in the source."""
    warnings.showwarning = lambda message, *_, **__: messages.print(f"insitu: {message}")


def load_committee(model: Path, units: str | None, *, trust_pressure: bool = False) -> Any:
    from insitu.potentials import Committee
    from insitu.potentials.training.learning import completed

    show_warnings_plainly()
    committee = completed(Committee.load(model, units), model)
    if trust_pressure:
        committee.pressure_basis = "trusted"
    return committee


def load_calculator(script: Path) -> Any:
    calculator = runpy.run_path(str(script)).get("calculator")
    if not hasattr(calculator, "get_forces"):
        raise InputError(f"{script} must set `calculator` to an ASE calculator")
    return calculator


def load_examples(paths: Sequence[Path], **options: Any) -> list[Any]:
    """Read reference data, and say in which units."""
    from insitu.potentials import read_source

    show_warnings_plainly()
    examples = []
    for path in paths:
        source = read_source(path, **options)
        messages.print(source.reading)
        examples += source.examples
    return examples


def ensemble_of(ensemble: str | None, pressure: float | None) -> dict[str, Any]:
    usual = "nvt" if pressure is None else "npt"
    return {"ensemble": ensemble or usual, "pressure": pressure}
