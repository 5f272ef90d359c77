"""A worker: the three agents in one Faust app, and their life from rebalance to rebalance."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import suppress
from time import monotonic
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import IllegalOperation, IllegalStateError, KafkaError

from stream_app.config.sources import SourcesFile
from stream_app.durations import SECOND, now
from stream_app.engine.state.store import DamagedState
from stream_app.errors import UserError
from stream_app.streaming import mapped
from stream_app.streaming.follower import Follower
from stream_app.streaming.kafka.cluster import Cluster
from stream_app.streaming.worker import memory
from stream_app.streaming.worker.adapter import App, Passthrough
from stream_app.streaming.worker.agent import Agent
from stream_app.streaming.worker.assigner_agent import AssignerAgent
from stream_app.streaming.worker.fetches import Mailbox
from stream_app.streaming.worker.intake_agent import IntakeAgent
from stream_app.streaming.worker.learner_agent import LearnerAgent
from stream_app.streaming.worker.watchdog import Watchdog, fail
from stream_app.web.metrics import Metrics, Owned

log = logging.getLogger("stream_app.worker")

SHORTEST_TICK, LONGEST_TICK = 0.1, 5.0
GATHER_SECONDS = 0.4
RELEASE_SECONDS = 60


class Worker:
    def __init__(
        self,
        cluster: Cluster,
        *,
        follower: Follower,
        producer: AIOKafkaProducer,
        admin: AIOKafkaAdminClient,
        partitions: int,
        mapping: SourcesFile,
        encode: Callable[[object], bytes],
        metrics: Metrics,
        watchdog: Watchdog,
        session_timeout: float,
    ) -> None:
        self.app = App(cluster, self, session_timeout=session_timeout)
        self._follower, self._watchdog, self._mapping = follower, watchdog, mapping
        self._partitions = partitions
        self._intake = IntakeAgent(self.app, producer, admin, partitions, mapping)
        self._assigner = AssignerAgent(
            self.app, follower, partitions=partitions, mapping=mapping, encode=encode, metrics=metrics
        )
        self._learner = LearnerAgent(self.app, follower, encode=encode)
        self._agents: list[Agent] = [self._intake, self._assigner, self._learner]
        self.mailboxes: Mapping[str, Mailbox] = {
            t: agent.mailbox for agent in self._agents for t in agent.topics
        }
        self.serving = False
        self._opening: asyncio.Task[None] | None = None
        self._lag: dict[tuple[str, int], int] = {}
        for agent in self._agents:
            self._register(agent)

    def _register(self, agent: Agent) -> None:
        async def consume(stream: AsyncIterator[Mailbox]) -> None:
            async for mailbox in stream:
                if agent is self._assigner:
                    await self._let_backlog_gather()
                await vital(f"the {agent.name}", self._handle(agent, mailbox))
                await (mailbox.gather(agent.rest) if agent.rest else asyncio.sleep(0))

        self.app.agent(self.app.topic(*agent.topics, schema=Passthrough(), acks=False), name=agent.name)(
            consume
        )

    async def _let_backlog_gather(self) -> None:
        """In a backlog no answer is prompt anyway, and fewer, larger transactions clear it sooner."""
        deadline = monotonic() + GATHER_SECONDS
        while (
            self._intake.mailbox.is_flooded
            and self._assigner.mailbox.has_room.is_set()
            and monotonic() < deadline
        ):
            await asyncio.sleep(0.01)

    async def _handle(self, agent: Agent, mailbox: Mailbox) -> None:
        async with agent.lock:
            if fetches := mailbox.take():
                with self._watchdog.during(f"the {agent.name}'s batch"):
                    await agent.handle(fetches)
                agent.positions.update({partition: fetch.end for partition, fetch in fetches.items()})

    def on_fetch(self, *, recovering: bool) -> None:
        if self.serving or recovering:
            self._watchdog.beat("reading its partitions")

    async def on_revoked(self) -> None:
        """Finish the batches in flight, and drop what was fetched but not begun."""
        self.serving, self._lag = False, {}
        if self._opening:
            self._opening.cancel()
            self._opening = None
        for agent in self._agents:
            agent.mailbox.take()
        for agent in self._agents:
            async with agent.lock:
                agent.positions = {}

    def on_recovered(self) -> None:
        """Faust may say so late, of an earlier generation, so the claims have the last word."""
        claims = (*self._assigner.table.claims.values(), *self._learner.table.claims.values())
        if (
            self.app.consumer.is_assigned
            and not self._opening
            and all(claim.is_recovered for claim in claims)
        ):
            self._opening = asyncio.create_task(vital("recovery", self._open()))

    async def _open(self) -> None:
        # Any plan that an earlier owner used is committed, so from the log's end we never step back.
        await self._follower.catch_up(plans=True)
        assigned = sorted(TopicPartition(*partition) for partition in self.app.consumer.assignment())
        offsets: dict[TopicPartition, int] = {}
        for agent in self._agents:
            agent.positions = await agent.open(
                [partition for partition in assigned if partition.topic in agent.topics]
            )
            offsets |= agent.positions
        await self.app.consumer.seek_wait(offsets)
        memory.release_unused()
        self.serving = True
        self._follower.revised.set()
        log.info("Ready, with %d of %d partitions", len(self._assigner.shards), self._partitions)

    async def tick(self, offsets: AIOKafkaConsumer) -> None:
        """Send marks: ten times in the shortest window, and at once when an experiment changes."""
        released = monotonic()
        while True:
            if monotonic() > released + RELEASE_SECONDS and not self._intake.mailbox.is_flooded:
                released = monotonic()
                memory.release_unused()
            if self._follower.revised.is_set():
                self._follower.revised.clear()
                self._warn()
                await self._tell_learner()
            try:
                await self._mark(offsets)
                self._watchdog.beat("reaching Kafka")
            except _Unreachable as error:
                log.warning("%s, so no window closes for now.", error)
            windows = (
                each.definition.experiment.reward.window_ms for each in self._follower.current.values()
            )
            pause = min(windows, default=LONGEST_TICK * 10 * SECOND) / 10 / SECOND
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    self._follower.revised.wait(), min(max(pause, SHORTEST_TICK), LONGEST_TICK)
                )

    def _warn(self) -> None:
        awaited = {topic for shard in self._assigner.shards.values() for topic in shard.state.awaited}
        unread = awaited - {*self._intake.topics, *self._mapping.retired}
        for warning in mapped.warnings(self._mapping, self._follower.current.values(), unread):
            log.warning("%s", warning)

    async def _tell_learner(self) -> None:
        """A deleted experiment sends no tally that would wake the learner to erase it."""
        async with self._learner.lock:
            for shard in self._learner.shards.values() if self.serving else ():
                await self._learner.step(shard, [], None)

    async def _mark(self, offsets: AIOKafkaConsumer) -> None:
        # The clock is noted first: all that was written before it lies within the answers that follow.
        time = now()
        try:
            sources = await self._intake.describe()
            if missing := set(self._intake.topics) - sources.keys():
                raise _Unreachable(f"Kafka has no topic {', '.join(sorted(missing))}")
            if self.serving and self._intake.topic_ids != {name: each.id for name, each in sources.items()}:
                await self.app.consumer.rejoin()  # a source has been made again
                return
            # aiokafka would ask after a partition that has gone with its topic for 40 seconds.
            gone = {at for at in self._intake.positions if at.partition >= sources[at.topic].partitions}
            read = [at for agent in self._agents for at in agent.positions.keys() - gone]
            ends = await asyncio.wait_for(offsets.end_offsets(read), LONGEST_TICK)
        except (KafkaError, OSError) as error:
            raise _Unreachable(f"Cannot ask Kafka for offsets ({error!r})") from error
        async with self._intake.lock:
            if not self.serving:
                return
            with self._watchdog.during("sending marks"):
                await self._intake.mark(time, ends, {name: each.partitions for name, each in sources.items()})
            # Intake resumes from these, so it may commit only what every inbox partition has been told.
            positions = {at: each for agent in self._agents for at, each in agent.offsets().items()}
        self._lag = {at: max(ends[at] - each.offset, 0) for at, each in positions.items() if at in ends}
        # A failed commit costs only repeats, which the assigner drops.
        with suppress(KafkaError, IllegalStateError):
            await self.app.consumer.commit_offsets(positions)

    def owned(self) -> Owned:
        """Only a partition's owner exports its gauges, so that sums over workers are right."""
        if not self.serving:
            return Owned()
        return Owned(
            trials=[
                t for shard in self._assigner.shards.values() for t in shard.state.assigner.trials.values()
            ],
            statuses=[
                each.status()
                for shard in self._learner.shards.values()
                for each in shard.state.learners.values()
            ],
            lag=self._lag,
        )

    async def run(self) -> None:
        await self.app.start()
        await self.app.wait_until_stopped()
        raise self.app.crash_reason or RuntimeError("it stopped")

    async def stop(self) -> None:
        """Finish what is in flight, then leave the group, so that others take over without a timeout."""
        await self.app.consumer.leave()


class _Unreachable(Exception):
    pass


async def vital(what: str, work: Coroutine[Any, Any, None]) -> None:
    """Run work that the worker cannot do without. Faust would restart a failed agent on dirty state."""
    try:
        await work
    except (UserError, DamagedState, KafkaError, IllegalOperation) as error:  # the last, once fenced
        fail(f"{what.capitalize()} cannot go on: {error}")
    except Exception as error:
        fail(f"{what.capitalize()} failed", error)
