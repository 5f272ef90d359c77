"""Users' own topics, which are only ever read, and the histories that their events feed."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from aiokafka import TopicPartition

from stream_app import wire
from stream_app.arrays import Rows
from stream_app.config import history
from stream_app.config.experiment import Experiment, RewardRule, Visits
from stream_app.config.history import HistorySettings
from stream_app.config.sources import Source, SourcesFile
from stream_app.definition import Definition
from stream_app.durations import now
from stream_app.engine.assigner.grouping import Grouping
from stream_app.engine.assigner.trial import Current
from stream_app.engine.inbox.history import PAST
from stream_app.engine.inbox.inbox import Inbox
from stream_app.engine.intake.intake import Fetched, Intake
from stream_app.engine.intake.packet import Packet, Reading
from stream_app.engine.intake.requests import Request
from stream_app.engine.rows import VISIT
from stream_app.errors import require, suggestion
from stream_app.streaming.kafka.cluster import Cluster, send
from stream_app.streaming.kafka.reader import Reader
from stream_app.streaming.kafka.topics import TOPICS, partition_counts
from stream_app.tallies import Plan

ROWS_PER_PACKET = 512 * 1024 // PAST.itemsize


async def load(cluster: Cluster, path: Path | None) -> SourcesFile:
    """A worker's sources file. Subscribing to a missing topic could make the broker create it."""
    if path is None:
        return SourcesFile()
    sources = SourcesFile.load(path)
    await _partition_counts(cluster, sources)
    return sources


async def _partition_counts(cluster: Cluster, sources: SourcesFile) -> dict[str, int]:
    async with cluster.administering() as admin:
        counts = await partition_counts(admin)
    ours = {cluster.topic(topic.name) for topic in TOPICS}
    for topic in (*sources.topics, *sources.retired):
        require(
            topic not in ours, f"{topic} is one of stream-app's own topics. Remove it from the sources file."
        )
    for topic in sources.topics:
        others = sorted(name for name in counts.keys() - ours if not name.startswith("__"))
        require(
            topic in counts,
            f"the sources file maps {topic!r}, but {cluster.broker} has no such topic that we may describe. "
            f"Create it, or correct the name. {suggestion(topic, others)}",
        )
    return {topic: counts[topic] for topic in sources.topics}


def warm_up() -> None:
    """Compile the kernels that raw events need, so that no visitor waits for them."""
    time, settings = now(), HistorySettings()
    source = Source(topic="raw", visitor_id="id", event="name", exclude={"name": "bot"})
    experiment = Experiment(
        name="warm-up", arms=("a", "b"), visits=Visits(event="e"), reward=RewardRule(event="e")
    )
    grouping = Grouping(experiment)
    definition = Definition(experiment=experiment, groups=grouping.groups, started_at=time)
    inbox = Inbox(mapping=SourcesFile(history=settings))
    inbox.follow([Current(definition, grouping, Plan.first(definition))])
    for start, end in ((0, 1), (1, 3)):  # numba takes one row and several for different kinds of array
        records = [Request(offset, time, b'{"id": 1, "name": "e"}') for offset in range(start, end)]
        fetched = Fetched(Reading("raw", 0, True, 0, start, end, is_mapped=True), records)
        inbox.receive([packet for _, packet in Intake(1, [source]).route([fetched], time)])
    inbox.history.series(np.zeros(1, VISIT), settings)
    inbox.history.expire(time)


def warnings(mapping: SourcesFile, experiments: Iterable[Current], unread: set[str]) -> Iterator[str]:
    """What a worker with this sources file cannot do."""
    for topic in sorted(unread):
        yield (
            f"No window closes while nobody reads {topic}, which was a source. "
            f'Map it again, or add retired = ["{topic}"] at the top of the sources file.'
        )
    for definition, grouping, _ in experiments:
        fitted = grouping.model.settings.history if grouping.model else None
        if definition.state != "stopped" and (problem := history.mismatch(fitted, mapping.history)):
            yield f"{definition.name} enrols nobody: {problem}. Restart with the model's settings."
        elif definition.state != "stopped" and definition.experiment.visits and not mapping.source:
            yield f"{definition.name} has [visits], but no raw events are read. Restart with --sources."


async def latest(cluster: Cluster, sources: SourcesFile, most: int) -> AsyncIterator[tuple[str, list[Any]]]:
    """About this many of each mapped topic's newest records."""
    for topic, count in (await _partition_counts(cluster, sources)).items():
        partitions = [TopicPartition(topic, number) for number in range(count)]
        async with cluster.consuming() as consumer:
            consumer.assign(partitions)
            firsts = await consumer.beginning_offsets(partitions)
            for partition, end in (await consumer.end_offsets(partitions)).items():
                consumer.seek(partition, max(firsts[partition], end - most // count - 1))
            async for records in Reader(consumer, partitions).to_end():
                if records:
                    yield topic, records


async def send_history(cluster: Cluster, shares: Iterable[Rows]) -> None:
    """PAST rows for each inbox partition. A visit sent after this returns is read after them."""
    async with cluster.producing() as producer:
        for partition, rows in enumerate(shares):
            parts = np.array_split(rows, len(rows) // ROWS_PER_PACKET + 1)
            packets = (
                Packet(read_at=now(), readings=[], history=part.tobytes()) for part in parts if len(part)
            )
            messages = ((None, wire.pack(packet)) for packet in packets)
            await asyncio.gather(*await send(producer, cluster.topic("inbox"), partition, messages))
