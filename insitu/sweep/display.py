"""A sweep's main tables, for a terminal and for a notebook."""

from collections.abc import Iterable, Iterator
from html import escape
from typing import Any

import pandas as pd

MOST_ROWS = 40
MOST_DIAGRAMS = 12

Section = tuple[str, pd.DataFrame]


def sections(sweep: Any) -> Iterator[Section]:
    for system in sweep.systems[:MOST_DIAGRAMS]:
        diagram = sweep.diagram(system).T.iloc[::-1].replace("", ".")
        diagram = diagram.rename(index="{:g}".format, columns="{:g}".format)
        yield f"Phases of {system}", diagram.rename_axis(index=None, columns="P \\ T")
    tables = {
        "Agreement with the thermodynamic diagram": sweep.agreement(),
        "Critical point": sweep.critical_points,
        "Hysteresis": sweep.hysteresis.dropna(),
        "Rates, with 95% intervals": sweep.rates[sweep.rates["runs"] > 1],
        "Failed": sweep.failures,
    }
    yield from ((title, table) for title, table in tables.items() if len(table))


def _options(table: pd.DataFrame) -> dict[str, Any]:
    is_diagram = table.columns.name is not None
    limits = {"max_rows": MOST_ROWS, "max_cols": MOST_ROWS}
    return {"index": is_diagram, "float_format": "{:.4g}".format, **limits}


def as_text(heading: str, parts: Iterable[Section]) -> str:
    texts = (f"{title}\n{table.to_string(**_options(table))}" for title, table in parts)
    return "\n\n".join([heading, *texts])


def as_html(heading: str, parts: Iterable[Section]) -> str:
    with pd.option_context("display.max_colwidth", None):
        texts = [
            f"<h4>{escape(title)}</h4>{table.to_html(**_options(table))}" for title, table in parts
        ]
    return "".join([f"<p>{escape(heading)}</p>", *texts])
