"""Seeded traffic, with an exact record of what was sent."""

import json
import random
import threading
import time
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field

from confluent_kafka import KafkaException

EXPERIMENTS = ("money", "clicks")
ROUND_SECONDS = 0.1
ROUNDS_TO_REWARD = 5


@dataclass
class Sent:
    visits: Counter = field(default_factory=Counter)  # (experiment, visitor, timestamp)
    amounts: dict = field(default_factory=lambda: defaultdict(int))  # by visitor, each order once
    bad: set = field(default_factory=set)  # (topic, partition, offset)
    maybe_bad: set = field(default_factory=set)  # those of them that were deleted, perhaps unread
    delayed: set = field(default_factory=set)  # visitors whose reward reached Kafka too late to be sure of
    lost_at: int = 0  # when rewards were last deleted unread
    events: int = 0


class Traffic(threading.Thread):
    """New and returning visitors in two experiments, later orders, repeats of those, and junk."""

    def __init__(self, deployment, seed, *, rate, lifetime):
        super().__init__(daemon=True)
        self.sent, self.error = Sent(), None
        self.lock = threading.Lock()  # hold it to keep the traffic still
        self._deployment, self._random = deployment, random.Random(seed)
        self._rate, self._lifetime = rate, lifetime
        self._producer = deployment.producer(
            **{"topic.metadata.refresh.interval.ms": 1000, "reconnect.backoff.max.ms": 500}
        )
        self._visitors = 0
        self._due = deque([] for _ in range(ROUNDS_TO_REWARD))
        self._ending = threading.Event()

    def run(self):
        try:
            while not self._ending.is_set() or any(self._due):
                started = time.monotonic()
                with self.lock:
                    self.round(0 if self._ending.is_set() else int(self._rate * ROUND_SECONDS / 2.2))
                time.sleep(max(0, started + ROUND_SECONDS - time.monotonic()))
        except BaseException as error:
            self.error = error

    def finish(self):
        self._ending.set()
        self.join()
        assert self.error is None, self.error

    def round(self, visitors):
        chance, now, orders = self._random.random, int(time.time() * 1000), []
        for _ in range(visitors):
            visitor = self._new_visitor()
            self._visit(self._producer, "money", visitor, now)
            if chance() < 0.3:
                self._visit(self._producer, "clicks", visitor, now)
            if chance() < 0.4:
                self._visit(self._producer, "money", f"v{self._random.randint(1, self._visitors)}", now)
            while chance() < 0.3:
                orders.append((visitor, now, self._random.randint(1, 99), self._random.getrandbits(48)))
            if chance() < 0.01:
                self._produce(self._producer, self._random.choice(["visits", "rewards"]), b"{junk", bad=True)
        self._due.append(orders)
        orders = self._due.popleft()
        for order in orders:
            self._order(self._producer, *order)
            if chance() < 0.2:
                self._order(self._producer, *order, repeat=True)
        assert self._producer.flush(300) == 0
        self._note_delays(orders)

    def upstream_transaction(self, *, commit, seconds):
        """Orders held in another producer's transaction, which ends only after their windows would have."""
        producer = self._deployment.producer(
            **{"transactional.id": "upstream", "transaction.timeout.ms": 600_000}
        )
        _retry(producer.init_transactions)
        producer.begin_transaction()
        with self.lock:
            now = int(time.time() * 1000)
            orders = [(self._new_visitor(), now, 1000, number) for number in range(20)]
            for order in orders:
                self._order(producer, *order, repeat=not commit)
                if not commit:
                    self._produce(
                        producer, "visits", json.dumps({"experiment": "money", "visitor_id": "aborted"})
                    )
            assert producer.flush(300) == 0
            for visitor, *_ in orders:
                self._visit(self._producer, "money", visitor, now)
        time.sleep(seconds)
        _retry(producer.commit_transaction if commit else producer.abort_transaction)

    def _new_visitor(self):
        self._visitors += 1
        return f"v{self._visitors}"

    def _note_delays(self, orders):
        sure_until = time.time() * 1000 - 0.9 * self._lifetime
        self.sent.delayed.update(visitor for visitor, visited, *_ in orders if visited < sure_until)

    def _visit(self, producer, experiment, visitor, timestamp):
        features = {"device": self._random.choice(["phone", "desk"])}
        event = {
            "experiment": experiment,
            "visitor_id": visitor,
            "timestamp": timestamp,
            "features": features,
        }
        self.sent.visits[experiment, visitor, timestamp] += 1
        self._produce(producer, "visits", json.dumps(event))

    def _order(self, producer, visitor, visited, value, order, *, repeat=False):
        self.sent.amounts[visitor] += 0 if repeat else value
        event = {"visitor_id": visitor, "timestamp": visited, "value": value, "reward_id": order}
        self._produce(producer, "rewards", json.dumps(event))

    def _produce(self, producer, topic, value, *, bad=False):
        def delivered(error, record):
            assert error is None, error
            if bad:
                self.sent.bad.add((record.topic(), record.partition(), record.offset()))

        self.sent.events += 1
        producer.produce(
            self._deployment.topic(topic), value, b"%d" % self.sent.events, on_delivery=delivered
        )


def _retry(call):
    while True:
        try:
            return call(60)
        except KafkaException as error:
            if not error.args[0].retriable():
                raise
