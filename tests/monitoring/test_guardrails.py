"""A guardrail closes an arm that is shown to do harm, and otherwise changes nothing."""

from itertools import product

import numpy as np
import pytest

from stream_app import Experiment
from stream_app.durations import HOUR, MINUTE
from stream_app.engine.rows import REWARD, name_hash
from stream_app.errors import UserError
from tests.engine.pipeline import Pipeline, experiment
from tests.monitoring.site import Site
from tests.policies.crowd import Crowd

GUARDRAILS = [{"event": "Payment Failed", "window": "1m"}]
POLICIES = ["ucb", "linucb", "thompson", "track_and_stop", "split"]


def test_a_harmful_arm_is_closed_before_any_reward_window_and_its_visitors_get_the_control():
    site = Site("abc", window="1d", guardrails=GUARDRAILS)
    site.trade(16, {"a": 0.2, "b": 0.25, "c": 0.2}, harm={"a": 0.05, "b": 0.2, "c": 0.05})
    [alert] = site.alerts
    assert (alert.kind, alert.arm, alert.event) == ("guardrail", "b", "Payment Failed")
    assert alert.interval[0] > 0
    assert site.status().closed == 0

    site.restart()
    first = {each.arm: each.visitor_id for each in site.assignments[:100]}
    for visitor in first.values():
        site.visit(visitor)
    again = {each.visitor_id: (each.arm, each.reason) for each in site.run()}
    assert [again[first[arm]] for arm in "abc"] == [
        ("a", "returning"),
        ("a", "arm_closed"),
        ("c", "returning"),
    ]
    assert {each.arm for each in site.arrive(500)} == {"a", "c"}

    site.trade(2, every=25 * HOUR)
    closed, _ = site.status().arms
    assert (closed.closed_by, closed.verdict) == ("Payment Failed", None)
    assert "b" not in site.status().recommended
    assert len(site.raised("guardrail")) == 1


@pytest.mark.parametrize("policy", POLICIES)
def test_closing_the_only_variant_leaves_everyone_on_the_control(policy):
    site = Site(window="1d", policy=policy, guardrails=GUARDRAILS).trade(12, harm={"a": 0.05, "b": 0.4})
    assert [alert.kind for alert in site.alerts] == ["guardrail", "finished"]
    assert {each.arm for each in site.arrive(200)} == {"a"}


def test_the_event_is_never_a_reward_nor_an_orphan():
    site = Site(guardrails=GUARDRAILS)
    site.reward("early", event="Payment Failed")
    site.reward("unknown", event="Payment Failed")
    site.run()
    for visitor in ("early", "fails", "buys"):
        site.visit(visitor)
    site.run()
    site.reward("fails", event="Payment Failed")
    site.reward("buys", event="order")
    site.run(after=HOUR)
    assert site.earned() == [0, 0, 1]
    rewards = site.status().rewards
    assert (rewards.joined, rewards.ignored, rewards.orphan) == (1, 2, 0)


def test_nor_is_it_a_reward_of_another_experiment_unless_that_one_asks():
    asking = experiment("asking", reward={"event": "Payment Failed"})
    p = Pipeline(experiment(guardrails=GUARDRAILS), experiment("other"), asking)
    p.reward("early", event="Payment Failed")
    p.reward("unknown", event="Payment Failed")
    p.run()
    p.restart()
    for visitor, name in product(("early", "fails", "named"), ("other", "asking")):
        p.visit(visitor, name)
    p.run()
    p.reward("fails", event="Payment Failed")
    p.reward("named", event="Payment Failed", experiment="other")
    p.run(after=2 * HOUR)
    counts = [p.status(name).rewards for name in ("other", "asking")]
    assert [(each.joined, each.ignored, each.orphan) for each in counts] == [(1, 2, 0), (2, 0, 1)]


def test_only_events_within_the_guardrails_own_window_count():
    site = Site(window="1d", guardrails=GUARDRAILS)
    for _ in range(10):
        assignments = site.arrive(500)
        site.respond(assignments, 0.1, event="Payment Failed")
        site.run(after=3 * MINUTE // 2)
        site.respond(assignments, {"a": 0, "b": 1}, event="Payment Failed")
    assert not site.raised("guardrail")


@pytest.mark.parametrize("value", [-20, 0])
def test_the_event_counts_whatever_its_value(value):
    site = Site(window="1d", guardrails=[{"event": "Refund", "window": "1m"}])
    for _ in range(8):
        site.respond(site.arrive(500), {"a": 0.05, "b": 0.4}, event="Refund", value=value)
        site.run(after=MINUTE)
    assert [alert.arm for alert in site.raised("guardrail")] == ["b"]


def test_an_arm_that_lowers_the_rate_stays_open():
    assert not Site(guardrails=GUARDRAILS).trade(12, harm={"a": 0.4, "b": 0.05}).raised("guardrail")


def test_restarts_change_nothing_and_deleting_leaves_nothing():
    steady, shaken = (Site(guardrails=[*GUARDRAILS, {"event": "Refund"}]) for _ in range(2))
    for _ in range(14):
        for site in (steady, shaken):
            site.trade(1, harm={"a": 0.1, "b": 0.3})
        shaken.restart()
    assert steady.raised("guardrail")
    assert (shaken.alerts, shaken.assignments) == (steady.alerts, steady.assignments)
    shaken.define(shaken.definition().stopped({}).after("delete"))
    shaken.run()
    assert not [key for store in shaken.stores.values() for key in store if key.startswith("test@")]


def test_a_harmless_arm_is_seldom_closed_while_the_rate_drifts_and_the_bandit_moves():
    closed = 0
    for seed in range(60):
        crowd = Crowd(seed=seed, guardrails=GUARDRAILS)
        for step in range(25):
            visits, choices = crowd.visit(400)
            crowd.reward(visits, crowd.rng.random(len(visits)) < np.take([0.1, 0.2], choices["arm"]))
            failed = visits[crowd.rng.random(len(visits)) < 0.02 * (1 + step)]
            events = np.zeros(len(failed), REWARD)
            for field in ("key", "check", "timestamp", "read_at"):
                events[field] = failed[field]
            events["event"], events["value"] = name_hash("Payment Failed"), 1
            crowd.engine.reward_rows(events)
            crowd.wait(2 * HOUR)
        closed += bool(crowd.alerts("guardrail"))
    assert closed <= 3


def test_guardrails_cannot_change_while_an_experiment_runs():
    definition = Site(guardrails=GUARDRAILS).definition()
    with pytest.raises(UserError, match="guardrails differs"):
        definition.updated(experiment(window="1m"))


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"guardrails": [{"event": " "}]}, "event needs"),
        ({"guardrails": [{"event": "x", "window": "soon"}]}, "not a duration"),
        ({"guardrails": [{"event": "x", "windw": "1h"}]}, "window"),
        ({"guardrails": [{"event": "x"}] * 2}, "same event"),
        ({"guardrails": [{"event": event} for event in "vwxyz"]}, "limit is 4"),
        ({"guardrails": [{"event": "x"}], "reward": {"event": "x"}}, r"event of \[reward\]"),
        ({"guardrails": [{"event": "x"}], "floor": 0, "stopping": {"rule": "none"}}, "raise floor"),
    ],
)
def test_a_guardrail_that_could_not_work_is_refused(settings, problem):
    with pytest.raises(UserError, match=problem):
        Experiment.from_dict({"name": "test", "arms": ["a", "b"], **settings})
