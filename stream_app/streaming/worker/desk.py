"""Takes HTTP requests to whichever worker owns their visitors, and brings the answers back."""

import asyncio
import secrets
from collections.abc import Mapping
from itertools import count

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from stream_app import wire
from stream_app.definition import Definition
from stream_app.durations import now
from stream_app.engine.intake import requests
from stream_app.engine.intake.intake import Fetched, Intake
from stream_app.engine.intake.requests import Reply, Request
from stream_app.events import Assignment, Reward
from stream_app.streaming.follower import Follower
from stream_app.streaming.kafka.cluster import Cluster
from stream_app.streaming.kafka.reader import Reader
from stream_app.streaming.public import decode
from stream_app.streaming.worker.intake_agent import deliver
from stream_app.web.service import Refusal, Unavailable


class Desk:
    """Answers come only from the owner's committed transaction, so two workers can never give two arms."""

    def __init__(
        self, cluster: Cluster, producer: AIOKafkaProducer, follower: Follower, partitions: int
    ) -> None:
        self._cluster, self._producer, self._follower = cluster, producer, follower
        self._intake = Intake(partitions)
        self._numbers = count(secrets.randbits(62))  # by which a worker knows its own among all replies
        self._waiting: dict[int, asyncio.Future[Assignment]] = {}
        self._unsent: dict[int, tuple[int, Request]] = {}
        self._has_unsent = asyncio.Event()

    def definitions(self) -> Mapping[str, Definition]:
        return {each.definition.name: each.definition for each in self._follower.current.values()}

    async def find(self, name: str) -> Definition:
        if name not in self.definitions():
            await self._follower.catch_up()
        if (definition := self.definitions().get(name)) is None:
            raise Refusal("unknown_experiment", f"no experiment {name!r:.120} has been applied")
        return definition

    async def assign(self, visit: bytes, *, enrol: bool = True) -> Assignment:
        number = next(self._numbers)
        self._unsent[number] = requests.ASSIGN if enrol else requests.PEEK, Request(number, now(), visit)
        self._has_unsent.set()
        self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            return await self._waiting[number]
        finally:
            del self._waiting[number]
            self._unsent.pop(number, None)  # it timed out, and its visitor was shown the fallback

    async def reward(self, reward: bytes) -> None:
        """Through the rewards topic, whose marks keep a window open until the reward has been read."""
        asked = Fetched(requests.reading(requests.ASSIGN, has_rewards=True), [Request(0, now(), reward)])
        [(_, packet)] = self._intake.route([asked], now())
        for refusal in packet.refusals:
            raise Refusal(refusal.reason, refusal.detail)
        event = decode(reward, Reward)
        if event.experiment:
            await self.find(event.experiment)
        try:
            await self._producer.send_and_wait(
                self._cluster.topic("rewards"), reward, str(event.visitor_id).encode()
            )
        except KafkaError as error:
            raise Unavailable(f"Kafka did not take the reward: {error}") from None

    async def send_requests(self) -> None:
        """Requests that arrive during one send travel together in the next."""
        while True:
            await self._has_unsent.wait()
            self._has_unsent.clear()
            unsent, self._unsent = self._unsent.values(), {}
            fetched = [
                Fetched(requests.reading(kind), [request for its_kind, request in unsent if its_kind == kind])
                for kind in (requests.ASSIGN, requests.PEEK)
            ]
            packets = list(self._intake.route(fetched, now()))
            for _, packet in packets:
                while packet.refusals:
                    refusal = packet.refusals.pop()
                    self._answer(refusal.offset, Refusal(refusal.reason, refusal.detail))
            await deliver(self._producer, self._cluster, [each for each in packets if each[1].visits])

    async def receive_replies(self, replies: Reader) -> None:
        while True:
            for record in await replies.poll(1000):
                if (number := int(record.key)) in self._waiting:
                    reply = wire.unpack(record.value, Reply)
                    if reply.assignment:
                        self._answer(number, reply.assignment)
                    elif reply.rejected:
                        self._answer(number, Refusal(reply.rejected.reason, reply.rejected.detail))

    def _answer(self, number: int, answer: Assignment | Refusal) -> None:
        if (waiting := self._waiting.get(number)) and not waiting.done():
            if isinstance(answer, Refusal):
                waiting.set_exception(answer)
            else:
                waiting.set_result(answer)
