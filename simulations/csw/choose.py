"""Let a committee's disagreement choose the next states to simulate, and add them to chosen.json.

    python simulations/csw/choose.py && python simulations/csw/simulate.py

Each member trains on its own half of the routes, so on any state some members are judging data
that they have not seen. The network picks only where to look: labels still come from measures.py.
"""

import json
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from states import CHOSEN, DATA, PHASES, REACH, SYSTEMS, records
from train import SHIPPED, plan_of, thinned

from insitu.phases.model import standardised
from insitu.phases.training.examples import read_examples
from insitu.phases.training.fitting import fit, logits_of
from insitu.systems import ALCOHOLS

MEMBERS = 4
MEMBER = SHIPPED | {"network": SHIPPED["network"] | {"epochs": 3}, "novelty": {"regions": 1}}
NEW_STATES = 10
CANDIDATES_PER_PHASE = 400
LIKENESS = np.array([0.04, 0.03, 0.15])  # in temperature, pressure and tail beads per molecule


def disagreements(states: list[dict]) -> NDArray:
    """Return for each state the mean spread of the members' probabilities."""
    plan = plan_of(MEMBER, states)
    examples = thinned(read_examples(plan, DATA), states)
    routes = [(state["label"], state["name"].rsplit("-", 1)[0]) for state in states]
    numbers = np.array([sorted(set(routes)).index(route) for route in routes])
    sees = (numbers[:, None] + np.arange(MEMBERS)) % MEMBERS < MEMBERS // 2
    members = []
    for seed in range(MEMBERS):
        parts = zip(examples.states, sees[:, seed], strict=True)
        own = [state for state, seen in parts if seen or state.split == "validation"]
        recipe = plan.model_copy(update={"seed": seed})
        members.append(fit(replace(examples, states=own), recipe).model)
    spreads = []
    for state in examples.states:
        logits = [
            logits_of(m.layers, standardised(state.vectors, m.mean, m.scale)) for m in members
        ]
        spreads.append(softmax(logits, axis=2).std(axis=0).max(axis=1).mean())
    return np.array(spreads)


def place(state: dict) -> NDArray:
    tails = ALCOHOLS[state["alcohol"]].tail_beads * state["fraction"] if state["alcohol"] else 0
    return np.array([state["temperature"], state["pressure"], tails]) / LIKENESS


def likeness(some: list[dict], others: list[dict]) -> NDArray:
    gaps = np.array([*map(place, some)])[:, None] - np.array([*map(place, others)])
    same = np.equal.outer([a["phase"] for a in some], [b["phase"] for b in others])
    return same * np.exp(-(gaps**2).sum(axis=2) / 2)


def candidates(rng: np.random.Generator) -> list[dict]:
    drawn = []
    for phase in PHASES:
        for point in rng.uniform(*np.transpose(REACH[phase]), (CANDIDATES_PER_PHASE, 2)):
            values = (phase, *SYSTEMS[rng.integers(len(SYSTEMS))], *point.round(3).tolist())
            keys = ("phase", "alcohol", "fraction", "temperature", "pressure")
            drawn.append(dict(zip(keys, values, strict=True)))
    return drawn


def main() -> None:
    known = [
        s | {"phase": s["label"]}
        for s in records("train") + records("validation")
        if s["label"] in PHASES
    ]
    spreads = disagreements(known)
    for phase in PHASES:
        print(f"{phase}: disagreement {spreads[[s['phase'] == phase for s in known]].mean():.4f}")
    options = candidates(np.random.default_rng(len(known)))
    weights = likeness(options, known)
    expected = weights @ spreads / weights.sum(axis=1)
    chosen, worth = json.loads(CHOSEN.read_text()), expected.copy()
    for _ in range(NEW_STATES):
        best = worth.argmax()
        chosen.append(options[best] | {"expected_disagreement": round(float(expected[best]), 4)})
        worth *= 1 - 0.7 * likeness(options, [options[best]])[:, 0]  # spread the choices out
        print(chosen[-1])
    CHOSEN.write_text("[\n" + ",\n".join(map(json.dumps, chosen)) + "\n]\n")


if __name__ == "__main__":
    main()
