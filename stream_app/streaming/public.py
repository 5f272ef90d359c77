"""The public topics, as a client sees them: events in, events out."""

import asyncio
import zlib
from collections.abc import AsyncGenerator, Iterable, Mapping
from itertools import islice
from typing import Any, TypeVar

import msgspec
from aiokafka import AIOKafkaProducer

from stream_app import limits
from stream_app.engine.intake.decoding import UNDECODABLE, is_messagepack
from stream_app.errors import UserError
from stream_app.streaming.kafka.cluster import Cluster, Message, send
from stream_app.streaming.kafka.reader import reading

T = TypeVar("T")

EVENTS_AT_ONCE = 20_000


async def send_events(cluster: Cluster, name: str, events: Iterable[Mapping[str, Any]]) -> int:
    async with cluster.producing() as producer:
        return await publish(producer, cluster.topic(name), events)


async def publish(producer: AIOKafkaProducer, topic: str, events: Iterable[Mapping[str, Any]]) -> int:
    """Write events as JSON, each visitor's in order, and return how many once Kafka has them all."""
    partitions, remaining, count = len(await producer.partitions_for(topic)), iter(events), 0
    while batch := list(islice(remaining, EVENTS_AT_ONCE)):
        messages: list[list[Message]] = [[] for _ in range(partitions)]
        for number, event in enumerate(batch, count + 1):
            key, value = str(event.get("visitor_id")).encode(), msgspec.json.encode(event)
            if len(value) > limits.EVENT_BYTES:
                raise UserError(
                    f"event {number:,} is over {limits.EVENT_BYTES:,} bytes; the first {count:,} were sent"
                )
            messages[zlib.crc32(key) % partitions].append((key, value))
        sent = [await send(producer, topic, partition, each) for partition, each in enumerate(messages)]
        await asyncio.gather(*(future for futures in sent for future in futures))
        count += len(batch)
    return count


def decode(value: bytes, kind: type[T]) -> T:
    """An output event, in whichever format its worker was given."""
    return (msgspec.msgpack.decode if is_messagepack(value) else msgspec.json.decode)(value, type=kind)


async def tail(cluster: Cluster, name: str, *, from_start: bool, follow: bool) -> AsyncGenerator[bytes, None]:
    """JSON lines, a batch at a time."""
    async with reading(cluster, name) as reader:
        if not from_start:
            await reader.skip_to_end()
        async for records in reader.to_end():
            yield b"".join(map(_line, records))
        while follow:
            yield b"".join(map(_line, await reader.poll()))


def _line(record: Any) -> bytes:
    try:
        return msgspec.json.encode(decode(record.value or b"null", object)) + b"\n"
    except (*UNDECODABLE, TypeError):
        unreadable = record.value[:1000].decode(errors="backslashreplace")
        return (
            msgspec.json.encode(
                {"partition": record.partition, "offset": record.offset, "unreadable": unreadable}
            )
            + b"\n"
        )
