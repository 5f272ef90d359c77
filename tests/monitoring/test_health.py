"""Each health alert is raised once by its problem, cleared when that ends, and never by healthy traffic."""

import math
from collections import defaultdict
from typing import get_args

import numpy as np
import pytest

from stream_app import Engine
from stream_app.durations import DAY, HOUR, MINUTE, SECOND
from stream_app.engine.assigner.grouping import Profiles
from stream_app.engine.rows import VISIT
from stream_app.events import HealthKind
from stream_app.offline.shop import ARMS, Shop
from tests.engine.pipeline import START, experiment
from tests.monitoring.site import Site
from tests.policies.crowd import Crowd

HEALTH = (*get_args(HealthKind), "recovered")


def assert_raised_once_then_cleared(site, kind):
    raised, cleared = site.raised(*HEALTH)
    assert (raised.kind, cleared.kind, cleared.clears) == (kind, "recovered", raised.alert_id)
    assert not site.health


@pytest.mark.parametrize("policy", ["ucb", "linucb", "thompson", "track_and_stop", "split"])
def test_a_healthy_hour_raises_nothing(policy, shop_model):
    """Traffic that swells and ebbs, delayed orders of which a few are late, and some junk."""
    site, shop = Site(ARMS, policy=policy, model=shop_model, partitions=3), Shop(seed=1)
    due = defaultdict(list)
    for step in range(240):
        kinds, features = shop.visitors(shop.random.poisson(50 + 40 * math.sin(step / 15)))
        served = sorted(site.arrive(len(kinds), features), key=lambda each: int(each.visitor_id))
        for kind, each in zip(kinds, served, strict=True):
            if shop.converts(kind, each.arm):
                due[step + int(shop.random.exponential(1.7))].append(each.visitor_id)
        for visitor in due.pop(step, ()):
            site.reward(visitor)
        for _ in range(shop.random.poisson(0.7)):
            site.visit("undefined")
        site.run(after=15 * SECOND)
    assert site.now - START == HOUR
    assert min(site.status().rewards.late, len(site.rejected)) > 0
    assert not site.raised(*HEALTH)


def test_a_thousand_closed_windows_without_a_reward_are_enough():
    site = Site().trade(1, 0, visitors=999).trade(3, visitors=0)
    assert (site.status().closed, site.health) == (999, [])
    site.reward("a visitor with another id")
    site.trade(1, 0, visitors=1).trade(3, visitors=0)
    assert site.health == ["no_rewards"]
    site.restart()
    site.trade(3, 0).trade(1)
    assert_raised_once_then_cleared(site, "no_rewards")


def test_rewards_that_stop_are_noticed_long_before_a_window_of_a_week_closes():
    site = Site(window="7d").trade(4).trade(3, 0).trade(1, visitors=0, every=50 * MINUTE)
    assert not site.health
    site.trade(1, visitors=0, every=15 * MINUTE)
    assert (site.health, site.status().closed) == (["no_rewards"], 0)
    site.trade(1)
    assert_raised_once_then_cleared(site, "no_rewards")


def test_a_problem_that_comes_back_has_a_new_id():
    site = Site().trade(2).trade(6, 0).trade(1).trade(6, 0)
    assert [alert.kind for alert in site.raised(*HEALTH)] == ["no_rewards", "recovered", "no_rewards"]
    assert len({alert.alert_id for alert in site.alerts}) == len(site.alerts)


def test_silence_is_no_problem_where_traffic_has_ended_or_rewards_are_rare_or_come_nightly():
    ended = Site(window="1d").trade(6).trade(3, visitors=0, every=DAY)
    rare = Site().trade(1, 0.002).trade(1, 1, visitors=1).trade(40, 0.0007)
    nightly = Site(window="7d")
    for _ in range(3):
        day = []
        for _ in range(8):
            day += nightly.arrive(300)
            nightly.run(after=3 * HOUR)
        nightly.respond(day, 0.2)
    assert ended.status().closed == 3000
    assert not any(site.raised(*HEALTH) for site in (ended, rare, nightly))


def test_a_rising_share_of_late_rewards():
    site = Site().trade(6, 0.5)
    old = site.assignments[:300]
    for _ in range(8):
        site.respond(old, 1)
        site.trade(1, 0.5)
    assert site.health == ["late_rewards"]
    site.trade(6, 0.5)
    assert_raised_once_then_cleared(site, "late_rewards")


def test_late_rewards_are_no_problem_while_nobody_is_enrolled():
    site = Site().trade(6, 0.5)
    site.define(site.definition().after("pause"))
    for _ in range(6):
        site.respond(site.assignments[:300], 1)
        site.run(after=MINUTE)
    assert site.status().rewards.late == 1800
    assert not site.raised(*HEALTH)


def test_a_rising_share_of_rejected_events_stays_raised_for_as_long_as_it_lasts():
    site = Site().trade(4)
    for _ in range(20):
        for _ in range(150):
            site.send("visits", b"{")
        site.trade(1)
    assert site.health == ["rejected_events"]
    site.trade(5)
    assert_raised_once_then_cleared(site, "rejected_events")


@pytest.mark.parametrize("policy", ["ucb", "linucb"])
def test_visits_picked_by_their_arm_contradict_the_logged_probabilities(policy):
    crowd = Crowd(policy=policy, floor=0.5)
    engine = crowd.engine = Engine(experiment(policy=policy, floor=0.5), time=START, monitored=True)
    crowd.play([0.2, 0.2], steps=10)
    assert not engine.status().health
    visits = np.zeros(2000, VISIT)
    visits["key"], visits["check"] = crowd.rng.integers(1, 2**63, (2, len(visits)))
    visits["timestamp"] = visits["read_at"] = engine.time
    everyone = Profiles(np.zeros(len(visits), np.int64))
    kept = (engine.preview_rows(visits, everyone)["arm"] == 0) | (crowd.rng.random(len(visits)) < 0.2)
    engine.assign_rows(visits[kept], everyone.take(kept))
    crowd.play([0.2, 0.2], steps=2)
    assert [alert.kind for alert in engine.status().health] == ["sample_mismatch"]
    crowd.play([0.2, 0.2], steps=20, size=20_000)  # the few that are missing no longer matter
    assert [alert.kind for alert in engine.alerts if alert.kind in HEALTH] == ["sample_mismatch", "recovered"]


def test_visits_that_lose_their_features_shift_the_groups(shop_model):
    site, shop = Site(model=shop_model), Shop(seed=2)
    site.trade(4, features=lambda count: shop.visitors(count)[1]).trade(6)
    assert site.health == ["group_shift"]
    site.trade(6, features=lambda count: shop.visitors(count)[1])
    assert_raised_once_then_cleared(site, "group_shift")


def test_a_backlog_of_rewards_is_lag_and_not_silence():
    site = Site().trade(3)
    for _ in range(8):
        for visitor in range(500):
            site.visit(f"{site.now}/{visitor}")
        site.reward(f"{site.now}/0")
        site.run(after=MINUTE, topics=["visits"])
    assert site.health == ["lag"]
    site.run(after=SECOND)
    assert_raised_once_then_cleared(site, "lag")


def test_an_assigner_that_is_behind_is_lag_too():
    site = Site().trade(2)
    for _ in range(12):
        site.run(after=MINUTE, partitions=[])
        for partition in range(2):
            site.assign(partition, most=1)
    assert site.health == ["lag"]


def test_lost_data_stays_an_alert_until_its_windows_have_closed():
    site = Site(window="1h").trade(1)
    site.reward(0)
    site.position["rewards"] = site.since["rewards"] = len(site.topics["rewards"])
    site.trade(1, visitors=0).trade(1, visitors=0, every=50 * MINUTE)
    assert site.health == ["data_lost"]
    site.trade(1, visitors=0, every=20 * MINUTE)
    assert_raised_once_then_cleared(site, "data_lost")


def test_a_verdict_reached_during_a_health_alert_says_so():
    site = Site()
    while not site.raised("better"):
        for _ in range(200):
            site.send("visits", b"{")
        site.trade(1, {"a": 0.2, "b": 0.3})
    [verdict] = site.raised("better")
    assert verdict.during == ["rejected_events"]
    assert "during a health alert: rejected_events" in verdict.message
    site.trade(6).restart()
    site.trade(1)
    assert (site.health, site.status().arms[0].reached_during) == ([], ["rejected_events"])


def test_stopping_an_experiment_clears_its_alerts():
    site = Site().trade(6, 0)
    site.define(site.definition().stopped({}))
    site.trade(2, 0)
    assert_raised_once_then_cleared(site, "no_rewards")
