"""Kafka's own Java producer beside librdkafka. They hash keys differently, and compress in their own ways."""

import json
import os
import subprocess

import jgo
from confluent_kafka.admin import NewTopic

from stream_app.streaming.local.broker import JARS, find_java
from tests.kafka import PATIENCE

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
VISITORS = 300  # for each codec


def produce_from_java(deployment, topic, events, codec):
    tools = jgo.build(JARS.replace("kafka_2.13", "kafka-tools"))
    line = [find_java(), "-XX:TieredStopAtLevel=1", "-cp", os.pathsep.join(map(str, tools.all_jars))]
    line += ["org.apache.kafka.tools.ConsoleProducer", "--bootstrap-server", deployment.address]
    line += [
        "--topic",
        deployment.topic(topic),
        "--compression-codec",
        codec,
        "--reader-property",
        "parse.key=true",
    ]
    text = "".join(f"{event['visitor_id']}\t{json.dumps(event)}\n" for event in events)
    result = subprocess.run(line, input=text, text=True, capture_output=True, timeout=600, check=False)
    assert result.returncode == 0, result.stderr


def test_visits_from_java_join_rewards_from_librdkafka(deployment):
    topics = [NewTopic(deployment.topic("visits"), 12), NewTopic(deployment.topic("rewards"), 5)]
    for created in deployment.admin.create_topics(topics).values():
        created.result()
    deployment.apply("mixed", reward={"window": "1h"})
    deployment.worker(session_timeout="30s").wait_until_ready()

    for codec in CODECS:
        ids = [f"{codec}-{number}" for number in range(VISITORS)]
        produce_from_java(
            deployment, "visits", ({"experiment": "mixed", "visitor_id": v} for v in ids), codec
        )
        producer = deployment.producer(**{"compression.type": codec, "linger.ms": 200})
        for visitor in ids:
            producer.produce(deployment.topic("rewards"), json.dumps({"visitor_id": visitor}), visitor)
        assert producer.flush(PATIENCE) == 0

    count = len(CODECS) * VISITORS
    status = deployment.status_when("mixed", lambda status: status.rewards.joined == count)
    assert (status.visitors, status.rewards.duplicate, status.rewards.late) == (count, 0, 0)
    assert not deployment.events("rejected")
    for topic, partitions in (("visits", 12), ("rewards", 5)):
        assert {record.partition() for record in deployment.records(topic)} == set(range(partitions))
