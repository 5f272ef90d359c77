"""The learner agent: tallies to plans, alerts and status, exactly once."""

import logging
import time
from collections.abc import Callable, Mapping

from stream_app import wire
from stream_app.durations import now
from stream_app.engine.learner.learners import Learners
from stream_app.streaming.follower import Follower
from stream_app.streaming.kafka.cluster import Message
from stream_app.streaming.worker.adapter import App
from stream_app.streaming.worker.agent import Shard, TransactionalAgent
from stream_app.tallies import Tally

log = logging.getLogger("stream_app.worker")

# Tallies add up, so the learner can rest and take many at once. It keeps to a small share of the
# worker's time, however many experiments there are.
SHORTEST_REST, LONGEST_REST, DUTY = 0.05, 1.0, 0.03


class LearnerAgent(TransactionalAgent[Learners]):
    name = "learner"
    inputs = ("tallies",)

    def __init__(self, app: App, follower: Follower, *, encode: Callable[[object], bytes]) -> None:
        super().__init__(app, follower)
        self._encode = encode
        self._losses: list[str] = []

    def new_state(self, partition: int) -> Learners:
        return Learners()

    async def step(self, shard: Shard[Learners], values: list[bytes], loss: str | None) -> None:
        learners, tallies = shard.state, [wire.unpack(value, Tally) for value in values]
        learners.follow(self.follower.current.values())
        if not learners.knows(tallies):
            await self.follower.catch_up()
            learners.follow(self.follower.current.values())
        self._losses += [loss] if loss else []
        for tally in tallies:
            tally.lost += self._losses  # each experiment announces a loss once, however often it hears of it
        started = time.thread_time()
        lessons = learners.handle(tallies, now())
        self.rest = min(max((time.thread_time() - started) / DUTY, SHORTEST_REST), LONGEST_REST)
        topic = self.app.cluster.topic
        alerts = [(alert.experiment.encode(), self._encode(alert)) for alert in lessons.alerts]
        await self.commit(
            shard,
            [
                (topic("plans"), _keyed(lessons.plans)),
                (topic("status"), _keyed({**lessons.timelines, **lessons.statuses})),
                (topic("alerts"), alerts),
            ],
        )
        for alert in lessons.alerts:
            log.info("%s: %s", alert.experiment, alert.message)


def _keyed(records: Mapping[str, object]) -> list[Message]:
    return [(key.encode(), None if record is None else wire.pack(record)) for key, record in records.items()]
