"""What phases are called: our names, and the user's file that changes them."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from insitu.errors import InputError, listing
from insitu.phases.discovery.domains import shipped
from insitu.phases.discovery.grouping import Variety
from insitu.phases.discovery.lattice import UnitCell
from insitu.phases.model import PhaseName
from insitu.settings import read_toml, refusal
from insitu.storage import writing

NAMES = "names.toml"

_AGREEMENT = 0.8  # of a phase's sites, for a name of "csw"
_HEAD = """\
# To rename a phase, change the name on the right. To merge phases, give them the same name.
# Then run the same command again; `insitu discover` needs --overwrite for that.
"""


def typical_cell(group: Sequence[Variety]) -> UnitCell | None:
    """The most symmetric cell of the commonest size, since strain and noise only lower symmetry."""
    sites: Counter[int] = Counter()
    cells = [(variety.cell, variety.sites) for variety in group if variety.cell]
    for cell, count in cells:
        sites[cell.primitive_sites] += count
    usual = [each for each in cells if each[0].primitive_sites == sites.most_common(1)[0][0]]
    return max(usual, key=lambda each: (each[0].number, each[1]))[0] if usual else None


def found_names(groups: Sequence[Sequence[Variety]], *, is_built_in: bool) -> list[str]:
    """A known name, or else a crystal's Pearson symbol. Symbols that repeat are numbered."""
    csw = [_csw_name(group) for group in groups]
    # Phase I is bcc at one density, so it takes the built-in system or phase II to call it that.
    is_csw = is_built_in or "II" in csw
    names = []
    for group, csw_name in zip(groups, csw, strict=True):
        cell = typical_cell(group)
        own = group[0].name or (cell.pearson if cell else "crystal")
        names.append(csw_name if is_csw and csw_name else own)
    repeats = [names[: number + 1].count(name) for number, name in enumerate(names)]
    return [
        name if repeat == 1 or name in csw else f"{name}_{repeat}"
        for name, repeat in zip(names, repeats, strict=True)
    ]


def _csw_name(group: Sequence[Variety]) -> str | None:
    """States beyond the range of "csw" are unknown to it, and have no vote."""
    votes: Counter[str] = Counter()
    for variety in group:
        if variety.csw_label in shipped("csw").phases:
            votes[variety.csw_label] += variety.sites
    for name in shipped("csw").crystals:
        if votes[name] > _AGREEMENT * votes.total():
            return name
    return None


def read_names(folder: Path | None, given: Mapping[str, str] | None) -> dict[str, str]:
    """The changes of name in a folder's file, and then those that are given."""
    path = folder and folder / NAMES
    changes = read_toml(path) if path and path.exists() else {}
    for values, source in ((changes, path), (given or {}, "names")):
        try:
            TypeAdapter(dict[str, PhaseName]).validate_python(values)
        except ValidationError as error:
            raise refusal(error, source) from None
    return {old: new for old, new in (changes | dict(given or {})).items() if old != new}


def renamed(found: Sequence[str], changes: Mapping[str, str]) -> list[str]:
    """The final name of each phase. Letter case tells no two apart."""
    lowered = {old.lower(): new for old, new in changes.items()}
    if strangers := [old for old in changes if old.lower() not in map(str.lower, found)]:
        raise InputError(
            f"{listing(strangers)} cannot be renamed: the phases found are {listing(found)}. "
            f"Take that line out of {NAMES}"
        )
    spellings: dict[str, str] = {}
    names = (lowered.get(name.lower(), name) for name in found)
    return [spellings.setdefault(name.lower(), name) for name in names]


def write_names(folder: Path, found: Sequence[str], final: Sequence[str]) -> None:
    """List every phase. Of a file that is there, every line that still applies is kept."""
    path = folder / NAMES
    lines = path.read_text("utf-8-sig").splitlines() if path.exists() else _HEAD.splitlines()
    listed = {old.lower(): new for old, new in (read_toml(path) if path.exists() else {}).items()}
    pairs = dict(zip(found, final, strict=True))
    if all(listed.get(old.lower()) == new for old, new in pairs.items()):
        return
    lines = [line for line in lines if line.lstrip().startswith("#")]
    lines += [f'"{old}" = {json.dumps(new, ensure_ascii=False)}' for old, new in pairs.items()]
    with writing(path) as partial:
        partial.write_text("\n".join(lines) + "\n", encoding="utf-8")
