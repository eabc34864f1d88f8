"""Kill `insitu run` at random moments, resume it, and check its log after every kill.

python simulations/kill_and_resume.py [KILLS FOR EACH ENGINE]
"""

import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import insitu
from insitu.analyzer.warmup import compile_kernels
from insitu.protocols.job import Job, run_job

EVERY, KILLS_PER_FOLDER = 4, 10
LONGEST_LIFE = 0.5  # seconds of the child's CPU time, once its engine is there


def child(job: Job, folder: Path, reports: int) -> None:
    sys.stderr = (folder.parent / "messages").open("a", buffering=1)
    if job.engine == "lammps":
        from mpi4py import MPI  # noqa: F401  (starting MPI is not what is being tested)
    os.write(reports, b"ready\n")

    def report(sample: dict[str, float]) -> None:
        os.write(reports, f"{sample['step']} {sample['I']}\n".encode())

    run_job(job.model_copy(update={"analysis": job.analysis | {"on_sample": report}}), folder)


def cpu_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def live_and_die(job: Job, folder: Path, seconds: float) -> dict[int, float]:
    """Returns the samples that the run reported before it was killed."""
    ours, theirs = os.pipe()
    process = multiprocessing.get_context("fork").Process(target=child, args=(job, folder, theirs))
    process.start()
    os.close(theirs)
    with os.fdopen(ours) as reports:
        reports.readline()
        deadline = cpu_seconds(process.pid) + seconds
        while process.is_alive() and cpu_seconds(process.pid) < deadline:
            time.sleep(0.001)
        process.kill()
        process.join()
        assert process.exitcode == -9, (folder.parent / "messages").read_text()
        return {int(step): float(share) for step, share in map(str.split, reports)}


def check(folder: Path, reported: dict[int, float]) -> int:
    """Every log opens, with each step once and each reported sample. Returns its samples."""
    if not any(folder.glob("*")):
        assert not reported
        return 0
    run = insitu.open_run(folder)
    run.summary(), run.snapshot()
    steps = list(run.samples.step)
    assert steps == list(range(EVERY, EVERY * len(steps) + 1, EVERY)), steps
    assert run.thermo.step.is_unique and not any(event["kind"] == "error" for event in run.events)
    assert (
        not reported or reported.items() <= dict(zip(steps, run.samples["I"], strict=True)).items()
    )
    return len(steps)


def main(kills: int) -> None:
    compile_kernels()
    positions = np.random.default_rng(0).uniform(0, 5, (50, 3))
    insitu.replay(
        [insitu.Frame(positions, [5] * 3)], model="csw", quiet=True
    )  # children inherit it
    import hoomd  # noqa: F401

    random = np.random.default_rng(0)
    for engine in ("hoomd", "lammps"):
        settings = {"engine": engine, "start": "I", "temperature": 0.8, "pressure": 0.03}
        settings |= {"system": {"molecules": 432}, "steps": 10**9, "checkpoint_every": 5 * EVERY}
        job = Job.checked(settings | {"analysis": {"every": EVERY, "slow_every": 2}})
        reported = longest = 0
        with tempfile.TemporaryDirectory() as scratch:
            for kill in range(kills):
                folder = Path(scratch, str(kill // KILLS_PER_FOLDER))
                samples = live_and_die(job, folder, random.uniform(0, LONGEST_LIFE))
                reported, longest = reported + len(samples), max(longest, check(folder, samples))
            restarts = Path(scratch, "messages").read_text().count("continuing the log")
        assert restarts, "no run lived to a checkpoint"
        print(
            f"{engine}: {kills} kills, {restarts} restarts, {reported} samples reported, none lost "
            f"or doubled; the longest log has {longest}"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
