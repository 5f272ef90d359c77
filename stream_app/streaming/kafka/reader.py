"""Reading topics without a consumer group."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition

from stream_app.streaming.kafka.cluster import Cluster
from stream_app.streaming.kafka.topics import require_topic

POLL_MS = 100


class Reader:
    """All of one topic's partitions, from the beginning."""

    def __init__(self, consumer: AIOKafkaConsumer, partitions: list[TopicPartition]) -> None:
        self._consumer, self._partitions = consumer, partitions

    async def skip_to_end(self) -> None:
        for partition, end in (await self._consumer.end_offsets(self._partitions)).items():
            self._consumer.seek(partition, end)

    async def skip_to(self, time: int) -> None:
        """Leave out what was written before this moment."""
        ends = await self._consumer.end_offsets(self._partitions)
        for partition, first in (await self._consumer.offsets_for_times(dict.fromkeys(ends, time))).items():
            self._consumer.seek(partition, first.offset if first else ends[partition])

    async def poll(self, timeout_ms: int = POLL_MS) -> list[Any]:
        fetched = await self._consumer.getmany(timeout_ms=timeout_ms)
        return [record for records in fetched.values() for record in records]

    async def to_end(self) -> AsyncIterator[list[Any]]:
        """Every unread record that is committed now, and perhaps some later ones, in batches."""
        for partition, end in (await self._consumer.end_offsets(self._partitions)).items():
            # The position, not the last record's offset, since transaction markers take offsets too.
            while await self._consumer.position(partition) < end:
                yield await self.poll(10)

    async def latest(self, keys: set[bytes]) -> dict[bytes, bytes | None]:
        """The last value of each key in a topic of one partition, looking back no further than needed."""
        [partition] = self._partitions
        first = (await self._consumer.beginning_offsets([partition]))[partition]
        start, step = (await self._consumer.end_offsets([partition]))[partition], 16 * len(keys)
        found: dict[bytes, bytes | None] = {}
        while start > first and len(found) < len(keys):
            start, step = max(first, start - step), 8 * step
            self._consumer.seek(partition, start)
            async for records in self.to_end():
                found |= {record.key: record.value for record in records if record.key in keys}
        return found


@asynccontextmanager
async def reading(cluster: Cluster, name: str) -> AsyncIterator[Reader]:
    partitions = [TopicPartition(cluster.topic(name), n) for n in range(await require_topic(cluster, name))]
    async with cluster.consuming() as consumer:
        consumer.assign(partitions)
        yield Reader(consumer, partitions)
