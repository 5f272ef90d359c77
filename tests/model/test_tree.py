"""`partykit/` holds synthetic tables, and the leaves that R's partykit gives each of their rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stream_app.model.ctree import grow
from stream_app.model.cuts import best_partition
from stream_app.model.features import category
from stream_app.model.settings import DEFAULT_GROUPS, MINIMUM_SHARE, Settings
from stream_app.model.training import train

CASES = Path(__file__).parent / "partykit"


def trained(columns, rewards, **options):
    return train(
        Settings(reward="y", features=tuple(columns), **options), columns, np.asarray(rewards, float)
    )


@pytest.mark.parametrize("case", sorted(path.stem for path in CASES.glob("*.json")))
def test_leaves_and_p_values_equal_partykit(case):
    expected = json.loads((CASES / f"{case}.json").read_text())
    table = pd.read_csv(CASES / f"{case}.csv")
    columns = {
        name: table[name].to_numpy(float) if kind == "numeric" else list(map(category, table[name].tolist()))
        for name, kind in expected["column_types"].items()
        if name != "y"
    }
    model = trained(columns, table["y"], max_groups=0)
    groups, leaves = model.encode(columns, len(table)).groups, expected["leaf_id"]
    assert len(set(zip(groups, leaves, strict=True))) == len(set(leaves)) == len(model.groups)
    assert tuple(np.bincount(groups)) == model.sizes
    p_values = sorted(node.split.p_value for node in model.tree.nodes if node.split)
    np.testing.assert_allclose(p_values, sorted(expected["p_values"]), rtol=1e-8)


def test_noise_is_split_about_as_often_as_the_risk():
    rng = np.random.default_rng(0)
    splits = 0
    for _ in range(1000):
        inputs = np.vstack([rng.normal(size=(2, 300)), rng.integers(0, 5, 300)])
        splits += len(grow(inputs, [0, 0, 5], rng.normal(size=300), risk=0.05)) > 1
    assert 30 <= splits <= 70


def test_by_default_groups_are_few_and_not_tiny():
    x = np.random.default_rng(0).lognormal(size=5000)
    model = trained({"x": x}, x)
    assert len(model.groups) == DEFAULT_GROUPS < len(trained({"x": x}, x, max_groups=0).groups)
    assert min(model.shares) >= MINIMUM_SHARE


def test_the_split_that_explains_most_comes_first():
    a, b = np.random.default_rng(0).integers(2, size=(2, 1000)).astype(float)
    rules = trained({"a": a, "b": b}, 100 * a + b + 9 * a * b, max_groups=3).rules()
    assert list(rules.values()) == ["a is 0", "a is 1 and b is 0", "a is 1 and b is 1"]


def test_rare_flags_do_not_hide_a_feature_that_can_split():
    rows = np.arange(2000)
    a, b, c = (rows < 20) * 1.0, (rows >= 1980) * 1.0, rows % 2 * 1.0
    assert list(trained({"a": a, "b": b, "c": c}, 20 * (a + b) + c).rules().values()) == ["c is 0", "c is 1"]


def test_many_levels_get_the_best_of_all_partitions():
    rng = np.random.default_rng(0)
    x = rng.integers(14, size=400).astype(float)
    y = rng.normal(size=14)[x.astype(int)] + rng.normal(size=400)
    sides = (np.arange(1, 2**13)[:, None] >> x.astype(int) & 1) == 1
    sizes = sides.sum(axis=1)
    gains = (sides @ (y - y.mean())) ** 2 * 400 / (sizes * (400 - sizes))
    assert best_partition(x, y, 7).gain == pytest.approx(gains.max())


@pytest.mark.parametrize("unit", [1e-200, 1e300])
def test_the_tree_does_not_depend_on_units(unit):
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    y = (x > 0) + rng.normal(0, 0.3, 500)
    sizes = trained({"x": x}, y).sizes
    assert len(sizes) > 1
    assert trained({"x": x * unit}, y * unit).sizes == sizes


def test_rules_merge_cuts_and_say_where_missing_values_go():
    x = np.repeat([1.0, 2.0, 3.0, np.nan], [100, 30, 40, 10])
    assert trained({"x": x}, np.repeat([0, 5, 6, 0], [100, 30, 40, 10])).rules() == {
        "g1": "x is at most 1 (or missing)",
        "g2": "x is above 1 and at most 2",
        "g3": "x is above 2",
    }
