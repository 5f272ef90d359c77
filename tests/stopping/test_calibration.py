"""Situations in which simpler rules name false winners. benchmarks/calibration.py has many more runs."""

import numpy as np
import pytest
from scipy.stats import binom

from stream_app import simulate
from stream_app.durations import HOUR
from tests.engine.pipeline import Pipeline, experiment
from tests.policies.crowd import TWO_GROUPS, Crowd

AMOUNT = {"kind": "amount"}


def assert_calibrated(wrong):
    assert sum(wrong) <= binom.ppf(0.99, len(wrong), 0.05)


def names_a_winner(crowd):
    return bool({"better", "worse"} & set(crowd.verdicts.values()))


@pytest.mark.parametrize("policy", ["ucb", "split"])
def test_equal_rates_with_delays_of_a_minute_and_of_20_hours(policy):
    world = {"means": [0.05, 0.05], "visits_per_day": 2000, "delays": ["1m", "20h"]}
    runs = simulate(experiment(policy=policy, window="24h", world=world), runs=25, visits=10_000, workers=1)
    assert_calibrated([run.wrong for run in runs.results])


@pytest.mark.parametrize("policy", ["ucb", "linucb", "thompson", "track_and_stop", "split"])
def test_variants_that_tie_or_sit_on_the_margin_beside_a_clear_loser(policy):
    rates, settings = np.outer([0.3, 0.4], [1, 1, 1.05, 0.5]), {"policy": policy, **TWO_GROUPS}
    crowds = [Crowd("abcd", seed=seed, **settings).play(rates, steps=30, size=1500) for seed in range(40)]
    assert sum(crowd.verdicts["d"] in ("worse", "not_better") for crowd in crowds) == 40
    assert_calibrated(
        [c.verdicts["b"] in ("better", "worse") or c.verdicts["c"] in ("worse", "not_better") for c in crowds]
    )
    assert_calibrated([any(alert.arm != "c" for alert in c.alerts("best_in_group")) for c in crowds])


def test_a_day_at_10_percent_split_evenly_and_a_day_at_2_percent_split_10_to_90():
    wrong = []
    for seed in range(30):
        crowd = Crowd(floor=1, seed=seed, stopping={"margin": 0}).play([0.1, 0.1], steps=10, size=1000)
        for _ in range(10):
            crowd.plan.probabilities[:] = 0.1, 0.9
            crowd.play([0.02, 0.02], steps=1, size=1000)
        pooled = [cell.reward_sum / cell.closed for cell in crowd.engine.status().cells]
        assert pooled[0] > 1.5 * pooled[1]
        wrong.append(names_a_winner(crowd))
    assert_calibrated(wrong)


@pytest.mark.parametrize("huge_at", [0, 10, 49])
def test_one_order_of_five_million_among_orders_near_50(huge_at):
    wrong = []
    for seed in range(10):
        crowd = Crowd(reward=AMOUNT, seed=seed, stopping={"margin": 0}).play([50, 50], steps=huge_at, sd=10)
        crowd.reward(crowd.visit(1)[0], 5e6)
        wrong.append(names_a_winner(crowd.play([50, 50], steps=50 - huge_at, sd=10)))
    assert_calibrated(wrong)


def test_a_rate_near_one_with_a_starved_control():
    """A short run of successes in the control must not count as evidence, however rare failures are."""
    wrong = []
    for seed in range(40):
        crowd = Crowd(floor=1, seed=seed, stopping={"margin": 0})
        for _ in range(25):
            crowd.plan.probabilities[:] = 0.02, 0.98
            crowd.play([0.99, 0.99], steps=1)
        wrong.append(names_a_winner(crowd))
    assert_calibrated(wrong)


@pytest.mark.parametrize("policy", ["ucb", "split"])
def test_a_gain_on_weekdays_and_a_larger_loss_at_weekends_is_never_better(policy):
    settings = {
        "seasons": {"groups": {"weekend": {"days": ["sat", "sun"]}, "weekday": {}}},
        "stopping": {"weights": {"weekend": 0.5, "weekday": 0.5}},
        "world": {"means": [[0.2, 0.2], [0.16, 0.22]], "visits_per_day": 10_000},  # starts on a Monday
    }
    runs = simulate(experiment(policy=policy, **settings), runs=5, visits=140_000, workers=1).results
    assert "better" not in [run.verdicts.get("b") for run in runs]


def test_all_negative_amounts_are_ranked_the_right_way_round():
    crowd = Crowd("abc", policy="split", reward=AMOUNT, stopping={"margin": 0})
    crowd.play([-50, -45, -55], steps=20, sd=10)
    assert crowd.verdicts == {"b": "better", "c": "worse"}
    assert crowd.engine.status().arms[0].lift == pytest.approx(0.1, abs=0.05)


def test_rewards_that_are_all_zero_decide_nothing():
    crowd = Crowd(**TWO_GROUPS).play(np.zeros((2, 2)), steps=20, size=5000)
    assert not crowd.engine.alerts
    assert crowd.engine.status().risk_now == 1


def test_one_partition_a_day_behind():
    wrong = []
    for seed in range(20):
        p, rng = Pipeline(experiment(policy="thompson")), np.random.default_rng(seed)
        for turn in range(16):
            for number in range(150):
                p.visit(f"{seed}/{turn}/{number}")
                if rng.random() < 0.3:
                    p.reward(f"{seed}/{turn}/{number}")
            p.run(after=6 * HOUR, partitions=[0])
            if turn >= 4:
                p.assign(1, most=4)  # one turn's visits, rewards and two marks
            if turn == 3:
                # The plans since the first depend on the other partition's visitors, so they must wait.
                assert p.status().closed > 250
                assert p.status().arms[0].lift is None
        assert p.status().arms[0].lift is not None
        wrong.append(any(alert.kind in ("better", "worse") for alert in p.alerts))
    assert_calibrated(wrong)
