"""`insitu potential`: committee neural network potentials."""

import typer

from insitu.cli import potential_analysis, potential_running, potential_training

app = typer.Typer(
    help="Train, check and run committee neural network potentials.\n\n"
    "Example: insitu potential train aimd/ --out water",
    no_args_is_help=True,
)
app.command()(potential_training.train)
app.command()(potential_analysis.validate)
app.command()(potential_running.run)
app.command()(potential_running.learn)
app.command()(potential_analysis.interface)
app.command()(potential_training.calibrate)
app.command()(potential_training.export)
