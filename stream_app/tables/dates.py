"""Times in their usual spellings → epoch milliseconds. A time without a zone is UTC."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_app.arrays import Floats
from stream_app.durations import HOUR, MINUTE, SECOND

_EITHER_WAY = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%y", "%d.%m.%Y", "%d-%b-%y", "%d-%b-%Y"),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%a %d %b %Y", "%A %B %d %Y"),
)
_DAY_FIRST = ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%y", "%m-%d-%Y")
_TIME = (
    r"(?i)^(?P<day>\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}|[\w,\pZ]+\pZ\d{4})"
    r"(?:(?:T|,?\pZ+)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r"\pZ*(?P<half>[AP]M)?\pZ*(?:Z|UTC|GMT)?(?P<zone>[-+][01]\d(?::?[0-5]\d)?)?)?$"
)
_THIS_CENTURY = 946_684_800, 4_102_444_800  # in seconds


def from_text(text: pa.Array) -> tuple[Floats, Floats]:
    """Two readings, which take 01/02/2024 as day first and as month first. NaN where a cell is no time."""
    day, hour, minute, second, half, zone = pc.extract_regex(text, _TIME).flatten()
    hours, noon = _each(hour, _number), _each(half, {"": math.nan, "am": 0, "pm": 12}.__getitem__)
    hours = np.where(np.isnan(noon), hours, hours % 12 + noon)
    clock = hours * HOUR + _each(minute, _number) * MINUTE + _each(second, _number) * SECOND
    clock -= _each(zone, _offset)
    day_first, month_first = (_each(day, partial(_midnight, order)) for order in (_DAY_FIRST, _MONTH_FIRST))
    return day_first + clock, month_first + clock


def from_numbers(numbers: Floats) -> Floats:
    """Milliseconds, unless the column's median falls in this century only as seconds, µs or ns."""
    known = numbers[~np.isnan(numbers)]
    for per_second in (1, 1e6, 1e9):
        if len(known) and _THIS_CENTURY[0] <= np.median(known) / per_second < _THIS_CENTURY[1]:
            return numbers * 1000 if per_second == 1 else numbers / (per_second / 1000)
    return numbers


def look_like_days(numbers: Floats) -> bool:
    """Whether these are a spreadsheet's day counts (45293.5) or dates run together (20240102)."""
    known = numbers[~np.isnan(numbers)]
    spans = ((36_526, 55_000), (2000_01_01, 2099_12_31), (2000_01_01_00_00_00, 2099_12_31_23_59_59))
    return len(known) > 0 and any(low <= known.min() and known.max() <= high for low, high in spans)


def _each(parts: pa.Array, read: Callable[[str], float]) -> Floats:
    """Read each distinct part once: a million times have few days, hours and zones between them."""
    distinct = pc.ascii_lower(parts).dictionary_encode()
    values: Floats = np.array([*map(read, distinct.dictionary.to_pylist()), math.nan])
    return values[np.asarray(distinct.indices.fill_null(-1), np.int64)]


def _number(digits: str) -> float:
    return float(digits or 0)


def _offset(zone: str) -> float:
    hours, minutes = _number(zone[1:3]), _number(zone[3:].lstrip(":"))
    return (hours * HOUR + minutes * MINUTE) * (-1 if zone.startswith("-") else 1)


def _midnight(spellings: tuple[str, ...], day: str) -> float:
    # Not Arrow's strptime, which takes 30 February for 1 March.
    for spelling in (*spellings, *_EITHER_WAY):
        with suppress(ValueError):
            date = datetime.strptime(re.sub(r",?\s+", " ", day), spelling).replace(tzinfo=UTC)
            return date.timestamp() * SECOND if date.year >= 1900 else math.nan  # or the year is mistyped
    return math.nan
