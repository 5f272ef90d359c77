"""K-means under DTW, with DBA centroids.

After Claeys, Maumy-Bertrand and Gançarski (2024), except that it starts from spread-out seeds, not from a
random partition. A centroid keeps the length of its seed. No series here may be empty.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_app.arrays import Floats, Ints
from stream_app.model import dtw
from stream_app.model.features import Series

_MOST_STEPS = 50
_SEEDINGS = 8  # drawn for each run, where they cost no warping
_SETTLED = 3e-3  # a step that changes less than this share of the inertia, or of the labels, is the last


class Clustering(NamedTuple):
    centroids: Series
    labels: Ints
    inertia: float  # the sum of squared distances to the nearest centroid


def kmeans(
    series: Series, k: int, rng: np.random.Generator, *, restarts: int, squared: Floats | None = None
) -> Clustering:
    """The best of `restarts` runs. It has fewer than `k` clusters if the series have fewer shapes.

    Given the `squared` distances between all the series, each run starts from the best of several seedings.
    """

    def distances(rows: Ints) -> Floats:
        return dtw.squared_distances(series.take(rows), series) if squared is None else squared[rows]

    def run() -> Clustering:
        seedings = (
            _seeds(distances, len(series), k, rng) for _ in range(1 if squared is None else _SEEDINGS)
        )
        return refine(series, series.take(min(seedings)[1]))

    return min((run() for _ in range(restarts)), key=lambda found: found.inertia)


def partition(squared: Floats, k: int, rng: np.random.Generator, fewest: float) -> tuple[Ints, Ints]:
    """K-means on the `squared` distances alone: labels 0, 1, …, and each cluster's most central row.

    A series' squared distance from a cluster's centre is its mean from the members, less half of their mean
    from each other. That costs no warping, so every number of clusters can be tried. A cluster of less than
    `fewest` is given up.
    """
    _, seeds = min(_seeds(squared.__getitem__, len(squared), k, rng) for _ in range(_SEEDINGS))
    labels: Ints = squared[seeds].argmin(axis=0)
    for _ in range(_MOST_STEPS):
        sizes = np.bincount(labels)
        members = [labels == cluster for cluster in np.flatnonzero(sizes >= min(fewest, sizes.max()))]
        means = np.array([squared[rows].mean(axis=0) for rows in members])
        costs = np.array([mean - mean[rows].mean() / 2 for mean, rows in zip(means, members, strict=True)])
        before, labels = labels, costs.argmin(axis=0)
        if np.mean(labels != before) <= _SETTLED:
            break
    used, labels = np.unique(labels, return_inverse=True)
    return labels, costs[used].argmin(axis=1)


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


def _seeds(
    distances: Callable[[Ints], Floats], count: int, k: int, rng: np.random.Generator
) -> tuple[float, list[int]]:
    """The inertia and rows of greedy k-means++: draw a few far from the seeds so far, and keep the best."""
    draws = 2 + int(math.log(k))
    seeds: list[int] = []
    costs = np.full(count, np.inf)
    while len(seeds) < k and costs.any():
        candidates = rng.choice(count, draws, p=costs / costs.sum() if seeds else None)
        outcomes = np.minimum(distances(candidates), costs)
        best = outcomes.sum(axis=1).argmin()
        seeds.append(candidates[best])
        costs = outcomes[best]
    return float(costs.sum()), seeds
