"""One worker on Apache Kafka, fed by other people's clients."""

import asyncio
import json
import os
import time
from collections import Counter

import msgpack
import pytest
from aiokafka import AIOKafkaProducer
from confluent_kafka.admin import NewTopic
from prometheus_client.parser import text_string_to_metric_families

from stream_app import fit
from stream_app.offline.shop import Shop
from stream_app.streaming.local.broker import stop_process
from tests.kafka import command, eventually


def metric(worker, name, **labels):
    samples = (
        s for family in text_string_to_metric_families(worker.get("/metrics")[1]) for s in family.samples
    )
    return sum(
        s.value for s in samples if s.name == f"stream_app_{name}" and labels.items() <= s.labels.items()
    )


def test_json_from_librdkafka_and_messagepack_from_aiokafka_get_the_models_groups(served, tmp_path):
    shop = Shop()
    model = fit(shop.history(3000)[1], reward="ordered")
    model.save(tmp_path / "shop.model")
    served.apply("formats", model=str(tmp_path / "shop.model"))
    features = [*shop.visitors(197)[1], {}, {"minutes": [None, 1.0] * 5000}, {"minutes": [], "pages": [None]}]
    visits = [{"experiment": "formats", "visitor_id": n, "features": each} for n, each in enumerate(features)]

    async def send_messagepack(events):
        async with AIOKafkaProducer(bootstrap_servers=served.address) as producer:
            for event in events:
                await producer.send(served.topic("visits"), msgpack.packb(event))

    served.send("visits", visits[::2])
    asyncio.run(send_messagepack(visits[1::2]))
    live = {
        int(each["visitor_id"]): each["group"]
        for each in served.events("assignments", "formats", at_least=200)
    }
    (tmp_path / "rows.jsonl").write_text(
        "".join(json.dumps({"id": n, **each}) + "\n" for n, each in enumerate(features))
    )
    offline = command("encode", tmp_path / "shop.model", tmp_path / "rows.jsonl").stdout.splitlines()
    assert live == {number: json.loads(line)["group"] for number, line in enumerate(offline)}
    assert set(live.values()) == set(model.groups)


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_each_compression_codec_is_read(served, codec):
    served.apply(codec)
    served.send(
        "visits", [{"experiment": codec, "visitor_id": n} for n in range(100)], **{"compression.type": codec}
    )
    assert len(served.events("assignments", codec, at_least=100)) == 100


def test_bad_records_and_a_batch_that_expands_to_20_megabytes_stop_nothing(served):
    served.apply("bad")
    good = [{"experiment": "bad", "visitor_id": n, "padding": "x" * 200_000} for n in range(100)]
    bad = [b'{"experiment": "ba', None, b"[1]", b"\x00\x00\x00\x00\x07avro", b"[" * 10_000, b"x" * 900_000]
    one_batch = {
        "compression.type": "zstd",
        "batch.size": 30_000_000,
        "message.max.bytes": 30_000_000,
        "linger.ms": 500,
    }
    served.send(
        "visits", [*good[:50], *bad, *good[50:]], **one_batch, **{"sticky.partitioning.linger.ms": 5000}
    )
    assert len(served.events("assignments", "bad", at_least=100)) == 100
    places = {(r.partition(), r.offset()) for r in served.records("visits") if r.value() in bad}
    rejected = eventually(
        lambda: (
            len(found := [e for e in served.events("rejected") if (e["partition"], e["offset"]) in places])
            >= len(bad)
            and found
        )
    )
    assert Counter(each["reason"] for each in rejected) == {
        "malformed": 2,
        "invalid": 2,
        "empty": 1,
        "too_large": 1,
    }
    assert metric(served.workers[0], "rejected_total", reason="too_large") >= 1


def test_one_visit_and_then_silence_closes_its_window(served):
    served.apply("quiet")
    served.visit("quiet", ["only"])
    [assignment] = served.events("assignments", "quiet", at_least=1)
    [outcome] = served.events("outcomes", "quiet", at_least=1)
    assert (outcome["visitor_key"], outcome["arm"], outcome["reward"]) == (
        assignment["visitor_key"],
        assignment["arm"],
        0,
    )


def test_metrics_and_probes(served):
    [worker] = served.workers
    served.apply("measured", arms=["a", 'b"\\'], reward={"window": "1h"})
    served.visit("measured", [*range(50), 0])
    served.send("rewards", [{"experiment": "measured", "visitor_id": 1, "reward_id": 1}] * 2)
    served.status_when("measured", lambda status: (status.visitors, status.rewards.duplicate) == (50, 1))
    eventually(lambda: metric(worker, "assignments_total", experiment="measured") == 51)
    assert metric(worker, "assignments_total", experiment="measured", group="all", arm='b"\\') > 0
    assert metric(worker, "rewards_total", experiment="measured", result="joined") == 1
    assert metric(worker, "open_windows", experiment="measured") == 50
    assert metric(worker, "allocation_ratio", experiment="measured") == pytest.approx(1)
    assert metric(worker, "assignment_latency_seconds_count") >= 51
    assert (worker.get("/healthz")[0], worker.get("/readyz")[0]) == (200, 200)


def test_after_a_sigkill_visitors_keep_their_arms_and_totals_are_exact(deployment):
    # Sources of different sizes, which Faust gives to workers independently of the inbox.
    topics = [NewTopic(deployment.topic("visits"), 12), NewTopic(deployment.topic("rewards"), 5)]
    for created in deployment.admin.create_topics(topics).values():
        created.result()
    deployment.apply("kill", reward={"window": "1h", "kind": "amount"})
    worker = deployment.worker("--format=msgpack").wait_until_ready()
    deployment.visit("kill", range(20_000))
    deployment.send("rewards", [{"visitor_id": n, "value": 2, "reward_id": n} for n in range(0, 20_000, 4)])
    eventually(lambda: metric(worker, "assignments_total"))
    worker.process.kill()
    deployment.visit("kill", range(30_000))
    deployment.send("rewards", [{"visitor_id": n, "value": 2, "reward_id": n} for n in range(0, 30_000, 2)])
    deployment.worker("--format=msgpack")
    status = deployment.status_when(
        "kill", lambda s: s.visitors >= 30_000 and s.rewards.joined + s.rewards.duplicate >= 20_000
    )

    def assignments():
        found = [msgpack.unpackb(record.value()) for record in deployment.records("assignments")]
        return len(found) >= 50_000 and found

    served = eventually(assignments)
    assert Counter(each["reason"] for each in served) == {"new": 30_000, "returning": 20_000}
    arms = {(each["visitor_id"], each["arm"]) for each in served}
    assert len(arms) == status.visitors == 30_000
    assert {cell.arm: cell.visitors for cell in status.cells} == Counter(arm for _, arm in arms)
    assert (status.rewards.joined, status.rewards.duplicate) == (15_000, 5000)
    assert sum(cell.reward_so_far for cell in status.cells) == 30_000


def test_a_source_that_is_made_again_is_read_whole_whether_or_not_a_worker_runs(deployment):
    def remake(partitions):
        deployment.admin.delete_topics([name])[name].result()
        eventually(lambda: name not in deployment.admin.list_topics().topics)
        time.sleep(0.5)  # the worker asks after it meanwhile, which must not make it again
        deployment.admin.create_topics([NewTopic(name, partitions)])[name].result()

    def assigned(count):
        return sorted(int(each["visitor_id"]) for each in deployment.events("assignments", at_least=count))

    name = deployment.topic("visits")
    deployment.apply("again", 2)
    worker = deployment.worker()
    deployment.visit("again", range(100))
    assert assigned(100) == list(range(100))
    remake(1)
    deployment.visit("again", range(100, 130))
    assert assigned(130) == list(range(130))
    deployment.events("outcomes", at_least=130)  # no window waits for the partition that is gone
    stop_process(worker.process)
    remake(1)
    deployment.visit("again", range(130, 200))
    deployment.worker()
    assert assigned(200) == list(range(200))
    assert any("made again" in alert["message"] for alert in deployment.events("alerts", at_least=1))


def test_away_from_loopback_a_worker_needs_a_token(deployment, monkeypatch):
    monkeypatch.delitem(os.environ, "STREAM_APP_API_TOKEN", raising=False)
    result = deployment.command("worker", "--host", "0.0.0.0")
    assert (result.returncode, "STREAM_APP_API_TOKEN" in result.stderr) == (2, True)
