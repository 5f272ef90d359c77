import numpy as np
import pytest

from stream_app import limits
from stream_app.errors import UserError
from stream_app.model.context import DEVIATIONS
from stream_app.model.dtw import _distances, _smallest
from stream_app.model.features import Feature, Series, take
from stream_app.model.tree import _descend
from stream_app.offline.fit import fit
from stream_app.tables.table import read_table
from tests.model.contexts import matrix

RISING, FALLING = [0, 2, 5], [5, 2, 0]


def visitors(series, devices=None, ages=None):
    rows = len(series)
    return {
        "activity": Series.from_lists(series),
        "device": devices or ["phone"] * rows,
        "age": np.array(ages or [40.0] * rows),
    }


def test_the_groups_are_the_planted_ones(model):
    assert model.features == (
        Feature("activity", "series"),
        Feature("device", "category"),
        Feature("age", "number"),
    )
    assert model.groups == ("g1", "g2", "g3", "g4")
    encoding = model.encode(visitors([RISING, RISING, FALLING, FALLING], ["phone", "desk"] * 2), 4)
    assert np.take(model.means, encoding.groups) == pytest.approx([0.85, 0.55, 0.35, 0.05], abs=0.06)
    assert encoding.fallbacks == 0
    rule = model.rules()[model.groups[encoding.groups[1]]]
    assert rule == f"activity is in cluster {encoding.labels[1, 0]} and (device is desk or tablet)"


def test_results_are_the_same_offline_live_and_in_any_batch(model, shop):
    table = read_table(shop)
    offline = model.encode({f.name: table.column(f.name, f.kind) for f in model.features}, len(table))
    assert tuple(np.bincount(offline.groups)) == model.sizes
    live = visitors(shop.activity.tolist(), shop.device.tolist(), shop.age.tolist())
    order = np.random.default_rng(0).permutation(len(shop))
    for rows in np.split(order, np.cumsum([0, 1, 1, 2, 3, 15, 16, 17, 200])):
        batch = model.encode({name: take(column, rows) for name, column in live.items()}, len(rows))
        np.testing.assert_array_equal(batch.labels, offline.labels[rows])
        np.testing.assert_array_equal(batch.groups, offline.groups[rows])


def test_lengths_never_seen_in_fitting(model):
    long = [5.0] * (10_000 - limits.SERIES_POINTS) + np.linspace(0, 5, limits.SERIES_POINTS).tolist()
    given = [RISING, np.linspace(0, 5, 15), long, long[-limits.SERIES_POINTS :], [3], [], None, [None, None]]
    labels = model.encode(visitors(given), len(given)).labels[:, 0].tolist()
    assert labels[0] == labels[1]
    assert labels[2] == labels[3]
    assert max(labels[:5]) < 2
    assert labels[5:] == [2, 2, 2]
    assert model.encode({}, 1).labels.tolist() == [[2]]


def test_an_empty_series_can_be_a_group(shop):
    silent = shop.assign(activity=[[] if bought else [1, 2] for bought in shop.bought])
    model = fit(silent, reward="bought", features=["activity"])
    encoding = model.encode({}, 1)
    assert model.rules()[model.groups[encoding.groups[0]]] == "activity is empty"
    assert encoding.fallbacks == 0


def test_unseen_null_and_absent_take_the_larger_branch_and_are_counted(model):
    columns = visitors([RISING] * 4, ["phone", "watch", None, "desk"])
    encoding = model.encode(columns, 4)
    phone, watch, null, desk = encoding.groups
    assert phone == watch == null != desk
    assert encoding.fallbacks == 2
    absent = model.encode({"activity": columns["activity"]}, 4)
    assert (absent.groups.tolist(), absent.fallbacks) == ([phone] * 4, 4)
    assert model.encode({}, 3).fallbacks == 3  # once a visitor, however many branches


def test_huge_values_stay_in_range(model):
    columns = visitors([[1e300], [-1.7e308, 1.7e308]], ages=[1.7e308, np.inf])
    encoding = model.encode(columns, 2)
    assert encoding.labels.max() < 2
    assert set(encoding.groups) <= set(range(len(model.groups)))
    assert matrix(model, columns)[:, -1].tolist() == [DEVIATIONS, 0]


def test_context(model, shop):
    age = shop.age.mean() + shop.age.std(ddof=0)
    columns = visitors([RISING, []], ["desk", "watch"], [age, np.nan])
    encoding = model.encode(columns, 2)
    expected = [[*np.eye(3)[encoding.labels[0, 0]], 0, 1, 0, 1], [0, 0, 1, 0, 0, 0, 0]]
    np.testing.assert_allclose(matrix(model, columns), expected)
    assert model.design.width == 7


def test_the_mean_encoder_sees_level_and_not_shape(shop):
    raised = shop.assign(
        activity=[[value + 10 * b for value in s] for s, b in zip(shop.activity, shop.bought, strict=True)]
    )
    model = fit(raised, reward="bought", features="activity", encoder="mean")
    assert model.rules()["g2"].startswith("the mean of activity is above")
    columns = {"activity": Series.from_lists([RISING, FALLING, [12], []])}
    encoding = model.encode(columns, 4)
    assert encoding.groups[:3].tolist() == [0, 0, 1]
    assert (encoding.labels[:, 0].tolist(), encoding.fallbacks) == ([0, 0, 0, 1], 1)
    means = raised.activity.map(np.mean)
    expected = [(12 - means.mean()) / means.std(ddof=0), 0]
    np.testing.assert_allclose(matrix(model, columns)[2:, 0], expected)


def test_a_column_of_the_wrong_length_is_refused(model):
    with pytest.raises(UserError, match="'activity' has 1 rows, not 2"):
        model.encode(visitors([RISING]), 2)


def test_batches_of_every_size_share_their_kernels(model):
    model.encode(visitors([RISING]), 1)
    for rows in (0, 1, 2, 5000):
        model.encode(visitors([RISING] * rows), rows)
    assert [len(kernel.signatures) for kernel in (_distances, _smallest, _descend)] == [1, 1, 1]
