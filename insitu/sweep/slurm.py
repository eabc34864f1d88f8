"""A SLURM job script for a sweep."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveInt

from insitu.settings import Settings

# sbatch has quoting rules of its own, so its values are kept to what needs none.
Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.,:+@/-]+$")]


class Slurm(Settings):
    """What the job asks for. `setup` holds shell commands, such as "module load openmpi"."""

    nodes: PositiveInt = 1
    tasks_per_node: PositiveInt = 16
    time: str = Field(default="24:00:00", pattern=r"^([0-9]+-)?[0-9]+(:[0-9]+){0,2}$")
    partition: Word | None = None
    account: Word | None = None
    qos: Word | None = None
    setup: tuple[str, ...] = ()


def job_script(settings: Slurm, plan: Path, out: Path) -> str:
    """A script that runs the sweep with one point on each task. Submitting it again resumes."""
    options = {
        "job-name": "insitu-sweep",
        "nodes": settings.nodes,
        "ntasks-per-node": settings.tasks_per_node,
        "time": settings.time,
        "partition": settings.partition,
        "account": settings.account,
        "qos": settings.qos,
    }
    paths = [str(plan.expanduser().absolute()), "--out", str(out.expanduser().absolute())]
    lines = [
        "#!/bin/bash",
        *(f"#SBATCH --{name}={value}" for name, value in options.items() if value),
        "#SBATCH --requeue",
        "set -e",
        *settings.setup,
        shlex.join(["srun", sys.executable, "-m", "insitu", "sweep", *paths]),
    ]
    return "\n".join(lines) + "\n"
