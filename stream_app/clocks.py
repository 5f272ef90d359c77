"""Local time, across clock changes."""

from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from stream_app.arrays import Ints
from stream_app.durations import DAY, MINUTE, SECOND
from stream_app.errors import UserError, suggestion

_CLOCK_CHANGE = 15 * MINUTE  # clocks change only at multiples of this


def zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = suggestion(name, sorted(available_timezones()))
        raise UserError(f"unknown timezone {name!r}. {hint}") from None


def local(timestamps: Ints, timezone: str) -> Ints:
    """What a clock there shows at each moment, as milliseconds since it showed 1 January 1970."""
    if not len(timestamps):
        return timestamps
    if (day := int(timestamps.min()) // DAY) == timestamps.max() // DAY:  # as most batches are
        return timestamps + _offsets(timezone, day).take(timestamps % DAY // _CLOCK_CHANGE)
    days, which = np.unique(timestamps // DAY, return_inverse=True)
    offsets = np.array([_offsets(timezone, day) for day in days.tolist()])
    shown: Ints = timestamps + offsets[which, timestamps % DAY // _CLOCK_CHANGE]
    return shown


@lru_cache(maxsize=4096)
def _offsets(timezone: str, day: int) -> Ints:
    """The offset from UTC in each quarter of an hour of one day."""
    place, moments = zone(timezone), range(day * DAY, (day + 1) * DAY, _CLOCK_CHANGE)
    offsets = (datetime.fromtimestamp(moment // SECOND, place).utcoffset() for moment in moments)
    return np.array([int(offset.total_seconds()) * SECOND if offset else 0 for offset in offsets])
