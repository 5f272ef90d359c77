"""Finding the typical shapes of one kind of series: how many there are, and their centroids."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from stream_app.arrays import Bools, Floats, Ints
from stream_app.model import dtw
from stream_app.model.features import Series
from stream_app.model.kmeans import Clustering, kmeans, partition, refine
from stream_app.model.settings import MINIMUM_SHARE

CANDIDATES = range(2, 11)  # the numbers of clusters tried when none is given
_RESTARTS = 2  # for the number that wins
_NEAR_TIE = 0.1  # of the best silhouette
_STRAY = 2.0  # times as far out as all but the rarest series
FEWEST_MEMBERS = 5  # a centroid is published, and a smaller cluster's would give a visitor's series away
_LARGEST_VALUE = 1e100  # beyond it, sums of squared differences could overflow


def find_centroids(
    series: Series, k: int | None, rng: np.random.Generator, progress: Callable[[float], None]
) -> tuple[Series, dict[int, float]]:
    """Centroids, lowest mean first, and the mean silhouette of each number of clusters that was tried.

    Without `k`, silhouettes choose the number. The search runs on a small sample and the winner is
    refined on a larger one, so the cost stops growing with the rows. Long series get smaller samples.
    """
    filled = rng.permutation(np.flatnonzero(series.lengths))
    if len(filled) < FEWEST_MEMBERS:
        return series.take([]), {}
    cells = float(series.lengths[filled].mean()) ** 2  # in one DTW table
    search_size = int(np.clip(math.sqrt(4e9 / cells), 100, 1_000))
    refine_size = int(np.clip(1e8 / cells, 300, 20_000))
    search_size = max(search_size, 10 * (k or 0))
    large = series.take(filled[: max(search_size, refine_size)])
    np.clip(large.values, -_LARGEST_VALUE, _LARGEST_VALUE, out=large.values)
    small = large.span(0, search_size)
    squared = dtw.squared_distances(small, small)
    typical = _typical(large, middle=small.take([np.sqrt(squared).sum(axis=1).argmin()]))
    kept = typical[: len(small)]
    large, small, squared = large.take(typical), small.take(kept), squared[np.ix_(kept, kept)]

    distances, fewest = np.sqrt(squared), FEWEST_MEMBERS * len(small) / len(large)
    found: dict[int, tuple[Ints, Ints]] = {}
    for count in [k] if k else CANDIDATES:
        labels, middles = partition(squared, count, rng, fewest)
        found.setdefault(len(middles), (labels, middles))
    scores = {count: silhouette(distances, labels) for count, (labels, _) in found.items()}
    count = chosen(scores)
    progress(0.2)
    runs = (
        refine(small, small.take(found[count][1])),
        kmeans(small, k or count, rng, restarts=_RESTARTS, squared=squared),
    )
    best = min((_pooled(small, run, fewest) for run in runs), key=lambda run: run.inertia)
    progress(0.7)
    centroids = _pooled(large, refine(large, best.centroids), FEWEST_MEMBERS).centroids
    return centroids.take(np.argsort(centroids.means(), kind="stable")), scores


def chosen(silhouettes: Mapping[int, float]) -> int:
    """The most clusters whose silhouette is about the best.

    The paper takes the very best, but near ties are common and chance decides them. The tree can merge two
    clusters that earn alike, and can never part one.
    """
    best = max(silhouettes.values())
    return max(count for count, score in silhouettes.items() if score >= best - _NEAR_TIE * abs(best))


def _pooled(series: Series, clustering: Clustering, fewest: float) -> Clustering:
    """With the members of clusters that are too small given to the others, smallest first."""
    while len(sizes := np.bincount(clustering.labels)) > 1 and sizes.min() < fewest:
        clustering = refine(series, clustering.centroids.take(np.arange(len(sizes)) != sizes.argmin()))
    return clustering


def _typical(series: Series, middle: Series) -> Bools:
    """All but the strays, which are too few to make a group and lie far beyond the rest.

    A few crawlers would otherwise take the centroids, and leave every other visitor in one cluster.
    """
    distances = np.sqrt(dtw.squared_distances(middle, series)[0])
    reach = np.quantile(distances, 1 - MINIMUM_SHARE, method="higher")
    typical: Bools = distances <= (_STRAY * reach or np.inf)
    return typical


def silhouette(distances: Floats, labels: Ints) -> float:
    """The mean of (b − a) / max(a, b) (Rousseeuw, 1987), for labels 0, 1, … that are all in use.

    a is a series' mean distance to the rest of its cluster, and b to the nearest other cluster. A series
    alone in its cluster scores 0, and so does a single cluster.
    """
    sizes = np.bincount(labels)
    if len(sizes) < 2:
        return 0.0
    totals = np.array([distances[labels == cluster].sum(axis=0) for cluster in range(len(sizes))])
    own = labels, np.arange(len(labels))
    a = totals[own] / np.maximum(sizes[labels] - 1, 1)
    totals[own] = np.inf
    b = (totals / sizes[:, None]).min(axis=0)
    larger = np.maximum(a, b)
    scored = (sizes[labels] > 1) & (larger > 0)
    return float(((b - a)[scored] / larger[scored]).sum() / len(labels))
