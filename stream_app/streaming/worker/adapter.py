"""Feeds Faust agents whole fetches. Every private part of Faust that we touch is in this file.

Stock Faust handles one record at a time, at a hundred times the cost of fetching it, and loses
records at the end of a recovery. We keep its group membership, partition assignment, agents, tables
and changelog recovery, and replace the path from the fetch to the agent.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol

import faust
import uvloop
from aiokafka import AIOKafkaConsumer, TopicPartition, conn
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import NoOffsetForPartitionError, OffsetOutOfRangeError
from aiokafka.producer import sender
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.structs import OffsetAndMetadata
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage

from stream_app.streaming.kafka.cluster import Cluster
from stream_app.streaming.worker.fetches import Fetch, Mailbox

POLL_SECONDS = 0.1
# A response is copied several times on its way in, which is quick while it fits a cache.
FETCH_BYTES = 2 * 2**20


class Listener(Protocol):
    """The worker, as the adapter sees it."""

    mailboxes: Mapping[str, Mailbox]  # by input topic

    async def on_revoked(self) -> None: ...

    def on_recovered(self) -> None: ...

    def on_fetch(self, *, recovering: bool) -> None: ...


def tune_aiokafka() -> None:
    # Hand on the parser's own records. Copying each into a dataclass costs as much as fetching it.
    PartitionRecords._consumer_record = staticmethod(lambda _partition, record: record)
    PartitionRecords.__iter__ = lambda records: records._records_iterator
    # A transaction begun straight after another waits for that one's markers, which takes about this long.
    sender.BACKOFF_OVERRIDE = 0.002
    conn.READER_LIMIT = FETCH_BYTES  # or reading from the socket would pause after each 128 kB
    # Or the broker would make a deleted topic again, with its own defaults, as soon as we asked after it.
    MetadataRequest.__init__.__defaults__ = None, False


class Passthrough(faust.Schema):  # type: ignore[misc]
    def loads_key(self, app: faust.App, message: Any, **_: Any) -> None:
        return None

    def loads_value(self, app: faust.App, message: Any, **_: Any) -> Any:
        return message.value


class _Thread(driver.AIOKafkaConsumerThread):  # type: ignore[misc]
    """Runs in Faust's consumer thread, which keeps up heartbeats while the agents compute."""

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        conf = self.app.conf
        return AIOKafkaConsumer(
            **self.app.cluster.options(),
            group_id=conf.id,
            partition_assignment_strategy=[self.app.assignor],
            enable_auto_commit=False,
            isolation_level="read_committed",
            auto_offset_reset="none",  # or aiokafka would skip records that retention took, in silence
            fetch_max_wait_ms=int(POLL_SECONDS * 1000),
            fetch_max_bytes=FETCH_BYTES,
            session_timeout_ms=int(conf.broker_session_timeout * 1000),
            heartbeat_interval_ms=int(conf.broker_heartbeat_interval * 1000),
            rebalance_timeout_ms=int(conf.broker_rebalance_timeout * 1000),
            metadata_max_age_ms=5000,  # how soon a source's new partition is noticed
        )

    async def fetch(self, cursors: dict[TopicPartition, Fetch]) -> dict[TopicPartition, Fetch]:
        """Read on from each partition's last fetch, and keep every other partition paused."""
        consumer = self._consumer
        wanted = cursors.keys() & consumer.assignment()
        consumer.pause(*consumer.assignment() - wanted - consumer.paused())
        consumer.resume(*consumer.paused() & wanted)
        if not wanted:
            consumer._coordinator.check_errors()
            await asyncio.sleep(0.01)
            return {}
        assignment = consumer._subscription.subscription.assignment
        # The cursors rule. aiokafka's positions run ahead of them whenever a fetch has been discarded,
        # as one is that began before a rebalance and ended after it.
        for partition in wanted:
            state = assignment.state_value(partition)
            if not state.has_valid_position or state.position != cursors[partition].end:
                consumer.seek(partition, cursors[partition].end)
        try:
            records = await consumer.getmany(*wanted, timeout_ms=POLL_SECONDS * 1000)
        except NoOffsetForPartitionError:  # a rebalance came while we waited, and nothing is sought yet
            return {}
        except OffsetOutOfRangeError as error:
            earliest = await consumer.beginning_offsets(list(error.args[0]))
            return {partition: Fetch(offset, offset, offset, []) for partition, offset in earliest.items()}
        if not assignment.active:
            return {}
        # Transaction markers and aborted records move a position though they yield no record.
        ends = {partition: assignment.state_value(partition).position for partition in wanted}
        return {
            partition: Fetch(
                cursors[partition].since, cursors[partition].end, end, records.get(partition, [])
            )
            for partition, end in ends.items()
            if end != cursors[partition].end
        }


class Consumer(driver.Consumer):  # type: ignore[misc]
    """Fetches a partition only once it has been sought in this generation, never by Faust's offsets."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._cursors: dict[TopicPartition, Fetch] = {}
        self.is_assigned = False  # and no rebalance has begun since
        self.barriers: dict[TopicPartition, int] = {}  # where each changelog's recovery ends

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, thread_loop=uvloop.new_event_loop(), beacon=self.beacon)

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        await self._stop_reading()
        await super().on_partitions_revoked(revoked)

    async def leave(self) -> None:
        await self._stop_reading()
        if consumer := self._thread._consumer:
            await self._thread.call_thread(consumer._coordinator.close)

    async def _stop_reading(self) -> None:
        self._cursors, self.is_assigned = {}, False
        await self.app.listener.on_revoked()

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        await super().on_partitions_assigned(assigned, generation_id)
        self.is_assigned = True
        self.app.listener.on_recovered()

    async def seek_wait(self, partitions: Mapping[TP, int]) -> None:
        """The next fetch does the seeking."""
        for partition, offset in partitions.items():
            self._cursors[TopicPartition(*partition)] = Fetch(offset, offset, offset, [])

    async def perform_seek(self) -> None:
        """Each agent seeks its own inputs, once its state is recovered."""

    async def highwaters(self, *partitions: TP) -> Mapping[TP, int]:
        # A changelog's true end may be a transaction marker, and Faust would wait for it for ever.
        return {partition: self.barriers[partition] + 1 for partition in partitions}

    async def committed(
        self, partitions: Sequence[TopicPartition]
    ) -> dict[TopicPartition, OffsetAndMetadata]:
        fetch = self._thread._consumer._coordinator.fetch_committed_offsets
        found = await self._thread.call_thread(fetch, partitions)
        return {partition: each for partition, each in found.items() if each.offset >= 0}

    async def commit_offsets(self, offsets: Mapping[TopicPartition, OffsetAndMetadata]) -> None:
        await self._thread.call_thread(self._thread._consumer.commit, offsets)

    async def rejoin(self) -> None:
        """Start a rebalance, after which every partition is opened afresh."""
        await self._thread.call_thread(self._thread._consumer._coordinator.request_rejoin)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, ConsumerMessage]]:
        listener, cursors = self.app.listener, self._cursors
        self._read_offset.clear()  # Faust would drop events by their offsets, which mean nothing here
        for mailbox in listener.mailboxes.values():
            if not mailbox.has_room.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(mailbox.has_room.wait(), timeout)
        wanted = {partition: last for partition, last in cursors.items() if self._wants(partition, last)}
        fetches = await self._thread.call_thread(self._thread.fetch, wanted)
        if cursors is not self._cursors:
            return
        listener.on_fetch(recovering=any(partition in self.barriers for partition in fetches))
        events: list[tuple[TopicPartition, int, Fetch | Mailbox]] = []
        for partition, fetch in fetches.items():
            if cursors[partition] is not wanted[partition]:  # sought again meanwhile
                continue
            cursors[partition] = Fetch(fetch.since, fetch.end, fetch.end, [])
            if partition in self.barriers:
                events.append((partition, fetch.end - 1, fetch))
            else:
                listener.mailboxes[partition.topic].put(partition, fetch)
        for mailbox in listener.mailboxes.values():
            if partition := mailbox.ring():
                events.append((partition, 0, mailbox))
        for partition, offset, value in events:
            if cursors is self._cursors:
                yield TP(*partition), self._message(TP(*partition), offset, value)

    def _wants(self, partition: TopicPartition, last: Fetch) -> bool:
        if partition in self.barriers:
            return bool(
                self.flow_active
                and partition in self._active_partitions
                and last.end <= self.barriers[partition]
            )
        return bool(self.app.listener.mailboxes[partition.topic].has_room.is_set())

    def _message(self, tp: TP, offset: int, value: Fetch | Mailbox) -> ConsumerMessage:
        generation = self.app.consumer_generation_id
        return ConsumerMessage(
            *tp, offset, 0.0, 0, None, None, value, None, 0, 0, tp, generation_id=generation
        )

    def verify_event_path(self, now: float, tp: TP) -> None:
        """The worker's watchdog does this job, and knows that a quiet partition is no fault."""


class _Transport(driver.Transport):  # type: ignore[misc]
    Consumer = Consumer


class App(faust.App):  # type: ignore[misc]
    class BootStrategy(faust.App.BootStrategy):  # type: ignore[misc]
        enable_kafka_producer = False  # it cannot join our transactions, so nothing may be sent through it

    def __init__(self, cluster: Cluster, listener: Listener, *, session_timeout: float) -> None:
        super().__init__(
            cluster.prefix,
            broker=[f"kafka://{address}" for address in cluster.addresses],
            broker_session_timeout=session_timeout,
            broker_heartbeat_interval=min(1.0, session_timeout / 4),
            broker_rebalance_timeout=30,
            broker_request_timeout=max(90, session_timeout),
            stream_recovery_delay=0,
            stream_wait_empty=False,
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
        )
        self.cluster, self.listener = cluster, listener
        self.transport = _Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """All state is in Kafka."""

    def on_rebalance_end(self) -> None:
        super().on_rebalance_end()
        self.listener.on_recovered()
