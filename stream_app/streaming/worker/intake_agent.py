"""The intake agent: source topics to the inbox, at least once, with marks that say how far it has read."""

import asyncio
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.structs import OffsetAndMetadata

from stream_app import wire
from stream_app.config.sources import SourcesFile
from stream_app.durations import now
from stream_app.engine.intake.intake import Fetched, Intake
from stream_app.engine.intake.packet import Packet, Reading
from stream_app.streaming.kafka.cluster import Cluster, Message, send
from stream_app.streaming.kafka.metadata import Described, describe
from stream_app.streaming.kafka.topics import SOURCES
from stream_app.streaming.worker.adapter import App
from stream_app.streaming.worker.agent import Agent
from stream_app.streaming.worker.fetches import Fetch

GOALS_KEPT = 100


@dataclass
class _Progress:
    since: int
    position: int
    goals: deque[tuple[int, int]] = field(default_factory=deque)  # a time, and the end just after it

    def mark(self, time: int, end: int | None) -> int:
        """The latest time by which all that had been written has now been read; 0 if there is no new one."""
        if end is not None and len(self.goals) < GOALS_KEPT:
            self.goals.append((time, end))
        mark = 0
        while self.goals and self.goals[0][1] <= self.position:
            mark, _ = self.goals.popleft()
        return mark


class IntakeAgent(Agent):
    name = "intake"
    batch_bytes = 2**20  # it gains nothing from more, and waiting records fall out of the processor's cache
    inputs = SOURCES

    def __init__(
        self,
        app: App,
        producer: AIOKafkaProducer,
        admin: AIOKafkaAdminClient,
        partitions: int,
        mapping: SourcesFile,
    ) -> None:
        super().__init__(app)
        self._mapping, self._admin = mapping, admin
        self.topics += mapping.topics
        self._producer, self._intake = producer, Intake(partitions, mapping.source)
        self._progress: dict[TopicPartition, _Progress] = {}
        self.topic_ids: dict[str, int] = {}  # as they were when the partitions were opened

    async def describe(self) -> dict[str, Described]:
        return await describe(self._admin, self.topics)

    async def open(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
        self.topic_ids = {name: topic.id for name, topic in (await self.describe()).items()}
        offsets = dict.fromkeys(partitions, 0)
        for partition, (offset, topic_id) in (await self.app.consumer.committed(partitions)).items():
            if topic_id in ("", self._id_of(partition)):  # an offset that a person set has no id
                offsets[partition] = offset
        self._progress = {partition: _Progress(offset, offset) for partition, offset in offsets.items()}
        return offsets

    def offsets(self) -> dict[TopicPartition, OffsetAndMetadata]:
        return {at: OffsetAndMetadata(offset, self._id_of(at)) for at, offset in self.positions.items()}

    def _id_of(self, partition: TopicPartition) -> str:
        return str(self.topic_ids.get(partition.topic) or "")

    async def handle(self, fetches: Mapping[TopicPartition, Fetch]) -> None:
        fetched = []
        for partition, fetch in fetches.items():
            progress = self._progress[partition]
            progress.since, progress.position = fetch.since, fetch.end
            fetched.append(Fetched(self._reading(partition, fetch.start), fetch.records))
        await deliver(self._producer, self.app.cluster, self._intake.route(fetched, now()))

    async def mark(self, time: int, ends: Mapping[TopicPartition, int], sources: dict[str, int]) -> None:
        """Tell every inbox partition how far we are. `ends` and `sources` were asked for after `time`."""
        readings = []
        for partition in self.positions:
            progress = self._progress[partition]
            readings.append(self._reading(partition, progress.position))
            readings[-1].mark = progress.mark(time, ends.get(partition))
        if readings:
            retired = dict.fromkeys(self._mapping.retired, 0)
            packet = Packet(read_at=time, readings=readings, sources=sources | retired)
            everywhere = ((partition, packet) for partition in range(self._intake.partitions))
            await deliver(self._producer, self.app.cluster, everywhere)

    def _reading(self, partition: TopicPartition, start: int) -> Reading:
        progress = self._progress[partition]
        is_mapped = partition.topic in self._mapping.topics
        has_rewards = is_mapped or partition.topic == self.app.cluster.topic("rewards")
        return Reading(
            partition.topic,
            partition.partition,
            has_rewards,
            progress.since,
            start,
            progress.position,
            is_mapped=is_mapped,
            topic_id=self.topic_ids.get(partition.topic, 0),
        )


async def deliver(
    producer: AIOKafkaProducer, cluster: Cluster, packets: Iterable[tuple[int, Packet]]
) -> None:
    """Wait for every send, so that nothing later can overtake a packet that failed."""
    messages: dict[int, list[Message]] = {}
    for partition, packet in packets:
        messages.setdefault(partition, []).append((None, wire.pack(packet)))
    sent = await asyncio.gather(*(send(producer, cluster.topic("inbox"), *each) for each in messages.items()))
    await asyncio.gather(*(future for futures in sent for future in futures))
