"""From columns and rewards to a model."""

import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_app.arrays import Floats
from stream_app.model import ctree, dtw
from stream_app.model.clustering import find_centroids
from stream_app.model.features import Column, Series, folded
from stream_app.model.file import Contents
from stream_app.model.inputs import Category, Clusters, Input, Mean, Number
from stream_app.model.model import Model
from stream_app.model.settings import Settings

Progress = Callable[[str, float], None]  # the step under way, and the share of that step that is done

_ROWS_A_REPORT = 8192


def train(
    settings: Settings,
    columns: Mapping[str, Column],
    rewards: Floats,
    *,
    left_out: Mapping[str, str] | None = None,
    progress: Progress | None = None,
) -> Model:
    """Fit on at least one row. `columns` holds each of `settings.features`, and the rewards are finite."""
    report = progress or (lambda step, done: None)
    inputs = []
    values = np.empty((len(settings.features), len(rewards)))
    for number, name in enumerate(settings.features):
        source, values[number] = _fit_input(name, columns[name], settings, report)
        inputs.append(source)
    report("Growing the tree", 0.0)
    max_groups, min_share = settings.tree_limits()
    levels = [source.levels for source in inputs]
    nodes = ctree.grow(
        values, levels, rewards, risk=settings.risk, max_groups=max_groups, min_share=min_share
    )
    return Model(Contents(settings, tuple(inputs), tuple(nodes), dict(left_out or {})))


def _fit_input(name: str, column: Column, settings: Settings, report: Progress) -> tuple[Input, NDArray[Any]]:
    if isinstance(column, list):
        category = Category.fitted(name, column)
        return category, category.read(column)
    if not isinstance(column, Series):
        number = Number.fitted(name, column)
        return number, number.read(column)
    if settings.encoder == "mean":
        means = column.means()
        return Mean.fitted(name, means), means
    return _fit_clusters(name, column, settings, report)


def _fit_clusters(
    name: str, column: Series, settings: Settings, report: Progress
) -> tuple[Input, NDArray[Any]]:
    # Seeded by name, so that a series' clusters do not change with the other features.
    rng = np.random.default_rng([settings.seed, zlib.crc32(folded(name).encode())])
    centroids, silhouettes = find_centroids(
        column, settings.clusters_of(name), rng, lambda done: report(f"Clustering {name}", done)
    )
    labels = np.empty(len(column), np.int64)
    for first in range(0, len(column), _ROWS_A_REPORT):
        report(f"Labelling {name}", first / len(column))
        labels[first : first + _ROWS_A_REPORT], _ = dtw.nearest(column.span(first, _ROWS_A_REPORT), centroids)
    points = tuple(tuple(centroids[label].tolist()) for label in range(len(centroids)))
    sizes = np.bincount(labels, minlength=len(centroids) + 1)
    return Clusters(name, points, silhouettes, tuple(sizes.tolist())), labels
