"""The `insitu` command. Each command imports what it needs when it runs, so `--help` is quick."""

import sys
from importlib import import_module

import typer

from insitu.cli.common import messages
from insitu.errors import InputError

app = typer.Typer(
    help="Live phase classification, response functions and transitions for HOOMD-blue and LAMMPS.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for _name in ("run", "classify", "train", "sweep", "report", "watch", "export", "potential"):
    try:  # TEMPORARY
        _module = import_module(f"insitu.cli.{_name}")
    except ModuleNotFoundError:
        continue
    if hasattr(_module, "app"):
        app.add_typer(_module.app, name=_name)
    else:
        app.command(_name)(getattr(_module, _name))


@app.callback()
def _root() -> None: ...


def main() -> None:
    """Run a command. Bad input ends it with one message and status 2."""
    try:
        app()
    except (InputError, ModuleNotFoundError, OSError) as error:
        messages.print(f"insitu: error: {error}")
        sys.exit(2)
