"""Users' regular expressions. Arrow runs them with RE2, which takes linear time on any text.

Arrow is imported on first use, since a worker has no other need for it.
"""

from stream_app.errors import UserError


def matching(pattern: str, texts: list[str]) -> set[str]:
    """The texts in which the pattern is found."""
    import pyarrow as pa
    import pyarrow.compute as pc

    array = pa.array(texts, pa.large_string())
    return set(array.filter(pc.match_substring_regex(array, pattern)).to_pylist())


def check(pattern: str) -> None:
    try:
        matches_all = matching(pattern, ["\0"]) and matching(pattern, [""])
    except ValueError as error:
        raise UserError(
            f"{pattern!r} cannot be used. {error}. Patterns are RE2's, with no lookaround or backreferences"
        ) from None
    if matches_all:
        raise UserError(f"{pattern!r} is found in any text. Remove a stray | or *, or write '.' to mean that")
