"""How long work tells its caller how far it is."""

from collections.abc import Callable

Progress = Callable[[str, float, float | None], None]
"""Takes a text, the work done, and the total or None."""


def silent(text: str, done: float, total: float | None) -> None:
    """Shows no progress."""
