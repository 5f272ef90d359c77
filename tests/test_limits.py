"""Past a stated limit the refusal is clear; at the limit, records still fit in Kafka."""

import json

import pytest

from stream_app import Engine, UserError, limits
from stream_app.durations import DAY
from tests.engine.pipeline import Pipeline, experiment


def names(count):
    return [f"{number:03}".ljust(limits.NAME_LENGTH, "é") for number in range(count)]


@pytest.mark.parametrize(
    "settings",
    [
        {"arms": names(limits.ARMS + 1)},
        {"group_by": "g", "groups": names(limits.GROUPS + 1)},
        {"arms": names(8), "group_by": "g", "groups": names(limits.CELLS // 8 + 1)},
        {"name": "x" * (limits.NAME_LENGTH + 1)},
        {"arms": ["a", "b" * (limits.NAME_LENGTH + 1)]},
    ],
)
def test_an_experiment_past_a_limit_is_refused_with_the_limit(settings):
    with pytest.raises(UserError, match=r"limit|100"):
        Engine(experiment(**settings))


@pytest.mark.parametrize("arms", [2, limits.ARMS])
def test_the_largest_experiments_store_only_records_that_kafka_takes(arms):
    groups = names(limits.CELLS // arms)
    p = Pipeline(experiment(arms=names(arms), group_by="g", groups=groups, policy="thompson"))
    for batch in range(3):
        for number in range(15_000):
            p.visit(f"{batch}-{number}", features={"g": groups[number % len(groups)]})
        p.run(after=DAY, partitions=[0])  # the other partition lags, so that scoring has to hold these back
    p.run()
    assert p.status().closed == 45_000
    assert max(len(record) for store in p.stores.values() for record in store.values()) < 1_000_000


def test_nesting_up_to_the_stated_depth_is_ignored_like_any_unknown_field():
    p = Pipeline(experiment())
    visit = json.dumps({"experiment": "test", "visitor_id": 1, "deep": None})
    p.send("visits", visit.replace("null", "[" * 500 + "]" * 500).encode())
    assert [each.reason for each in p.run()] == ["new"]


def test_a_prefix_takes_only_so_many_experiments(deployment, monkeypatch):
    monkeypatch.setattr(limits, "EXPERIMENTS", 2)
    deployment.apply("one")
    deployment.apply("two")
    with pytest.raises(UserError, match="limit of 2 experiments"):
        deployment.apply("three")
