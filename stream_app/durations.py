"""Durations as users write them. Inside the product every time and duration is in milliseconds."""

import re
import time
from functools import lru_cache

from stream_app.errors import UserError

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_UNITS = {
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), 1),
    **dict.fromkeys(("s", "sec", "second", "seconds"), SECOND),
    **dict.fromkeys(("m", "min", "minute", "minutes"), MINUTE),
    **dict.fromkeys(("h", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("w", "week", "weeks"), 7 * DAY),
}
_SPOKEN = (("year", 365 * DAY), ("day", DAY), ("hour", HOUR), ("minute", MINUTE))
_LONGEST = 3650 * DAY


@lru_cache(maxsize=256)
def milliseconds(text: str) -> int:
    """`"24h"` → 86,400,000."""
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*", str(text).lower())
    if match and match[2] in _UNITS and 1 <= (length := float(match[1]) * _UNITS[match[2]]) <= _LONGEST:
        return round(length)
    raise UserError(
        f'{text!r} is not a duration from 1ms to 10 years; write it like "500ms", "2s", "24h" or "7d"'
    )


def in_words(duration: float) -> str:
    """5,400,000 → "90 minutes": in the largest unit of which there are at least two."""
    unit, length = next((each for each in _SPOKEN if duration >= 2 * each[1]), ("second", SECOND))
    count = max(round(duration / length), 1)
    return f"{count:,} {unit}{'s' if count > 1 else ''}"


def now() -> int:
    return time.time_ns() // 1_000_000
