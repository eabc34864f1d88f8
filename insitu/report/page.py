"""`Page`: one HTML file that needs no network, and the blocks that it is made of.

A block is plain data that assets/page.js shows. Its text never passes through the HTML parser.
"""

import json
import zlib
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from insitu.errors import require
from insitu.report.charts import Chart
from insitu.report.output import MAKER
from insitu.report.plots import packed, plot
from insitu.report.snapshot import Snapshot
from insitu.report.text import printable, shown
from insitu.storage import writing
from insitu.version import __version__

Block = dict[str, Any]

MOST_ROWS = 500

_SCRIPTS = ("plot.js", "snapshot.js", "page.js")


class Page:
    """A report. In a notebook it shows itself.

    Attributes:
        title: its heading.
    """

    def __init__(self, title: str) -> None:
        self.title = printable(title)
        self._views: dict[str, str] = {}

    def add(self, key: str, blocks: Iterable[Block | None]) -> str:
        """Store a view, which the browser unpacks when it is first shown. "main" is shown first."""
        text = json.dumps([block for block in blocks if block], separators=(",", ":"))
        self._views[key] = b64encode(zlib.compress(text.encode(), 1)).decode()
        return key

    def html(self) -> str:
        """The whole file."""
        assets = files("insitu.report") / "assets"
        texts = {
            name: (assets / name).read_text("utf-8")
            for name in ("page.html", "page.css", *_SCRIPTS)
        }
        template = require("jinja2", extra="report").Template(texts["page.html"], autoescape=True)
        plotly = require("plotly.offline", extra="report").get_plotlyjs()
        return template.render(
            title=self.title,
            maker=MAKER,
            version=__version__,
            style=texts["page.css"],
            scripts=[plotly, *map(texts.get, _SCRIPTS)],
            views=self._views,
        )

    def write(self, path: Path) -> Path:
        text = self.html()
        with writing(path) as partial:
            partial.write_text(text, "utf-8")
        return path

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts allow-downloads" style="width:100%;height:900px;border:0"'
        return f'<iframe {frame} srcdoc="{escape(self.html())}"></iframe>'


def facts(values: Mapping[str, Any]) -> Block | None:
    """Names and short values in a row. Those that are None are left out."""
    rows = [[printable(name), shown(value)] for name, value in values.items() if value is not None]
    return {"kind": "facts", "rows": rows} if rows else None


def summary(lines: Iterable[str], *, has_headline: bool = True) -> Block | None:
    """What was found, in a few lines. The first is the headline."""
    kept = list(map(printable, lines))
    return {"kind": "summary", "lines": kept, "headed": has_headline} if kept else None


def note(text: str) -> Block:
    return {"kind": "note", "text": printable(text)}


def heading(text: str) -> Block:
    return {"kind": "heading", "text": printable(text)}


def chart(drawn: Chart | None) -> Block | None:
    return {"kind": "plot", "title": printable(drawn.title), **plot(drawn)} if drawn else None


def spheres(snapshot: Snapshot | None) -> Block | None:
    if snapshot is None:
        return None
    phases = zip(snapshot.colours.items(), snapshot.counts, strict=True)
    return {
        "kind": "snapshot",
        "title": snapshot.title,
        "positions": packed(np.round(snapshot.positions * 32767), "i2")["bdata"],
        "codes": packed(snapshot.codes, "i2")["bdata"],
        "phases": [[printable(name), colour, count] for (name, colour), count in phases],
        "edges": snapshot.edges.round(4).tolist(),
        "radius": snapshot.radius,
    }


def table(
    title: str,
    columns: Sequence[str],
    rows: Sequence[Sequence[Any]],
    *,
    caption: str = "",
    folded: bool = False,
) -> Block | None:
    if not rows:
        return None
    if len(rows) > MOST_ROWS:
        title += f" (the first {MOST_ROWS} of {len(rows):,}; `insitu export` gives all)"
    cells = [list(map(shown, row)) for row in rows[:MOST_ROWS]]
    heads = list(map(printable, columns))
    words = {"title": title, "caption": printable(caption)}
    return {"kind": "table", **words, "columns": heads, "rows": cells, "folded": folded}


def side_by_side(*blocks: Block | None) -> Block | None:
    present = [block for block in blocks if block]
    return {"kind": "grid", "blocks": present} if present else None


def in_a_row(*blocks: Block | None) -> Block | None:
    """Folded tables, on as few lines as their titles need."""
    return (grid := side_by_side(*blocks)) and grid | {"kind": "row"}


def choice(label: str, options: Mapping[str, str], *, opens_runs: bool = False) -> Block | None:
    """A menu of views, by their keys. With `opens_runs`, it follows clicks on state points."""
    rows = [[key, printable(name)] for key, name in options.items()]
    return {"kind": "choice", "label": label, "options": rows, "runs": opens_runs} if rows else None
