import errno
import json
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import insitu
from insitu.cli.common import progress_bar
from tests.processes import INSITU, MPIRUN, mpi_environment

SMALL = ["--start", "I", "--molecules", "432", "--pressure", "0.03", "--every", "50"]


@pytest.mark.parametrize("engine", ["hoomd", "lammps"])
def test_a_melting_crystal_is_announced_tabulated_and_plotted(command, engine, tmp_path):
    arguments = ["run", *SMALL, "--engine", engine, "--temperature", 0.7]
    status, output, messages = command(*arguments, "--steps", 2000, "--plot", "run.png")
    assert status == 0 and "transition I -> " in messages and "step 50  I " in messages
    assert "Transition I -> LDL" in output and "kappa_T" in output
    assert (tmp_path / "run.png").stat().st_size > 10_000

    status, output, messages = command(*arguments, "--steps", 2200, "--json")
    summary = json.loads(output)
    assert (summary["step"], summary["samples"], len(summary["transitions"])) == (2200, 44, 1)
    assert "continuing the log" in messages

    status, _, messages = command(*arguments, "--seed", 2)
    assert status == 2 and "seed" in messages and "--fresh" in messages
    command(*arguments, "--seed", 2, "--steps", 100, "--fresh")
    assert [len(insitu.open_run("run", part=part).samples) for part in (2, 3)] == [44, 2]
    assert (tmp_path / "run" / "checkpoint.earlier-1.npz").exists()


def test_a_quiet_run_prints_only_its_results(command):
    status, output, messages = command(
        "run", *SMALL, "--temperature", 0.2, "--steps", 50, "--quiet"
    )
    assert (status, messages) == (0, "") and "At step 50" in output


def test_without_a_terminal_progress_is_a_line_now_and_then(monkeypatch, capfd):
    now = [100.0]
    monkeypatch.setattr("insitu.cli.common.time", SimpleNamespace(monotonic=lambda: now[0]))
    with progress_bar(is_job=True) as progress:
        for now[0], done, total in [(100, 20, None), (101, 21, 100), (700, 60, 100)]:
            progress("work", done, total)
    assert capfd.readouterr().err.splitlines() == ["work", " 60%  work; about 10 min left"]


def test_a_file_gives_a_ramp_and_flags_override_it(command, tmp_path):
    (tmp_path / "ramp.toml").write_bytes(
        b'\xef\xbb\xbfEngine = "LAMMPS"\r\nSteps = 9\r\ntemperature = [0.7, 0.6]\r\n'
        b"pressure = 0.1\r\n"
        b'[System]\r\nalcohol = "Methanol"\r\nfraction = 0.1\r\nmolecules = 300\r\n'
        b"[System.tail]\r\nepsilon = 0.2\r\n[analysis]\r\nEvery = 1\r\n"
    )
    status, output, _ = command("run", "ramp.toml", "--steps", 200, "--every", 100)
    run = insitu.open_run("run")
    assert status == 0 and "set points are changing" in output
    assert list(run.thermo.set_temperature) == pytest.approx([0.675, 0.65, 0.625, 0.6])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "temperature: Field required"),
        (["--temperature", "-1"], "greater than 0"),
        (["--temperature", "warm"], "0.7:0.3"),
        (["--temperature", "1", "--engine", "gromacs"], "'hoomd' or 'lammps'"),
        (["--temperature", "1", "--alcohol", "butanol"], "methanol, ethanol, propanol"),
        (["--temperature", "1", "--start", "III"], "melt, I, II"),
        (["--temperature", "1", "--model", "ice"], "csw, crystals, order"),
        (["--temperature", "1", "--every", "0"], "every"),
        (["--temperature", "1", "--plot", "run.doc"], ".png"),
        (["missing.toml"], "cannot read missing.toml"),
        (["--lammps-input", "missing.in"], "no input script"),
        (["--lammps-input", "x.in", "--engine", "hoomd"], "engine cannot go with"),
        (["--lammps-input", "x.in", "--steps", "5"], "steps cannot go with"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(command, arguments, message, tmp_path):
    status, _, messages = command("run", *arguments)
    assert status == 2 and message in messages and not list(tmp_path.iterdir())


@pytest.mark.parametrize("engine", ["hoomd", "lammps"])
def test_sigterm_leaves_a_checkpoint_and_the_same_command_carries_on(command, engine, tmp_path):
    arguments = ["run", *SMALL, "--engine", engine, "--temperature", "0.3"]
    with subprocess.Popen([*INSITU, *arguments], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "step 50 " in line)
        process.send_signal(signal.SIGTERM)
        assert "carries on" in process.stderr.read() and process.wait() == 0
    stopped = insitu.open_run("run")
    end = int(stopped.samples.step.max()) + 200
    assert stopped.finished and command(*arguments, "--steps", end)[0] == 0
    assert list(insitu.open_run("run").samples.step) == list(range(50, end + 1, 50))


def test_the_command_runs_on_two_ranks(tmp_path):
    arguments = ["run", *SMALL, "--temperature", "0.3", "--steps", "200", "--json"]
    options = {"cwd": tmp_path, "env": mpi_environment(), "capture_output": True, "timeout": 300}
    done = subprocess.run([*MPIRUN, "2", *INSITU, *arguments], **options)
    output = done.stdout.replace(b"\x1b[0m", b"")  # Numba resets the terminal that mpirun lends it
    assert json.loads(output)["populations"]["I"] == 1, done.stderr
    assert insitu.open_run(tmp_path / "run").header.ranks == 2


def test_killed_runs_resume_with_nothing_lost():
    program = [sys.executable, "simulations/kill_and_resume.py", "12"]
    done = subprocess.run(
        program, env=mpi_environment(), capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0 and done.stdout.count("none lost") == 2, done.stderr


def test_a_force_field_runs_from_a_file_until_it_melts(command, tmp_path):
    (folder := tmp_path / "else where").mkdir()
    (folder / "pair.in").write_text("pair_coeff * * 1 1\n")
    (folder / "argon.toml").write_text("""
        start = "FCC"
        temperature = 1.5
        pressure = 2
        until = "transition"
        [force_field]
        lammps = "pair_style lj/cut 2.5 \\n include pair.in"
        masses = [1]
        timestep = 0.005
    """)
    arguments = ["run", folder / "argon.toml", "--molecules", 256, "--every", 50, "--json"]
    status, output, _ = command(*arguments)
    summary = json.loads(output)
    assert status == 0 and summary["step"] < 5000 and summary["populations"]["liquid"] > 0.5
    assert insitu.open_run("run").samples["sites"][0] == 256


def test_a_users_job_file_is_kept_and_one_of_format_1_is_read(command, tmp_path):
    (folder := tmp_path / "run").mkdir()
    (folder / "job.json").write_text("mine")
    arguments = ["run", *SMALL, "--temperature", 0.3, "--steps"]
    assert command(*arguments, 50)[0] == command(*arguments, 100)[0] == 0
    assert (folder / "job.json").read_text() == "mine"

    released = json.loads((folder / "checkpoint.json").read_text())
    released["system"]["site"] = {"water_mass": 1.0, "hydroxyl_mass": 1.0, "cutoff": 3.5}
    (folder / "checkpoint.json").unlink()
    (folder / "job.json").write_text(json.dumps(released))
    assert command(*arguments, 150)[0] == 0 and len(insitu.open_run("run").samples) == 3


def test_a_checkpoint_that_cannot_be_written_ends_no_run(command, monkeypatch):
    def full_disk(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", full_disk)
    arguments = ["--temperature", 0.3, "--steps", 200, "--checkpoint-every", 100]
    status, _, messages = command("run", *SMALL, *arguments)
    assert status == 2 and "no checkpoint at step 100" in messages and "No space" in messages
    assert "ended at step 200, but its state is not saved" in messages
    assert len(insitu.open_run("run").samples) == 4
