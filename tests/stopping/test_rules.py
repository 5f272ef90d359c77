"""What each stopping rule says, and when."""

import math

import numpy as np
import pytest

from stream_app.durations import DAY, HOUR
from stream_app.stopping.likelihood import glr
from tests.engine.pipeline import Pipeline, experiment
from tests.policies.crowd import TWO_GROUPS, Crowd

WEEK = {"groups": {"weekend": {"days": ["sat", "sun"]}, "weekday": {}}}


def test_the_sequence_is_its_formula_applied_visitor_by_visitor():
    crowd = Crowd(policy="thompson", stopping={"rule": "none"})
    seen, m, s, q, weight, control, control_q = [], None, 0, 0, 0, 0, 0
    for size in (128, 128, 256, 512, 1024):  # each ends a cohort
        p = crowd.plan.probabilities[0]
        visits, choices = crowd.visit(size)
        x = crowd.rng.random(size) < np.array([0.2, 0.25])[choices["arm"]]
        crowd.reward(visits, x)
        crowd.engine.close_all()
        crowd.engine.learn()
        for arm, reward in zip(choices["arm"], x, strict=True) if m else ():
            h = m / (m * (1 - m) * (1 / p[0] + 1 / p[1]))
            psi = (reward - m) / p[arm] * (1 if arm else -1)
            s, q, weight = s + h * psi, q + (h * psi) ** 2, weight + h
            control += h * (m if arm else m - psi)
            control_q += 0 if arm else (h * psi) ** 2
        seen += x.tolist()
        m = np.mean(seen)
    logs = 2 * math.log(1 / 0.05) + math.log(1 + q / 100)
    status = crowd.engine.status()
    assert status.control_rate == pytest.approx(control / weight)
    for side, lift in zip((1, -1), status.arms[0].interval, strict=True):
        radius = math.sqrt((q + ((1 + lift) ** 2 - 1) * control_q + 100) * logs)
        assert s - lift * control == pytest.approx(side * radius)


def test_the_interval_holds_a_large_lift_at_every_look():
    missed = 0
    for seed in range(20):
        crowd, intervals = Crowd(seed=seed), []
        for _ in range(20):
            intervals.append(crowd.play([0.02, 0.08], steps=1, size=3000).engine.status().arms[0].interval)
        assert intervals[-1]
        missed += any(not low <= 3 <= high for low, high in filter(None, intervals))
    assert missed <= 2


def test_a_tie_ends_as_not_better():
    assert Crowd(policy="split").play([0.4, 0.4], steps=60, size=2000).verdicts == {"b": "not_better"}


def test_a_decided_variant_hands_its_risk_on():
    def width(others):
        crowd = Crowd("abcde", floor=1, stopping={"margin": 0}).play([0.3, 0.3, *others], steps=20, size=2000)
        low, high = crowd.engine.status().arms[0].interval
        return high - low

    assert width([0.2, 0.4, 0.2]) < 0.92 * width([0.3, 0.3, 0.3])


def test_weights_decide_whose_lift_counts():
    rates, shares = [[0.2, 0.3], [0.4, 0.2]], [0.9, 0.1]
    for weights, verdict in ((None, "better"), ({"phone": 1, "desk": 1}, "worse"), ({"desk": 1}, "worse")):
        for rule in ("sequence", "glr"):
            crowd = Crowd(
                policy="split", stopping={"weights": weights, "rule": rule, "margin": 0}, **TWO_GROUPS
            )
            assert crowd.play(rates, steps=30, size=1000, shares=shares).verdicts == {"b": verdict}


def test_seasons_wait_for_a_whole_cycle_and_then_count_by_their_traffic():
    p, rng = (
        Pipeline(experiment(policy="split", seasons=WEEK, stopping={"rule": "none"})),
        np.random.default_rng(0),
    )
    for day in range(8):  # from a Friday
        for number in range(1500):
            p.visit(f"{day}/{number}")
        for a in p.run():
            if rng.random() < (0.3 if a.arm == "a" else {"weekend": 0.15, "weekday": 0.6}[a.group]):
                p.reward(a.visitor_id)
        p.run(after=DAY)
        p.restart()
        assert (p.status().arms[0].lift is None) == (day < 7)
    assert p.status().arms[0].lift == pytest.approx(5 / 7 - 0.5 * 2 / 7, abs=0.12)


def test_no_verdict_comes_before_min_duration():
    crowd = Crowd(policy="split", stopping={"min_duration": "2d"}, **TWO_GROUPS)
    crowd.play([[0.1, 0.5]] * 2, steps=20)
    assert not crowd.engine.alerts
    crowd.wait(2 * DAY)
    assert [alert.kind for alert in crowd.engine.alerts[:2]] == ["better", "finished"]


def test_the_deadline_ends_undecided_arms_as_inconclusive():
    crowd = Crowd("abc", policy="split", stopping={"deadline": "2d"}).play([0.2, 0.5, 0.2], steps=10)
    crowd.wait(2 * DAY)
    crowd.wait(DAY)
    assert [(alert.kind, alert.arm) for alert in crowd.engine.alerts] == [
        ("better", "b"),
        ("inconclusive", "c"),
    ]
    low, high = crowd.alerts("inconclusive")[0].interval
    assert low < 0 < high
    assert crowd.engine.status().state == "finished"
    assert not crowd.plan.enrol.any()


def test_the_deadline_waits_for_a_partition_that_is_behind():
    p = Pipeline(experiment(stopping={"deadline": "2h"}))
    p.run(after=3 * HOUR, partitions=[0])
    assert not p.alerts
    p.run()
    assert [alert.kind for alert in p.alerts] == ["inconclusive"]


def test_each_group_is_told_its_best_arm_or_that_it_is_indifferent():
    crowd = Crowd("abc", floor=1, stopping={"margin": 0.1}, **TWO_GROUPS)
    crowd.play([[0.5, 0.3, 0.2], [0.3, 0.5, 0.5]], steps=60, size=4000)
    alerts = crowd.alerts("best_in_group")
    assert [alert.arm for alert in alerts if alert.group == "phone"] == ["a"]
    assert {alerts[-1].arm, *alerts[-1].tied} == {"b", "c"}
    assert "Group desk is indifferent between" in alerts[-1].message
    assert len({alert.alert_id for alert in alerts}) == len(alerts) <= 3
    assert {group: set(arms) for group, arms in crowd.engine.status().best.items()} == {
        "phone": {"a"},
        "desk": {"b", "c"},
    }


@pytest.mark.parametrize(("threshold", "tests"), [("practical", 1), ("per-arm", 4)])
def test_the_glr_rule_reports_the_papers_risk(threshold, tests):
    stopping = {"rule": "glr", "threshold": threshold, "weights": {"phone": 1, "desk": 3}, "risk": 1e-30}
    crowd = Crowd("abc", policy="split", stopping=stopping, **TWO_GROUPS)
    status = crowd.play([[0.2, 0.3, 0.1], [0.3, 0.4, 0.2]], steps=20).engine.status()
    counts, sums = np.array([(cell.closed, cell.reward_sum) for cell in status.cells]).T.reshape(2, 2, 3)
    risks = tests * (1 + math.log(4000)) * np.exp(-glr(counts, sums, [0.25, 0.75]))
    assert [arm.risk_now for arm in status.arms] == pytest.approx(risks)
    assert (status.recommended, status.risk_now) == (["b"], pytest.approx(risks.max()))


def test_the_practical_threshold_decides_all_arms_at_once_and_the_proven_one_takes_longest():
    def moments(threshold):
        crowd = Crowd("abc", policy="split", stopping={"rule": "glr", "threshold": threshold, "margin": 0})
        alerts = crowd.play([0.3, 0.7, 0.22], steps=150).engine.alerts
        assert all("assumes that rates do not drift" in alert.message for alert in alerts)
        assert [alert.kind for alert in alerts] == ["better", "worse", "finished"]
        assert alerts[0].interval[0] > 0 > alerts[1].interval[1]
        return [alert.visitors for alert in alerts[:2]]

    practical, per_arm, proven = map(moments, ["practical", "per-arm", "proven"])
    assert per_arm[0] < practical[0] == practical[1] < proven[1]
