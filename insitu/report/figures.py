"""The Matplotlib figures of runs and sweeps."""

from typing import TYPE_CHECKING

from insitu.report import run_charts
from insitu.report.drawing import draw
from insitu.runlog import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def run_figure(run: Run) -> "Figure":
    """Populations and density on one step axis, with the transitions marked."""
    return draw(run_charts.overview(run))
