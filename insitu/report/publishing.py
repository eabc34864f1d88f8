"""Reports as files: a page, a PDF, an image, or a folder of figures."""

import re
from collections import Counter
from os import PathLike
from pathlib import Path

from insitu.errors import InputError, listing, require
from insitu.progress import Progress, silent
from insitu.protocols.melting.result import MeltingPoint
from insitu.protocols.nucleation.result import NucleationRate
from insitu.report.figures import METADATA, Steps, all_figures, require_no_steps, save_figure
from insitu.report.melting_page import melting_page
from insitu.report.nucleation_page import nucleation_page
from insitu.report.output import require_free
from insitu.report.page import Page
from insitu.report.run_page import run_blocks
from insitu.report.sources import Reported, open_reported
from insitu.report.sweep_page import add_sweep
from insitu.report.timeline import Timeline
from insitu.runlog import Run
from insitu.storage import writing

_SUFFIXES = (".html", ".htm", ".pdf", ".png")
_LONGEST_STEM = 60


def report_page(source: Reported, *, steps: Steps = None, progress: Progress = silent) -> Page:
    """The interactive report on a run, a sweep, a melting point or a rate.

    A notebook shows it, and `.html()` is its text.

    Example:
        >>> insitu.report.report_page("tm").title
        'Melting point'
    """
    source = open_reported(source)
    if isinstance(source, Run):
        progress("reading the run", 0, None)
        page = Page(f"Run {source.path.resolve().name}")
        page.add("main", run_blocks(Timeline(source, steps)))
        return page
    require_no_steps(steps)
    if isinstance(source, MeltingPoint):
        return melting_page(source)
    if isinstance(source, NucleationRate):
        return nucleation_page(source)
    page = Page(f"Sweep {source.name}")
    add_sweep(page, source, progress)
    return page


def write_report(
    source: Reported,
    path: str | PathLike[str],
    *,
    steps: Steps = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Path:
    """Write the report on a run, a sweep, a melting point or a rate, and return its path.

    Args:
        path: ".html" gives the interactive page, ".pdf" all figures, ".png" the main figure.
        steps: the first and the last step of a run to show.
        overwrite: replace a file even if it is not an earlier report.

    Example:
        >>> print(insitu.report.write_report("run", "run.html"))
        run.html
    """
    target = Path(path).expanduser()
    if (suffix := target.suffix.lower()) not in _SUFFIXES:
        raise InputError(f"cannot write a report to {target}: end the name in {listing(_SUFFIXES)}")
    require_free(target, overwrite=overwrite, is_redrawn=True)
    if suffix == ".png":
        save_figure(next(all_figures(source, steps=steps))[1], target)
    elif suffix == ".pdf":
        book = require("matplotlib.backends.backend_pdf", extra="report").PdfPages
        with writing(target) as partial, book(partial, metadata=METADATA[suffix]) as pages:
            for name, figure in all_figures(source, steps=steps):
                progress(name, 0, None)
                pages.savefig(figure)
    else:
        report_page(source, steps=steps, progress=progress).write(target)
    return target


def write_figures(
    source: Reported,
    folder: str | PathLike[str],
    *,
    steps: Steps = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[Path]:
    """Write each of `all_figures` as PDF and as PNG, and return their paths.

    Example:
        >>> [path.name for path in insitu.report.write_figures("rate", "figures")][:2]
        ['flux.pdf', 'flux.png']
    """
    figures, uses = {}, Counter[str]()
    for name, figure in all_figures(source, steps=steps):
        stem = re.sub(r"[^\w.]+", "-", name).strip("-.")[-_LONGEST_STEM:]
        uses[stem.lower()] += 1
        stem += f"~{count}" if (count := uses[stem.lower()]) > 1 else ""
        for suffix in (".pdf", ".png"):
            figures[path := Path(folder, stem + suffix).expanduser()] = figure
            require_free(path, overwrite=overwrite, is_redrawn=True)
    for done, (path, figure) in enumerate(figures.items()):
        progress(path.name, done, len(figures))
        save_figure(figure, path)
    return list(figures)
