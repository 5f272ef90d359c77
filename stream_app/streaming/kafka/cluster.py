"""Which Kafka, which prefix, and clients for them."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import KafkaConnectionError, KafkaError, NodeNotReadyError
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.metadata import MetadataRequest

from stream_app.durations import now
from stream_app.errors import UserError, require
from stream_app.streaming.kafka.security import Security

BATCH_BYTES = 900_000  # under Kafka's default limit of 1 MB
CONNECT_SECONDS, PROBE_SECONDS = 10, 2

Message = tuple[bytes | None, bytes | None]  # key and value


@dataclass(frozen=True)
class Cluster:
    broker: str
    prefix: str = "ab"
    security: Security = field(default_factory=Security)

    def __post_init__(self) -> None:
        for address in self.addresses:
            match = re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:.]+\]):(\d{1,5})", address)
            require(bool(match and int(match[2]) < 2**16), f"--broker takes HOST:PORT, not {address!r}")
        require(
            bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", self.prefix)),
            f"--prefix takes letters, digits, dots, dashes and underscores, not {self.prefix!r}",
        )

    @property
    def addresses(self) -> list[str]:
        return [address.strip() for address in self.broker.split(",")]

    def topic(self, name: str) -> str:
        return f"{self.prefix}.{name}"

    def options(self) -> dict[str, Any]:
        """What every aiokafka client is made with."""
        return {"bootstrap_servers": self.addresses, "client_id": "stream-app", **self.security.options}

    async def producer(self, transactional_id: str | None = None) -> AIOKafkaProducer:
        """A started producer. With a transactional id, starting it fences every earlier one of that id."""
        producer = AIOKafkaProducer(
            **self.options(),
            transactional_id=transactional_id,
            enable_idempotence=True,
            max_batch_size=BATCH_BYTES,
        )
        await self._start(producer.client.bootstrap(), producer.stop)
        await producer.start()
        return producer

    @asynccontextmanager
    async def producing(self) -> AsyncIterator[AIOKafkaProducer]:
        producer = await self.producer()
        try:
            yield producer
        finally:
            await producer.stop()

    @asynccontextmanager
    async def consuming(
        self, isolation: str = "read_committed", **settings: Any
    ) -> AsyncIterator[AIOKafkaConsumer]:
        """A consumer that reads nothing until it is assigned partitions, or subscribes with a `group_id`."""
        consumer = AIOKafkaConsumer(
            **self.options(),
            isolation_level=isolation,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=100,
            **settings,
        )
        await self._start(consumer.start(), consumer.stop)
        try:
            yield consumer
        finally:
            await consumer.stop()

    @asynccontextmanager
    async def administering(self) -> AsyncIterator[AIOKafkaAdminClient]:
        admin = AIOKafkaAdminClient(**self.options())

        async def start() -> None:
            await admin.start()
            await admin.describe_topics([])  # a refused OAuth token shows only here, as a lack of brokers

        await self._start(start(), admin.close)
        try:
            yield admin
        finally:
            await admin.close()

    async def _start(self, starting: Any, stop: Any) -> None:
        try:
            await asyncio.wait_for(starting, CONNECT_SECONDS)
        except (KafkaConnectionError, NodeNotReadyError, TimeoutError):
            await stop()
            problems = await asyncio.gather(*map(self._diagnose, self.addresses))
            raise UserError(
                next(filter(None, problems), None)
                or f"no Kafka answers at {self.broker}. Give its address with --broker, "
                "or start a local one with `stream-app broker`."
            ) from None

    async def _diagnose(self, address: str) -> str | None:
        """Why a broker that listens refused us. aiokafka's clients only log that, so connect once more."""
        [(host, port, _)] = collect_hosts(address)
        if not await _is_listening(host, port):
            return None
        connection = None
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                connection = await create_conn(host, port, **self.security.options)
                brokers = (await connection.send(MetadataRequest([]))).brokers
        except TimeoutError:
            return None
        except (KafkaError, OSError) as error:
            why = self.security.explain(error, logged_in=connection is not None)
            return f"cannot use Kafka at {address}: {why}"
        finally:
            if connection:
                connection.close()
        if not brokers:
            return f"cannot use Kafka at {address}: {self.security.explain(None, logged_in=True)}"
        for _, host, port, *_ in brokers:
            if not await _is_listening(host, port):
                return (
                    f"Kafka at {address} sends clients on to {host}:{port}, which cannot be reached "
                    "from here. Check its advertised.listeners."
                )
        return None


async def _is_listening(host: str, port: int) -> bool:
    try:
        _, probe = await asyncio.wait_for(asyncio.open_connection(host, port), PROBE_SECONDS)
    except OSError:
        return False
    probe.close()
    return True


async def send(
    producer: AIOKafkaProducer, topic: str, partition: int, messages: Iterable[Message]
) -> list[asyncio.Future[Any]]:
    """Queue messages in order, in as few batches as fit. They are safe once the futures returned are done."""
    partition %= len(await producer.partitions_for(topic))
    sent, waiting = [], iter(messages)
    first = next(waiting, None)
    while first:
        batch = producer.create_batch()
        first = _fill(batch, chain([first], waiting))
        sent.append(await producer.send_batch(batch, topic, partition=partition))
    return sent


def _fill(batch: BatchBuilder, messages: Iterator[Message]) -> Message | None:
    """Append until the batch is full, and return the message that did not fit."""
    # Straight to the compiled builder, whose Python wrapper costs more than it does.
    append, time, headers, count, left_over = batch._builder.append, now(), list[object](), 0, None
    for key, value in messages:
        if append(count, time, key, value, headers) is None:
            left_over = key, value
            break
        count += 1
    batch._relative_offset = count
    return left_over
