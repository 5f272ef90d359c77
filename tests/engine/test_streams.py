"""Bad records, clocks, backlogs and losses."""

import json

import msgpack
import pytest

from stream_app.durations import DAY, HOUR, MINUTE
from tests.engine.pipeline import START, Pipeline, experiment


def visit(**fields):
    return json.dumps({"experiment": "test", "visitor_id": "bad", **fields}).encode()


BAD_RECORDS = {
    "truncated": (b'{"experiment": "te', "malformed", "truncated"),
    "null value": (None, "empty", "no value"),
    "array": (b"[1, 2]", "invalid", "Expected `object`"),
    "avro": (b"\x00\x00\x00\x00\x07\x10checkout", "malformed", "neither JSON nor MessagePack"),
    "nested lists": (b"[" * 10_000 + b"]" * 10_000, "invalid", "Expected `object`"),
    "nested inside": (
        visit()[:-1] + b', "x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
        "malformed",
        "nested",
    ),
    "nested msgpack": (b"\x81\xa1x" + b"\x91" * 100_000 + b"\x01", "malformed", "nested"),
    "not UTF-8": (b'{"experiment": "test", "visitor_id": "\xff"}', "malformed", "UTF-8"),
    "900 kB": (visit(x="x" * 900_000), "too_large", "limit"),
    "long id": (visit(visitor_id="x" * 600), "too_large", "visitor_id"),
    "no id": (b'{"experiment": "test"}', "invalid", "visitor_id"),
    "empty id": (visit(visitor_id=""), "placeholder_id", "placeholder"),
    "undefined": (visit(visitor_id="undefined"), "placeholder_id", "placeholder"),
    "nil UUID": (visit(visitor_id="00000000-0000-0000-0000-000000000000"), "placeholder_id", "placeholder"),
    "NULL": (visit(visitor_id="NULL"), "placeholder_id", "placeholder"),
    "seconds": (visit(timestamp=START // 1000), "bad_timestamp", "looks like seconds"),
    "microseconds": (visit(timestamp=START * 1000), "bad_timestamp", "looks like microseconds"),
    "no zone": (visit(timestamp="2027-01-01T10:00:00"), "bad_timestamp", "no zone"),
    "unknown experiment": (visit(experiment="nope"), "unknown_experiment", "'nope'"),
    "features as a list": (visit(features=[1]), "invalid", "$.features"),
    "a list for a category": (visit(features={"device": [1]}), "invalid", "$.features.device"),
}


@pytest.mark.parametrize(("payload", "reason", "detail"), BAD_RECORDS.values(), ids=BAD_RECORDS)
def test_a_bad_record_is_rejected_with_its_offset_and_its_neighbours_are_handled(payload, reason, detail):
    p = Pipeline(experiment(group_by="device", groups=["other"]), partitions=1)
    p.visit("before")
    p.send("visits", payload)
    p.visit("after")
    assert [a.visitor_id for a in p.run()] == ["before", "after"]
    [rejected] = p.rejected
    assert (rejected.topic, rejected.offset, rejected.reason) == ("visits", 1, reason)
    assert detail in rejected.detail
    assert len(rejected.payload) <= 4000


def test_json_and_messagepack_and_both_spellings_of_time_agree():
    p = Pipeline(experiment())
    p.visit(42, timestamp="2027-01-15T08:59:59+01:00")
    p.send(
        "visits", msgpack.packb({"experiment": "test", "visitor_id": "42", "timestamp": START - 1000, "x": 1})
    )
    first, second = p.run()
    assert (first.reason, second.reason) == ("new", "returning")
    assert first.timestamp == second.timestamp == START - 1000


@pytest.mark.parametrize("payload", [visit(x="x" * 100_000), b"\xff" * 300, visit(timestamp="é" * 90), b"{"])
def test_a_fetch_that_expands_to_20_megabytes_travels_in_records_that_kafka_takes(payload):
    p = Pipeline(experiment(), partitions=1)
    count = min(20_000_000 // len(payload), 8000)
    for _ in range(count):
        p.send("visits", payload)
    assert len(p.run()) + len(p.rejected) == count


def test_a_visit_dated_tomorrow_closes_no_window_early():
    p = Pipeline(experiment())
    p.visit("today")
    p.visit("tomorrow", timestamp=START + DAY)
    assert {a.timestamp for a in p.run(after=HOUR)} == {START}
    assert p.outcomes == []


def test_one_visit_and_then_silence_closes_after_the_window_and_its_grace():
    p = Pipeline(experiment())
    p.visit("v")
    p.run(after=HOUR + 5 * MINUTE - 1)
    assert p.outcomes == []
    p.run(after=1)
    assert p.earned() == [0]


def test_a_rewards_topic_that_is_windows_behind_never_turns_into_zeros():
    p = Pipeline(experiment())
    for number in range(50):
        p.visit(number)
        p.reward(number)
        p.run(topics=["visits"], after=HOUR)
    assert p.outcomes == []
    p.run(after=DAY)
    assert p.earned() == [1] * 50


def test_a_new_source_partition_holds_windows_open_until_it_is_marked():
    p = Pipeline(experiment(), partitions=1)
    p.visit("v")
    p.run()
    p.now += DAY
    for topic in p.topics:
        p.mark(topic)
    p.queues[0][-1].sources["rewards"] = 2
    p.assign(0)
    assert p.outcomes == []


def test_rewards_lost_to_retention_raise_one_alert_and_make_no_zeros():
    p = Pipeline(experiment())
    for number in range(20):
        p.visit(number)
        p.reward(number)
    p.run(topics=["visits"])
    p.position["rewards"] = p.since["rewards"] = 20
    p.run(after=MINUTE)
    p.restart()
    p.run(after=MINUTE)
    p.visit("later")
    p.reward("later")
    p.run(after=DAY)
    assert [alert.kind for alert in p.alerts] == ["data_lost", "recovered"]
    assert "below offset 20" in p.alerts[0].message
    assert (p.earned(), p.status().void, p.status().closed) == ([1], 20, 1)


def test_a_truncated_source_topic_is_announced_and_read_on():
    p = Pipeline(experiment())
    for number in range(20):
        p.visit(number)
    p.run()
    p.topics["visits"], p.position["visits"] = [], 0
    p.run(after=MINUTE)
    p.visit("later")
    assert [a.visitor_id for a in p.run()] == ["later"]
    assert [alert.kind for alert in p.alerts] == ["data_lost"]


def test_a_backlog_of_windows_closes_in_bounded_steps():
    p = Pipeline(experiment(), partitions=1)
    for number in range(60_000):
        p.visit(number)
    p.run()
    p.now += DAY
    for topic in p.topics:
        p.mark(topic)
    first = p.inboxes[0].handle(p.queues[0])
    assert len(first.outcomes) < 60_000
    assert p.inboxes[0].assigner.is_behind
    assert len(first.outcomes) + len(p.inboxes[0].handle([]).outcomes) == 60_000
