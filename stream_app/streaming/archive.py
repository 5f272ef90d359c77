"""One experiment's committed assignments or outcomes, as far back as their topic keeps them."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from stream_app.definition import Definition
from stream_app.durations import DAY
from stream_app.engine.intake.decoding import Decoder, Refusals
from stream_app.errors import UserError
from stream_app.events import Assignment, Outcome
from stream_app.reports.export import exporting
from stream_app.streaming.board import read_dossier
from stream_app.streaming.kafka.cluster import Cluster
from stream_app.streaming.kafka.reader import reading

EVENTS_AT_ONCE = 65_536  # a Parquet row group, and all that is held in memory
CLOCK_SLACK = DAY  # by which a worker's clock may trail that of whoever applied the experiment

Topic = Literal["outcomes", "assignments"]


class Exported(NamedTuple):
    rows: int
    missing: int  # at least this many are past the topic's retention


async def export(cluster: Cluster, name: str, topic: Topic, path: Path) -> Exported:
    rows = visitors = 0
    with exporting(path, _event_type(topic)) as add:
        # The status is read first, so all that it counts is in the topic unless retention took it.
        definition, status, *_ = await read_dossier(cluster, name)
        async for events in _past_events(cluster, definition, topic):
            add(events)
            rows += len(events)
            visitors += sum(isinstance(event, Outcome) or event.reason == "new" for event in events)
    return Exported(rows, max((status.closed if topic == "outcomes" else status.visitors) - visitors, 0))


def _event_type(topic: Topic) -> type[Assignment | Outcome]:
    return Outcome if topic == "outcomes" else Assignment


async def _past_events(
    cluster: Cluster, definition: Definition, topic: Topic
) -> AsyncIterator[list[Assignment | Outcome]]:
    # Events carry only the name, so a deleted namesake's are told apart by when they were written. Clocks
    # differ between machines, so that is done only where there was one.
    since = definition.started_at if definition.created > 1 else 0
    kind, name = _event_type(topic), definition.name
    batch: list[Assignment | Outcome] = []
    async with reading(cluster, topic) as reader:
        await reader.skip_to(definition.started_at - CLOCK_SLACK)
        async for records in reader.to_end():
            pairs = zip(_decoded(records, kind), records, strict=True)
            batch += [
                event for event, record in pairs if event.experiment == name and record.timestamp >= since
            ]
            if len(batch) >= EVENTS_AT_ONCE:
                yield batch
                batch = []
    if batch:
        yield batch


def _decoded(records: list[Any], kind: type[Assignment | Outcome]) -> list[Assignment | Outcome]:
    blank = kind(**dict.fromkeys(kind.__struct_fields__))  # type: ignore[arg-type]
    refused: Refusals = {}
    events = Decoder(blank).all([record.value or b"" for record in records], refused)
    for record in map(records.__getitem__, refused):
        raise UserError(
            f"{record.topic} partition {record.partition} has a record at offset {record.offset} "
            "that no worker wrote. Only workers may write to that topic."
        )
    return events
