"""Lengths of time as people say them."""

from stream_app.durations import DAY, HOUR, MINUTE, SECOND

_UNITS = (("year", 365 * DAY), ("day", DAY), ("hour", HOUR), ("minute", MINUTE))


def in_words(milliseconds: float) -> str:
    """5,400,000 → "90 minutes": in the largest unit of which there are at least two."""
    unit, length = next((each for each in _UNITS if milliseconds >= 2 * each[1]), ("second", SECOND))
    count = max(round(milliseconds / length), 1)
    return f"{count:,} {unit}{'s' if count > 1 else ''}"
