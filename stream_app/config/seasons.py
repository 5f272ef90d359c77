"""The `[seasons]` table: groups by the local time of a visitor's first visit."""

from functools import cached_property
from typing import Literal, get_args

import numpy as np
from msgspec import Struct

from stream_app import clocks
from stream_app.arrays import Bools, Ints
from stream_app.durations import DAY, HOUR
from stream_app.errors import UserError, require

Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DAYS: tuple[Day, ...] = get_args(Day)

_EPOCH_HOUR = 3 * 24  # of the week: 1 January 1970 was a Thursday


class Season(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The hours from the first of `hours` to before the second, on `days`. [22, 6] is the night."""

    days: tuple[Day, ...] = DAYS
    hours: tuple[int, int] = (0, 24)

    def __post_init__(self) -> None:
        start, end = self.hours
        require(
            0 <= start < 24 and 0 <= end <= 24 and start != end,
            "hours takes two different whole hours from 0 to 24, such as [18, 24] or [22, 6]",
        )

    def covers(self) -> Bools:
        """For each hour of the week, from Monday's first."""
        (start, end), hour = self.hours, np.arange(24)
        hours = (start <= hour) & (hour < end) if start < end else (start <= hour) | (hour < end)
        return np.outer(np.isin(DAYS, self.days), hours).ravel()


class Seasons(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, dict=True):
    """A visit belongs to the first season that covers its time."""

    timezone: str = "UTC"
    groups: dict[str, Season]

    def __post_init__(self) -> None:
        clocks.zone(self.timezone)
        if self._week[hour := int(self._week.argmin())] < 0:
            raise UserError(
                f"no season covers {DAYS[hour // 24]} at {hour % 24}:00; end groups with other = {{}}"
            )
        for number, name in enumerate(self.groups):
            require(
                number in self._week,
                f"the season {name!r} never comes, since the first match wins; move it earlier or remove it",
            )

    @cached_property
    def _week(self) -> Ints:
        week = np.full(7 * 24, -1)
        for number, season in enumerate(self.groups.values()):
            week[season.covers() & (week < 0)] = number
        return week

    @property
    def cycle_ms(self) -> int:
        """The time after which the seasons repeat."""
        days = self._week.reshape(7, 24)
        return DAY if (days == days[0]).all() else 7 * DAY

    def at(self, timestamps: Ints) -> Ints:
        """The number of each moment's season."""
        return self._week[(clocks.local(timestamps, self.timezone) // HOUR + _EPOCH_HOUR) % len(self._week)]
