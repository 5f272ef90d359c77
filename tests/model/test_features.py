import subprocess
import sys

import numpy as np
import pytest

from stream_app import limits
from stream_app.model.features import Series, category, take


def lists(series):
    return [series[row].tolist() for row in range(len(series))]


def test_gaps_are_dropped_and_never_become_zero():
    given = [[None, 0, 1], [1, None, 3], [None, None], None, [], [np.inf, 2, np.nan]]
    assert lists(Series.from_lists(given)) == [[0, 1], [1, 3], [], [], [], [2]]


def test_arrays_follow_the_same_rule_and_may_be_a_slice():
    assert lists(Series.from_arrays([9, np.nan, 0, 1, 1, np.inf, 3, 9], [1, 4, 4, 7])) == [[0, 1], [], [1, 3]]


def test_past_the_limit_the_newest_points_count():
    series = Series.from_lists([[1], [*range(10_000), None], [2]])
    assert lists(series) == [[1], list(range(10_000 - limits.SERIES_POINTS, 10_000)), [2]]


def test_means_of_empty_and_huge_series():
    means = Series.from_lists([[], [1, 3], [], [1.5e308, 1.5e308], []]).means()
    np.testing.assert_array_equal(means, [np.nan, 2, np.nan, 1.5e308, np.nan])


@pytest.mark.parametrize("rows", [[0, 2], np.array([True, False, True])])
def test_take_works_on_every_kind_of_column(rows):
    assert lists(take(Series.from_lists([[1], [2, 3], []]), rows)) == [[1], []]
    assert take(np.array([1.0, 2.0, 3.0]), rows).tolist() == [1, 3]
    assert take(["a", "b", None], rows) == ["a", None]


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        ([1, 1.0, "1", "1.0"], "1"),
        ([-2.5, "-2.5"], "-2.5"),
        ([True, "true", "TRUE", "True"], "true"),
        ([False, "false", "FALSE"], "false"),
        ([None, "", float("nan")], None),
        (["01234"], "01234"),
        (["Phone"], "Phone"),
    ],
)
def test_a_category_has_one_spelling(spellings, expected):
    assert {category(value) for value in spellings} == {expected}
    assert category(expected) == expected


def test_features_load_without_numba():
    code = "import sys, stream_app.model.features; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
