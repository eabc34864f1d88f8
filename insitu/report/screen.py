"""A status as lines that fit a terminal. What matters most comes first."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest

import numpy as np
from rich.cells import set_cell_size
from rich.text import Text

from insitu.report.colours import ALARM, ink_on, phase_colours
from insitu.report.status import Status
from insitu.report.text import SYMBOLS, counted, duration, measured, printable, shown
from insitu.series import Estimate, Transition
from insitu.units import state_of, unit_of

_LEVELS = {True: " ▁▂▃▄▅▆▇█", False: " .:-=+*#@"}  # by whether the terminal takes Unicode
_STATE = {"temperature": "T", "pressure": "P", "energy": "E of the box"}
_SPELT = str.maketrans(
    {"±": "+-", "ε": "eps", "σ": "sigma", "τ": "tau", "ρ": "rho", "Å": "A", "µ": "u"}
    | dict(zip("⁻¹²³", "-123", strict=True))
)
_QUIET_SECONDS = 60
_LONGEST_NAME = 12
_LATEST = 3


def headline(status: Status) -> str:
    """The status in one line."""
    if status["kind"] == "sweep":
        counts = status["progress"]
        parts = [f"{counts['done']:,} of {counts['total']:,} runs done"]
        parts += [f"{counts[name]:,} {name}" for name in ("running", "failed") if counts[name]]
        return ", ".join(parts + ["finished"] * status["finished"])
    parts = ["no samples yet" if status["step"] is None else f"step {status['step']:,}"]
    shares = sorted(status["populations"].items(), key=lambda item: -item[1])
    parts += [f"{share:.0%} {label}" for label, share in shares if share >= 0.005]
    for noun in ("transition", "alarm"):
        if count := status[f"{noun}_count"]:
            parts.append(counted(count, noun))
    return printable(", ".join(parts + ["finished"] * status["finished"]))


def screen(status: Status, width: int, height: int | None, is_unicode: bool = True) -> Text:
    """At most `height` lines of `width` columns. With no height, all, and none is cut short."""
    levels = _LEVELS[is_unicode]
    if status["kind"] == "run":
        lines = _run_lines(status, width, levels)
    else:
        lines = _sweep_lines(status, width, height or math.inf, levels)
    kept = list(islice(lines, height))
    for line in kept:
        if not is_unicode:
            line.plain = line.plain.translate(_SPELT).encode("ascii", "replace").decode()
        if height:
            line.truncate(width, overflow="ellipsis" if is_unicode else "crop")
    return Text("\n").join(kept)


def _title(status: Status, state: str, width: int) -> Text:
    path, room = printable(status["path"]), max(width - len(state) - 2, 8)
    return Text.assemble(
        (path if len(path) <= room else f"..{path[2 - room :]}", "bold"), "  ", state
    )


def _run_lines(status: Status, width: int, levels: str) -> Iterator[Text]:
    state, quiet = "finished" if status["finished"] else "running", status["seconds_since_written"]
    if not status["finished"] and quiet > _QUIET_SECONDS:
        state = f"nothing written for {duration(quiet)}"
    yield _title(status, state, width)
    if not (sample := status["sample"]):
        yield Text("no samples yet")
        return
    parts = [f"step {status['step']:,}"]
    if math.isfinite(rate := status["steps_per_second"]) and state == "running":
        parts[0] += f" ({rate:,.0f}/s)"
    units, known = status["units"], [name for name in _STATE if math.isfinite(sample[name])]
    parts += [f"{_STATE[name]} {measured(sample[name], name, units)}" for name in known]
    if math.isfinite(status["cost"]):
        parts.append(f"analysis {status['cost']:.1%}")
    yield from _wrapped(parts, width)
    yield from _histories(status, width, levels)
    estimates = [
        f"{SYMBOLS[name]} {measured(Estimate(**one), name, units)}"
        for name, one in status["estimates"].items()
    ]
    yield from _wrapped(estimates, width)
    if (earlier := status["transition_count"] - _LATEST) > 0:
        yield Text(f"transitions: {earlier:,} earlier, and then", "dim")
    for record in status["transitions"][-_LATEST:]:
        yield Text(printable(Transition.from_dict(record)), "bold")
    if count := status["alarm_count"]:
        yield Text(f"alarms: {count:,}", ALARM)
    for event in status["warnings"][-_LATEST:]:
        yield Text(printable(event["message"]), ALARM if event["kind"] == "alarm" else "dim")


def _wrapped(parts: Sequence[str], width: int) -> Iterator[Text]:
    line = ""
    for part in parts:
        if line and len(line) + 3 + len(part) > width:
            yield Text(line)
            line = ""
        line += f"   {part}" if line else part
    if line:
        yield Text(line)


def _histories(status: Status, width: int, levels: str) -> Iterator[Text]:
    """For each phase that has appeared, and the density: the value now, and the whole run."""
    history, colours = status["history"], phase_colours(status["populations"])
    seen = [label for label in colours if max(history[label]) >= 0.005]
    indent = min(max(len(printable(name)) for name in (*seen, "density")), _LONGEST_NAME)
    unit = unit_of("density", status["units"])
    unit = unit if levels == _LEVELS[True] else unit.translate(_SPELT)
    for name in (*seen, "density"):
        values, now = np.nan_to_num(history[name], posinf=0, neginf=0), status["sample"][name]
        if name not in colours:
            values = 0.125 + 0.875 * (values - values.min()) / (np.ptp(values) or 1)
        columns = np.array_split(values, min(max(width - indent - 10 - len(unit), 1), len(values)))
        heights = np.clip([round(8 * column.mean()) for column in columns], 0, 8)
        label = set_cell_size(printable(name), indent)
        label += f" {now:7.1%} {' ' * len(unit)} " if name in colours else f" {now:7.4g} {unit} "
        yield Text.assemble(label, ("".join(levels[i] for i in heights), colours.get(name, "")))


def _sweep_lines(status: Status, width: int, height: float, levels: str) -> Iterator[Text]:
    counts, left = status["progress"], status["progress"]["seconds_left"]
    state = "running" if counts["running"] else "not running"
    if counts["running"] and math.isfinite(left):
        state = f"about {duration(left)} left"
    yield _title(status, "finished" if status["finished"] else state, width)
    summary = f"{headline(status).removesuffix(', finished')}, {int(counts['steps']):,} steps"
    room = min(max(width - len(summary) - 1, 0), 30)
    filled = round(room * counts["done"] / max(counts["total"], 1))
    yield Text.assemble(
        levels[-1] * filled, (levels[1] * (room - filled), "dim"), " " * bool(room), summary
    )
    for run in status["failed"][-_LATEST:]:
        yield Text(printable(f"failed: {_place(run, status)}: {run['error']}"), ALARM)

    phases = [p for own in status["diagrams"].values() for row in own["phases"] for p in row if p]
    colours = phase_colours([*status["labels"], *phases])
    letters = _letters([name for name in colours if name in phases])
    styles = {name: f"{ink_on(colour)} on {colour}" for name, colour in colours.items()}
    keys = [Text.assemble((letters[name], styles[name]), f" {printable(name)}") for name in letters]
    yield Text("  ").join([*keys, Text("* running  ! failed")])
    rows = max(height - 5 - len(status["failed"][-_LATEST:]), 2)
    busy = {run["system"] for run in status["running"]}
    systems = sorted(status["diagrams"], key=lambda system: system not in busy)
    space = width, rows, levels == _LEVELS[True]
    blocks = [_diagram(status, system, letters, styles, *space) for system in systems]
    yield from _tiled([block for block in blocks if block], width)
    for run in status["running"]:
        yield Text(printable(f"running: {_place(run, status)}"))


def _place(run: Status, status: Status) -> str:
    held = {name: run[name] for name in ("temperature", status["axis"])}
    return f"{run['system']}, {state_of(held, status['units'][run['system']])}"


def _letters(phases: Sequence[str]) -> dict[str, str]:
    """One letter a phase, so that a diagram can be read without colours."""
    letters: dict[str, str] = {}
    for phase in phases:
        is_numeral = set(phase) == {"I"}
        own = str(len(phase)) if is_numeral else {"unknown": "?"}.get(phase, phase)
        free = (c for c in f"{own}abcdefghijklmnopqrstuvwxyz" if c.isascii() and c not in " *!.")
        letters[phase] = next(
            (c for c in free if c.isprintable() and c not in letters.values()), "#"
        )
    return letters


def _diagram(
    status: Status,
    system: str,
    letters: dict[str, str],
    styles: dict[str, str],
    width: int,
    height: float,
    is_unicode: bool,
) -> list[Text]:
    """Pressure rises upwards. Where there is too little room, evenly spaced states are shown."""
    diagram = status["diagrams"][system]
    temperatures, pressures = diagram["temperatures"], diagram["pressures"]
    if not temperatures or not pressures:
        return []
    signs = {
        (run["temperature"], run[status["axis"]]): sign
        for kind, sign in (("failed", "!"), ("running", "*"))
        for run in status[kind]
        if run["system"] == system
    }
    indent = max(len(shown(float(pressure))) for pressure in pressures) + 1
    across = _spaced(len(temperatures), max(width - indent, 1))
    cell = 2 if indent + 2 * len(across) <= width else 1
    lines = [Text(printable(system), "bold")]
    for j in reversed(_spaced(len(pressures), height)):
        lines.append(line := Text(f"{shown(float(pressures[j])):>{indent - 1}} "))
        for i in across:
            phase, sign = diagram["phases"][i][j], signs.get((temperatures[i], pressures[j]))
            line.append((sign or letters.get(phase, ".")).ljust(cell), styles.get(phase, "dim"))
    degrees, level = (unit_of(x, status["units"][system]) for x in ("temperature", status["axis"]))
    scales = f"T {temperatures[0]:g} to {temperatures[-1]:g} {degrees}, "
    scales += f"{'P' if status['axis'] == 'pressure' else 'ρ'} in {level}"
    return [*lines, Text(scales if is_unicode else scales.translate(_SPELT), "dim")]


def _spaced(count: int, most: float) -> list[int]:
    return np.linspace(0, count - 1, int(min(count, most))).round().astype(int).tolist()


def _tiled(blocks: list[list[Text]], width: int) -> Iterator[Text]:
    if not blocks:
        return
    size = max(line.cell_len for block in blocks for line in block)
    abreast = max((width + 2) // (size + 2), 1)
    for start in range(0, len(blocks), abreast):
        for lines in zip_longest(*blocks[start : start + abreast], fillvalue=Text()):
            yield Text("  ").join(line + " " * (size - line.cell_len) for line in lines)
