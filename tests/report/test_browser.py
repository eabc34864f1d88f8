"""The pages in Chromium, opened as files. $SCREENSHOTS names a folder for a picture of each."""

import os
from pathlib import Path

import pytest

from insitu.report import report_page, sweep_page, write_report
from insitu.report.discovery_page import write_discovery_page
from insitu.report.potential import write_training_report, write_validation_report
from insitu.report.potential_interface import write_interface_report
from insitu.report.text import printable
from tests.diagrams.substance import sweep_of_substance
from tests.diagrams.test_analysis import van_der_waals
from tests.diagrams.test_equilibrium import PLAN
from tests.report import examples, results
from tests.report.browser import CHROMIUM, Browser
from tests.report.examples import HOSTILE
from tests.sweep.analytic import state, sweep_of

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")

TEXT = "document.querySelector('main').textContent"
PLOT = "document.querySelector('.js-plotly-plot')"
MAP = "document.querySelector('.map')"
CUT = "document.querySelector('.linked.plain')"
CANVAS = "document.querySelector('canvas')"
RUN = "document.querySelector('select.runs').value"


@pytest.fixture(scope="module")
def chromium():
    with Browser() as browser:
        yield browser


@pytest.fixture
def browser(chromium, request):
    chromium.resize(1400)
    yield chromium
    if folder := os.environ.get("SCREENSHOTS"):
        chromium.screenshot(Path(folder, f"{request.node.name}.png"))
    assert not chromium.problems


@pytest.fixture(scope="module")
def sweep_file(sweep, tmp_path_factory):
    return write_report(sweep, tmp_path_factory.mktemp("page") / "sweep.html")


def texts(browser, selector):
    return browser.value(f"[...document.querySelectorAll('{selector}')].map((e) => e.textContent)")


def require_words(browser, *words):
    text = browser.value(TEXT)
    assert [one for one in words if one not in text] == []


def drawn(browser, plot):
    """The colour and the dashes of each line that shows."""
    traces = f"{plot}._fullData.filter((t) => t.visible === true && [...t.x].some(Number.isFinite))"
    return browser.value(f"{traces}.map((t) => [t.line.color, t.line.dash, t.mode])")


def box_of(browser, selector):
    return browser.value(f"document.querySelector('{selector}').getBoundingClientRect().toJSON()")


def test_a_run(browser, run, tmp_path):
    browser.open(write_report(run, tmp_path / "run.html"))
    (change,) = run.transitions
    headline = f"LDL → HDL at step {change.onset_step:,} (T = 0.62 ε/k, P = 0.28 ε/σ³)"
    assert texts(browser, ".summary li")[0] == headline
    require_words(browser, "LDL, steps ", "HDL, steps ", "Snapshot at step", "r (σ)")
    dense = browser.value(f"[...{PLOT}._fullData.find((trace) => trace.name === 'HDL').y]")
    assert dense == pytest.approx(run.samples["HDL"].tolist(), abs=1e-6)

    browser.drag(*(browser.pixel(".js-plotly-plot", step, 0.5) for step in (3000, 5000)))
    browser.until(f"{PLOT}._fullLayout.xaxis.range[0] > 2000")
    assert browser.value(f"{PLOT}._fullLayout.xaxis.range") == pytest.approx([3000, 5000], abs=20)

    x, y = browser.value(
        f"{CANVAS}.scrollIntoView(); (({{x, y}}) => [x, y])({CANVAS}.getBoundingClientRect())"
    )
    browser.value(f"before = {CANVAS}.toDataURL()")
    browser.drag((x + 200, y + 200), (x + 260, y + 210))
    browser.until(f"{CANVAS}.toDataURL() !== before")
    browser.value(f"before = {CANVAS}.toDataURL(); {CANVAS}.focus()")
    browser.press("ArrowLeft")
    browser.until(f"{CANVAS}.toDataURL() !== before")
    browser.value("document.querySelectorAll('button[aria-pressed]').forEach((b) => b.click())")
    assert browser.value(f"{CANVAS}.toDataURL().length < before.length / 4")
    browser.value("document.querySelectorAll('button[aria-pressed]').forEach((b) => b.click())")


def test_a_mixture_with_alarms_and_a_restart(browser, tmp_path):
    browser.open(write_report(examples.eventful_run(tmp_path / "alloy"), tmp_path / "run.html"))
    assert texts(browser, ".summary li") == [
        "fcc → liquid at step 3,400 (T = 1500 K, P = 1 bar)",
        "Ends as liquid 100.0%",
        "2 alarms, the first at step 4,800",
    ]
    require_words(browser, "enthalpy per molecule (eV)", "0.500 ± 0.020 Å²/ps", "time lag (ps)")
    require_words(browser, "fraction of Ni", "the forces disagree")
    assert {"restart", "alarm", "fcc → liquid"} <= {*texts(browser, ".annotation-text")}
    assert browser.hover(".wide", 1000, 0.08, 2) == ["number density: 0.08 Å⁻³"]

    rdf = "document.querySelector('.plain')"
    assert len(drawn(browser, rdf)) == 6
    browser.click_text(".legendtext", "Cu-Ni")
    browser.until(f"{rdf}._fullData.some((trace) => trace.visible === 'legendonly')")
    assert sorted(dash for _, dash, _ in drawn(browser, rdf)) == ["dash", "dash", "solid", "solid"]

    span = f"{PLOT}._fullLayout.xaxis.range"
    browser.value(f"{PLOT}.focus()")
    browser.press("+", "ArrowRight")
    assert browser.value(span) == pytest.approx([2165, 5115])
    browser.press("0")
    assert browser.value(span) == [100, 6000]


def test_the_way_from_the_map_to_a_run_and_back(browser, sweep, sweep_file):
    browser.open(sweep_file)
    points = sweep.points.set_index(["system", "temperature", "pressure"])["id"]
    first = browser.value(RUN)
    for system, temperature, pressure in (("pure", 0.6, 0.22), (HOSTILE, 0.3, 0.08)):
        browser.choose("System", printable(system))
        browser.click_point(".map", temperature + 0.02, pressure - 0.01)
        wanted = points[system, temperature, pressure]
        browser.until(f"document.querySelector('[data-shown=run-{wanted}] canvas')")
        assert wanted in browser.value(TEXT)
        (ring,) = browser.value(f"{MAP}.layout.shapes")
        assert (ring["xanchor"], ring["yanchor"]) == pytest.approx((temperature, pressure))
    require_words(browser, "The sweep counts this run as I, not HDL, since")

    browser.load("Page.reload")
    assert browser.value(RUN) == f"run-{wanted}"
    browser.click_text("button", "↑ Back to the map")
    browser.until(f"document.activeElement === {MAP} && {MAP}.getBoundingClientRect().top >= 0")

    home = browser.value(f"{MAP}._fullLayout.yaxis.range")
    browser.press("+", "ArrowUp")
    assert browser.value(f"{MAP}._fullLayout.yaxis.range") == pytest.approx([0.0975, 0.2725])
    browser.double_click(browser.pixel(".map", 0.5, 0.15))
    browser.value("new Promise((done) => setTimeout(done, 2 * SECOND_CLICK_MS))")
    assert browser.value(f"{MAP}._fullLayout.yaxis.range") == home
    assert browser.value(RUN) == f"run-{wanted}"

    browser.value("history.go(-3)")
    browser.until(f"document.querySelector('[data-shown={first}] canvas')")


def test_the_findings_maps_and_cuts_of_a_sweep(browser, sweep, sweep_file):
    browser.open(sweep_file)
    assert texts(browser, ".summary li")[0] == "Phases found: I, II, III, LDL, HDL"
    assert box_of(browser, ".row")["bottom"] < box_of(browser, ".map")["top"] < 600
    browser.click_text("summary", "Hysteresis")
    row = ["pure", "I ↔ LDL", "P = 0.01 ε/σ³", "T = 0.45 ε/k (heating)", "T = 0.35 ε/k (cooling)"]
    assert texts(browser, "details[open] td")[:6] == [*row, "0.1 ε/k"]

    peak = sweep.peaks.query("quantity == 'kappa_t'").iloc[0]
    (hint,) = browser.hover(".map", peak.temperature, peak.pressure)
    assert hint.startswith("κ peak") and hint.endswith(f"{peak.value:.4g} σ³/ε")
    assert "Peaks" in texts(browser, "summary")

    browser.choose("Cut", "isotherm T = 0.5 ε/k")
    density = examples.toy_result(0.5, 0.08)["density"]
    assert sorted(browser.hover(".linked.plain", 0.08, density, 2)) == [
        f"{path}number density: {density:.5g} ± 0.001 σ⁻³" for path in ("cooling", "heating")
    ]
    hints = browser.hover(".linked.plain", 0.08, 1)
    assert any(hint.startswith("LDL, heatingfraction of sites: ") for hint in hints)
    under, over = browser.value(f"{CUT}._fullData.slice(0, 2).map((trace) => trace.marker)")
    assert over["size"] > under["size"] and over["color"].endswith("00")  # one sees through it

    browser.click_text(".plain .legendtext", "heating")
    browser.until(f"{CUT}._fullData.some((trace) => trace.visible === 'legendonly')")
    lines = drawn(browser, CUT)
    assert {dash for _, dash, _ in lines} == {"solid"}
    assert [mode for *_, mode in lines].count("lines") == 2  # one path's error bars, in two panels
    browser.click_text(".plain .legendtext", "heating")

    browser.choose("Map", "metastable")
    require_words(browser, "HDL with III", "temperature (ε/k)")


def test_a_narrow_window(browser, sweep_file):
    browser.open(sweep_file)
    for width in (700, 400):
        browser.resize(width)
        browser.until(
            f"[...document.querySelectorAll('.main-svg')].every((s) => s.clientWidth < {width})"
        )
        browser.until(
            "document.querySelector('.map .legendtext').getBoundingClientRect().top > "
            "document.querySelector('.map .xtitle').getBoundingClientRect().bottom"
        )
        assert browser.value("document.documentElement.scrollWidth") <= width


def test_replicas_and_a_critical_point(browser, tmp_path):
    def fluid(point):
        values = {"time": 50.0, "transition_time": 20.0} if point.replica else {"time": 50.0}
        return state("LDL", density=van_der_waals(point.temperature, point.pressure), **values)

    plan = {"temperatures": {"from": 0.975, "to": 1.055, "step": 0.01}, "replicas": 2}
    plan["pressures"] = {"from": 0.8, "to": 1.34, "step": 0.03}
    sweep = sweep_of(fluid, plan, tmp_path / "fluid")
    browser.open(write_report(sweep, tmp_path / "sweep.html"))
    (point,) = sweep.critical_points.itertuples()
    told = texts(browser, ".summary li")[1].removeprefix("Critical point at ")
    assert float(told.split()[2]) == pytest.approx(1, abs=0.01) and told.endswith("ε/σ³")
    assert browser.hover(".map", point.temperature, point.pressure) == [f"critical point{told}"]
    require_words(browser, "rate (τ⁻¹)", f"{1 / 70:.4g}", "P = 0.8 ε/σ³, replica 1")


def test_an_equilibrium_diagram(browser, tmp_path):
    sweep = sweep_of_substance(PLAN, tmp_path / "substance")
    browser.open(write_report(sweep, tmp_path / "sweep.html"))
    (point,) = sweep.triple_points.itertuples()
    browser.value("""{  // a melting point was measured on that very spot
        const map = document.querySelector(".map");
        const anchors = map.data.findIndex((trace) => trace.name === "melting point");
        Plotly.restyle(map, {visible: "legendonly"}, [anchors]).then(() => null);
    }""")
    (hint,) = browser.hover(".map", point.temperature, point.pressure)
    assert hint.startswith("triple pointT = ")
    assert any(line.endswith(hint.removeprefix("triple point")) for line in texts(browser, "li"))
    assert "II melts" in texts(browser, ".map .legendtext")
    require_words(browser, "predicted T (ε/k)", "volume jump per molecule (σ³)")


def test_a_melting_point(browser, tmp_path):
    browser.open(write_report(examples.melting_point(), tmp_path / "melting.html"))
    require_words(browser, "1325.0 ± 4.2 K", "it melted", "Slab after slab", "eV per molecule")
    assert texts(browser, ".grid > :last-child .xtick text") == ["2", "3"]
    assert "slab 3" in texts(browser, ".wide .annotation-text")
    hints = browser.hover(".grid > :last-child .plain", 2, 1321)
    assert any(hint.endswith("melting point: 1321 ± 6 K") for hint in hints)


def test_a_nucleation_rate(browser, tmp_path):
    browser.open(write_report(examples.nucleation_rate(), tmp_path / "rate.html"))
    require_words(browser, "2.00e-07 σ⁻³ τ⁻¹", "T = 0.55 ε/k", "flux (σ⁻³ τ⁻¹)", "path-1.xyz")
    hints = browser.hover(".grid > :last-child .plain", 60, 0.5)
    assert any("committor: 0.5" in hint for hint in hints)


def test_the_training_of_a_committee(browser, tmp_path):
    write_training_report(tmp_path / "page.html", *results.training(), ["Learning ended."])
    browser.open(tmp_path / "page.html")
    require_words(browser, "91.0 of 100", "60.0 meV/Å", "RMS error (meV/atom)", "Learning ended.")
    assert "force errorroot mean square: 120 meV/Å" in browser.hover(".plain", 20, 120)


def test_the_validation_of_a_committee(browser, tmp_path):
    write_validation_report(tmp_path / "page.html", results.validation())
    browser.open(tmp_path / "page.html")
    require_words(browser, "RDF score", "r (Å)", "wavenumber (cm⁻¹)", "density (g/cm³)")
    require_words(browser, "committee (eV/Å)", "committee (bar)", "true error (meV/Å)")
    assert browser.value("document.querySelectorAll('.plain')[1]._fullLayout.xaxis.range[1]") < 500
    cells = texts(browser, "td")
    assert cells[:3] == ["a (Å)", "–", "3.6100"] and {"alpha (°)", "C44 (GPa)"} <= {*cells}


def test_water_at_an_interface(browser, tmp_path):
    write_interface_report(tmp_path / "page.html", results.interface(), results.interface(0.1))
    browser.open(tmp_path / "page.html")
    require_words(browser, "height (Å)", "free energy (kT)", "diffusion constant (10⁻⁹ m²/s)")
    (hint,) = browser.hover(".grid > :last-child .plain", 0.05, 0.05)
    assert hint.startswith("along the first cell vector (Å): 0.05")
    assert hint.endswith("free energy (kT): 4")


def test_the_phases_discovered_in_a_sweep(browser, tmp_path):
    browser.open(write_discovery_page(results.discovery(tmp_path)))
    require_words(browser, "temperature (K)", "pressure (bar)", "a (Å)", "r (Å)")


def test_menus_work_in_a_notebook(browser, unfinished_sweep, tmp_path):
    """There the page has no address of its own. The frame is let out of its sandbox to be read."""
    frame = (
        report_page(unfinished_sweep)._repr_html_().replace("allow-", "allow-same-origin allow-", 1)
    )
    (path := tmp_path / "notebook.html").write_text(
        f"<meta charset=utf-8><main data-shown></main>{frame}"
    )
    browser.open(path)
    browser.until("frames[0]?.document.querySelector('main[data-shown]')")
    browser.value(f"frames[0].openRun('{1:032x}')")
    assert "This run has not begun" in browser.value(f"frames[0].{TEXT}")


def test_a_click_on_a_failed_or_absent_run_says_why(
    browser, unfinished_sweep, tmp_path, monkeypatch
):
    monkeypatch.setattr(sweep_page, "MOST_RUNS", 3)
    browser.open(write_report(unfinished_sweep, tmp_path / "sweep.html"))
    browser.click_point(".map", 0.7, 0.29)
    browser.until(f"{TEXT}.includes('insitu report SWEEP/workspace/{5:032x}/run')")
    browser.click_point(".map", 0.2, 0.01)
    browser.until(f"{TEXT}.includes('This run failed: =cmd|</script><img')")


def test_names_stay_text(browser, hostile_run, tmp_path):
    browser.open(write_report(hostile_run, tmp_path / "run.html"))
    browser.mouse("Moved", *browser.pixel(".js-plotly-plot", 300, 0.5))
    browser.until("document.querySelector('.hovertext')")
    assert browser.value("document.title") == "Run <b>$(run) [red]"
    assert browser.value("document.querySelectorAll('img, h1 *, main a[href]').length") == 0
    assert browser.value("document.querySelector('.legendtext').textContent") == printable(HOSTILE)
    assert f"@{printable(HOSTILE)}" in browser.value(TEXT)
