"""Raw events through intake and the assigner, in memory."""

import json
import random
import re
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from msgspec import structs

from stream_app import fit
from stream_app.config.history import COLUMN, SERIES, HistorySettings
from stream_app.config.sources import Source, SourcesFile
from stream_app.engine.inbox.history import History
from stream_app.engine.inbox.inbox import Inbox
from stream_app.engine.intake.intake import Fetched, Intake
from stream_app.engine.intake.packet import Packet, Reading
from tests.engine.pipeline import START, Pipeline, experiment, through_kafka
from tests.sources.shop import (
    DAY,
    HOUR,
    MINUTE,
    ORDER,
    VISIT,
    at,
    browsing,
    disordered,
    event,
    expected_series,
)

PARIS = HistorySettings(timezone="Europe/Paris")
SOURCE = Source(
    topic="raw", preset="segment", features={"locale": "context.locale"}, exclude={"context.userAgent": "bot"}
)


class Shop(Pipeline):
    """A pipeline with a mapped topic."""

    def __init__(self, *experiments, history=PARIS, source=SOURCE, **options):
        super().__init__(*experiments, **options)
        self.mapping, self.results = SourcesFile(source=(source,), history=history), Counter()
        self.topics["raw"], self.intake = [], Intake(self.partitions, [source])
        self.restart()

    def restart(self):
        self.inboxes = [CountingInbox(self, number) for number in range(self.partitions)]
        for number, inbox in enumerate(self.inboxes):
            inbox.follow(self.current.values())
            if self.stores[number]:
                inbox.restore(dict(self.stores[number]))

    def track(self, *events):
        for each in events:
            self.send("raw", json.dumps(each).encode())

    def read(self, topic, most=None):
        if topic != "raw":
            return super().read(topic, most)
        start, self.position[topic] = self.position[topic], len(self.topics[topic])
        reading = Reading(topic, 0, True, self.since[topic], start, self.position[topic], is_mapped=True)
        for partition, packet in self.intake.route([Fetched(reading, self.topics[topic][start:])], self.now):
            self.queues[partition].append(through_kafka(packet, Packet))
        return None

    def mark(self, topic):
        super().mark(topic)
        for queue in self.queues:
            queue[-1].readings[0].is_mapped = topic == "raw"

    def run(self, *, after=0, topics=("raw", "visits", "rewards")):
        return super().run(after=after, topics=topics)


class CountingInbox(Inbox):
    def __init__(self, shop, partition):
        super().__init__(partition, shop.partitions, mapping=shop.mapping)
        self._results = shop.results

    def handle(self, packets):
        output = super().handle(packets)
        self._results.update(output.raw)
        return output


def checkout(name="test", **settings):
    return experiment(
        name, **{"visits": {"event": VISIT}, "reward": {"event": ORDER, "kind": "amount"}, **settings}
    )


@pytest.fixture(scope="module")
def model():
    rows = [
        {**{name: [n % 2 * 600.0] for name in SERIES}, "reward": n % 2, COLUMN: str(PARIS)}
        for n in range(200)
    ]
    return fit(pa.Table.from_pylist(rows), reward="reward", clusters=2)


@pytest.fixture
def served(monkeypatch):
    """The series that models are given, by the time of the visit."""
    complete, found = History.complete, {}

    def watched(history, columns, visits, settings):
        columns = complete(history, columns, visits, settings)
        for number, time in enumerate(visits["timestamp"].tolist()):
            found[time] = {name: column[number].tolist() for name, column in columns.items()}
        return columns

    monkeypatch.setattr(History, "complete", watched)
    return found


def test_sessions_follow_the_local_clock_and_count_only_once_ended(model, served):
    shop = Shop(checkout(), model=model)
    shop.now = visit = at("2027-03-29T12:00+02:00")
    times = [
        "03-14T23:00+01:00",  # before the lookback
        *("03-25T23:50+01:00", "03-26T00:10+01:00"),  # over midnight
        *("03-28T01:50+01:00", "03-28T03:10+02:00"),  # over the hour that the clocks skip
        "03-28T03:40+02:00",  # a whole gap later
        *("03-29T11:10+02:00", "03-29T11:35+02:00"),  # still going on
    ]
    events = [event("v", at(f"2027-{time}")) for time in times]
    retried = {**events[2], "timestamp": "2027-03-26T00:10:07+01:00"}
    shop.track(event("v", visit, VISIT), retried, *reversed(events))
    shop.run()
    assert served[visit] == {
        "presence": [1, 1, 0, 1, 0],
        "hour": [23, 1, 3],
        "duration": [1200, 1200, 0],
        "gap": [49 + 40 / 60, 0.5],
        "events": [2, 2, 1],
    }


@pytest.mark.parametrize("today", ["2027-04-02T00:30Z", "2027-11-04T23:30Z"])
def test_series_survive_disorder_repeats_and_crashes(model, served, today):
    shop = Shop(checkout(), model=model)
    shop.now = at(today)
    pasts = {f"visitor-{n}": list(browsing(f"visitor-{n}", shop.now, 16, lingers=n % 2)) for n in range(300)}
    events = disordered([each for past in pasts.values() for each in past])
    for start in range(0, len(events), 400):
        shop.track(*events[start : start + 400])
        shop.run()
        shop.position["raw"] -= 100  # intake, too, starts again from before
        shop.restart()
    for number, visitor in enumerate(pasts):
        if number % 2:
            shop.track(event(visitor, shop.now - number, VISIT))
        else:
            shop.visit(visitor, timestamp=shop.now - number)
    shop.run()
    assert served == {
        shop.now - n: expected_series(past, shop.now - n) for n, past in enumerate(pasts.values())
    }
    assert shop.results == Counter(history=len(events), used=150)
    assert not any(b"visitor-" in value for store in shop.stores.values() for value in store.values())


def test_a_visit_may_bring_a_series_of_its_own(model, served):
    shop = Shop(checkout(), model=model)
    shop.track(event("a", START - HOUR), event("b", START - HOUR))
    shop.visit("a", timestamp=START - 1, features={"events": [7, 8]})
    shop.visit("b", timestamp=START - 2)
    shop.run()
    assert [served[START - n]["events"] for n in (1, 2)] == [[7, 8], [1]]


def test_history_is_compact_and_expires():
    shop = Shop(partitions=1)
    shop.track(*(event(f"v{n}", START) for n in range(5000)))
    shop.run(after=14 * DAY)

    def stored():
        return sum(len(value) for key, value in shop.stores[0].items() if key.startswith("history"))

    assert 0 < stored() < 25 * 5000
    shop.run(after=2 * DAY)
    assert stored() < 100


def test_every_record_has_one_result_and_rewards_count_once_where_they_are_named():
    shop = Shop(checkout(), checkout("twin"), checkout("any", reward={}), history=None)
    order, unnumbered = (
        event("v", START + 2, ORDER, revenue=50, order_id="o"),
        event("v", START + 3, ORDER, revenue=7),
    )
    shop.now += MINUTE
    shop.track(
        order, order, {**order, "messageId": "again"}, unnumbered, unnumbered, event("v", START, VISIT)
    )
    shop.track(
        event("v", START + 4, "Clicked"), event("crawler", START, VISIT, agent="bot"), event("null", START)
    )
    shop.run(after=2 * HOUR)
    assert (shop.earned(), shop.earned("twin"), shop.earned("any")) == ([57], [57], [0])
    assert (shop.results, len(shop.rejected)) == (Counter(used=6, ignored=1, excluded=1), 1)


def test_a_guardrails_raw_events_are_not_the_reward():
    shop = Shop(checkout(guardrails=[{"event": "Payment Failed", "window": "1h"}]))
    shop.track(event("v", START, VISIT), event("v", START, "Payment Failed", revenue=9))
    shop.run(after=2 * HOUR)
    assert (shop.earned(), shop.results) == ([0], Counter(used=2))


ANYTHING = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.sampled_from([START, VISIT, ORDER, "v"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["revenue", "order_id", "locale", "userAgent"]), inner)
    ),
    max_leaves=4,
)


@settings(max_examples=80, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(st.dictionaries(st.sampled_from(list(event("v", START, VISIT))), ANYTHING), max_size=4))
@example([{"timestamp": [START]}] * 2)
def test_whatever_events_hold_each_has_one_result(changes):
    shop = Shop(checkout(group_by="locale", groups=["fr-FR"]), partitions=1)
    shop.track(*({**event("v", START, VISIT), **change} for change in changes))
    shop.run()
    assert shop.results.total() + len(shop.rejected) == len(changes)


@pytest.mark.parametrize("field", ["anonymousId", "timestamp", "messageId", "revenue", "locale", "userAgent"])
def test_no_depth_of_nesting_stops_a_worker(field):
    shop, depths = Shop(checkout(group_by="locale", groups=["fr-FR"])), range(800, 1010)
    text = json.dumps(event("v", START, VISIT, revenue=1))
    for depth in depths:
        nested = re.sub(f'("{field}": )("[^"]*"|1)', rf"\1{'[' * depth}{']' * depth}", text)
        shop.send("raw", nested.encode())
    shop.run()
    assert shop.results.total() + len(shop.rejected) == len(depths)


def test_events_from_before_an_experiment_neither_enrol_nor_earn():
    shop = Shop(checkout())
    shop.now = START - 1000
    shop.track(event("early", shop.now, VISIT), event("v", shop.now, ORDER, revenue=5))
    shop.now = START + 1000
    shop.track(event("sent again", START - DAY, VISIT), event("v", START, VISIT))
    assert [each.visitor_id for each in shop.run(after=2 * HOUR)] == ["v"]
    assert shop.earned() == [0]


def test_windows_wait_for_a_mapped_topic_until_it_is_retired():
    shop = Shop(checkout())
    shop.visit("v")
    shop.track(event("v", START, ORDER, revenue=5))
    shop.run(after=DAY, topics=["visits"])
    assert not shop.outcomes
    shop.run()
    assert shop.earned() == [5]

    shop.visit("w")
    shop.track(event("w", shop.now))
    shop.run(after=DAY, topics=["visits"])
    for partition, queue in enumerate(shop.queues):
        assert len(shop.outcomes) == 1 or partition
        queue.append(Packet(read_at=shop.now, readings=[], sources={"raw": 0}))
        shop.assign(partition)
    assert shop.earned() == [0, 5]


def test_retention_is_a_loss_only_once_reading_has_begun():
    shop = Shop(checkout())
    for is_lost in (False, True):
        shop.track(*[event("v", shop.now)] * 5)
        shop.position["raw"] = shop.since["raw"] = len(shop.topics["raw"]) - 1
        shop.run(after=MINUTE)
        assert any(alert.kind == "data_lost" for alert in shop.alerts) == is_lost


@pytest.mark.parametrize("other", [None, structs.replace(PARIS, session_gap="1h")])
def test_under_other_history_settings_a_model_enrols_nobody_and_the_rest_goes_on(model, other):
    shop = Shop(checkout(), model=model, history=structs.replace(PARIS, lookback="2w"))
    shop.define(structs.replace(shop.definition(), experiment=checkout("plain"), groups=("all",)))
    shop.track(event("known", START, VISIT))
    arms = {each.experiment: each.arm for each in shop.run()}
    shop.mapping = structs.replace(shop.mapping, history=other)
    shop.restart()
    shop.track(event("known", START + 1, VISIT), event("new", START + 1, VISIT))
    served = {(each.experiment, each.visitor_id): each.arm for each in shop.run()}
    assert served.keys() == {("test", "known"), ("plain", "known"), ("plain", "new")}
    assert served["test", "known"] == arms["test"]
    assert [(each.offset, each.reason) for each in shop.rejected] == [(2, "other_history")]


def test_features_that_swell_when_mapped_still_fit_kafkas_records():
    source = structs.replace(SOURCE, features=dict.fromkeys("abc", "properties.text"))
    shop = Shop(checkout(), source=source, partitions=1)
    shop.track(*(event(f"v{n}", START, VISIT, text="x" * 80_000) for n in range(12)))
    shop.track(event("long", START, VISIT, text="x" * 200_000), event("wide", START, VISIT, text=10**30))
    assert len(shop.run()) == 12
    assert [each.reason for each in shop.rejected] == ["too_large", "invalid"]


def trade(p, steps, *, from_server, logged_in=0.0, strangers=0):
    """Half of the visitors order, and `strangers` order without a visit. A server knows only the userId."""
    dice = random.Random(p.now)

    def by_user(each):
        return each | {"anonymousId": None, "userId": f"user {each['anonymousId']}"}

    for _ in range(steps):
        for number in range(400 + strangers):
            visit, order = (event(f"{p.now}/{number}", p.now, name) for name in (VISIT, ORDER))
            is_known = dice.random() < logged_in
            if number < 400:
                p.track(by_user(visit) if is_known else visit)
            if number % 2:
                p.track(by_user(order) if is_known or dice.random() < from_server else order)
        p.run(after=MINUTE)
    return [alert.kind for alert in p.status().health]


@pytest.mark.parametrize(("from_server", "logged_in"), [(0.3, 0), (1, 0.05)])
def test_orders_with_another_kind_of_id_than_the_visits_raise_an_alert(from_server, logged_in):
    p = Shop(checkout())
    assert trade(p, 2, from_server=from_server, logged_in=logged_in) == ["split_ids"]
    p.restart()
    assert trade(p, 25, from_server=0) == []
    assert [alert.kind for alert in p.alerts if alert.arm is None][:2] == ["split_ids", "recovered"]


@pytest.mark.parametrize("logged_in", [0, 0.3, 1])
def test_orders_of_people_who_never_made_the_visit_raise_none(logged_in):
    assert trade(Shop(checkout()), 3, from_server=0, logged_in=logged_in, strangers=3000) == []
