"""Visitors' recent events, and the series that they make at a visit. Workers and `dataset` both use this.

Sessions are formed when a visit asks for them, never as events arrive. So a visit's series are a
function of the set of events that have been read, whatever their order and however often they came.
"""

from collections.abc import Mapping

import numpy as np

from stream_app import clocks, wire
from stream_app.arrays import Floats, Ints, Rows
from stream_app.config.history import SERIES, HistorySettings
from stream_app.durations import DAY, HOUR, SECOND
from stream_app.engine.state.index import Chains, Index, link, newest, older
from stream_app.engine.state.log import Extent, Log
from stream_app.engine.state.store import Records, Store, take
from stream_app.kernels import kernel
from stream_app.limits import HISTORY_EVENTS
from stream_app.model.features import Column, Series

# `key` is half of the visitor's hash, `identity` tells their events apart, and `expires` is in seconds.
PAST = np.dtype([("key", "<i8"), ("timestamp", "<i8"), ("identity", "<u4"), ("expires", "<u4")])


def past(events: Rows, settings: HistorySettings) -> Rows:
    """RAW rows as they are kept. Timestamps decide what counts, and the time of writing what expires."""
    rows = np.empty(len(events), PAST)
    rows["key"], rows["timestamp"] = events["key"], events["timestamp"]
    rows["identity"] = events["identity"] >> 32
    rows["expires"] = ((events["written"] + settings.lifetime_ms) // SECOND + 1).clip(max=2**32 - 1)
    return rows


class History:
    def __init__(self) -> None:
        self.log = Log("history", PAST)
        self._by_key = Index(self.log, "key")
        self._saved = 0, 0

    def add(self, rows: Rows) -> None:
        chains = self._by_key.chains(len(rows))
        _link(chains, rows, len(self.log))
        self.log.append(rows)

    def expire(self, watermark: int) -> None:
        if len(self.log):
            self.log.expire(_expired(self.log.rows(), watermark // SECOND))

    def save(self, store: Store) -> None:
        if self._saved != (rows := (self.log.first, self.log.end)):
            store["history"], self._saved = wire.pack(self.log.save(store)), rows

    def restore(self, records: Records) -> None:
        if "history" in records:
            self.log.restore(records, take(records, "history", Extent))
            self._saved = self.log.first, self.log.end

    def series(self, visits: Rows, settings: HistorySettings) -> dict[str, Series]:
        """The series of Claeys et al. (presence, hour and duration), with `gap` and `events`."""
        times = visits["timestamp"].copy()
        sessions, offsets = _sessions(
            self.log.rows(), self._by_key.chains(), visits["key"].copy(), times, *settings.meaning[:2]
        )
        start, end, events = sessions.T
        shown = clocks.local(np.concatenate([start, end, times]), settings.timezone)
        first_days, last_days, days = np.split(shown // DAY, [len(start), 2 * len(start)])
        follows = np.ones(len(start) + 1, bool)  # whether a session has one before it
        follows[offsets] = False
        later = np.flatnonzero(follows)
        columns = (
            _presence(first_days, last_days, offsets, days),
            (shown[: len(start)] % DAY // HOUR, offsets),
            ((end - start) / SECOND, offsets),
            ((start[later] - end[later - 1]) / HOUR, later.searchsorted(offsets)),
            (events, offsets),
        )
        return {name: Series.from_arrays(*column) for name, column in zip(SERIES, columns, strict=True)}

    def complete(
        self, columns: Mapping[str, Column], visits: Rows, settings: HistorySettings | None
    ) -> Mapping[str, Column]:
        """A model's columns, with series from history wherever the visits bring none of their own."""
        wanted = {name: own for name in SERIES if isinstance(own := columns.get(name), Series)}
        if settings is None or not wanted:
            return columns
        built = self.series(visits, settings)
        return {**columns, **{name: _either(own, built[name]) for name, own in wanted.items()}}


def _either(own: Series, built: Series) -> Series:
    if not len(own.values):
        return built
    both = Series(
        np.append(own.values, built.values), np.append(own.offsets, built.offsets[1:] + len(own.values))
    )
    return both.take(np.arange(len(own)) + len(own) * (own.lengths == 0))


@kernel
def _link(chains: Chains, rows: Rows, first: int) -> None:
    for position, row in enumerate(rows, first):
        link(chains, row["key"], position)


@kernel
def _expired(rows: Rows, second: int) -> int:
    count = 0
    while count < len(rows) and rows[count]["expires"] <= second:
        count += 1
    return count


@kernel
def _sessions(
    rows: Rows, chains: Chains, keys: Ints, times: Ints, lookback: int, gap: int
) -> tuple[Ints, Ints]:
    """Start, end and event count of each visit's ended sessions, oldest first, and where each visit's begin.

    An event that came twice counts once, at the earlier of its times.
    """
    flat, offsets = [0][:0], np.zeros(len(keys) + 1, np.int64)
    stamps, identities = np.empty(HISTORY_EVENTS, np.int64), np.empty(HISTORY_EVENTS, np.int64)
    for number, key in enumerate(keys):
        time, count, position = times[number], 0, newest(chains, key)
        while position >= 0 and count < HISTORY_EVENTS:
            row = rows[position]
            if row["key"] == key and time - lookback <= row["timestamp"] <= time:
                stamps[count], identities[count] = row["timestamp"], row["identity"]
                count += 1
            position = older(chains, position)
        if count:
            seen, start, end, events = {-1}, 0, 0, 0
            for event in np.argsort(stamps[:count], kind="mergesort"):
                if identities[event] in seen:
                    continue
                seen.add(identities[event])
                if events and stamps[event] - end >= gap:
                    flat.extend((start, end, events))
                    events = 0
                start, end, events = start if events else stamps[event], stamps[event], events + 1
            if time - end >= gap:
                flat.extend((start, end, events))
        offsets[number + 1] = len(flat) // 3
    return np.array(flat).reshape(-1, 3), offsets


@kernel
def _presence(first_days: Ints, last_days: Ints, offsets: Ints, days: Ints) -> tuple[Floats, Ints]:
    """For each visit, 0 or 1 for every day from its first session's to its own."""
    bounds = np.zeros(len(offsets), np.int64)
    for number, day in enumerate(days):
        has_sessions = offsets[number] < offsets[number + 1]
        length = max(day - first_days[offsets[number]] + 1, 1) if has_sessions else 0
        bounds[number + 1] = bounds[number] + length
    values = np.zeros(bounds[-1])
    for number in range(len(days)):
        row = values[bounds[number] : bounds[number + 1]]
        for session in range(offsets[number], offsets[number + 1]):
            origin = first_days[offsets[number]]
            row[max(first_days[session] - origin, 0) : last_days[session] - origin + 1] = 1
    return values, bounds
