"""A short run of each fault. `python -m benchmarks.faults` is the long one."""

import signal
import sys
from pathlib import Path

from stream_app.streaming.local.worker import LocalWorker
from tests.faults.harness import Harness, kafka_cluster
from tests.kafka import Deployment, eventually


class CarelessWorker(LocalWorker):
    program = (sys.executable, str(Path(__file__).with_name("careless_worker.py")))


def test_no_event_is_lost_or_counted_twice_whatever_happens_to_workers_and_sources(deployment, broker):
    harness = Harness(deployment, [broker], seed=1, rate=6000, grace=4)
    for fault in (
        "overtake_reader",
        "hold_upstream_open",
        "freeze",
        "add_partitions",
        "kill_while_sealing",
        "abort_upstream",
        "kill_in_recovery",
        "join_or_leave",
        "kill_in_transaction",
        "terminate",
    ):
        harness.inject(fault)
    broken, alerts = harness.finish()
    assert broken == {}
    assert {"data_lost", "finished"} <= {alert["kind"] for alert in alerts}


def test_topics_are_replicated_and_outlive_one_broker_of_three(tmp_path):
    with (
        kafka_cluster(tmp_path, 3) as brokers,
        Deployment(",".join(b.address for b in brokers), tmp_path) as deployment,
    ):
        harness = Harness(deployment, brokers, seed=2, rate=1000, grace=4, workers=1)
        topics = deployment.admin.list_topics(timeout=30).topics.values()
        assert {len(partition.replicas) for topic in topics for partition in topic.partitions.values()} == {3}
        harness.inject("restart_broker")
        assert harness.finish()[0] == {}


def test_the_checker_notices_a_worker_without_the_repeat_check(deployment, broker):
    harness = Harness(deployment, [broker], seed=3, rate=1000, grace=2, workers=1, kind=CarelessWorker)
    deployment.events("assignments", at_least=100)
    harness.inject("terminate")
    broken, _ = harness.finish()
    assert broken["visits counted twice or invented"] >= 100


def test_a_worker_that_makes_no_progress_fails_its_health_check_and_exits(deployment, broker):
    worker = deployment.worker("--stall-timeout=4s").wait_until_ready()
    assert worker.get("/healthz")[0] == 200
    broker.process.send_signal(signal.SIGSTOP)
    try:
        eventually(lambda: worker.get("/healthz")[0] == 503, 30)
        assert worker.process.wait(30) == 70
    finally:
        broker.process.send_signal(signal.SIGCONT)
    assert "no progress" in worker.log.read_text()
