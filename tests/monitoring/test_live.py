"""The page, `report`, `export` and the lifecycle, on real workers."""

import asyncio
import csv
import json

import pyarrow.parquet
import pytest
from confluent_kafka import OFFSET_END, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from stream_app import UserError
from stream_app.durations import DAY, now
from stream_app.streaming import archive, control
from stream_app.streaming.board import read_dossier
from tests.kafka import eventually

ARMS = ["<script>", "=1+1"]


def revise(deployment, name, act):
    asyncio.run(control.revise(deployment.cluster, name, act))


def test_names_stay_text_in_the_page_the_report_the_metrics_and_a_csv_export(served, tmp_path):
    [worker] = served.workers
    served.apply("odd names", arms=ARMS)
    served.visit("odd names", range(1000))
    served.status_when("odd names", lambda status: status.closed == 1000 and status.health)

    live = eventually(lambda: "No rewards." in (html := worker.get("/experiments/odd%20names")[1]) and html)
    served.json("report", "odd names", "-o", tmp_path / "report.html")
    for html, scripts in ((live, 1), ((tmp_path / "report.html").read_text(), 0)):
        assert "<bdi>&lt;script&gt;</bdi>" in html
        assert html.count("<script") == scripts
    assert "odd names" in worker.get("/")[1]
    assert worker.get("/experiments/nope")[0] == 404

    samples = (
        s for family in text_string_to_metric_families(worker.get("/metrics")[1]) for s in family.samples
    )
    assert {s.labels.get("arm") for s in samples if s.labels.get("experiment") == "odd names"} >= set(ARMS)

    assert served.json("export", "odd names", "outcomes", "-o", tmp_path / "outcomes.csv")["rows"] == 1000
    with (tmp_path / "outcomes.csv").open(newline="") as file:
        assert {row["arm"] for row in csv.DictReader(file)} == {"<script>", "'=1+1"}


def test_export_leaves_out_a_deleted_namesake_and_an_aborted_transaction(served, tmp_path):
    served.apply("reused")
    served.visit("reused", ["old"])
    [old] = served.events("assignments", "reused", at_least=1)
    revise(served, "reused", lambda definition: definition.stopped({}))
    revise(served, "reused", lambda definition: definition.after("delete"))
    served.apply("reused")
    producer = served.producer(**{"transactional.id": "a worker that crashed"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(served.topic("assignments"), json.dumps({**old, "visitor_id": "aborted"}))
    producer.flush()
    producer.abort_transaction()
    served.visit("reused", ["new", "new"])
    served.events("assignments", "reused", at_least=3)

    served.json("export", "reused", "assignments", "-o", tmp_path / "assignments.parquet")
    rows = pyarrow.parquet.read_table(tmp_path / "assignments.parquet").to_pylist()
    assert [(row["visitor_id"], row["reason"]) for row in rows] == [("new", "new"), ("new", "returning")]


def test_export_does_not_read_what_was_written_long_before_the_experiment(deployment, tmp_path):
    deployment.apply("young", partitions=2)
    outcome = {
        "experiment": "young",
        "visitor_key": "k",
        "arm": "a",
        "group": "all",
        "probability": 0.5,
        "reward": 1,
    }
    producer, topic = deployment.producer(), deployment.topic("outcomes")
    for partition in (0, 1):
        producer.produce(topic, b"unreadable", partition=partition, timestamp=now() - 2 * DAY)
    producer.produce(topic, json.dumps(outcome), partition=0)
    producer.flush()
    deployment.json("export", "young", "outcomes", "-o", tmp_path / "outcomes.json")
    assert json.loads((tmp_path / "outcomes.json").read_text()) == [outcome]

    deployment.send("outcomes", [b"unreadable"])
    with pytest.raises(UserError, match="no worker wrote"):
        asyncio.run(archive.export(deployment.cluster, "young", "outcomes", tmp_path / "outcomes.csv"))


def test_returning_visits_do_not_hide_enrolments_that_retention_took(served, tmp_path):
    served.apply("thinned")
    served.visit("thinned", ["a", "b"])
    served.status_when("thinned", lambda status: status.visitors == 2)
    ends = [
        TopicPartition(each.topic, each.partition, OFFSET_END) for each in served.partitions("assignments")
    ]
    for deleted in served.admin.delete_records(ends).values():
        deleted.result()
    served.visit("thinned", ["a", "a", "a"])
    served.events("assignments", "thinned", at_least=3)
    exported = served.json("export", "thinned", "assignments", "-o", tmp_path / "assignments.csv")
    assert (exported["rows"], exported["missing"]) == (3, 2)


def test_a_guardrail_closes_a_harmful_arm_through_kafka(served):
    reward = {"window": "1h", "grace": "1s"}
    served.apply("guarded", floor=1, reward=reward, guardrails=[{"event": "Refund", "window": "1s"}])
    # An open transaction keeps the windows open, however long this test takes to learn the arms.
    producer, topic = served.producer(**{"transactional.id": "refunds"}), served.topic("rewards")
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic, json.dumps({"experiment": "guarded", "visitor_id": "nobody"}), partition=0)
    producer.flush()
    served.visit("guarded", range(2000))
    assigned = served.events("assignments", "guarded", at_least=2000)
    harmed = [each for each in assigned if int(each["visitor_id"]) % (2 if each["arm"] == "b" else 20) == 0]
    for each in harmed:
        producer.produce(topic, json.dumps(each | {"event": "Refund", "value": -20}), partition=0)
    producer.commit_transaction()
    alert = served.events("alerts", "guarded", at_least=1)[0]
    assert (alert["kind"], alert["arm"], alert["event"]) == ("guardrail", "b", "Refund")

    def is_closed():
        served.visit("guarded", [next(each["visitor_id"] for each in harmed if each["arm"] == "b")])
        return any(each["reason"] == "arm_closed" for each in served.events("assignments", "guarded"))

    eventually(is_closed)


def test_pause_stop_rollback_and_the_timeline_survive_a_restart(deployment):
    names = "paused", "shipped", "rolled back"
    for name in names:
        deployment.apply(name, partitions=1)
    worker = deployment.worker()
    for name in names:
        deployment.visit(name, range(20))
    deployment.status_when("paused", lambda status: status.closed == 20)
    deployment.events("assignments", at_least=60)
    revise(deployment, "paused", lambda definition: definition.after("pause"))
    for name, arm in (("shipped", "b"), ("rolled back", "b"), ("rolled back", "a")):
        revise(deployment, name, lambda definition, arm=arm: definition.stopped({None: arm}))
    worker.process.kill()
    worker.process.wait()
    before = asyncio.run(read_dossier(deployment.cluster, "paused")).timeline.points  # with no worker

    deployment.worker()
    for name in names:
        deployment.visit(name, range(40))
    expected = ("a", "paused"), ("b", "stopped"), ("a", "stopped")
    for name, served in zip(names, expected, strict=True):
        later = deployment.events("assignments", name, at_least=60)[20:]
        assert {(each["arm"], each["reason"]) for each in later} == {served}
    deployment.status_when("paused", lambda status: status.as_of > before["time"][-1] + 1000)
    after = asyncio.run(read_dossier(deployment.cluster, "paused")).timeline.points
    assert after["time"][0] == before["time"][0] < before["time"][-1] < after["time"][-1]
