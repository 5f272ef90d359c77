"""Raw events gathered by visitor: what came before each visit, and what it earned."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stream_app.arrays import Floats, Ints, Rows
from stream_app.config.history import HistorySettings
from stream_app.durations import DAY, SECOND
from stream_app.engine.assigner.joining import SKEW
from stream_app.engine.inbox.history import past
from stream_app.engine.intake import raw
from stream_app.engine.rows import REWARD, VISIT, name_hash
from stream_app.offline.raw.census import Events
from stream_app.offline.raw.shards import HistoryOnDisk
from stream_app.stopping.health import SplitIds

# A device with a wrong clock must not stretch the time that files seem to cover.
STRAY_SHARE, STRAY_SILENCE = 0.01, 60 * DAY


class Period(NamedTuple):
    first: int
    last: int
    silence: tuple[int, int] | None = None  # the longest, if it is far longer than chance would make it

    @classmethod
    def of(cls, spans: Ints) -> "Period":
        """From the first event of these `days` to the last, but for a few that lie months from the rest."""
        if not len(spans):
            return cls(0, 0)
        starts, ends, counts = spans[np.argsort(spans[:, 0])].T
        ends, before = np.maximum.accumulate(ends), np.append(0, counts.cumsum())
        pauses = starts - np.append(starts[0], ends[:-1])
        cuts, strays = np.flatnonzero(pauses > STRAY_SILENCE), STRAY_SHARE * before[-1]
        start = cuts[before[cuts] <= strays].max(initial=0)
        stop = cuts[before[cuts] >= before[-1] - strays].min(initial=len(spans))
        first, last, pauses[start] = int(starts[start]), int(ends[stop - 1]), 0
        longest = start + pauses[start:stop].argmax()
        if pauses[longest] >= max(DAY, 100 * (last - first) / (before[stop] - before[start])):
            return cls(first, last, (int(ends[longest - 1]), int(starts[longest])))
        return cls(first, last)

    def __str__(self) -> str:
        return (
            " to ".join(
                f"{datetime.fromtimestamp(time / SECOND, UTC):%Y-%m-%d %H:%M}"
                for time in (self.first, self.last)
            )
            + " UTC"
        )


def days(timestamps: Ints) -> Ints:
    """A row for each day that has events: its first time, its last, and their number."""
    times = np.sort(timestamps)
    _, firsts, counts = np.unique(times // DAY, return_index=True, return_counts=True)
    return np.column_stack([times[firsts], times[firsts + counts - 1], counts])


class Journeys:
    def __init__(
        self,
        batches: Iterable[Events],
        settings: HistorySettings | None,
        visit: str | None,
        reward: str | None,
    ) -> None:
        self.history = HistoryOnDisk()
        self.lookback = settings.lookback_ms if settings else 0
        spans, visits, rewards = [np.empty((0, 3), np.int64)], [np.empty(0, VISIT)], [np.empty(0, REWARD)]
        payloads, spare_visits, spare_rewards = [], [np.empty(0, bool)], [np.empty(0, bool)]
        for mapper, mapped, matched in batches:
            rows = mapped.rows
            spans.append(days(rows["timestamp"][matched]))
            if settings:
                self.history.add(past(rows, settings).take(np.flatnonzero(matched)))
            if visit and (chosen := matched & (rows["event"] == name_hash(visit))).any():
                visits.append(raw.as_visits(rows.take(np.flatnonzero(chosen)), ""))
                payloads.append(pa.array(mapper.visits(mapped, chosen), pa.large_binary()))
                spare_visits.append(rows["spare_id"][chosen])
            if reward and (chosen := matched & (rows["event"] == name_hash(reward))).any():
                rewards.append(raw.as_rewards(rows.take(np.flatnonzero(chosen)), ""))
                spare_rewards.append(rows["spare_id"][chosen])
        self.visits: Rows = np.concatenate(visits)
        self._payloads = pa.chunked_array(payloads, pa.large_binary())
        self.rewards = np.concatenate(rewards)
        found, ids = np.isin(self.rewards["key"], self.visits["key"]), SplitIds()
        ids.look(raw.id_counts(np.concatenate(spare_visits), np.concatenate(spare_rewards), found))
        self.split_ids = ids.finding
        self.rewards = self.rewards[_earliest(self.rewards["identity"], self.rewards["timestamp"])]
        self.period = Period.of(np.concatenate(spans))

    def first_visits(self, since: int = 0) -> Ints:
        """Where each visitor's first visit from this time on is in `visits`, in order of time."""
        later = np.flatnonzero(self.visits["timestamp"] >= since)
        keys, times = self.visits["key"], self.visits["timestamp"]
        first = later[_earliest(keys[later], times[later])]
        return first[np.argsort(times[first], kind="stable")]

    def payloads(self, positions: Ints) -> pa.ChunkedArray:
        """These visits as the visits topic would carry them."""
        return self._payloads.take(positions)

    def joined(self, visits: Rows, window: int) -> tuple[Ints, Floats]:
        """Each reward that falls in the window of one of these visitors: which of them, and its value."""
        if not len(visits):
            return np.empty(0, np.int64), np.empty(0)
        order = np.argsort(visits["key"])
        owners = order[visits["key"][order].searchsorted(self.rewards["key"]).clip(max=len(visits) - 1)]
        delays = self.rewards["timestamp"] - visits["timestamp"][owners]
        joins = (visits["key"][owners] == self.rewards["key"]) & (delays >= -SKEW) & (delays <= window)
        return owners[joins], self.rewards["value"][joins]


def _earliest(keys: Ints, times: Ints) -> Ints:
    """The position of each key's earliest time."""
    order = np.lexsort((times, keys))
    return order[np.unique(keys[order], return_index=True)[1]]
