"""The pages in Chromium, opened as files."""

import pytest

from insitu.report import sweep_page, write_report
from insitu.report.text import printable
from tests.report.browser import CHROMIUM, Browser
from tests.report.examples import HOSTILE

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")

TEXT = "document.querySelector('main').textContent"
PLOT = "document.querySelector('.js-plotly-plot')"
CANVAS = "document.querySelector('canvas')"


@pytest.fixture(scope="module")
def chromium():
    with Browser() as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    yield chromium
    assert not chromium.problems


def test_a_run(browser, run, tmp_path):
    browser.open(write_report(run, tmp_path / "run.html"))
    assert all(words in browser.value(TEXT) for words in ("LDL → HDL", "g(r)", "Snapshot at step"))
    drawn = browser.value(f"[...{PLOT}._fullData.find((trace) => trace.name === 'HDL').y]")
    assert drawn == pytest.approx(run.samples["HDL"].tolist(), abs=1e-6)

    browser.drag(*(browser.pixel(".js-plotly-plot", step, 0.5) for step in (3000, 5000)))
    browser.until(f"{PLOT}._fullLayout.xaxis.range[0] > 2000")
    assert browser.value(f"{PLOT}._fullLayout.xaxis.range") == pytest.approx([3000, 5000], abs=20)

    x, y = browser.value(
        f"{CANVAS}.scrollIntoView(); (({{x, y}}) => [x, y])({CANVAS}.getBoundingClientRect())"
    )
    browser.value(f"before = {CANVAS}.toDataURL()")
    browser.drag((x + 200, y + 200), (x + 260, y + 210))
    browser.until(f"{CANVAS}.toDataURL() !== before")
    browser.value("document.querySelectorAll('button[aria-pressed]').forEach((b) => b.click())")
    assert browser.value(f"{CANVAS}.toDataURL().length < before.length / 4")


def test_a_sweep(browser, sweep, tmp_path):
    browser.open(write_report(sweep, tmp_path / "sweep.html"))
    points = sweep.points.set_index(["system", "temperature", "pressure"])["id"]
    for system, temperature, pressure in (("pure", 0.6, 0.22), (HOSTILE, 0.3, 0.08)):
        browser.choose("System", printable(system))
        browser.click_point(".map", temperature + 0.02, pressure - 0.01)
        wanted = points[system, temperature, pressure]
        browser.until(f"document.querySelector('[data-shown=run-{wanted}] canvas')")
        assert wanted in browser.value(TEXT)
        ring = browser.value("document.querySelector('.map').layout.shapes[0]")
        assert (ring["xanchor"], ring["yanchor"]) == pytest.approx((temperature, pressure))

    cut = "document.querySelector('.linked:not(.map)')"
    for name, count in (("isobar P = 0.15", 6), ("isotherm T = 0.5", 5)):
        browser.choose("Cut", name)
        assert browser.value(f"{cut}._fullData[0].x.length") == count
    browser.choose("Map", "metastable")
    assert "HDL with III" in browser.value(TEXT)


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
