"""One experiment's committed assignments or outcomes, as far back as their topic keeps them."""

from collections.abc import AsyncIterator
from typing import Literal

from stream_app.definition import Definition
from stream_app.engine.decoding import UNDECODABLE
from stream_app.errors import UserError
from stream_app.events import Assignment, Outcome
from stream_app.streaming.cluster import Cluster
from stream_app.streaming.public import decode
from stream_app.streaming.reader import reading

EVENTS_AT_ONCE = 65_536  # a Parquet row group, and all that is held in memory


def event_type(topic: Literal["outcomes", "assignments"]) -> type[Assignment | Outcome]:
    return Outcome if topic == "outcomes" else Assignment


async def past_events(
    cluster: Cluster, definition: Definition, topic: Literal["outcomes", "assignments"]
) -> AsyncIterator[list[Assignment | Outcome]]:
    # Events carry only the name, so a deleted namesake's are told apart by when they were written. Clocks
    # differ between machines, so that is done only where there was one.
    since = definition.started_at if definition.created > 1 else 0
    kind, batch = event_type(topic), []
    async with reading(cluster, topic) as reader:
        async for records in reader.to_end():
            for record in records:
                try:
                    event = decode(record.value, kind)
                except (*UNDECODABLE, TypeError):
                    raise UserError(
                        f"{record.topic} partition {record.partition} has a record at offset {record.offset} "
                        "that no worker wrote. Only workers may write to that topic."
                    ) from None
                if event.experiment == definition.name and record.timestamp >= since:
                    batch.append(event)
            if len(batch) >= EVENTS_AT_ONCE:
                yield batch
                batch = []
    if batch:
        yield batch
