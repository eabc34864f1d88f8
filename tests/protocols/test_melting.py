"""Melting points on the real engines: the number, the setbacks, resuming, and the command."""

import json
import shutil

import numpy as np
import pytest

import insitu
from insitu import Frame, InputError, MeltingPoint
from insitu.protocols.melting import pinning, search
from insitu.protocols.melting.bench import Bench, SetbackError
from insitu.protocols.melting.cell import CrystalCell
from insitu.protocols.melting.evidence import Evidence
from insitu.protocols.melting.phases import survey
from insitu.protocols.melting.result import Slab
from insitu.report import all_figures, report_page
from insitu.systems.lattices import scaled, unit_cell
from tests.cli.conftest import command  # noqa: F401
from tests.engines.test_any_system import lennard_jones
from tests.engines.test_build import each_engine

QUICK = {"timestep": 0.01, "damping": {"temperature": 0.5, "pressure": 5}}
LJ, FCC = lennard_jones(**QUICK), scaled(unit_cell("fcc"), 1.13)
SMALL = {"pressure": 2.185, "molecules": 500, "precision": 0.02}
FILE = '''
Crystal = "FCC"
pressure = 2.185
guess = 0.65
molecules = 500
precision = 0.02

[force_field]
lammps = """
pair_style lj/cut 2.5
pair_coeff * * 1 1"""
masses = [1]
timestep = 0.01
damping = { temperature = 0.5, pressure = 5 }
'''


def bench_of(system, crystal):
    bench = Bench("lammps", system, CrystalCell.of(system, crystal, None), 2.185, 500)
    bench.look = bench.look_at(0.8)
    return bench


def test_the_command_finds_the_melting_point_of_lennard_jones(command, tmp_path):  # noqa: F811
    (tmp_path / "lj.toml").write_bytes(FILE.replace("\n", "\r\n").encode())
    status, text, _ = command("melt", "lj.toml", "--max-steps", 5000)
    assert status == 1 and "not available: the limit of 5,000 steps" in text
    early = MeltingPoint.load("tm")

    status, text, said = command("melt", "lj.toml", "--json")
    record, found = json.loads(text), MeltingPoint.load("tm")
    assert status == 0 and "slab" in said and record["temperature"] == found.temperature.to_dict()
    for before, after in zip(early.slabs, found.slabs, strict=False):
        assert before.shares == after.shares[: len(before.shares)]
    # Pedersen's values for the shifted potential, which has the same forces. With the jumps at
    # the cutoff left in, the latent heat would be 4% larger.
    assert found.temperature.value == pytest.approx(0.800, rel=0.035)
    assert 0.002 < found.temperature.error < 0.016
    assert found.latent_heat.value == pytest.approx(1.12, rel=0.08)
    densities = found.crystal_density.value, found.melt_density.value
    assert densities == pytest.approx((0.973, 0.880), rel=0.015)
    solid, molecules = found.slabs[found.counted[0]].profile
    assert solid[0] < 0.1 * molecules[0] and solid[10] > 0.9 * molecules[10]

    assert "ε/k" in command("melt", "lj.toml")[1]
    assert MeltingPoint.load("tm").particle_steps == found.particle_steps
    status, _, said = command("melt", "lj.toml", "--pressure", 3)
    assert status == 2 and "other settings for pressure" in said
    assert (tmp_path / "tm" / "report.html").exists() and command("report", "tm")[0] == 0
    assert [name for name, _ in all_figures(found)] == ["profile", "slabs", "history"]


def test_a_killed_run_carries_on_from_its_checkpoint(tmp_path, monkeypatch):
    def kill(text, steps, expected):
        if steps >= 400:
            raise KeyboardInterrupt

    monkeypatch.setattr(search, "_SECONDS", 0)
    settings = SMALL | {"guess": 0.8, "engine": "hoomd", "out": tmp_path, "max_steps": 600}
    with pytest.raises(KeyboardInterrupt):
        insitu.melting_point(LJ, FCC, progress=kill, **settings)
    killed = MeltingPoint.load(tmp_path)
    assert not killed.temperature.available and report_page(tmp_path).html()
    resumed = insitu.melting_point(LJ, FCC, **settings)
    (before,), (after,) = killed.slabs, resumed.slabs
    assert 2 < len(before.shares) < len(after.shares)
    assert after.shares[: len(before.shares)] == before.shares
    assert resumed.particle_steps - killed.particle_steps == 832 * (after.steps - before.steps)
    shutil.copy(tmp_path / search.CHECKPOINT, tmp_path / "melting.json")
    with pytest.raises(InputError, match="damaged"):
        insitu.melting_point(LJ, FCC, **settings)


def test_a_slab_of_rigid_molecules_holds_both_phases():
    rotors = insitu.ForceField(
        lammps="pair_style lj/cut 2.5\npair_coeff * * 0 1 0.01\npair_coeff 1 1 1 1",
        masses=[0.8, 0.2],
        rigid=2,
        **QUICK | {"timestep": 0.008},
    )
    positions = (FCC.positions[:, None] + [[0, 0, 0], [0.3, 0.2, 0.2]]).reshape(-1, 3)
    cell = Frame(positions, FCC.box, [1, 2] * 4)
    (slab,) = insitu.melting_point(rotors, cell, guess=0.8, max_steps=300, **SMALL).slabs
    assert not slab.setback and 0.3 < slab.shares[-1] < 0.7 and abs(slab.strangers[-1]) < 0.2
    assert np.diag(slab.cell) == pytest.approx(1.602, rel=0.015)


def test_a_crystal_that_does_not_last_has_no_melting_point():
    found = insitu.melting_point(LJ, scaled(unit_cell("bcc"), 1.1), guess=0.5, **SMALL)
    assert "turned into another by itself" in found.temperature.reason
    assert np.isnan([found.temperature.value, found.latent_heat.value]).all()
    assert found.slabs[1].guess > 0.5 and report_page(found).html()


@each_engine
def test_a_sheared_crystal_is_noticed(engine):
    shear = np.array([[1, 0, 0], [0.06, 1, 0], [0, 0, 1]])
    cell = CrystalCell.of(LJ, Frame(FCC.positions @ shear, FCC.box @ shear), 2)
    bench = Bench(engine, LJ, cell, 2.185, 500)
    bench.look = bench.look_at(0.8)
    with pytest.raises(SetbackError, match="sheared"):
        survey(bench, 0.7, 1, None)


def test_a_slab_that_melts_or_is_another_crystal_is_noticed():
    bench, slab = bench_of(LJ, FCC), Slab(0.8, False, 112)
    with pinning.begun(bench, slab, 1, None) as driver:
        for _ in range(12):
            pinning.look(bench, slab, driver)
        # As it would look if the crystal in it had other reflections than the given one.
        cell, slab.cell = slab.cell, (np.array(slab.cell) * [1.25, 0.8, 1]).tolist()
        with pytest.raises(SetbackError, match="another crystal"):
            for _ in range(12):
                pinning.look(bench, slab, driver)
        slab.cell = cell
        driver.hold(3.0, None)
        driver.run(400)
        with pytest.raises(SetbackError, match="melted") as setback:
            pinning.look(bench, slab, driver)
    assert setback.value.factor < 1


def test_a_slab_that_is_cornered_by_a_poor_guess_only_improves_the_guess(monkeypatch):
    monkeypatch.setattr(search.Search, "_next_slab", lambda _: Slab(0.72, False, 112))
    first = insitu.melting_point(LJ, FCC, guess=0.72, max_steps=5700, **SMALL).slabs[0]
    assert first.is_search and first.next_guess == pytest.approx(0.8, rel=0.04)


def test_stuck_interfaces_and_strained_slabs_give_no_number():
    def slab(guess, shares):
        return Slab(guess, False, 100, gain=0.3, variance=(0.3 * 0.04) ** 2, shares=list(shares))

    rng = np.random.default_rng(1)
    stuck = Evidence([slab(0.6, rng.normal(0.5, 0.01, 2000)) for _ in range(4)])
    assert stuck.temperature.reason == "the interfaces have hardly moved"
    # Far from its target the feedback is steeper, which magnifies the noise of the labels.
    far = Evidence([slab(0.6, rng.normal(0.66, 0.02, 200)) for _ in range(4)])
    assert far.temperature.reason == stuck.temperature.reason
    slabs = [slab(0.7, [0.6] * 50), slab(0.8, [0.5] * 500), slab(0.81, [0.5] * 500)]
    assert Evidence(slabs).counted == [1, 2] and not Evidence(slabs).dead_end
    overgrown = Slab(0.8, False, 100, setback="another crystal grew", next_guess=0.8)
    evidence = Evidence([*slabs, *[overgrown] * 4])
    assert evidence.dead_end == evidence.temperature.reason == "in 4 slabs, another crystal grew"
