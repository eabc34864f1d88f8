"""Finding the places in a LAMMPS script where a run may begin."""

import re
from collections.abc import Iterator
from itertools import pairwise

_RUNS = r"run|include|temper\S*|prd|tad|hyper"
_STARTS_RUN = re.compile(rf"\s*(({_RUNS})\s|if\s.*\b({_RUNS})\s)")
_MENTIONS_RUN = re.compile(rf"\b({_RUNS}|jump|python)\b")
_LOOPS = re.compile(r"[^#]*\b(jump|label)\s")


def may_run(command: str) -> bool:
    return bool(_MENTIONS_RUN.search(command))


def _command_starts(lines: list[str]) -> Iterator[int]:
    is_quoted = is_continued = False
    for number, line in enumerate(lines):
        if not (is_quoted or is_continued):
            yield number
        is_quoted ^= line.count('"""') % 2 == 1
        is_continued = line.rstrip().endswith("&")


def inserted_before_runs(lines: list[str], extra: list[str]) -> list[str]:
    runs = {number for number in _command_starts(lines) if _STARTS_RUN.match(lines[number])}
    return [new for n, line in enumerate(lines) for new in [*(extra if n in runs else []), line]]


def cut_before_runs(lines: list[str]) -> list[list[str]]:
    """From the first `label` or `jump` on, the script has to stay in one piece."""
    cuts = [0]
    for number in _command_starts(lines):
        if _LOOPS.match(lines[number]):
            cuts.append(number)
            break
        if _STARTS_RUN.match(lines[number]):
            cuts.append(number)
    return [lines[start:stop] for start, stop in pairwise([*cuts, len(lines)]) if start < stop]
