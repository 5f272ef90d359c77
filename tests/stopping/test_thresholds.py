import math

import numpy as np
import pytest
from scipy.optimize import minimize

from stream_app.errors import UserError
from stream_app.stopping.thresholds import risks, thresholds

COUNTS = np.array([[400, 300, 20], [100, 150, 30]])
WEIGHTS = [0.5, 0.5]
NAMES = ["practical", "per-arm", "proven"]


def test_the_unproved_thresholds_follow_their_formulas():
    practical = math.log((1 + math.log(1000)) / 0.05)
    assert thresholds("practical", COUNTS, WEIGHTS, risk=0.05) == pytest.approx([practical] * 2)
    assert thresholds("per-arm", COUNTS, WEIGHTS, risk=0.05) == pytest.approx([practical + math.log(4)] * 2)


@pytest.mark.parametrize("risk", [0.5, 0.05, 1e-6, 1e-40])
def test_the_proven_threshold_is_the_best_tuning_of_its_martingale(risk):
    """Kaufmann and Koolen's Lemma 12 gives C(x) as a minimum, which shares no code with its closed form."""
    level = math.log(2 / risk) / 4

    def bound(point):
        z, share = point
        return z * (level - math.log(1 - share)) / share + z * math.log(math.pi**2 / 3 / math.log(z) ** 2)

    best = minimize(bound, [1.3, 0.5], bounds=[(1.001, 1.5), (0.001, 0.999)], tol=1e-13).fun
    watching = [3 * np.log(1 + np.log(COUNTS[:, [0, arm]])).sum() for arm in (1, 2)]
    assert thresholds("proven", COUNTS, WEIGHTS, risk=risk) == pytest.approx(np.add(watching, 4 * best))


@pytest.mark.parametrize("name", NAMES)
def test_a_glr_at_the_threshold_amounts_to_that_risk(name):
    for risk in np.geomspace(1e-200, 0.99, 300):
        at_threshold = thresholds(name, COUNTS, WEIGHTS, risk=risk)
        assert risks(name, COUNTS, WEIGHTS, glr=at_threshold) == pytest.approx([risk] * 2, rel=1e-9, abs=0)


@pytest.mark.parametrize("name", NAMES)
def test_risk_falls_from_one_to_zero_as_evidence_grows(name):
    found = [risks(name, COUNTS, WEIGHTS, glr=[glr, glr])[0] for glr in [*range(200), 1e4, 1e300, math.inf]]
    assert (found[0], found[-1]) == (1, 0)
    assert (np.diff(found) <= 0).all()


@pytest.mark.parametrize("name", NAMES)
def test_nothing_is_decided_before_any_visitor(name):
    assert thresholds(name, np.zeros((2, 2)), WEIGHTS, risk=0.05)[0] > 0
    assert risks(name, np.zeros((2, 2)), WEIGHTS, glr=[0])[0] == 1


def test_a_group_without_weight_costs_the_proven_threshold_nothing():
    alone = thresholds("proven", COUNTS[:1], [1], risk=0.05)
    assert thresholds("proven", COUNTS, [1, 0], risk=0.05) == pytest.approx(alone)


def test_bad_input_is_named():
    with pytest.raises(UserError, match="Did you mean 'per-arm'"):
        thresholds("per_arm", COUNTS, WEIGHTS, risk=0.05)
    with pytest.raises(UserError, match="between 0 and 1"):
        thresholds("proven", COUNTS, WEIGHTS, risk=math.nan)
    with pytest.raises(UserError, match="each of the 2 variants"):
        risks("proven", COUNTS, WEIGHTS, glr=[1, math.nan])
