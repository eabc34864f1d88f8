"""The page that the reports on potentials share: a table, some notes, and plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from insitu.errors import require
from insitu.potentials.files import replacing

_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>{{ title }}</title>
<style>body{font:16px system-ui;max-width:70em;margin:2em auto}td{padding:0 1em}
main{display:grid;grid-template-columns:1fr 1fr}</style><h1>{{ title }}</h1>
<table>{% for k, v in facts.items() %}<tr><td>{{ k }}<td>{{ v }}{% endfor %}</table>
{% for note in notes %}<p>{{ note }}{% endfor %}
<main>{% for plot in plots %}<div>{{ plot | safe }}</div>{% endfor %}</main></html>"""


def write_page(
    path: Path, title: str, facts: Mapping[str, str], notes: Sequence[str], figures: Sequence[Any]
) -> None:
    plots = [f.to_html(full_html=False, include_plotlyjs=not i) for i, f in enumerate(figures)]
    template = require("jinja2", extra="potentials").Template(_PAGE, autoescape=True)
    with replacing(path) as temporary:
        temporary.write_text(template.render(title=title, facts=facts, notes=notes, plots=plots))


def figure(title: str, x_title: str, y_title: str, traces: Sequence[dict[str, Any]]) -> Any:
    layout = {"title": title, "xaxis_title": x_title, "yaxis_title": y_title, "height": 380}
    plot = require("plotly.graph_objects", extra="potentials").Figure(list(traces))
    return plot.update_layout(template="simple_white", **layout)


def line(name: str, x: Any, y: Any, **style: Any) -> dict[str, Any]:
    return {"type": "scatter", "mode": "lines", "name": name, "x": x, "y": y} | style
