from dataclasses import replace

import numpy as np
import pytest

import insitu
from insitu.errors import InputError
from insitu.report import diagram_figure, report_page
from insitu.report.equilibrium_map import equilibrium_map
from insitu.series import Estimate
from insitu.sweep.plan import load_plan
from tests.diagrams.substance import (
    PHASES,
    PLAN,
    TRIPLE,
    VARIANTS,
    melts_at,
    scores,
    stable,
    sweep_of_substance,
)
from tests.sweep.analytic import five_phases, sweep_of


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    return sweep_of_substance(PLAN, tmp_path_factory.mktemp("equilibrium"))


def require_the_truth(sweep):
    assert sweep.withheld.empty
    assert abs(scores(sweep)).max() < 3.5
    (triple,) = sweep.triple_points.itertuples()
    assert triple.temperature == pytest.approx(TRIPLE[0], abs=3.5 * triple.temperature_error)
    assert triple.pressure == pytest.approx(TRIPLE[1], abs=3.5 * triple.pressure_error)
    assert triple.temperature_error < 0.01 and triple.stability == "stable"
    for (t, p), phases in sweep.diagram(by="equilibrium").stack().items():
        assert not phases or stable(t, p) in phases.replace("LDL", "liquid").split("/")


def test_free_energies_give_the_lines_and_the_triple_point(sweep):
    require_the_truth(sweep)
    assert sweep.points["stable_phase"].isin(["I", "II", "LDL"]).mean() > 0.9
    lines = sweep.coexistence.query("stability == 'stable'").groupby(["phase", "other"])
    assert set(lines.groups) == {("I", "II"), ("I", "liquid"), ("II", "liquid")}
    assert lines.get_group(("I", "liquid"))["pressure"].max() == pytest.approx(0.1, abs=0.01)
    melting = lines.get_group(("II", "liquid")).iloc[0]
    assert melting["enthalpy_jump"] == pytest.approx(0.5 * 2.4, rel=0.05)
    assert melting["volume_jump"] == pytest.approx(2.0, rel=0.05)
    assert sweep.melting_points["predicted"].count() == 4


def test_the_run_of_the_stable_phase_stands_for_its_point(sweep):
    decided = sweep.points[~sweep.points["stable_phase"].str.contains("/")]
    assert decided["phase"].equals(decided["stable_phase"]) and decided["density"].notna().all()


def test_a_crystal_is_followed_until_it_melts_and_no_further(sweep):
    own = sweep.runs.query("path == 'following I' and pressure == 0.06")
    assert own["phase"].tolist() == ["I"] * 4 + ["LDL"]
    tasks = []
    sweep_of_substance(PLAN, sweep.path, tasks=tasks)
    assert not tasks


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_diagram_does_not_depend_on_the_grid_or_the_paths(tmp_path, variant):
    require_the_truth(sweep_of_substance(PLAN | VARIANTS[variant], tmp_path, seed=1))


def test_a_crystal_that_formed_is_followed_without_its_defects(tmp_path):
    plan = PLAN | VARIANTS["coarse"] | {"paths": [{"kind": "cooling"}]}
    sweep = sweep_of_substance(plan, tmp_path, freezes=0.31)
    assert set(sweep.coexistence["phase"]) == {"II"} and abs(scores(sweep)).max() < 3.5


@pytest.mark.parametrize("fault", ["disagrees", "fails"])
def test_a_line_that_is_not_founded_is_withheld(tmp_path, fault):
    def melting(anchor, found):
        if anchor.crystal == "II":
            return found
        off = replace(found, value=found.value * (1.06 if anchor.pressure > 0.05 else 1))
        return off if fault == "disagrees" else Estimate.unavailable("the slab boiled")

    sweep = sweep_of_substance(PLAN | VARIANTS["coarse"], tmp_path, melting=melting)
    (row,) = sweep.withheld.itertuples()
    reason = "its free energy says" if fault == "disagrees" else "the slab boiled"
    assert row.phase == "I" and reason in row.reason and reason in str(sweep)
    assert set(sweep.coexistence["phase"]) == {"II"} and sweep.triple_points.empty
    assert sweep.diagram(by="equilibrium").loc[0.45].tolist()[::2] == ["I/LDL", "I/II"]
    assert sweep.coexistence["stability"].iloc[0] == "unknown"


def test_chance_does_not_decide_between_two_crystals_that_are_alike(tmp_path, monkeypatch):
    def melting(anchor, found):
        true = melts_at("II", anchor.pressure)
        return replace(found, value=true * (1.01 if anchor.crystal == "I" else 1))

    monkeypatch.setitem(PHASES, "I", PHASES["II"])
    sweep = sweep_of_substance(PLAN, tmp_path, melting=melting)
    energies, states = sweep._equilibria.energies["pure"], sweep.coexistence
    at = np.tile([1, 2], (len(states), 1)), states[["temperature", "pressure"]].to_numpy()
    assert abs(energies.gaps(*at) / energies.errors(*at)).max() > 2
    assert not sweep.points["stable_phase"].isin(["I", "II"]).any()
    assert set(sweep.coexistence["stability"]) == {"unknown"}


def test_failed_runs_and_strange_labels_rule_no_crystal_out(tmp_path):
    def spoil(point, result):
        if (point.path, point.temperature) == ("following II", 0.45) and point.pressure > 0.1:
            return None if point.pressure == 0.17 else result | {"shares": {"unknown": 1.0}}
        return result

    sweep = sweep_of_substance(PLAN | VARIANTS["coarse"], tmp_path, spoil=spoil)
    assert all("II" in one.split("/") for one in sweep.diagram(by="equilibrium").loc[0.45, 0.17:])


def test_the_melt_is_metastable_below_the_lines(sweep):
    states = sweep.points.query("pressure == 0.22 and temperature > 0.35")
    marks = sweep._equilibria.with_stability(states)["stability"]
    below = states["temperature"] < melts_at("II", 0.22)
    assert marks.tolist() == np.where(below, "metastable", "stable").tolist()


def test_the_map_draws_the_table(sweep):
    series = {one.name: one for one in equilibrium_map(sweep, "pure").panels[0].series}
    drawn = np.concatenate([series[name].x for name in ("I melts", "II melts", "I and II coexist")])
    assert "I melts, metastable" in series or "II melts, metastable" in series
    assert set(sweep.coexistence.query("stability == 'stable'")["temperature"]) <= set(drawn)
    assert {"I", "II", "liquid", "triple point", "cooled: LDL, arrested"} <= series.keys()
    assert diagram_figure(sweep, by="equilibrium").axes


def test_without_a_crystal_nothing_is_called_stable(tmp_path):
    sweep = sweep_of_substance({"temperatures": [0.5, 0.6], "pressures": 0.1}, tmp_path)
    assert set(sweep.points["stable_phase"]) == {""}
    assert "no crystal" in sweep.withheld["reason"].item() and report_page(sweep).html()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pressures": None, "densities": 0.3}, "give pressures"),
        ({"builder": print}, "not a builder"),
        ({"systems": {"alcohol": "ethanol", "fractions": 0.1}}, "mixtures"),
        ({"equilibrium": "yes"}, "true, false or a table"),
    ],
)
def test_what_has_no_equilibrium_diagram_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        load_plan({"temperatures": 1, "pressures": 1, "equilibrium": True} | change)


def test_a_plain_sweep_says_how_to_get_one(tmp_path):
    sweep = sweep_of(five_phases, {"temperatures": 1, "pressures": 1}, tmp_path)
    with pytest.raises(InputError, match="equilibrium = true"):
        sweep.diagram(by="equilibrium")


def test_lennard_jones_melts_where_interface_pinning_says(tmp_path):
    forces = "pair_style lj/cut 2.5\npair_modify shift yes\npair_coeff 1 1 1 1"
    plan = {
        "systems": {"force_field": {"lammps": forces, "masses": [1], "timestep": 0.005}},
        "molecules": 256,
        "temperatures": [0.66, 0.74, 0.86, 0.94, 1.02],
        "pressures": 2.185,
        "paths": [{"kind": "cooling"}, {"start": "fcc", "temperatures": 0.66, "start_steps": 1000}],
        "steps": {"most": 2000},
        "equilibrium": {"precision": 0.02, "molecules": 500},
    }
    sweep = insitu.run_sweep(plan, tmp_path, workers=1)
    assert sweep.points["stable_phase"].tolist() == ["fcc"] * 2 + ["liquid"] * 3
    assert sweep.coexistence["temperature"].item() == pytest.approx(0.8, abs=0.04)
