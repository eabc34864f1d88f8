"""Attaching from an input script that `lmp -in` runs."""

import tomllib
from typing import Any

import lammps

from insitu.analyzer.options import Options
from insitu.engines.lammps.analyzer import LammpsAnalyzer
from insitu.errors import InputError

_attached: dict[int, tuple[str, LammpsAnalyzer]] = {}


def attach_input(engine: Any, settings: str = "") -> None:
    """Attach from a LAMMPS script. Invoking it again catches up with new fixes, or with `clear`.

    Args:
        engine: what LAMMPS passes for SELF.
        settings: those of `attach`, as in a TOML inline table: `every=500, species={W=[1]}`.

    Example:
        .. code-block:: text

            python attach_input input 2 SELF "log='run'" format ps &
                here "from insitu import attach_input"
            python attach_input invoke
    """
    lmp = lammps.lammps(ptr=engine)
    earlier_settings, analyzer = _attached.get(lmp.lmp.value, (None, None))
    if analyzer and settings == earlier_settings:
        analyzer.refresh()
        return
    try:
        values = tomllib.loads(f"settings = {{{settings}}}")["settings"]
    except tomllib.TOMLDecodeError:
        raise InputError(
            f"cannot read the settings {settings!r}: write them like every=500, log='run'"
        ) from None
    options = Options.checked(values, "attach_input")
    if analyzer:
        analyzer.close()
    _attached[lmp.lmp.value] = settings, LammpsAnalyzer(lmp, options)
