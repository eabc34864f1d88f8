"""Train the shipped "csw" model, and two others to compare it with.

    python simulations/csw/train.py [csw] [wide] [paper]

"csw" goes to insitu/phases/models/, the others to simulations/data/csw-models/. Run evaluate.py
afterwards: it completes the card. No test state is read here.
"""

import sys
from dataclasses import replace

import numpy as np
from states import DATA, MODELS, PHASES, records

from insitu.phases.model import UNKNOWN
from insitu.phases.training.examples import Examples, read_examples
from insitu.phases.training.fitting import fit
from insitu.phases.training.plan import Plan
from insitu.systems import HYDROXYL, WATER

SHIPPED = {
    "descriptors": {
        "degrees": (2, 3, 4, 5, 6),
        "averages": 3,
        "weighting": "area",
        "lengths": "absolute",
        "channels": False,
        "composition": False,
    },
    "network": {"layers": (64, 32), "epochs": 20, "batch": 256},
    "novelty": {"regions": 10, "false_rate": 1e-4, "margin": 1.5, "least_spread": 0.06},
}
RECIPES = {
    "csw": SHIPPED,
    "wide": SHIPPED | {"network": SHIPPED["network"] | {"layers": (180, 90, 30)}},
    "paper": {"recipe": "paper"},
}
HARD_PHASES = ("III", "HDL")
EASY_SHARE = 0.35  # of the sites of the other phases, which need far fewer examples


def _labelling(label: str | None) -> dict:
    return {"phase": label} if label in PHASES else {"labels": label or "none"}


def plan_of(recipe: dict, states: list[dict], skip: int = 0) -> Plan:
    sources = [
        {"path": f"{state['name']}.gsd", "split": state["split"], "skip": skip}
        | _labelling(state["label"])
        for state in states
    ]
    common = {"name": "csw", "phases": PHASES, "crystals": ("I", "II"), "seed": 0}
    species = {"W": WATER, "A": HYDROXYL}
    return Plan.checked(common | recipe | {"trajectory": sources, "species": species})


def thinned(examples: Examples) -> Examples:
    rng = np.random.default_rng(0)
    kept_whole = [(*PHASES, UNKNOWN).index(label) for label in (*HARD_PHASES, UNKNOWN)]
    states = [
        state.part(rng.random(len(state.labels)) < EASY_SHARE, "train")
        if state.split == "train" and state.main_phase not in kept_whole
        else state
        for state in examples.states
    ]
    return replace(examples, states=states)


def is_in_paper_set(state: dict) -> bool:
    """The paper has 30 snapshots: two of each phase for each alcohol at a fraction of 0.1."""
    is_planned = state["name"].startswith(f"train-{state['label']}-") and "+" not in state["name"]
    return is_planned and state["fraction"] == 0.1


def main(names: list[str]) -> None:
    training, validation = records("train"), records("validation")
    for name in names:
        if name == "paper":
            snapshots = [*filter(is_in_paper_set, training), *validation]
            plan = plan_of(RECIPES[name] | {"name": "csw-paper"}, snapshots, skip=5)
            examples = read_examples(plan, DATA)
        else:
            plan = plan_of(RECIPES[name], training + validation)
            examples = thinned(read_examples(plan, DATA))
        trained = fit(examples, plan)
        trained.model.save(MODELS[name])
        print(f"{name}: {trained.accuracy:.3%} of validation sites\n{trained.confusion}")


if __name__ == "__main__":
    if strangers := set(sys.argv[1:]) - set(RECIPES):
        raise SystemExit(f"unknown model {strangers.pop()}; choose from {', '.join(RECIPES)}")
    main(sys.argv[1:] or list(RECIPES))
