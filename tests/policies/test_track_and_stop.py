from typing import get_args

import numpy as np
import pytest

from stream_app.config.experiment import Mode
from stream_app.policies.shares import certified_shares
from stream_app.policies.track_and_stop import track
from tests.policies.crowd import Crowd

RATES = np.array([[0.1, 0.4, 0.3], [0.2, 0.5, 0.2], [0.5, 0.1, 0.1]]).T
TRAFFIC = [0.4, 0.5, 0.1]
GROUPS = {"policy": "track_and_stop", "group_by": "g", "groups": list("xyz")}


@pytest.mark.parametrize("mode", get_args(Mode))
@pytest.mark.parametrize("sd", [None, [[0.2, 0.2, 0.6], [0.4, 0.1, 0.1], [0.2, 0.3, 0.2]]])
def test_visitors_follow_the_optimal_shares(mode, sd):
    weights = None if mode == "oblivious" else dict.fromkeys("xyz", 1)
    stopping = {"rule": "none", "weights": weights, "sd": sd}
    reward = {"kind": "amount" if sd else "binary"}
    crowd = Crowd("abc", floor=0, track_and_stop={"mode": mode}, stopping=stopping, reward=reward, **GROUPS)
    crowd.play(RATES, steps=100, size=3000, shares=TRAFFIC, sd=sd and 0.02)
    variances = sd and np.square(sd).T
    best = certified_shares(RATES, [1, 1, 1] if weights else TRAFFIC, TRAFFIC, mode, variances=variances)
    assert crowd.visitors / crowd.visitors.sum() == pytest.approx(best.shares, abs=0.03)


def test_a_starved_choice_comes_first_and_then_the_one_that_lags():
    shares, one = np.array([[0.499, 0.5, 0.001]]), np.ones(1)
    assert track(shares, np.array([[40.0, 53.0, 7.0]]), one).tolist() == [[0, 0, 1]]
    assert track(shares, np.array([[39.0, 52.0, 9.0]]), one).tolist() == [[1, 0, 0]]


def test_active_mode_judges_by_the_traffic_it_was_offered_and_not_by_whom_it_enrolled():
    stopping = {"rule": "none", "sd": [[1, 1, 10]] * 2}
    crowd = Crowd(track_and_stop={"mode": "active"}, stopping=stopping, reward={"kind": "amount"}, **GROUPS)
    crowd.play([[10, 11], [10, 11], [10, 6]], steps=50, size=1000, shares=TRAFFIC, sd=1)
    assert crowd.visitors[2].sum() > 0.4 * crowd.visitors.sum()
    assert crowd.engine.status().arms[0].lift == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("policy", ["track_and_stop", "split"])
def test_a_decided_arm_is_closed(policy):
    crowd = Crowd("abc", policy=policy, stopping={"margin": 0}).play([0.3, 0.1, 0.31], steps=20)
    assert crowd.verdicts == {"b": "worse", "c": None}
    control, closed, still_open = crowd.plan.probabilities[0]
    assert closed == 0
    assert min(control, still_open) > 0.4
