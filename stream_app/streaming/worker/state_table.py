"""A Faust table whose changes commit in the same Kafka transaction as the outputs they go with."""

import asyncio
import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import faust
from aiokafka import AIOKafkaProducer, TopicPartition
from faust.types import TP

from stream_app.streaming.kafka.cluster import Message, send
from stream_app.streaming.worker.adapter import App, Passthrough

log = logging.getLogger("stream_app.worker")

BARRIER = b"barrier"

Delivery = tuple[str, Iterable[Message]]  # a topic, and what to write to it


@dataclass
class Claim:
    """The right to write one partition's state, for as long as no later producer fences this one.

    State in memory lives exactly as long as its claim. So if another worker has owned the partition
    in between, the next commit fails, and stale state can never be published.
    """

    producer: AIOKafkaProducer
    barrier: int  # the offset of our own first record, before which lies all committed state
    read_to: int = 0
    records: dict[str, bytes] = field(default_factory=dict)

    @property
    def is_recovered(self) -> bool:
        return self.read_to > self.barrier


class StateTable(faust.Table):  # type: ignore[misc]
    """The engine keeps its state in arrays, so the table holds recovered bytes only until they are loaded."""

    def __init__(self, app: App, stage: str) -> None:
        changelog = app.topic(app.cluster.topic(f"{stage}-changelog"), schema=Passthrough(), acks=False)
        super().__init__(app, name=stage, changelog_topic=changelog, recovery_buffer_size=2)
        self.claims: dict[int, Claim] = {}
        self._changes: dict[str, bytes | None] = {}
        self._generation = -1

    def __setitem__(self, key: str, value: bytes) -> None:
        self._changes[key] = value

    def __delitem__(self, key: str) -> None:
        self._changes[key] = None

    async def on_rebalance(
        self, assigned: set[TP], revoked: set[TP], new: set[TP], generation_id: int = 0
    ) -> None:
        """Faust calls this before it recovers: fence first, so that nothing is committed behind our back."""
        owned = {tp.partition for tp in assigned if tp.topic == self.changelog_topic_name}
        missed_a_generation, self._generation = generation_id != self._generation + 1, generation_id
        for partition, claim in list(self.claims.items()):
            if missed_a_generation or partition not in owned or not claim.is_recovered:
                del self.claims[partition], self.app.consumer.barriers[self._changelog(partition)]
                await claim.producer.stop()
        await asyncio.gather(*map(self._claim, owned - self.claims.keys()))

    async def _claim(self, partition: int) -> None:
        cluster, changelog = self.app.cluster, self._changelog(partition)
        producer = await cluster.producer(f"{cluster.prefix}-{self.name}-{partition}")
        async with producer.transaction():
            written = await producer.send_and_wait(changelog.topic, b"", BARRIER, partition)
        log.info("Recovering %s partition %d", changelog.topic, partition)
        self.claims[partition] = Claim(producer, written.offset)
        self.app.consumer.barriers[changelog] = written.offset

    def _changelog(self, partition: int) -> TopicPartition:
        return TopicPartition(self.changelog_topic_name, partition)

    def persisted_offset(self, tp: TP) -> int:
        claim = self.claims[tp.partition]
        return claim.barrier if claim.is_recovered else -1

    async def on_changelog_event(self, event: Any) -> None:
        claim, fetch = self.claims[event.message.partition], event.value
        if claim.is_recovered or fetch.start != max(claim.read_to, fetch.since):
            return  # Faust dropped a fetch. The claim stays unrecovered, and is never served.
        for record in fetch.records:
            if record.value is None:
                claim.records.pop(record.key.decode(), None)
            elif record.key != BARRIER:
                claim.records[record.key.decode()] = record.value
        claim.read_to = fetch.end

    def apply_changelog_batch(self, batch: Iterable[Any]) -> None:
        """`on_changelog_event` has done it, without waiting for a buffer of whole fetches to fill."""

    async def commit(self, partition: int, outputs: Iterable[Delivery]) -> None:
        """Publish the outputs and every change since the last commit, all or nothing."""
        changes, self._changes = self._changes, {}
        state = (self.changelog_topic_name, [(key.encode(), value) for key, value in changes.items()])
        producer = self.claims[partition].producer
        await producer.begin_transaction()
        sent = [await send(producer, topic, partition, messages) for topic, messages in (*outputs, state)]
        # aiokafka commits a transaction even if one of its batches failed.
        await asyncio.gather(*(future for futures in sent for future in futures))
        await producer.commit_transaction()
