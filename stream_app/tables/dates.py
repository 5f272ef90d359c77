"""Times in their usual spellings → epoch milliseconds. A time without a zone is UTC."""

import duckdb
import numpy as np
import pyarrow as pa

from stream_app.arrays import Floats

_EITHER_WAY = (
    *("%d.%m.%y", "%d.%m.%Y", "%Y.%m.%d", "%Y-%m-%d", "%d-%b-%y", "%d-%b-%Y"),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%a %d %b %Y", "%A %B %d %Y"),
)
_DAY_FIRST = ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%y", "%m-%d-%Y")
# No %z here: with it in the list, duckdb turns 30 February into 1 March.
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %H:%M:%S GMT", " %I:%M %p", " %I:%M:%S %p")
_YEAR_1900 = -2_208_988_800_000  # anything earlier is a mistyped year

# The cast is kept to four-digit years, as it would read 01/02/24 as a day in the year 1.
_QUERY = r"""
SELECT epoch_us(coalesce(
    CASE WHEN regexp_matches(cell, '^\d{4}[-/]') THEN try_cast(cell AS TIMESTAMPTZ) END,
    try_strptime(regexp_replace(cell, ',?[ \x{a0}\x{202f}]+', ' ', 'g'), $spellings)
)) / 1000 FROM cells
"""


def from_text(text: pa.Array, *, day_first: bool) -> Floats:
    """NaN where a cell is no time. `day_first` decides what 01/02/2024 means."""
    days = (*(_DAY_FIRST if day_first else _MONTH_FIRST), *_EITHER_WAY)
    with duckdb.connect(
        config={"enable_external_access": False, "autoinstall_known_extensions": False}
    ) as database:
        database.execute("SET TimeZone = 'UTC'")
        database.register("cells", pa.table({"cell": text}))
        found = database.sql(_QUERY, params={"spellings": [day + clock for day in days for clock in _CLOCKS]})
        times = np.array(pa.table(found).column(0), np.float64)
    return np.where(times >= _YEAR_1900, times, np.nan)


def from_numbers(numbers: Floats) -> Floats:
    """Milliseconds, unless the whole column falls in this century only as seconds, µs or ns."""
    known = numbers[~np.isnan(numbers)]
    for per_second in (1, 1e6, 1e9):
        if np.all((known >= 946_684_800 * per_second) & (known < 4_102_444_800 * per_second)):
            return numbers * 1000 if per_second == 1 else numbers / (per_second / 1000)
    return numbers


def look_like_days(numbers: Floats) -> bool:
    """Whether these are a spreadsheet's day counts (45293.5) or dates run together (20240102)."""
    known = numbers[~np.isnan(numbers)]
    spans = ((36_526, 55_000), (2000_01_01, 2099_12_31), (2000_01_01_00_00_00, 2099_12_31_23_59_59))
    return len(known) > 0 and any(low <= known.min() and known.max() <= high for low, high in spans)
