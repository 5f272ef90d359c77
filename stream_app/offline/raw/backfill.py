"""Past events as history, shared out among the inbox partitions."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stream_app.arrays import Ints, Rows
from stream_app.config.history import HistorySettings
from stream_app.engine.inbox.history import PAST, past
from stream_app.offline.raw.census import Events
from stream_app.offline.raw.journeys import Period, days


class Backfill(NamedTuple):
    rows: Rows
    checks: Ints  # the half of each visitor's hash that routes them
    period: Period

    @classmethod
    def of(cls, batches: Iterable[Events], settings: HistorySettings, time: int) -> "Backfill":
        """The events of the files' last lookback. No visit after the files could see an older one."""
        parts, routes = [np.empty(0, PAST)], [np.empty(0, np.int64)]
        for _, mapped, matched in batches:
            events = mapped.rows.take(np.flatnonzero(matched))
            events["timestamp"], events["written"] = events["timestamp"].clip(max=time), time
            parts.append(past(events, settings))
            routes.append(events["check"].copy())
        rows, checks = np.concatenate(parts), np.concatenate(routes)
        period = Period.of(days(rows["timestamp"]))
        recent = np.flatnonzero(rows["timestamp"] >= period.last - settings.lifetime_ms)
        return cls(rows.take(recent), checks[recent], period)

    def shares(self, partitions: int) -> Iterable[Rows]:
        destinations = self.checks % partitions
        return (self.rows.take(np.flatnonzero(destinations == n)) for n in range(partitions))
