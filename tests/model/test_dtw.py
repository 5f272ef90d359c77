import os
import subprocess
import sys

import numpy as np
import pytest
from dtaidistance import dtw as reference
from dtaidistance.dtw_barycenter import dba

from stream_app.model import dtw
from stream_app.model.features import Series


def ragged(seed, count, longest):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=length) for length in rng.integers(1, longest + 1, count)]


def expected_distances(these, those):
    return np.array([[reference.distance_fast(a, b, use_pruning=False) for b in those] for a in these])


@pytest.mark.parametrize(("rows", "columns", "longest"), [(1, 1, 5), (3, 16, 1), (17, 50, 14), (33, 4, 400)])
def test_distances_equal_dtaidistance(rows, columns, longest):
    these, those = ragged(1, rows, longest), ragged(2, columns, longest)
    found = dtw.squared_distances(Series.from_lists(these), Series.from_lists(those))
    np.testing.assert_allclose(np.sqrt(found), expected_distances(these, those), rtol=1e-14)


def test_nearest_across_several_batches():
    series, centroids = ragged(3, 5000, 8), ragged(4, 3, 8)
    labels, costs = dtw.nearest(Series.from_lists(series), Series.from_lists(centroids))
    expected = expected_distances(series, centroids)
    np.testing.assert_array_equal(labels, expected.argmin(axis=1))
    np.testing.assert_allclose(np.sqrt(costs), expected.min(axis=1), rtol=1e-14)


@pytest.mark.parametrize("copies", [1, 20])
def test_ties_empty_series_and_overflow(copies):
    series = Series.from_lists([[1.5], [], [1e300, -1.7e308]] * copies)
    labels, _ = dtw.nearest(series, Series.from_lists([[9], [1], [2], [1]]))
    assert labels.tolist() == [1, 4, 0] * copies


@pytest.mark.parametrize("seed", range(8))
def test_alignment_equals_dtaidistance(seed):
    a, b = ragged(seed, 2, 12)
    assert list(map(tuple, dtw.alignment(a, b).tolist())) == reference.warping_path(a, b)


def test_a_dba_step_equals_dtaidistance_and_leaves_an_empty_cluster_alone():
    series, centroids = ragged(5, 70, 12), ragged(6, 3, 12)
    moved = dtw.barycentres(Series.from_lists(series), np.arange(70) % 2, Series.from_lists(centroids))
    for cluster in (0, 1):
        np.testing.assert_allclose(moved[cluster], dba(series[cluster::2], centroids[cluster]))
    np.testing.assert_array_equal(moved[2], centroids[2])


ON_ANY_PROCESSOR = """
import numpy as np
from stream_app.model import dtw
from stream_app.model.features import Series

rng = np.random.default_rng(0)
series = Series.from_lists([rng.normal(size=length) for length in rng.integers(1, 30, 70)])
centroids = series.take([0, 1, 2])
labels, costs = dtw.nearest(series, centroids)
print(labels.tolist(), costs.tolist(), dtw.barycentres(series, labels, centroids).values.tolist())
"""


def test_a_generic_processor_gives_the_same_bits(tmp_path, capsys):
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", ON_ANY_PROCESSOR], env=generic, text=True)
    exec(ON_ANY_PROCESSOR, {})
    assert printed == capsys.readouterr().out
