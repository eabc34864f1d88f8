"""`Discovery`: the phases that were found, and the model that tells them apart."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from insitu.errors import listing
from insitu.names import UNKNOWN
from insitu.phases.classifier import Classifier
from insitu.phases.discovery.naming import write_names
from insitu.phases.model import Model
from insitu.phases.training.card import table
from insitu.storage import writing

RECORD, RECORD_FORMAT = "discovery.json", 1
PAGE = "phases.html"

_COLUMNS = ("share", "states", "space_group", "pearson", "a", "b", "c", "alpha", "beta", "gamma")
_PRESENT = 0.1  # of a state's sites
_CARD = """\
# discovered

`insitu discover` found {count} in {states} states, with no labels. It sorted the sites itself, so
no independent accuracy can be given. The model sees where sites are, and neither their types nor
their units. A site unlike all that it was shown is `unknown`.

{phases}
"""


@dataclass(frozen=True)
class Discovery:
    """The phases of some trajectories.

    Attributes:
        model: tells them apart, site by site.
        record: all that was found, as `discovery.json` holds it.
    """

    model: Model
    record: dict[str, Any]

    @property
    def phases(self) -> tuple[str, ...]:
        """Their names: the crystals, the commonest first, and then the fluids."""
        return self.model.header.phases

    @property
    def classifier(self) -> Classifier:
        """The model, ready to label other frames."""
        return Classifier(self.model)

    @property
    def table(self) -> pd.DataFrame:
        """For each phase: its mean share, the states of which it fills a tenth, and its cell."""
        return phase_table(self.record)

    @property
    def states(self) -> pd.DataFrame:
        """For each trajectory or state point, the share of each phase."""
        rows = [state["facts"] | state["populations"] for state in self.record["states"]]
        return pd.DataFrame(
            rows, pd.Index([s["name"] for s in self.record["states"]], name="state")
        )

    def __str__(self) -> str:
        shown = self.table.dropna(axis=1, how="all").rename_axis(None)
        text = shown.to_string(float_format="{:.4g}".format, na_rep="")
        rest = self.states[UNKNOWN].mean()
        return f"Found {headline(self.record)}.\n{text}\n{rest:.1%} of the sites are {UNKNOWN}."

    def __repr__(self) -> str:
        return f"<Discovery of {headline(self.record)}>"

    def save(self, folder: Path) -> None:
        """Write the model, the record and the file of names."""
        rows = self.table.round(3).astype(object).fillna("").reset_index()
        facts = {"count": headline(self.record).partition(":")[0], "states": len(self.states)}
        card = _CARD.format(**facts, phases=table(list(rows), rows.to_numpy().tolist()))
        replace(self.model, card=card).save(folder)
        with writing(folder / RECORD) as partial:
            partial.write_text(json.dumps(self.record, separators=(",", ":")))
        write_names(folder, list(self.record["names"]), list(self.record["names"].values()))


def headline(record: Mapping[str, Any]) -> str:
    count = len(record["phases"])
    return f"{'one phase' if count == 1 else f'{count} phases'}: {listing(record['phases'])}"


def states_of(record: Mapping[str, Any], phase: str) -> list[dict[str, Any]]:
    """The states where a phase lives."""
    return [state for state in record["states"] if state["populations"][phase] >= _PRESENT]


def phase_table(record: Mapping[str, Any]) -> pd.DataFrame:
    rows = {}
    for name, phase in record["phases"].items():
        shares = [state["populations"][name] for state in record["states"]]
        row = [sum(shares) / len(shares), len(states_of(record, name))]
        if cell := phase["cell"]:
            row += [cell["space_group"], cell["pearson"], *cell["parameters"]]
        rows[name] = dict(zip(_COLUMNS, row, strict=False))
    return pd.DataFrame(list(rows.values()), pd.Index(rows, name="phase"), _COLUMNS)
