"""What the three agents share, and what the two with state share."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, Protocol, TypeVar

from aiokafka import TopicPartition
from aiokafka.structs import OffsetAndMetadata

from stream_app import wire
from stream_app.engine.assigner.trial import Current
from stream_app.engine.state.store import DamagedState, Records, Store, take
from stream_app.streaming.follower import Follower
from stream_app.streaming.worker.adapter import App
from stream_app.streaming.worker.fetches import Fetch, Mailbox
from stream_app.streaming.worker.state_table import Claim, Delivery, StateTable

POSITION = "position"


class Agent(ABC):
    name: ClassVar[str]
    inputs: ClassVar[tuple[str, ...]]
    batch_bytes: ClassVar[int] = 16 * 2**20
    rest: float = 0.0  # seconds between batches, unless the mailbox fills

    def __init__(self, app: App) -> None:
        self.app = app
        self.topics = [app.cluster.topic(name) for name in self.inputs]
        self.mailbox = Mailbox(self.batch_bytes)
        self.lock = asyncio.Lock()  # held while a batch is in flight
        self.positions: dict[TopicPartition, int] = {}  # of the partitions being served

    @abstractmethod
    async def open(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
        """Take on these partitions and no others, and say where to read each from."""

    @abstractmethod
    async def handle(self, fetches: Mapping[TopicPartition, Fetch]) -> None: ...

    def offsets(self) -> dict[TopicPartition, OffsetAndMetadata]:
        """The positions, as the consumer group keeps them."""
        return {partition: OffsetAndMetadata(offset, "") for partition, offset in self.positions.items()}


class Stateful(Protocol):
    def follow(self, experiments: Iterable[Current]) -> None: ...

    def save(self, store: Store) -> None: ...

    def restore(self, records: Records) -> None: ...


S = TypeVar("S", bound=Stateful)


@dataclass
class Shard(Generic[S]):
    """One partition's state, and the input offset that it stands at."""

    partition: int
    claim: Claim
    state: S
    position: int = 0


class TransactionalAgent(Agent, Generic[S]):
    """Outputs, state changes and the input position commit together. After any error the worker exits."""

    def __init__(self, app: App, follower: Follower) -> None:
        super().__init__(app)
        self.follower = follower
        self.table = StateTable(app, self.name)
        app.tables.add(self.table)
        self.shards: dict[int, Shard[S]] = {}

    @abstractmethod
    def new_state(self, partition: int) -> S: ...

    @abstractmethod
    async def step(self, shard: Shard[S], values: list[bytes], loss: str | None) -> None:
        """Work through input records and `commit`. `loss` describes any that retention took before them."""

    async def open(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
        claims = self.table.claims
        self.shards = {
            number: shard for number, shard in self.shards.items() if claims.get(number) is shard.claim
        }
        for partition in partitions:
            if partition.partition not in self.shards:
                self.shards[partition.partition] = self._recover(partition.partition)
                await asyncio.sleep(0)
        return {partition: self.shards[partition.partition].position for partition in partitions}

    def _recover(self, partition: int) -> Shard[S]:
        shard = Shard(partition, self.table.claims[partition], self.new_state(partition))
        shard.state.follow(self.follower.current.values())
        if records := shard.claim.records:
            shard.position = take(records, POSITION, int)
            shard.state.restore(records)
            records.clear()
        return shard

    async def handle(self, fetches: Mapping[TopicPartition, Fetch]) -> None:
        await asyncio.gather(*map(self._handle, fetches, fetches.values()))

    async def _handle(self, partition: TopicPartition, fetch: Fetch) -> None:
        shard, loss = self.shards[partition.partition], None
        place = f"{partition.topic} partition {partition.partition}"
        if min(fetch.start, fetch.end) < shard.position:
            raise DamagedState(f"{place} ends before offset {shard.position}: it was deleted or truncated")
        if fetch.since > shard.position:
            loss = f"{place} lost unread records below offset {fetch.since} to retention"
        shard.position = fetch.end
        if fetch.records or loss:
            await self.step(shard, [record.value for record in fetch.records], loss)

    async def commit(self, shard: Shard[S], outputs: Iterable[Delivery]) -> None:
        shard.state.save(self.table)
        self.table[POSITION] = wire.pack(shard.position)
        await self.table.commit(shard.partition, outputs)
