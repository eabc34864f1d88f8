"""What `run` and `classify` share: the options of the analysis."""

import re
from typing import Annotated, Any

import typer

from insitu.cli.common import given
from insitu.errors import InputError

Model = Annotated[
    str | None,
    typer.Option(
        help="csw (the default), crystals, order, or a folder from `insitu train`.",
        rich_help_panel="Analysis",
    ),
]
Species = Annotated[
    list[str] | None,
    typer.Option(
        help="The types of one species, as W=1 or A=2,3. Repeat it for each.",
        rich_help_panel="Analysis",
    ),
]


def parse_pair(flag: str, text: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.partition("="))
    if not (name and value):
        raise InputError(f"{flag} takes NAME=VALUE, not {text!r}")
    return name, value


def parse_species(texts: list[str] | None) -> dict[str, list[str]] | None:
    species: dict[str, list[str]] = {}
    for text in texts or ():
        for part in re.split(r"[,;\s]+(?=[^,;\s=]+\s*=)", text.strip()):  # also W=1,A=2
            name, types = parse_pair("--species", part)
            species.setdefault(name, []).extend(types.replace(",", " ").split())
    return species or None


def parse_model(name: Any) -> dict[str, Any]:
    """The setting, if it was given."""
    if isinstance(name, str) and name.lower() == "none":
        return {"model": None}
    return given(model=name)
