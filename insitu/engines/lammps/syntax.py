"""How LAMMPS reads a script: lines that join into commands, quotes, comments and words."""

import re
from collections.abc import Callable
from pathlib import Path

_QUOTED = r'""".*?"""|"[^"]*"|\'[^\']*\''
_PIECES = re.compile(rf"(?P<quoted>{_QUOTED})|(?P<comment>#.*)|[^'\"#]+|.", re.DOTALL)
_WORDS = re.compile(rf"{_QUOTED}|\S+", re.DOTALL)


def commands_in(text: str, joint: str = "") -> list[tuple[int, str]]:
    """Each command with the number of its first line. `joint` takes the place of a final `&`."""
    commands, command, first = [], "", 1
    for number, line in enumerate(text.split("\n"), 1):
        command += line.rstrip()
        if command.endswith("&"):
            command = command[:-1] + joint
        elif command.count('"""') % 2:
            command += "\n"
        else:
            commands.append((first, command))
            command, first = "", number + 1
    return [(first, command) for first, command in [*commands, (first, command)] if command]


def bare(command: str, expand: Callable[[str], str] = str) -> str:
    """Without its comment. `expand` is applied to each stretch outside quotes that has a `$`."""
    if "#" not in command and "$" not in command:
        return command
    return "".join(
        expand(piece[0]) if "$" in piece[0] and not piece["quoted"] else piece[0]
        for piece in _PIECES.finditer(command)
        if not piece["comment"]
    )


def words_of(command: str) -> list[str]:
    """The words of a bare command, with their quotes."""
    return _WORDS.findall(command)


def with_inner_commands(words: list[str], change: Callable[[list[str]], str | None]) -> str:
    """A command in which those within a `run ... every` or an `if` are changed, at any depth.

    Args:
        change: is given a command's words, and returns another command or None.
    """
    plain = [*map(unquoted, words)]
    if (changed := change(plain) if plain else "") is not None:
        return changed
    first = len(words)
    if plain[0] == "if":
        first = 3
    elif plain[0] == "run" and "every" in plain:
        first = plain.index("every") + 2
    result = words[:first]
    for earlier, word, text in zip(plain[first - 1 :], words[first:], plain[first:], strict=False):
        inner = with_inner_commands(words_of(text), change)
        quote = word[: (len(word) - len(text)) // 2] or '"'
        is_kept = earlier == "elif" or words_of(inner) == words_of(text)
        result.append(word if is_kept else f"{quote}{inner}{quote}")
    return " ".join(result)


def quoted(path: Path) -> str:
    """Keep spaces, quotes, `$` and `#` in a path from being interpreted."""
    return f'"""{path}"""'


def unquoted(word: str) -> str:
    width = 3 if word.startswith('"""') else int(word[:1] in "\"'")
    return word[width : len(word) - width]
