import json
import math
from pathlib import Path

import numpy as np
import pytest

from stream_app.errors import UserError
from stream_app.policies.shares import certified_shares, fast_shares
from stream_app.stopping.likelihood import glr

# Two independent solvers agree on each value. The file is [arm, group].
REFERENCE = json.loads((Path(__file__).parents[1] / "stopping" / "track_and_stop.json").read_text())
TOLERANCE = REFERENCE["suggested_tolerance"]
SEEING_MODES = ["active", "proportional", "agnostic"]
MODES = [*SEEING_MODES, "oblivious"]

each_instance = pytest.mark.parametrize("case", REFERENCE["instances"], ids=lambda case: case["name"])


def problem(case, mode):
    return {
        "means": np.transpose(case["mu"]),
        "weights": case["alpha" if mode == "oblivious" else "beta"],
        "traffic": case["alpha"],
        "mode": mode,
        "variances": case["variance"] and np.transpose(case["variance"]),
    }


def time_with(shares, means, weights, variances=None, **_):
    return 1 / glr(shares, shares * means, weights, variances=variances).min()


@each_instance
@pytest.mark.parametrize("mode", MODES)
def test_reference_values(case, mode):
    expected = case["modes"][mode]
    shares, time, gap = certified_shares(**problem(case, mode))
    assert time == pytest.approx(expected["T_star"], rel=TOLERANCE["T_relative"])
    assert gap <= 1e-9
    found = shares.sum(axis=0) if mode == "oblivious" else shares
    assert found == pytest.approx(np.transpose(expected["w_star"]), abs=TOLERANCE["w_absolute"])


@each_instance
@pytest.mark.parametrize("mode", SEEING_MODES)
def test_the_fast_form_is_within_half_a_percent(case, mode):
    given = problem(case, mode)
    assert time_with(fast_shares(**given), **given) <= 1.005 * case["modes"][mode]["T_star"]


def test_more_control_never_takes_longer_even_with_rates_at_zero_and_one():
    rng = np.random.default_rng(0)
    for _ in range(60):
        shape = rng.integers(1, 6), rng.integers(2, 6)
        means = np.clip(rng.uniform(-0.2, 1.1, shape), 0, 1)
        weights, traffic = rng.dirichlet(np.full(shape[0], 3), 2)
        active, proportional, agnostic = (certified_shares(means, weights, traffic, m) for m in SEEING_MODES)
        assert max(active.gap, proportional.gap, agnostic.gap) < 0.02
        for freer, tighter in [(active, proportional), (proportional, agnostic)]:
            assert freer.characteristic_time / (1 + freer.gap) <= tighter.characteristic_time * (1 + 1e-9)
        assert proportional.shares.sum(axis=1) == pytest.approx(traffic)
        assert agnostic.shares == pytest.approx(np.outer(traffic, agnostic.shares.sum(axis=0)))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("variances", [None, np.full((2, 3), 4.0)])
def test_a_tie_takes_for_ever_and_draws_all_the_visits(mode, variances):
    means = [[0.1, 0.3, 0.4], [0.3, 0.1, 0.4]]
    shares, time, _ = certified_shares(means, [0.5, 0.5], [0.5, 0.5], mode, variances=variances)
    assert time == math.inf
    assert shares.sum(axis=0) == pytest.approx([0.5, 0.5, 0], abs=1e-3)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("rate", [0, 0.2, 1])
def test_when_all_tie_the_control_gets_root_k_times_a_variants_share(mode, rate):
    shares = fast_shares(np.full((2, 5), rate), [0.7, 0.3], [0.7, 0.3], mode)
    assert shares == pytest.approx(np.outer([0.7, 0.3], [2, 1, 1, 1, 1]) / 6, abs=0.01)


def test_counts_widen_each_squared_gap_by_its_variance():
    counts, variances = np.array([[100, 50, 200]]), np.array([[1, 2, 4]])
    doubt = variances[0, 0] / counts[0, 0] + variances[0, 1:] / counts[0, 1:]
    widened = [[0, *np.sqrt(np.square([0, -0.3]) + doubt)]]
    found = fast_shares([[0, 0, -0.3]], [1], [1], "active", variances=variances, counts=counts)
    assert found == pytest.approx(fast_shares(widened, [1], [1], "active", variances=variances))


@pytest.mark.parametrize("mode", MODES)
def test_a_chance_tie_between_rates_does_not_starve_the_other_variants(mode):
    means, even = [[0.1, 0.1, 0.13], [0.2, 0.2, 0.23]], [0.5, 0.5]
    early, late = (fast_shares(means, even, even, mode, counts=np.full((2, 3), n)) for n in (100, 100_000))
    assert early[:, 2].sum() > 0.1 > 0.01 > late[:, 2].sum()


def test_a_group_without_weight_is_skipped_if_it_can_be_and_is_otherwise_wasted():
    means = [[0.1, 0.2, 0.15], [0.5, 0.1, 0.9]]
    alone = certified_shares(means[:1], [1], [1], "active").characteristic_time
    active, proportional, agnostic = (certified_shares(means, [1, 0], [0.25, 0.75], m) for m in SEEING_MODES)
    assert not active.shares[1].any()
    assert active.characteristic_time == pytest.approx(alone)
    assert (proportional.characteristic_time, agnostic.characteristic_time) == pytest.approx([4 * alone] * 2)


def test_a_group_without_traffic_still_has_a_split():
    shares = fast_shares([[0.1, 0.2], [0.3, 0.4]], [1, 0], [1, 0], "proportional")
    assert shares[1] / shares[1].sum() == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_an_amount_does_not_matter(unit):
    given = problem(REFERENCE["instances"][-1], "proportional")
    scaled = given | {"means": given["means"] * unit, "variances": given["variances"] * unit**2}
    assert certified_shares(**scaled).shares == pytest.approx(certified_shares(**given).shares)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mode": "oblivious"}, "never sees groups"),
        ({"mode": "proportionnal"}, "Did you mean 'proportional'"),
        ({"means": [[0.1, 1.2], [0.1, 0.2]]}, "between 0 and 1"),
        ({"means": [[0.1], [0.2]]}, "at least two arms"),
        ({"traffic": [1]}, "traffic shares have shape"),
    ],
)
def test_bad_input_is_named(change, message):
    given = {"means": [[0.1, 0.2]] * 2, "weights": [0.5, 0.5], "traffic": [0.9, 0.1], "mode": "active"}
    with pytest.raises(UserError, match=message):
        fast_shares(**given | change)
