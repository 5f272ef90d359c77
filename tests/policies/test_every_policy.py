"""The properties that every policy has. A new one is tested by being there."""

import pkgutil
from importlib import import_module
from typing import get_args

import numpy as np
import pytest

from stream_app import policies
from stream_app.config.experiment import Mode, PolicyName
from stream_app.durations import HOUR
from stream_app.errors import UserError
from stream_app.policies import policy_class
from stream_app.policies.policy import Policy
from tests.engine.pipeline import Pipeline, experiment
from tests.policies.crowd import TWO_GROUPS, Crowd

RATES = np.array([[0.2, 0.4, 0.05], [0.3, 0.5, 0.1]])
SETTINGS = {name: {"policy": name} for name in get_args(PolicyName)} | {
    f"{mode}-glr": {"policy": "track_and_stop", "track_and_stop": {"mode": mode}, "stopping": {"rule": "glr"}}
    for mode in get_args(Mode)
}
SETTINGS["active"] = {"policy": "track_and_stop", "track_and_stop": {"mode": "active"}}


@pytest.fixture(params=SETTINGS)
def settings(request):
    return SETTINGS[request.param] | TWO_GROUPS


def test_every_policy_in_the_package_has_a_name():
    for module in pkgutil.iter_modules(policies.__path__):
        import_module(f"{policies.__name__}.{module.name}")
    named = {policy_class(experiment(policy=name)) for name in get_args(PolicyName)}
    assert named == {
        kind for kind in Policy.__subclasses__() if kind.__module__.startswith(policies.__name__)
    }


@pytest.mark.parametrize("name", get_args(PolicyName))
def test_a_policy_can_take_over_a_running_test_unless_it_needs_contexts(name):
    running, wanted = Pipeline(experiment()).definition(), experiment(policy=name)
    if policy_class(wanted).contextual:
        with pytest.raises(UserError, match="context"):
            running.updated(wanted)
    else:
        assert running.updated(wanted).experiment.policy == name


def test_it_finds_the_better_and_the_worse_arm_and_then_earns_or_ends(settings):
    settings["stopping"] = settings.get("stopping", {}) | {"margin": 0}
    crowd = Crowd("abc", **settings).play(RATES, steps=60, size=400)
    assert crowd.verdicts == {"b": "better", "c": "worse"}
    assert len(crowd.alerts("finished")) == 1
    status = crowd.engine.status()
    assert status.recommended == ["b"]
    assert status.risk_now <= 0.05
    if policy_class(crowd.engine.definition.experiment).bandit:
        assert crowd.plan.probabilities[:, 1].min() > 0.9
    else:
        assert not crowd.plan.enrol.any()


@pytest.mark.parametrize(
    ("kind", "mean", "sd"),
    [
        ("binary", 0, None),
        ("binary", 1, None),
        ("binary", 0.1, None),
        ("amount", -50, 5),
        ("amount", 59.9, 0),
    ],
)
def test_probabilities_sum_to_one_and_keep_the_floor_whatever_the_rewards(settings, kind, mean, sd):
    if kind == "amount" and "stopping" in settings:
        settings["stopping"] = {"rule": "glr", "sd": 5}
    settings["stopping"] = settings.get("stopping", {}) | {"min_duration": "1000d"}
    crowd = Crowd("abc", floor=0.09, reward={"kind": kind}, **settings)
    for size in (1, 1, 3, 30, 300, 300, 3000):
        plan = crowd.play(np.full((2, 3), mean), steps=1, size=size, sd=sd).plan
        assert plan.probabilities.sum(axis=1) == pytest.approx(1)
        assert plan.probabilities.min() >= 0.03 - 1e-12
        assert 0 < plan.enrol.min() <= plan.enrol.max() == 1


def test_traffic_is_spread_while_no_window_has_closed(settings):
    crowd = Crowd("abc", **settings)
    for _ in range(20):
        crowd.visit(50)
        crowd.wait(1)
    assert crowd.visitors.sum(axis=0).min() > 0.2 * crowd.visitors.sum()


def test_a_group_that_never_comes_holds_nothing_up(settings):
    crowd = Crowd("abc", **settings).play(RATES, steps=40, size=400, shares=[1, 0])
    assert crowd.verdicts["b"] == "better"


def test_logged_probabilities_are_the_true_ones(settings):
    crowd = Crowd("abc", **settings).play(RATES / 4, steps=1, size=100)
    _, choices = crowd.visit(200_000)
    weighted = np.bincount(choices["arm"], 1 / choices["probability"]) / len(choices)
    assert weighted == pytest.approx(1, abs=0.08)


def converse(p, rounds, *, restarting):
    rng = np.random.default_rng(0)
    for turn in rounds:
        for number in range(150):
            p.visit(f"{turn}/{number}", features={"device": ("phone", "desk")[number % 2]})
        assignments = p.run(after=HOUR // 3)
        if restarting:
            p.restart()
        for assignment in assignments:
            if rng.random() < {"a": 0.2, "b": 0.5, "c": 0.2}[assignment.arm]:
                p.reward(assignment.visitor_id)
    return p.assignments, p.alerts, p.status()


def test_restarts_change_nothing(settings):
    steady, restarted = (
        converse(Pipeline(experiment(arms="abc", **settings), partitions=1), range(24), restarting=restarting)
        for restarting in (False, True)
    )
    assert "better" in [alert.kind for alert in steady[1]]
    assert steady == restarted


def test_a_dropped_arm_gets_no_traffic(settings):
    p = Pipeline(experiment(arms="abc", **settings))
    converse(p, range(2), restarting=False)
    p.define(p.definition().updated(experiment(arms="ac", **settings)))
    *_, status = converse(p, range(2, 3), restarting=False)
    assert [cell.probability > 0 for cell in status.cells] == [True, False, True] * 2
