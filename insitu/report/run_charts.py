"""The charts of a run."""

from typing import Any

import numpy as np

from insitu.report.charts import Chart, Mark, Panel, Series
from insitu.report.colours import phase_colours
from insitu.report.thinning import extremes
from insitu.runlog import Run


def overview(run: Run) -> Chart:
    colours, samples = phase_colours(run.labels), run.samples

    def curve(name: str, **style: Any) -> Series:
        values = samples[name].to_numpy()
        rows = extremes(values, 4000)
        return Series(name, samples["step"].to_numpy(np.float64)[rows], values[rows], **style)

    phases = [curve(name, colour=colour, style="area") for name, colour in colours.items()]
    panels = [Panel("fraction of sites", phases, (0, 1), height=2, legend=True)] if phases else []
    marks = [
        Mark(t.onset_step, t.detected_step, f"{t.from_phase} → {t.to_phase}")
        for t in run.transitions
    ]
    return Chart("", "step", [*panels, Panel("density", [curve("density")])], marks)
