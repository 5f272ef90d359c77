"""The one exception that means "your input needs changing"."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """A mistake that the user can fix. Its message names the file, field or row, and the fix."""


def suggestion(given: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to a mistyped one, or lists the choices."""
    names = {name.casefold(): name for name in known}
    if nearest := get_close_matches(given.casefold(), names, n=1):
        return f"Did you mean {names[nearest[0]]!r}?"
    return f"Choose from: {', '.join(map(repr, list(names.values())[:20]))}." if names else "There are none."


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise UserError(problem)
