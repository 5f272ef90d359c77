"""The sources file, and what its paths and presets find in records."""

import json
from collections import namedtuple

import msgpack
import numpy as np
import pytest

from stream_app import UserError
from stream_app.config.sources import Source, SourcesFile
from stream_app.engine.intake.mapping import Mapper
from tests.sources.shop import at

Record = namedtuple("Record", "value headers", defaults=[()])
WRITTEN, NOW = at("2024-06-01T00:00Z"), at("2025-01-01T00:00Z")
TIME = "2024-03-01T10:00:00.250Z"


def mapped(*records, **settings):
    mapper = Mapper(Source(topic="events", **settings))
    records = [each if isinstance(each, Record) else Record(json.dumps(each).encode()) for each in records]
    return mapper.map(mapper.reader.read_records(records), np.full(len(records), WRITTEN), NOW)


def plain(*records, **settings):
    return mapped(*records, **{"visitor_id": "id", "event": "name", "timestamp": "at", **settings})


def essentials(found):
    assert not found.refused
    times, values = found.rows["timestamp"].tolist(), found.rows["value"].tolist()
    return list(zip(found.visitor_ids, found.names, times, values, strict=True))


def test_segment():
    order = {"type": "track", "event": "Order Completed", "properties": {"revenue": "39.95", "order_id": 7}}
    found = mapped(
        {**order, "anonymousId": "a", "userId": "u", "messageId": "1", "timestamp": TIME},
        {
            **order,
            "anonymousId": None,
            "userId": 42,
            "messageId": "2",
            "timestamp": "2024-03-01T11:00:00.25+01:00",
        },
        {"type": "page", "name": "Home", "anonymousId": "a", "properties": []},
        preset="segment",
    )
    assert essentials(found) == [
        ("a", "Order Completed", at(TIME), 39.95),
        ("42", "Order Completed", at(TIME), 39.95),
        ("a", "page", WRITTEN, 1),
    ]
    assert found.rows["reward_id"][0] == found.rows["reward_id"][1] != found.rows["reward_id"][2]


def test_a_segment_order_with_only_a_total_counts_once_at_that_amount():
    order = {"event": "Order Completed", "userId": "u", "properties": {"total": 27.5, "orderId": "7"}}
    found = mapped({**order, "messageId": "1"}, {**order, "messageId": "2"}, preset="segment")
    assert found.rows["value"].tolist() == [27.5, 27.5]
    assert found.rows["reward_id"][0] == found.rows["reward_id"][1]


def test_snowplow():
    common = {
        "domain_userid": "d",
        "user_id": "u",
        "collector_tstamp": "2024-03-01T10:00:09Z",
        "derived_tstamp": TIME,
    }
    browser = "contexts_com_snowplowanalytics_snowplow_ua_parser_context_1"
    found = mapped(
        {**common, "event": "page_view", "event_name": "page_view", browser: [{"osFamily": "iOS"}]},
        {
            **common,
            "event": "struct",
            "event_name": "event",
            "se_action": "add",
            "se_value": 2.0,
            browser: [],
        },
        {**common, "event": "transaction", "event_name": "transaction", "tr_total": 59.9, "se_action": None},
        preset="snowplow",
        features={"os": f"{browser}.0.osFamily"},
    )
    assert [row[1:] for row in essentials(found)] == [
        ("page_view", at(TIME), 1),
        ("add", at(TIME), 2),
        ("transaction", at(TIME), 59.9),
    ]
    assert found.features == [["iOS", None, None]]


def test_snowplows_ecommerce_plugin_in_an_app():
    vendor = "com_snowplowanalytics_snowplow"

    def action(kind, **more):
        return {
            "event": "unstruct",
            "event_name": "snowplow_ecommerce_action",
            f"unstruct_event_{vendor}_ecommerce_snowplow_ecommerce_action_1": {"type": kind},
            f"contexts_{vendor}_client_session_1": [{"userId": "install-1"}],
            **more,
        }

    order = {f"contexts_{vendor}_ecommerce_transaction_1": [{"transaction_id": "T1", "revenue": 59.9}]}
    orders = (action("transaction", event_id=event_id, user_id="u", **order) for event_id in "12")
    found = mapped(action("product_view"), *orders, preset="snowplow")
    assert essentials(found) == [
        ("install-1", "product_view", WRITTEN, 1),
        *2 * [("install-1", "transaction", WRITTEN, 59.9)],
    ]
    assert found.rows["reward_id"][1] == found.rows["reward_id"][2]


def test_a_cloudevent_is_the_same_in_structured_and_binary_mode():
    attributes = {
        "specversion": "1.0",
        "type": "order",
        "source": "/shop",
        "id": "1",
        "subject": "v",
        "time": TIME,
    }
    headers = [(f"ce_{key}", value.encode()) for key, value in attributes.items()]
    whole = json.dumps({**attributes, "data": {"total": 12}}).encode()
    found = mapped(
        Record(whole, [("content-type", b"application/cloudevents+json; charset=UTF-8")]),
        Record(b'{"total": 12}', [*headers, ("content-type", b"application/json")]),
        {**attributes, "source": "/app", "data": {"total": 12}},
        Record(None, headers),
        Record(msgpack.packb({"total": 12}), [*headers, ("content-type", b"application/msgpack")]),
        preset="cloudevents",
        value="data.total",
    )
    assert essentials(found) == [("v", "order", at(TIME), value) for value in (12, 12, 12, 1, 12)]
    assert found.rows["identity"][0] == found.rows["identity"][1] != found.rows["identity"][2]
    avro = Record(b"\x00\x01", [*headers, ("content-type", b"application/avro")])
    assert essentials(mapped(avro, preset="cloudevents")) == [("v", "order", at(TIME), 1)]
    assert mapped(avro, preset="cloudevents", value="data.total").refused[0].reason == "malformed"


def test_headers_messagepack_and_keys_with_dots():
    record = Record(msgpack.packb({"user.id": 7}), [("kind", b"click"), ("ms", str(at(TIME)).encode())])
    found = mapped(record, visitor_id="user\\.id", event="header:kind", timestamp="header:ms")
    assert essentials(found) == [("7", "click", at(TIME), 1)]


@pytest.mark.parametrize(("unit", "factor"), [("s", 0.001), ("us", 1000), ("ns", 10**6)])
def test_a_time_unit_is_declared_and_never_guessed(unit, factor):
    event = {"id": 1, "at": at(TIME) * factor}
    assert plain(event, time_unit=unit).rows["timestamp"][0] == at(TIME)
    assert f'set time_unit = "{unit}"' in str(plain(event).refused[0])


@pytest.mark.parametrize(
    ("record", "reason", "detail"),
    [
        ({"ID": 1}, "invalid", "no visitor_id at id"),
        ({"id": "undefined"}, "placeholder_id", "placeholder"),
        ({"id": {"a": 1}}, "invalid", "not a text or a number"),
        ({"id": 1, "at": "2024-03-01T10:00:00"}, "bad_timestamp", "no zone"),
        ({"id": 1, "at": "yesterday"}, "bad_timestamp", "is not like"),
        ({"id": 1, "at": [1]}, "bad_timestamp", "is not like"),
        ({"id": 1, "at": 10**400}, "bad_timestamp", "timestamp"),
        ({"id": 1, "value": "abc"}, "invalid", "not a number"),
        ({"id": 1, "value": {}}, "invalid", "not a number"),
        ([], "invalid", "Expected `object`"),
        (Record(b'{"id": '), "malformed", "neither JSON"),
        (Record(None), "empty", "no value"),
    ],
)
def test_a_bad_event_is_refused_alone(record, reason, detail):
    good = {"id": "v", "at": TIME, "value": 3}
    found = plain(good, record, good, value="value")
    assert {at: why.reason for at, why in found.refused.items()} == {1: reason}
    assert detail in str(found.refused[1])
    assert found.rows[::2][["timestamp", "value"]].tolist() == [(at(TIME), 3)] * 2


def test_exclusions_come_before_checks_and_take_linear_time():
    exclude = {"agent": "(?i)bot|^(a+)+$", "staff": "true"}
    events = [
        {"agent": "GoogleBot"},
        {"id": 1, "staff": True},
        {"id": 1, "staff": False, "agent": "a" * 100_000 + "!"},
    ]
    found = plain(*events, exclude=exclude)
    assert (found.rows["excluded"].tolist(), found.refused) == ([True, True, False], {})


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('visitorid = "a"', "Did you mean 'visitor_id'"),
        ('event = "e"', "visitor_id is missing"),
        ('preset = "segmnet"', "Did you mean 'segment'"),
        ('preset = "segment"\nvalue = "a..b"', "is not a path"),
        ('preset = "segment"\nexclude = { a = "(?=x)" }', "no lookaround"),
        ('preset = "segment"\nexclude = { a = "bot|" }', "found in any text"),
        ('preset = "segment"\nfeatures = { hour = "h" }\n[history]', "rename yours"),
        ('preset = "segment"\n[history]\ntimezone = "Europe/Pariss"', "Did you mean 'Europe/Paris'"),
        ('preset = "segment"\n[history]\nlookback = "14"', "not a duration"),
        ('preset = "segment"\n[[source]]\ntopic = "t"\npreset = "snowplow"', "named twice"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, lines, message):
    (path := tmp_path / "sources.toml").write_text(f'[[source]]\ntopic = "t"\n{lines}\n')
    with pytest.raises(UserError, match=message):
        SourcesFile.load(path)
