"""The assigner agent: the inbox to assignments, outcomes, rejects and tallies, exactly once."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from operator import attrgetter

from stream_app import wire
from stream_app.config.sources import SourcesFile
from stream_app.durations import now
from stream_app.engine.inbox.inbox import Inbox
from stream_app.engine.inbox.output import Output
from stream_app.engine.intake.packet import Packet
from stream_app.streaming.follower import Follower
from stream_app.streaming.kafka.cluster import Message
from stream_app.streaming.worker.adapter import App
from stream_app.streaming.worker.agent import Shard, TransactionalAgent
from stream_app.streaming.worker.state_table import Delivery
from stream_app.web.metrics import Metrics


class AssignerAgent(TransactionalAgent[Inbox]):
    name = "assigner"
    inputs = ("inbox",)

    def __init__(
        self,
        app: App,
        follower: Follower,
        *,
        partitions: int,
        mapping: SourcesFile,
        encode: Callable[[object], bytes],
        metrics: Metrics,
    ) -> None:
        super().__init__(app, follower)
        self._partitions, self._encode, self._metrics = partitions, encode, metrics
        self._mapping = mapping

    def new_state(self, partition: int) -> Inbox:
        return Inbox(partition, self._partitions, mapping=self._mapping)

    async def step(self, shard: Shard[Inbox], values: list[bytes], loss: str | None) -> None:
        inbox, packets = shard.state, [wire.unpack(value, Packet) for value in values]
        inbox.follow(self.follower.current.values())
        if not inbox.knows(packets):
            await self.follower.catch_up()
            inbox.follow(self.follower.current.values())
        if loss:
            inbox.assigner.lose(loss, rewards_until=now())
        while True:
            output = inbox.handle(packets)
            await self.commit(shard, self._deliveries(output))
            self._metrics.follow({key: each.definition for key, each in self.follower.current.items()})
            self._metrics.committed(output, now())
            if not inbox.assigner.is_behind:
                return
            packets = []

    def _deliveries(self, output: Output) -> list[Delivery]:
        topic = self.app.cluster.topic
        assignments = (self._keyed(served.assignments(), "visitor_id") for served in output.served)
        outcomes = (self._keyed(closed.outcomes(), "visitor_key") for closed in output.closed)
        return [
            (topic("assignments"), chain.from_iterable(assignments)),
            (topic("outcomes"), chain.from_iterable(outcomes)),
            (topic("rejected"), [(None, self._encode(each)) for each in output.rejected]),
            (
                topic("replies"),
                [(b"%d" % number, wire.pack(each)) for number, each in output.replies.items()],
            ),
            (topic("tallies"), [(None, wire.pack(each)) for each in output.tallies]),
        ]

    def _keyed(self, events: Sequence[object], key: str) -> Iterator[Message]:
        return zip(map(str.encode, map(attrgetter(key), events)), map(self._encode, events), strict=True)
