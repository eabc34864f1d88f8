"""How much memory there is, so that work that cannot fit is refused before it starts."""

import os
from pathlib import Path


def available_memory() -> int:
    """The machine's memory in bytes, or the limit of this job or container if that is lower."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    membership = Path("/proc/self/cgroup")
    group = membership.read_text().rpartition("0::")[2].strip() if membership.exists() else "/"
    for folder in (Path(group), *Path(group).parents):
        file = Path(f"/sys/fs/cgroup/{folder}/memory.max")
        if file.is_file() and file.read_text().strip().isdigit():
            limits.append(int(file.read_text()))
    return min(limits)
