"""Fills in the rewards that a log lacks from like visitors who had that arm (Claeys et al., 2024).

Where we depart from the paper: it draws among the visitors within 10% on each series, of whom there
may be none. We draw among the few nearest in the same group, on every feature that the experiment reads.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from stream_app.arrays import Floats, Ints
from stream_app.model.features import Feature, Series
from stream_app.offline.replay.log import Log
from stream_app.offline.replay.randomisation import CATEGORIES, category_codes
from stream_app.tables.table import Table

NEIGHBOURS = 10
POINTS = 6  # to which a series is resampled
DIMENSIONS = 8  # in more than these, a k-d tree is no quicker than comparing every pair
TIE = 1e-6


def impute(log: Log, features: Sequence[Feature], groups: Ints, rng: np.random.Generator) -> Floats:
    """The log's rewards with no NaN, but for an arm that has no rows at all."""
    # The random coordinate gives visitors who are exactly alike different neighbours.
    places = np.column_stack([_places(log.table, features), TIE * rng.random(len(log))])
    rewards = log.rewards.copy()
    for column in rewards.T:
        known = ~np.isnan(column)
        if not known.any():
            continue
        for group in np.unique(groups[~known]):
            takers = np.flatnonzero(~known & (groups == group))
            donors = np.flatnonzero(known & (groups == group))
            if len(donors):
                count = min(NEIGHBOURS, len(donors))
                nearest = KDTree(places[donors]).query(places[takers], range(1, count + 1))[1]
                chosen = donors[nearest[np.arange(len(takers)), rng.integers(count, size=len(takers))]]
            else:
                chosen = rng.choice(np.flatnonzero(known), len(takers))
            column[takers] = column[chosen]
    return rewards


def _places(table: Table, features: Sequence[Feature]) -> Floats:
    """A point for each row, in a space where every feature has the same spread."""
    blocks = [np.empty((len(table), 0))]
    for name, kind in ((feature.name, feature.kind) for feature in features):
        if kind == "category":
            codes = category_codes(table, name, CATEGORIES)
            block = (codes[:, None] == np.unique(codes)).astype(np.float64)
        elif kind == "series":
            series = table.series(name)
            block = np.column_stack(
                [_scaled(_resampled(series)), _scaled(series.lengths.astype(np.float64)[:, None]) / 2]
            )
        else:
            block = table.numbers(name)[:, None]
        blocks.append(_scaled(block))
    places = np.hstack(blocks)
    if places.shape[1] <= DIMENSIONS:
        return places
    principal: Floats = np.linalg.eigh(places.T @ places).eigenvectors[:, -DIMENSIONS:]
    return places @ principal


def _resampled(series: Series) -> Floats:
    """Evenly spaced points of each series; NaN for an empty one."""
    last = np.maximum(series.lengths - 1, 0)[:, None]
    positions = series.offsets[:-1, None] + np.rint(last * np.linspace(0, 1, POINTS)).astype(np.int64)
    return np.where(series.lengths[:, None] > 0, np.append(series.values, np.nan)[positions], np.nan)


def _scaled(block: Floats) -> Floats:
    """Centred, with a total variance of 1. A missing value is at the centre."""
    known = np.isfinite(block)
    means = np.where(known, block, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    centred = np.where(known, block - means, 0)
    return centred / (float(np.sqrt(centred.var(axis=0).sum())) or 1.0)
