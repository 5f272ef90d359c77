import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import rel_entr
from scipy.stats import chi2_contingency

from stream_app.errors import UserError
from stream_app.stopping.likelihood import glr

# Two independent solvers agree on each value. The file is [arm, group].
REFERENCE = json.loads(Path(__file__).with_name("track_and_stop.json").read_text())


def divergence(x, other):
    return rel_entr(x, other) + rel_entr(1 - x, 1 - other)


@pytest.mark.parametrize("case", REFERENCE["glr"], ids=lambda case: case["name"])
def test_reference_values(case):
    found = glr(
        np.transpose(case["counts"]),
        np.transpose(case["sums"]),
        case["beta"],
        variances=case["variance"] and np.transpose(case["variance"]),
        offset=case["offset"],
    )
    assert found == pytest.approx(case["glr_per_arm"], abs=REFERENCE["suggested_tolerance"]["glr_absolute"])


def test_one_group_is_half_the_g_statistic_at_any_size():
    rng = np.random.default_rng(0)
    for _ in range(100):
        counts = np.ceil(10 ** rng.uniform(0, 9, 2))
        sums = rng.binomial(counts.astype(int), rng.choice([0, 0.001, 0.05, 0.051, 0.9, 1], 2))
        if 0 < sums.sum() < counts.sum():
            g = chi2_contingency([sums, counts - sums], correction=False, lambda_="log-likelihood").statistic
            assert glr([counts], [sums], [1])[0] == pytest.approx(g / 2, rel=1e-7, abs=1e-6)


@pytest.mark.parametrize("offset", [-0.6, -0.01, 0.02, 0.3, 0.95])
@pytest.mark.parametrize("sums", [(0, 0), (4, 9), (40, 0), (40, 25)])
def test_an_offset_agrees_with_a_direct_search(sums, offset):
    def cost(control):
        return 40 * divergence(sums[0] / 40, control) + 25 * divergence(sums[1] / 25, control + offset)

    bounds = (max(0, -offset), min(1, 1 - offset))
    direct = minimize_scalar(cost, bounds=bounds, method="bounded", options={"xatol": 1e-12}).fun
    assert glr([[40, 25]], [sums], [1], offset=offset)[0] == pytest.approx(direct, rel=1e-5)


def test_counting_failures_instead_of_conversions_changes_nothing():
    rng = np.random.default_rng(1)
    for _ in range(200):
        counts = np.ceil(10 ** rng.uniform(0, 6, (4, 3)))
        sums = rng.binomial(counts.astype(int), rng.choice([0, 0.01, 0.3, 1], (4, 3)))
        weights = rng.dirichlet(np.ones(4))
        assert glr(counts, counts - sums, weights) == pytest.approx(glr(counts, sums, weights), 1e-8, 1e-8)


def test_an_empty_cell_gives_no_evidence_unless_its_group_has_no_weight():
    counts, sums = [[100, 100, 100], [50, 0, 50]], [[10, 30, 30], [5, 0, 15]]
    both = glr(counts, sums, [0.5, 0.5])
    assert both[0] == 0 < both[1]
    assert glr(counts, sums, [1, 0]) == pytest.approx(glr(counts[:1], sums[:1], [1]))


def test_an_impossible_hypothesis_is_refuted_outright():
    assert glr([[10, 10]], [[2, 5]], [1], offset=1.5)[0] == math.inf
    assert list(glr([[10, 10, 10]], [[2, 5, 2]], [1], variances=[[0, 0, 0]])) == [math.inf, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sums": [[1, 11]]}, "between 0 and the visitors"),
        ({"sums": [[1, math.nan]]}, "finite number for each group"),
        ({"counts": [[10], [10]]}, r"shape \(1, 2\), groups first"),
        ({"weights": [0]}, "weights are all 0"),
        ({"weights": [-1]}, "not negative"),
        ({"variances": [[1, math.nan]]}, "variances must be finite"),
        ({"offset": math.nan}, "offset"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(UserError, match=message):
        glr(**{"counts": [[10, 10]], "sums": [[1, 2]], "weights": [1]} | change)
