"""Keeps a worker up with the experiments and plans topics."""

import asyncio

from aiokafka import AIOKafkaConsumer, TopicPartition

from stream_app import wire
from stream_app.definition import Definition
from stream_app.engine.assigner.grouping import Grouping
from stream_app.engine.assigner.trial import Current
from stream_app.engine.warm_up import warm_up
from stream_app.model import Model
from stream_app.streaming.catalogue import Catalogue
from stream_app.streaming.kafka.cluster import Cluster
from stream_app.tallies import Plan


class Follower:
    """`offsets` is a `read_uncommitted` client that fetches nothing, so its requests never queue."""

    def __init__(self, cluster: Cluster, consumer: AIOKafkaConsumer, offsets: AIOKafkaConsumer) -> None:
        self._consumer, self._offsets = consumer, offsets
        self._experiments = TopicPartition(cluster.topic("experiments"), 0)
        self._plans = TopicPartition(cluster.topic("plans"), 0)
        self._catalogue = Catalogue()
        self._positions = dict.fromkeys((self._experiments, self._plans), 0)
        self._moved = asyncio.Condition()
        self._latest_plans: dict[str, Plan] = {}
        self.current: dict[str, Current] = {}  # by the definition's id
        self.revised = asyncio.Event()

    async def run(self) -> None:
        self._consumer.assign(list(self._positions))
        while True:
            fetched = await self._consumer.getmany(timeout_ms=100)
            self._catalogue.read(fetched.get(self._experiments, ()))
            for record in fetched.get(self._plans, ()):
                self._take_plan(record.key.decode(), record.value)
            positions = {partition: await self._consumer.position(partition) for partition in self._positions}
            if positions[self._experiments] > self._positions[self._experiments]:
                # Only at the log's end is every live definition sure to have its model.
                if positions[self._experiments] < (self._consumer.highwater(self._experiments) or 0):
                    continue
                await self._take_definitions()
            async with self._moved:
                self._positions = positions
                self._moved.notify_all()

    async def catch_up(self, *, plans: bool = False) -> None:
        """Return once everything written before this call has been taken up."""
        ends = await self._offsets.end_offsets(list(self._positions) if plans else [self._experiments])
        async with self._moved:
            await self._moved.wait_for(lambda: all(self._positions[at] >= end for at, end in ends.items()))

    def _take_plan(self, experiment: str, value: bytes | None) -> None:
        if value is None:
            self._latest_plans.pop(experiment, None)
            return
        plan = self._latest_plans[experiment] = wire.unpack(value, Plan)
        if experiment in self.current:
            self.current[experiment] = self.current[experiment]._replace(plan=plan)

    async def _take_definitions(self) -> None:
        current = {}
        for definition in self._catalogue.definitions.values():
            known = self.current.get(definition.id)
            grouping = known.grouping if known else self._grouping(definition)
            if known is None or known.definition.experiment != definition.experiment:
                await asyncio.to_thread(warm_up, definition.experiment, grouping.model)
            plan = self._latest_plans.get(definition.id) or Plan.first(definition)
            current[definition.id] = Current(definition, grouping, plan)
        self.current = current
        self.revised.set()

    def _grouping(self, definition: Definition) -> Grouping:
        if definition.experiment.model is None:
            return Grouping(definition.experiment)
        model = Model.from_bytes(self._catalogue.model(definition), f"The model of {definition.name}")
        return Grouping(definition.experiment, model)
