"""Write the tables and figures of docs/reproduction.md, from results/branches.csv.

    python simulations/paper/summarise.py
    python simulations/paper/summarise.py COOLED [EQUILIBRIUM]

Given the folder of a sweep of cooling*.toml, it first replaces that table by the sweep's. After
train_averages.py, it then also counts the metastable states by the paper's own recipe. Given that
of equilibrium_csw.toml too, it draws the stable phases with the cooled states on top.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "csw"))

import pandas as pd
from matplotlib.figure import Figure
from states import routes

from insitu import Classifier
from insitu.diagrams import Sweep, cuts, open_sweep
from insitu.diagrams.tables import BRANCH_KEY
from insitu.report import save_figure
from insitu.report.charts import Chart, ChartPanel, Series
from insitu.report.colours import phase_colours
from insitu.report.drawing import draw
from insitu.report.equilibrium_map import equilibrium_map
from insitu.report.maps import PhaseGrid, place
from insitu.systems.phase_rules import NAMES

HERE = Path(__file__).resolve().parent
RESULTS, MODELS = HERE / "results", HERE.parent / "data" / "paper-models"
FIGURES = HERE.parents[1] / "docs" / "figures"
PAPER = {
    "pure": 0.94,
    **{"methanol 0.01": 0.93, "methanol 0.05": 0.92, "methanol 0.1": 0.94},
    **{"ethanol 0.01": 0.89, "ethanol 0.05": 0.92, "ethanol 0.1": 0.93},
    **{"propanol 0.01": 0.90, "propanol 0.05": 0.94, "propanol 0.1": 0.92},
}
ETHANOL = "ethanol 0.1"
PHASES = ("I", "II", "III", "LDL", "HDL")
COLOURS = phase_colours([*PHASES, "glass", "mixed", "unknown"])
LANDMARKS = {"temperature": (0.2, 0.5, 0.56, 0.68), "pressure": (0.01, 0.05, 0.14, 0.29)}
SAME_STATE = 0.0051  # in temperature and in pressure


def write(name: str, table: pd.DataFrame) -> None:
    table.to_csv(RESULTS / f"{name}.csv", index=False, float_format="%.4g")


def is_trained_on(runs: pd.DataFrame) -> pd.Series:
    """Whether the "csw" model has a training or validation state of the same system there."""
    states = pd.DataFrame(
        {"system": f"{one.alcohol} {one.fraction:g}" if one.alcohol else "pure"}
        | {"t": state.temperature, "p": state.pressure}
        for route in routes()
        for one in [route.system]
        for state in route.states
        if route.split != "test"
    )
    pairs = runs[["system", "temperature", "pressure"]].reset_index().merge(states)
    near = pairs.query(f"abs(temperature - t) < {SAME_STATE} and abs(pressure - p) < {SAME_STATE}")
    return pd.Series(runs.index.isin(near["index"]), runs.index)


def take_from(sweep: Sweep) -> None:
    kept = [*BRANCH_KEY, "phase", "thermodynamic_phase", *sweep.labels]
    kept += ["density", "enthalpy", "s2", "mobility", "bragg", "contacts", "steps", "arrested"]
    cooled = sweep.branches.query("path == 'cooling' and status == 'done'")[kept]
    write("branches", cooled.assign(trained_on=is_trained_on(cooled)))
    write("critical_points", sweep.critical_points.drop(columns="stability"))
    write("widom_line", sweep.widom_line.drop(columns="stability"))
    models = {"csw": sweep}
    for folder in sorted(MODELS.glob("averages-*")):  # the paper's network has no "unknown"
        models[folder.name] = sweep.relabelled(Classifier.load(folder, unknown=False))
    counts = {
        name: one.metastable().groupby("system")["marked"].agg(marked="sum", hdl="size")
        for name, one in models.items()
    }
    write("metastable", pd.concat(counts, names=["model"]).reset_index())


def agreement(runs: pd.DataFrame) -> pd.DataFrame:
    agrees = (runs["phase"] == runs["thermodynamic_phase"]).groupby(runs["system"])
    table = agrees.agg(points="size", agreeing="sum", share="mean").reindex(list(PAPER))
    is_nameless = runs["thermodynamic_phase"] == "glass"
    return table.assign(
        paper=pd.Series(PAPER), open_glass=is_nameless.groupby(runs["system"]).sum()
    )


def diagram(runs: pd.DataFrame, system: str, by: str = "network") -> Chart:
    own, column = (
        runs[runs["system"] == system],
        "phase" if by == "network" else "thermodynamic_phase",
    )
    grid = PhaseGrid.of(
        own.pivot(index="temperature", columns="pressure", values=column).fillna("")
    )
    dots = [
        Series("flowing, or a crystal", *place(own[~own["arrested"]]), line=None, marker="dot"),
        Series("arrested", *place(own[own["arrested"]]), line=None, marker="triangle-down"),
    ]
    return grid.chart(f"{system}, cooled: by {by}", [*grid.fields(COLOURS), *dots], "lj")


def landmark(runs: pd.DataFrame, held: str, value: float) -> Chart:
    varied = cuts.AXES[held]
    own = runs[(runs["system"] == ETHANOL) & (runs[held] == value)].sort_values(varied)
    curves = [
        Series(name, own[varied].to_numpy(), own[name].to_numpy(), COLOURS[name], marker="circle")
        for name in PHASES
    ]
    return Chart(
        f"{held} {value:g}", varied, [ChartPanel("fraction of sites", curves, legend=True)]
    )


def sheet(name: str, columns: int, charts: list[Chart], height: float = 4.0) -> None:
    rows = -(-len(charts) // columns)
    figure = Figure(figsize=(5.6 * columns, height * rows), layout="constrained")
    for ax, chart in zip(figure.subplots(rows, columns).flat, charts, strict=True):
        draw(chart, ax)
    save_figure(figure, FIGURES / f"reproduction-{name}.png")


def main() -> None:
    if sys.argv[1:]:
        take_from(cooled := open_sweep(sys.argv[1]))
    if sys.argv[2:]:
        write("coexistence", (stable := open_sweep(sys.argv[2])).coexistence)
        chart = equilibrium_map(stable, "pure", cooled)
        save_figure(draw(chart), FIGURES / "reproduction-equilibrium.png")
    runs = pd.read_csv(RESULTS / "branches.csv")
    unseen = runs[~runs["trained_on"]]
    write("agreement", (table := agreement(unseen)).reset_index())
    write("boundaries", cuts.boundaries(runs, NAMES["crystal"]))
    differing = unseen[unseen["phase"] != unseen["thermodynamic_phase"]]
    print(table.round(3), differing.value_counts(["phase", "thermodynamic_phase"]), sep="\n\n")
    ways = ("network", "thermodynamics")
    sheet("cooling", 2, [diagram(runs, system, by) for system in ("pure", ETHANOL) for by in ways])
    sheet("mixtures", 3, [diagram(runs, system) for system in list(PAPER)[1:]])
    sheet(
        "landmarks", 2, [landmark(runs, key, x) for key in LANDMARKS for x in LANDMARKS[key]], 2.3
    )


if __name__ == "__main__":
    main()
