"""Keeps one experiment's timeline, apart from its status, which is written far more often."""

from stream_app import wire
from stream_app.definition import Definition
from stream_app.durations import SECOND
from stream_app.engine.state.store import Records, Store, take
from stream_app.status import Status
from stream_app.stopping.horizon import time_to_verdict
from stream_app.timeline import Timeline, timeline_key

REPUBLISH = 10 * SECOND  # even if unchanged, so that a reader finds it near the end of the status topic


class Chronicle:
    def __init__(self, definition: Definition) -> None:
        self._key = timeline_key(definition.id)
        self._timeline = self._saved = Timeline.empty(*definition.shape)
        self._published_at = 0

    def forecast(self, definition: Definition, status: Status) -> None:
        """Fill in how long each verdict should take, at the recent pace."""
        pace = self._timeline.pace(status)
        for arm in status.arms:
            arm.verdict_in = time_to_verdict(definition, status, arm, pace)

    def record(self, status: Status) -> Timeline | None:
        """Add a point if one is due. Returns the timeline if it should be published."""
        if self._timeline.is_due(status):
            self._timeline = self._timeline.extended(status)
        elif status.as_of < self._published_at + REPUBLISH:
            return None
        self._published_at = status.as_of
        return self._timeline

    def save(self, store: Store) -> bool:
        """Returns whether the store has a record of it."""
        if self._saved is not self._timeline:
            store[self._key], self._saved = wire.pack(self._timeline), self._timeline
        return len(self._saved.points) > 0

    def restore(self, records: Records) -> None:
        self._timeline = self._saved = take(records, self._key, Timeline)

    def erase(self, store: Store) -> None:
        del store[self._key]
