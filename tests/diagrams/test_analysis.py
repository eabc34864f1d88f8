import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.special import expit

from insitu.diagrams import open_sweep
from insitu.diagrams.critical import critical_point
from insitu.diagrams.rates import rates
from insitu.errors import InputError
from insitu.report import report_page
from insitu.report.cuts import Cuts
from insitu.sweep import store
from insitu.sweep.dispatcher import Dispatcher
from insitu.sweep.plan import load_plan
from tests.sweep.analytic import five_phases, state, sweep_of

GRID = {
    "temperatures": {"from": 0.2, "to": 0.7, "step": 0.1},
    "pressures": {"from": 0.02, "to": 0.3, "step": 0.04},
}


def test_a_phase_needs_half_of_the_sites(tmp_path):
    shares = {
        1: {"LDL": 0.5, "HDL": 0.3, "II": 0.2},
        2: {"LDL": 0.49, "HDL": 0.3, "II": 0.21},
        3: {"LDL": 0.4, "unknown": 0.6},
    }
    plan = {"temperatures": 1, "pressures": [1, 2, 3]}
    sweep = sweep_of(lambda point: state("LDL", shares=shares[point.pressure]), plan, tmp_path)
    assert sweep.points["phase"].tolist() == ["LDL", "mixed", "unknown"]
    assert sweep.agreement().iloc[0].tolist() == ["pure", 3, 1, 1 / 3]
    trained = pd.DataFrame({"system": ["pure"], "temperature": [1.0], "pressure": [2.0]})
    assert sweep.agreement(exclude=trained)["share"].item() == 0.5


def test_the_thermodynamic_diagram_does_not_see_the_network(tmp_path):
    right = sweep_of(five_phases, GRID, tmp_path / "right")
    wrong = sweep_of(lambda p: five_phases(p) | {"shares": {"I": 1.0}}, GRID, tmp_path / "wrong")
    assert set(right.points["phase"]) == {"I", "II", "III", "LDL", "HDL"}
    assert wrong.diagram(by="thermodynamics").equals(right.diagram())
    assert right.agreement()["share"].item() == 1
    assert wrong.agreement()["share"].item() == (right.points["phase"] == "I").mean()


def test_a_low_density_glass_is_called_one(tmp_path):
    plan = {"temperatures": 0.2, "pressures": 0.01}
    sweep = sweep_of(lambda _: state("LDL", diffusion=2e-4), plan, tmp_path)
    (point,) = sweep.points.itertuples()
    assert point.arrested and "LDL*" in str(sweep)
    assert (point.phase, point.thermodynamic_phase, point.agrees) == ("LDL", "glass", False)


def two_state_liquid(point):
    """The liquids swap at P = 0.2 T, at once below T = 0.55 and over a range of 0.025 above."""
    width = 1e-4 if point.temperature < 0.55 else 0.025
    dense = expit((point.pressure - 0.2 * point.temperature - 0.003) / width)
    density = 0.18 * 1.9**dense
    return state("LDL", density=density, shares={"LDL": 1 - dense, "HDL": dense})


def test_jumps_are_told_from_the_widom_line(tmp_path):
    plan = {"temperatures": [0.5, 0.7], "pressures": {"from": 0.02, "to": 0.26, "step": 0.02}}
    sweep = sweep_of(two_state_liquid, plan, tmp_path)
    isotherms = sweep.boundaries.query("along == 'pressure'")
    assert isotherms["character"].tolist() == ["discontinuous", "continuous"]
    assert isotherms["pressure"].tolist() == pytest.approx([0.11, 0.15])
    (widom,) = sweep.widom_line.itertuples()
    assert (widom.temperature, widom.pressure) == (0.7, pytest.approx(0.143, abs=0.002))
    assert abs(widom.pressure - 0.143) < widom.pressure_error < 0.01  # the grid's step is 0.02
    assert widom.kappa_t == pytest.approx(np.log(1.9) / 4 / 0.025, rel=0.05)
    assert sweep.agreement()["share"].item() == 1  # by κ_T alone, since g(r) is that of LDL
    assert sweep.critical_points.empty


def test_peaks_must_stand_above_the_noise(tmp_path):
    rng = np.random.default_rng(0)

    def isobar(point):
        enthalpy = 3 * point.temperature + expit((point.temperature - 0.46) / 0.03)
        return state("LDL", enthalpy=enthalpy + rng.normal(0, 1e-3), density=rng.normal(0.2, 3e-5))

    plan = {"temperatures": {"from": 0.2, "to": 0.7, "step": 0.025}, "pressures": 0.1}
    (peak,) = sweep_of(isobar, plan, tmp_path).peaks.itertuples()
    assert (peak.quantity, peak.temperature) == ("cp", pytest.approx(0.46, abs=0.004))


def van_der_waals(temperature, pressure):
    """The stable density, in units where the critical point is at 1, 1, 1."""
    roots = np.roots([3, -9, pressure + 8 * temperature, -3 * pressure])
    rho = roots[abs(roots.imag) < 1e-9].real
    return rho[np.argmin(pressure / rho - 3 * rho - 8 / 3 * temperature * np.log(3 / rho - 1))]


def fluid_states(temperatures, noise, rng):
    """Isotherms whose pressures follow the critical isochore, as a user's would."""
    return np.array(
        [
            (t, p, van_der_waals(t, p) * rng.normal(1, noise))
            for t in temperatures
            for p in 4 * t - 3 + np.linspace(-0.1, 0.1, 13)
        ]
    )


def test_the_critical_point_of_van_der_waals_lies_within_its_errors():
    rng, scores = np.random.default_rng(0), []
    for _ in range(12):
        states = fluid_states(np.linspace(0.97, 1.06, 10), 0.01, rng)
        value, error = critical_point(states, np.array([1.04, 1.1, 0.95]))
        assert (error < (0.005, 0.02, 0.06)).all()
        scores.append((value - 1) / error)
    assert (np.sqrt(np.mean(np.square(scores), axis=0)) < 1.5).all()


def test_no_critical_point_is_claimed_outside_the_grid():
    states = fluid_states(np.linspace(1.05, 1.2, 8), 0.002, np.random.default_rng(0))
    assert critical_point(states, np.array([1.1, 1.4, 1.0])) is None


def test_a_sweep_finds_the_critical_point_and_starts_the_widom_line_there(tmp_path):
    plan = {
        "temperatures": {"from": 0.975, "to": 1.055, "step": 0.01},
        "pressures": {"from": 0.8, "to": 1.34, "step": 0.02},
    }
    sweep = sweep_of(lambda p: state("LDL", density=van_der_waals(*p[2:4])), plan, tmp_path)
    (found,) = sweep.critical_points.itertuples()
    assert (found.temperature, found.pressure) == pytest.approx((1, 1), abs=0.005)
    assert sweep.widom_line["temperature"].min() == 1.005


def test_a_hysteresis_loop_shows_both_phases(tmp_path):
    def loop(point):
        return state(
            "II" if point.temperature < (0.57 if point.path == "heating" else 0.37) else "HDL"
        )

    plan = {
        "temperatures": {"from": 0.3, "to": 0.7, "step": 0.05},
        "pressures": 0.14,
        "paths": [{"kind": "cooling"}, {"kind": "heating"}],
    }
    sweep = sweep_of(loop, plan, tmp_path)
    (row,) = sweep.hysteresis.itertuples()
    assert (row.rising, row.falling, row.width) == pytest.approx((0.575, 0.375, 0.2))
    assert (row.low_phase, row.high_phase, row.fixed) == ("II", "HDL", 0.14)
    assert sweep.boundaries["temperature"].tolist() == pytest.approx([0.375, 0.575])
    assert sweep.diagram()[0.14].tolist() == ["II"] * 2 + ["II/HDL"] * 4 + ["HDL"] * 3
    assert sweep.points["density"].isna().equals(sweep.points["contested"])
    assert (sweep.diagram(path="heating") == "II").sum().item() == 6
    assert (len(sweep.points), len(sweep.branches)) == (9, 18)


@pytest.mark.parametrize("heated", [[0.1, 0.14], [0.06, 0.1, 0.14, 0.18, 0.22]])
def test_the_end_of_a_path_is_no_transition(tmp_path, heated):
    def unchanging(point):
        phase = "III" if point.path == "cooling" else "II"
        return state(phase, density=state(phase)["density"] + 0.1 * point.pressure)

    paths = [{"kind": "cooling"}, {"kind": "heating", "start": "II", "pressures": heated}]
    sweep = sweep_of(unchanging, GRID | {"paths": paths}, tmp_path)
    assert sweep.boundaries.empty and sweep.peaks.empty
    assert sweep.diagram().loc[0.2].tolist().count("II/III") == len(heated)
    assert sweep.agreement()["points"].item() == 6 * 8  # not the crystals that were put there


@pytest.mark.parametrize(("cold", "character"), [("II", "discontinuous"), ("LDL", "unresolved")])
def test_a_mixed_point_does_not_make_a_boundary_continuous(tmp_path, cold, character):
    shares = {1: {cold: 1.0}, 2: {cold: 0.45, "HDL": 0.45, "III": 0.1}, 3: {"HDL": 1.0}}
    plan = {"temperatures": [1, 2, 3], "pressures": 1}
    sweep = sweep_of(lambda point: state("HDL", shares=shares[point.temperature]), plan, tmp_path)
    assert sweep.boundaries["character"].tolist() == [character]


def test_the_metastable_map_needs_one_site(tmp_path):
    def liquid(point):
        share = point.pressure / 2000
        return state("HDL", shares={"HDL": 1 - share, "III": share})

    sweep = sweep_of(liquid, {"temperatures": 1, "pressures": [0, 1, 2, 3, 1500]}, tmp_path)
    assert sweep.metastable()["marked"].tolist() == [False, False, True, True]
    with pytest.raises(InputError, match="guest must be one of 'I'"):
        sweep.metastable(guest="ice")


def test_rates_count_the_runs_that_never_got_there():
    waits = np.random.default_rng(0).exponential(1 / 0.05, (1000, 20))
    runs = pd.DataFrame({"transition_time": np.where(waits < 10, waits, np.nan).ravel()})
    runs = runs.assign(system="", path="", temperature=runs.index // 20, pressure=0)
    table = rates(runs.assign(status="done", time=10.0))
    assert table["rate"].mean() == pytest.approx(0.05, rel=0.05)
    assert 0.94 < ((table["low"] < 0.05) & (table["high"] > 0.05)).mean() < 0.99


def test_without_an_event_a_rate_is_bounded(tmp_path):
    plan = {"temperatures": 1, "pressures": 1, "replicas": 5}
    (row,) = sweep_of(five_phases, plan, tmp_path).rates.itertuples()
    assert (row.runs, row.events, row.rate, row.low) == (5, 0, 0, 0)
    assert row.high == pytest.approx(brentq(lambda rate: np.exp(-50 * rate) - 0.025, 0, 1))


def test_a_sweep_that_has_only_begun_can_be_read(tmp_path):
    Dispatcher(load_plan(GRID | {"refine": {}}), tmp_path)
    sweep = open_sweep(tmp_path)
    assert (sweep.progress.pending, set(sweep.points["phase"])) == (9, {""})
    assert sweep.summary()["boundaries"] == []
    assert sweep.peaks.empty and sweep.metastable().empty and "0 of 9" in str(sweep)
    shutil.rmtree(tmp_path / store.WORKSPACE)
    assert open_sweep(tmp_path).summary()["points"] == []
    assert "0 of 0" in str(open_sweep(tmp_path))


def test_a_model_that_does_not_fit_is_pointed_out(tmp_path):
    plan = {"temperatures": 1, "pressures": 1}
    sweep = sweep_of(lambda _: state("LDL", shares={"unknown": 1.0}), plan, tmp_path)
    assert '"crystals" or one of your own' in str(sweep)


def test_names_stay_text_in_a_notebook(tmp_path):
    name = "<script>$(x)</script>"
    plan = GRID | {"name": name, "systems": {"name": name}, "paths": {"name": name}}
    page = sweep_of(lambda p: p.pressure < 0.3 and five_phases(p), plan, tmp_path)._repr_html_()
    assert "<script" not in page
    assert page.count("&lt;script&gt;") > 3


@pytest.mark.parametrize(
    "damage",
    [
        "{",
        "[]",
        '{"status": "done", "density": "x"}',
        '{"populations": 3}',
        '{"status": []}',
        '{"steps": "x"}',
    ],
)
def test_a_damaged_job_is_named(tmp_path, damage):
    sweep = sweep_of(five_phases, {"temperatures": 1, "pressures": 1}, tmp_path)
    (sweep.folder(sweep.points["id"][0]).parent / store.RESULT).write_text(damage)
    with pytest.raises(InputError, match=store.RESULT):
        open_sweep(tmp_path).summary()


def test_other_folders_and_newer_formats_are_refused(tmp_path):
    with pytest.raises(InputError, match="holds no sweep"):
        open_sweep(tmp_path)
    (tmp_path / store.HEADER).write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="upgrade"):
        open_sweep(tmp_path)


def test_a_phase_may_have_the_name_of_a_column(tmp_path):
    sweep = sweep_of(lambda point: five_phases(point) | {"cp": 7.0}, GRID, tmp_path)
    expected = sweep.diagram().replace({"II": "cp", "HDL": "state"})
    for file in [tmp_path / store.HEADER, *tmp_path.glob(f"*/*/{store.RESULT}")]:
        file.write_text(file.read_text().replace('"II"', '"cp"').replace('"HDL"', '"state"'))
    sweep = open_sweep(tmp_path)
    assert sweep.diagram().equals(expected) and set(sweep.points["cp"]) == {7}
    assert set(sweep.points["cp_share"]) == {0, 1} and "cp" in set(sweep.boundaries["below"])
    assert report_page(sweep).html()
    assert "cp" in [
        one.name for one in Cuts(sweep, "pure").chart("pressure", 0.14).panels[0].series
    ]


def test_composition_or_a_parameter_is_an_axis(tmp_path):
    systems = [
        {"alcohol": "ethanol", "fractions": [0, 0.1]},
        {"name": "wells", "vary": {"site.well_depth": [0.5, 1.5]}},
    ]
    plan, tasks = {"temperatures": 1, "pressures": [1, 2], "systems": systems}, []
    open_ones = ("pure", "wells, site.well_depth = 0.5")
    sweep = sweep_of(lambda p: state("I" if p.system in open_ones else "II"), plan, tmp_path, tasks)
    assert {task.system.site.well_depth for task in tasks} == {0.5, 1, 1.5}
    assert sweep.diagram_across("fraction", 2).loc[1].to_dict() == {0: "I", 0.1: "II"}
    assert sweep.diagram_across("site.well_depth", 1).loc[1].to_dict() == {0.5: "I", 1.5: "II"}
    assert sweep.points["diffusion"].isna().all()  # though the chains of II slide
    with pytest.raises(InputError, match=r"at must be one of 1\.0, 2\.0"):
        sweep.diagram_across("fraction")
