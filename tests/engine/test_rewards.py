"""What becomes of a reward."""

import math

import msgpack
import pytest

from stream_app.durations import DAY, HOUR, SECOND
from stream_app.status import RewardCounts
from tests.engine.pipeline import START, Pipeline, experiment

AMOUNT = {"kind": "amount"}


def test_a_reward_read_before_its_visit_joins():
    p = Pipeline(experiment())
    p.visit("v")
    p.now += SECOND
    p.reward("v")
    p.run(topics=["rewards"])
    p.run(after=DAY)
    assert p.earned() == [1]
    assert p.status().rewards == RewardCounts(joined=1)


def test_rewards_from_before_the_visit_or_with_no_visit_are_orphans_but_skew_is_forgiven():
    p = Pipeline(experiment())
    p.visit("early")
    p.visit("skewed")
    p.reward("early", timestamp=START - HOUR)
    p.reward("skewed", timestamp=START - 3 * SECOND)
    p.reward("stranger")
    p.run()
    assert p.status().rewards == RewardCounts(joined=1)
    p.run(after=DAY)
    assert p.earned() == [0, 1]
    assert p.status().rewards == RewardCounts(joined=1, orphan=2)


@pytest.mark.parametrize(("kind", "expected"), [("binary", 1), ("amount", 30)])
def test_a_repeated_reward_id_counts_once_and_distinct_orders_add_up(kind, expected):
    p = Pipeline(experiment(reward={"kind": kind}))
    p.visit("v")
    p.reward("v", value=10, reward_id=7)
    p.run()
    p.restart()
    p.reward("v", value=10, reward_id="7")
    p.reward("v", value=20, reward_id=8)
    p.run(after=DAY)
    assert p.earned() == [expected]
    assert p.status().rewards == RewardCounts(joined=2, duplicate=1)


def test_a_repeat_is_known_for_as_long_as_the_window_is_open_though_the_visit_was_read_late():
    p = Pipeline(experiment(reward=AMOUNT))
    p.visit("v")
    p.reward("v", value=10, reward_id=1)
    p.run(topics=["rewards"], after=DAY)
    p.run(after=HOUR)
    p.reward("v", value=10, reward_id=1, timestamp=START)
    p.run(after=DAY)
    assert p.earned() == [10]


@pytest.mark.parametrize("value", [math.nan, math.inf, "abc", "NaN", "-inf", 1e300, [1]])
def test_a_value_that_is_no_number_is_rejected_and_changes_nothing(value):
    p = Pipeline(experiment(reward=AMOUNT))
    p.visit("v")
    p.send("rewards", msgpack.packb({"visitor_id": "v", "value": value}))
    p.run(after=DAY)
    assert [(r.topic, r.offset, r.reason) for r in p.rejected] == [("rewards", 0, "invalid")]
    assert "value" in p.rejected[0].detail
    assert (p.earned(), p.status().rewards) == ([0], RewardCounts())


def test_values_as_text_and_booleans_are_read():
    p = Pipeline(experiment(reward=AMOUNT))
    p.visit(42)
    p.reward("42", value="12.50")
    p.reward(42, value=True)
    p.run(after=DAY)
    assert p.earned() == [13.5]


def test_one_order_counts_in_each_experiment_by_its_own_rule():
    p = Pipeline(experiment("clicks"), experiment("money", reward={**AMOUNT, "event": "order"}))
    p.visit("v", "clicks")
    p.visit("v", "money")
    p.reward("v", event="order", value=59.9)
    p.reward("v", event="click")
    p.reward("v", event="order", value=5, experiment="clicks")
    p.run(after=DAY)
    assert (p.earned("clicks"), p.earned("money")) == ([1], [59.9])
    assert p.status("money").rewards == RewardCounts(joined=1, ignored=1)


def test_a_cap_limits_each_visitors_sum_and_is_counted():
    p = Pipeline(experiment(reward={**AMOUNT, "cap": 100}))
    for visitor, values in {"whale": [5_000_000], "regular": [60, 60], "small": [50]}.items():
        p.visit(visitor)
        for value in values:
            p.reward(visitor, value=value)
    p.run(after=DAY)
    assert (p.earned(), p.status().capped) == ([50, 100, 100], 2)


def test_a_second_visit_opens_no_second_window():
    p = Pipeline(experiment(window="2d"))
    p.visit("v")
    p.run(after=6 * DAY)
    p.visit("v")
    p.run(after=DAY)
    p.reward("v")
    p.run()
    assert (p.earned(), p.status().rewards) == ([0], RewardCounts(late=1))


def test_the_window_runs_from_the_earliest_visit_even_if_that_is_read_last():
    p = Pipeline(experiment(window="2d", reward=AMOUNT))
    p.visit("v", timestamp=START - DAY)
    p.reward("v", value=1, timestamp=START)
    p.reward("v", value=10, timestamp=START - 6 * DAY)
    p.run()
    p.visit("v", timestamp=START - 7 * DAY)
    p.run()
    p.restart()
    p.run(after=3 * DAY)
    assert (p.earned(), p.status().rewards) == ([10], RewardCounts(joined=1, late=1))


def test_a_reward_for_a_misspelt_experiment_is_rejected_by_name():
    p = Pipeline(experiment())
    p.reward("v", experiment="tset")
    p.run()
    assert [(r.reason, "'tset'" in r.detail) for r in p.rejected] == [("unknown_experiment", True)]
