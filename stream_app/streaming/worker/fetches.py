"""Whole fetches, on their way from the consumer to an agent."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from aiokafka import TopicPartition

BACKLOG_BYTES = 512 * 1024  # with this much waiting, an agent is behind
BACKLOG_SECONDS = 0.3  # and if it stays behind for this long, it has a backlog and not a hiccup
RECORD_OVERHEAD = 100
SAMPLE = 64  # records from which the size of a fetch is estimated
RING_AGAIN_SECONDS = 1.0


@dataclass
class Fetch:
    """Every record of one partition from offset `start` up to `end`."""

    since: int  # reading has been unbroken from here; it jumps when retention overtakes the reader
    start: int
    end: int
    records: list[Any]


class Mailbox:
    """What one agent has yet to handle. Fetches that arrive while it works are merged into one batch.

    The Faust event that wakes the agent carries only this mailbox. Faust drops events around a
    rebalance, and this way that costs a moment's delay and never a record.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity  # in bytes; past it fetching waits, so a backlog takes bounded memory
        self._fetches: dict[TopicPartition, Fetch] = {}
        self._bytes = 0
        self._rung_at = self._behind_since = self._behind_at = 0.0
        self.has_room, self._is_full = asyncio.Event(), asyncio.Event()
        self.has_room.set()

    def put(self, partition: TopicPartition, fetch: Fetch) -> None:
        if waiting := self._fetches.get(partition):
            waiting.since, waiting.end = fetch.since, fetch.end
            waiting.records += fetch.records
        else:
            self._fetches[partition] = fetch
        step = len(fetch.records) // SAMPLE + 1
        self._bytes += step * sum(
            len(record.value or b"") + RECORD_OVERHEAD for record in fetch.records[::step]
        )
        if self._bytes > BACKLOG_BYTES:
            if time.monotonic() > self._behind_at + BACKLOG_SECONDS:
                self._behind_since = time.monotonic()
            self._behind_at = time.monotonic()
        if self._bytes > self._capacity:
            self.has_room.clear()
            self._is_full.set()

    async def gather(self, seconds: float) -> None:
        """Let mail pile up for this long, or until there is no room for more."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._is_full.wait()

    @property
    def is_flooded(self) -> bool:
        has_lasted = self._behind_at - self._behind_since > BACKLOG_SECONDS
        return has_lasted and time.monotonic() < self._behind_at + BACKLOG_SECONDS

    def ring(self) -> TopicPartition | None:
        """A partition in whose name to wake the agent, if it has mail and has not just been told."""
        if not self._fetches or time.monotonic() < self._rung_at + RING_AGAIN_SECONDS:
            return None
        self._rung_at = time.monotonic()
        return next(iter(self._fetches))

    def take(self) -> dict[TopicPartition, Fetch]:
        fetches, self._fetches, self._bytes, self._rung_at = self._fetches, {}, 0, 0.0
        self.has_room.set()
        self._is_full.clear()
        return fetches
