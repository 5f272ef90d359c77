import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, silhouette_score

from stream_app.model import dtw
from stream_app.model.clustering import chosen, find_centroids, silhouette
from stream_app.model.features import Series
from stream_app.model.kmeans import kmeans

SHAPES = [[0, 0, 4, 4], [4, 4, 0, 0], [0, 4, 4, 0], [4, 0, 0, 4]]


def stretched(rows):
    """Four shapes of about the same mean, each played at a random pace."""
    rng = np.random.default_rng(0)
    kinds = rng.integers(len(SHAPES), size=rows)
    clean = [np.repeat(SHAPES[kind], rng.integers(1, 4, 4)) for kind in kinds]
    return Series.from_lists([points + rng.normal(0, 0.3, len(points)) for points in clean]), kinds


def test_the_silhouette_finds_the_shapes():
    series, kinds = stretched(2500)
    centroids, scores = find_centroids(series, None, np.random.default_rng(1), lambda done: None)
    assert sorted(scores) == list(range(2, 11))
    assert len(centroids) == max(scores, key=scores.get) == 4
    assert adjusted_rand_score(kinds, dtw.nearest(series, centroids)[0]) == 1
    assert (np.diff(centroids.means()) >= 0).all()


def test_a_near_tie_goes_to_more_clusters():
    assert chosen({2: 0.49, 3: 0.5, 4: 0.48, 5: 0.34}) == 4
    assert chosen({2: -0.1, 3: -0.3}) == 2


def test_restarts_keep_the_best_run():
    series, _ = stretched(200)
    rng = np.random.default_rng(2)
    runs = [kmeans(series, 7, rng, restarts=1).inertia for _ in range(4)]
    assert kmeans(series, 7, np.random.default_rng(2), restarts=4).inertia == min(runs) < max(runs)


def test_silhouette_equals_scikit_learn():
    series, labels = stretched(150)
    labels[0] = 4  # alone in its cluster
    distances = np.sqrt(dtw.squared_distances(series, series))
    expected = silhouette_score(distances, labels, metric="precomputed")
    assert silhouette(distances, labels) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("k", [None, 3])
@pytest.mark.parametrize(
    ("lists", "clusters"),
    [([[1], [1, 1], [1, 1, 1]], 1), ([[], None], 0), ([[1, 2]], 1), ([[0], [0], [1e300], [1e300]], 2)],
)
def test_too_few_shapes(lists, clusters, k):
    centroids, _ = find_centroids(
        Series.from_lists(5 * lists), k, np.random.default_rng(0), lambda done: None
    )
    assert len(centroids) == clusters
    assert np.isfinite(centroids.values).all()


@pytest.mark.parametrize("k", [None, 4])
def test_a_few_crawlers_do_not_take_the_centroids(k):
    series, kinds = stretched(1000)
    rng = np.random.default_rng(1)
    crawled = Series.from_lists([*map(series.__getitem__, range(1000)), *rng.exponential(1000, (10, 8))])
    centroids, _ = find_centroids(crawled, k, rng, lambda done: None)
    assert adjusted_rand_score(kinds, dtw.nearest(series, centroids)[0]) == 1


def test_a_distant_shape_that_could_make_a_group_keeps_its_cluster():
    lists = np.random.default_rng(0).normal(size=(1000, 5)) + 1000 * (np.arange(1000) < 30)[:, None]
    centroids, _ = find_centroids(Series.from_lists(lists), None, np.random.default_rng(1), lambda done: None)
    assert centroids.means().round(-1).tolist() == [0, 1000]


@pytest.mark.parametrize("k", [None, 20])
@pytest.mark.parametrize("rows", [4, 12, 45])
def test_no_centroid_stands_for_fewer_than_five_visitors(rows, k):
    series = Series.from_lists([*np.random.default_rng(0).normal(size=(rows - 1, 6)), [40, 41, 42]])
    centroids, _ = find_centroids(series, k, np.random.default_rng(1), lambda done: None)
    sizes = np.bincount(dtw.nearest(series, centroids)[0])[: len(centroids)]
    assert (len(centroids) > 0, (sizes >= 5).all()) == (rows >= 5, True)
