"""Judge the models of train.py through `Classifier.classify`, and print the figures in Markdown.

python simulations/csw/evaluate.py validation   # while choosing
python simulations/csw/evaluate.py              # the test split; also writes the model's card
"""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from seeds import LIQUIDS, seeded
from states import DATA, FOREIGN, MODELS, PHASES, records, system_name

from insitu import Classifier, Frame, read, voronoi
from insitu.names import UNKNOWN
from insitu.phases.model import CARD

TEMPLATE = Path(__file__).with_name("card.md")
TITLES = {
    "csw": "shipped",
    "wide": "the same inputs and data, with the paper's layers",
    "paper": "the paper's recipe, without `unknown`",
}
CSW_DENSITIES = (0.19, 0.33)
SEED_SIZES, SEEDS_PER_SIZE = (100, 200, 500), 4
CONFIDENCES = (0, 0.7, 0.9, 0.99, 1)


def markdown(table: pd.DataFrame) -> str:
    lines = [[table.index.name or "", *table.columns], ["---"] * (1 + table.shape[1])]
    lines += table.itertuples()
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def answers(classifier: Classifier, states: list[dict]) -> pd.DataFrame:
    """Return one row for every site of every frame."""
    parts = []
    for state in states:
        about = {"state": state["name"], "truth": state["label"], "engine": state["engine"]}
        about["system"] = system_name(state["alcohol"], state["fraction"])
        for frame in read(DATA / f"{state['name']}.gsd"):
            result = classifier.classify(frame, threads=1)
            confidence = result.probabilities.max(axis=1)
            parts.append(pd.DataFrame({"label": result.labels, "confidence": confidence, **about}))
    return pd.concat(parts, ignore_index=True).eval("right = label == truth")


def percent(share: float) -> str:
    return f"{share:.2%}"


def summary(classifier: Classifier, sites: pd.DataFrame) -> dict[str, str]:
    model, by_state = classifier.model, sites.groupby("state").right.mean()
    sizes = [len(model.mean), *(len(biases) for _, biases in model.layers)]
    return {
        "Network": "-".join(map(str, sizes)),
        "All": percent(sites.right.mean()),
        **sites.groupby("truth").right.mean()[list(PHASES)].map(percent),
        "Worst state": percent(by_state.min()),
        "Majority right": f"{(by_state > 0.5).sum()} of {len(by_state)}",
    }


def calibration(sites: pd.DataFrame) -> pd.DataFrame:
    known = sites[sites.label != UNKNOWN]
    names = [f"{low} to {high}" for low, high in pairwise(CONFIDENCES)]
    groups = known.groupby(pd.cut(known.confidence, CONFIDENCES, labels=names), observed=True)
    shares = groups[["confidence", "right"]].mean().map(percent)
    table = shares.set_axis(["Mean probability", "Right"], axis=1).assign(Sites=groups.size())
    return table.rename_axis("Probability")


def foreign(classifier: Classifier) -> pd.DataFrame:
    """Return the unknown share of each structure, as it is and scaled to the densities of CSW."""
    rows = {}
    for path in sorted(FOREIGN.glob("*.gsd")):
        frame = read(path)[0]
        scales = [1, *np.cbrt(len(frame) / frame.volume / np.array(CSW_DENSITIES))]
        frames = [Frame(frame.positions * scale, frame.box * scale) for scale in scales]
        rows[path.stem] = [classifier.classify(each).populations[UNKNOWN] for each in frames]
    columns = ["As simulated", *(f"Scaled to density {density}" for density in CSW_DENSITIES)]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).map("{:.1%}".format)


def seeds(classifier: Classifier, split: str) -> pd.DataFrame:
    """Return how seeds show: the range of the largest cluster's size, and of the unknown sites."""
    rows = []
    for crystal, liquid in LIQUIDS.items():
        for frame, size in seeded(crystal, np.repeat(SEED_SIZES, SEEDS_PER_SIZE), split):
            labels, pairs = classifier.classify(frame, threads=1).labels, voronoi(frame).pairs
            bonds = pairs[(labels[pairs] == crystal).all(axis=1)]
            graph = coo_array((np.ones(len(bonds)), bonds.T), (len(frame), len(frame)))
            largest = np.bincount(connected_components(graph)[1]).max()
            rows.append((f"{size} of {crystal} in {liquid}", largest, (labels == UNKNOWN).sum()))
    table = pd.DataFrame(rows, columns=["Seed", "Largest cluster", "Unknown sites"])
    return table.groupby("Seed", sort=False).agg(lambda counts: f"{min(counts)} to {max(counts)}")


def data() -> pd.DataFrame:
    states = pd.DataFrame([s for split in ("train", "validation", "test") for s in records(split)])
    counts = pd.crosstab(states.split, states.label.fillna("no label"))
    return counts.loc[states.split.unique(), [*PHASES, "no label", UNKNOWN]].rename_axis("States")


def main(split: str = "test") -> None:
    states = [state for state in records(split) if state["label"]]
    models = {
        name: Classifier.load(folder, unknown=name != "paper")
        for name, folder in MODELS.items()
        if folder.exists()
    }
    judged = {name: answers(classifier, states) for name, classifier in models.items()}
    sites = judged["csw"]
    confusion = pd.crosstab(sites.truth, sites.label).rename_axis("True phase")
    by_system = sites.groupby("system").right.mean().map(percent)
    tables = {
        "data": data(),
        "models": pd.DataFrame({TITLES[n]: summary(models[n], judged[n]) for n in models}).T,
        "confusion": confusion.reindex(index=PHASES, columns=[*PHASES, UNKNOWN], fill_value=0),
        "systems": by_system.to_frame("Right").rename_axis("System").T,
        "calibration": calibration(sites),
        "seeds": seeds(models["csw"], split),
    }
    if split == "test":
        tables["foreign"] = foreign(models["csw"])
    texts = {name: markdown(table) for name, table in tables.items()}
    print(*texts.values(), sep="\n\n")
    if split == "test":
        card = TEMPLATE.read_text().format(**texts, sites=len(sites), states=len(states))
        (MODELS["csw"] / CARD).write_text(card)


if __name__ == "__main__":
    main(*sys.argv[1:])
