"""K-means under DTW, with DBA centroids.

After Claeys, Maumy-Bertrand and Gançarski (2024), except that it starts from spread-out seeds, not from a
random partition. A centroid keeps the length of its seed. No series here may be empty.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_app.arrays import Ints
from stream_app.model import dtw
from stream_app.model.features import Series

_MOST_STEPS = 50
_SETTLED = 3e-3  # a step that lowers the inertia by less than this share is the last


class Clustering(NamedTuple):
    centroids: Series
    labels: Ints
    inertia: float  # the sum of squared distances to the nearest centroid


def kmeans(series: Series, k: int, rng: np.random.Generator, *, restarts: int) -> Clustering:
    """The best of `restarts` runs. It has fewer than `k` clusters if the series have fewer shapes."""
    runs = (refine(series, _seeds(series, k, rng)) for _ in range(restarts))
    return min(runs, key=lambda run: run.inertia)


def refine(series: Series, centroids: Series) -> Clustering:
    """Lloyd's iterations: average each cluster, then give each series to its nearest centroid."""
    labels, costs = dtw.nearest(series, centroids)
    for _ in range(_MOST_STEPS):
        before = costs.sum()
        if before == 0:
            break
        centroids = dtw.barycentres(series, labels, centroids)
        labels, costs = dtw.nearest(series, centroids)
        if costs.sum() >= before * (1 - _SETTLED):
            break
    used = np.bincount(labels, minlength=len(centroids)) > 0
    return Clustering(centroids.take(used), (np.cumsum(used) - 1)[labels], float(costs.sum()))


def _seeds(series: Series, k: int, rng: np.random.Generator) -> Series:
    """Greedy k-means++: draw a few series far from the seeds so far, and keep the one that helps most."""
    draws = 2 + int(math.log(k))
    seeds: list[int] = []
    costs = np.full(len(series), np.inf)
    while len(seeds) < k and costs.any():
        candidates = rng.choice(len(series), draws, p=costs / costs.sum() if seeds else None)
        outcomes = np.minimum(dtw.squared_distances(series.take(candidates), series), costs)
        best = outcomes.sum(axis=1).argmin()
        seeds.append(candidates[best])
        costs = outcomes[best]
    return series.take(seeds)
