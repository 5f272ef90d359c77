"""Drives the product from outside, as its users do: through its commands and a librdkafka client."""

import asyncio
import json
import logging
import subprocess
import sys
import time
import uuid

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from stream_app import Experiment
from stream_app.streaming import control
from stream_app.streaming.kafka.cluster import Cluster
from stream_app.streaming.local.worker import LocalWorker

PATIENCE = 120

logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs every retry


def eventually(probe, patience=PATIENCE):
    """The first true value that `probe` returns."""
    deadline = time.monotonic() + patience
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still {value!r} after {patience} s"
        time.sleep(0.1)
    return value


def command(*arguments, **options):
    line = [sys.executable, "-m", "stream_app", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=600, check=False, **options)


class Deployment:
    def __init__(self, address, folder):
        self.address, self.folder = address, folder
        self.cluster = Cluster(address, f"t{uuid.uuid4().hex[:8]}")
        self.topic = self.cluster.topic
        self.client = {"bootstrap.servers": address, "log_level": 0}
        self.admin = AdminClient(self.client)
        self.workers = []

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for worker in self.workers:
            worker.process.kill()
            worker.process.wait()

    def worker(self, *options, kind=LocalWorker, session_timeout="3s"):
        log = self.folder / f"worker-{len(self.workers)}.log"
        self.workers.append(kind(self.cluster, log, f"--session-timeout={session_timeout}", *options))
        return self.workers[-1]

    def command(self, *arguments):
        return command(*arguments, "--broker", self.address, "--prefix", self.cluster.prefix)

    def json(self, *arguments):
        result = self.command(*arguments, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def apply(self, name, partitions=None, **settings):
        table = {"name": name, "arms": ["a", "b"], "reward": {"window": "1s"}, **settings}
        return asyncio.run(control.apply(self.cluster, Experiment.from_dict(table), partitions))

    def status(self, name):
        return asyncio.run(control.statuses(self.cluster, name))[0]

    def status_when(self, name, condition):
        return eventually(lambda: condition(status := self.status(name)) and status)

    def producer(self, **settings):
        return Producer({**self.client, "enable.idempotence": True, **settings})

    def send(self, topic, events, **settings):
        producer = self.producer(**settings)
        for event in events:
            producer.produce(
                self.topic(topic), json.dumps(event).encode() if isinstance(event, dict) else event
            )
        assert producer.flush(PATIENCE) == 0

    def visit(self, name, visitors, **fields):
        self.send("visits", ({"experiment": name, "visitor_id": visitor, **fields} for visitor in visitors))

    def delete_topics(self):
        ours = [name for name in self.admin.list_topics(timeout=30).topics if name.startswith(self.topic(""))]
        for deleted in self.admin.delete_topics(ours).values():
            deleted.result()

    def partitions(self, topic):
        name = self.topic(topic)
        return [
            TopicPartition(name, number)
            for number in self.admin.list_topics(name, 30).topics[name].partitions
        ]

    def consumer(self, topic, offset=OFFSET_BEGINNING, **settings):
        consumer = Consumer(
            {
                **self.client,
                "group.id": "tests",
                "enable.auto.commit": False,
                "fetch.wait.max.ms": 50,
                **settings,
            }
        )
        consumer.assign(
            [TopicPartition(each.topic, each.partition, offset) for each in self.partitions(topic)]
        )
        return consumer

    def records(self, topic, **settings):
        """Every committed record that is in a topic now."""
        consumer = self.consumer(topic, **{"enable.partition.eof": True, **settings})
        unfinished = {each.partition for each in self.partitions(topic)}
        while unfinished:
            for record in consumer.consume(10_000, 0.02):
                if not record.error():
                    yield record
                elif record.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(record.partition())
        consumer.close()

    def events(self, topic, experiment=None, *, at_least=0):
        def read():
            events = (json.loads(record.value()) for record in self.records(topic))
            found = [event for event in events if experiment is None or event["experiment"] == experiment]
            return len(found) >= at_least and [found]

        return eventually(read)[0]
