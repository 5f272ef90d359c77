"""Where to cut an input in two, so that the sides' mean rewards differ most."""

from typing import NamedTuple

import numpy as np

from stream_app.arrays import Bools, Floats, Ints

_LEVELS_ENUMERATED = 12


class Cut(NamedTuple):
    gain: float  # the sum of squares between the two sides
    threshold: float | None = None
    left_levels: tuple[int, ...] = ()
    right_levels: tuple[int, ...] = ()

    def goes_left(self, x: Floats) -> Bools:
        return np.isin(x, self.left_levels) if self.threshold is None else x <= self.threshold


def best_threshold(x: Floats, y: Floats, fewest: int) -> Cut | None:
    """The best x ≤ c, for an observed c, that leaves `fewest` rows on each side."""
    values, sizes, sums = _totals(x, y)
    best = _best(np.cumsum(sums), np.cumsum(sizes), len(x), fewest)
    return best and Cut(best[1], threshold=float(values[best[0]]))


def best_partition(x: Floats, y: Floats, fewest: int) -> Cut | None:
    """The best division of the levels present, with the first on the left and `fewest` rows on each side."""
    levels, sizes, sums = _totals(x, y)
    count = len(levels)
    if count <= _LEVELS_ENUMERATED:
        sides = (np.arange(1, 2**count, 2)[:, None] >> np.arange(count) & 1) == 1
    else:
        # The best division never interleaves the levels' means (Fisher, 1958), unless `fewest` rules it out.
        ranks = np.argsort(np.argsort(sums / sizes, kind="stable"))
        sides = ranks <= np.arange(count)[:, None]
    best = _best((sides * sums).sum(axis=1), (sides * sizes).sum(axis=1), len(x), fewest)
    if best is None:
        return None
    left = sides[best[0]] == sides[best[0], 0]
    return Cut(
        best[1], left_levels=tuple(map(int, levels[left])), right_levels=tuple(map(int, levels[~left]))
    )


def _totals(x: Floats, y: Floats) -> tuple[Floats, Ints, Floats]:
    """Each distinct x, in order, with its number of rows and its sum of y − ȳ."""
    low = x.min()
    if x.max() < low + len(x) and (np.floor(x) == x).all():  # levels and small counts need no sorting
        places = (x - low).astype(np.int64)
        values = low + np.arange(places.max() + 1)
    else:
        values, places = np.unique(x, return_inverse=True)
    sizes, sums = np.bincount(places), np.bincount(places, y - y.mean()).astype(np.float64)
    present = sizes > 0
    return values[present], sizes[present], sums[present]


def _best(left_sums: Floats, left_sizes: Ints, rows: int, fewest: int) -> tuple[int, float] | None:
    """The best candidate and its gain, S² n / (n_left n_right), where S is the left side's sum of y − ȳ."""
    legal = np.flatnonzero((left_sizes >= fewest) & (left_sizes <= rows - fewest))
    if not len(legal):
        return None
    gains = left_sums[legal] ** 2 * rows / (left_sizes[legal] * (rows - left_sizes[legal]))
    # Binary rewards tie often. The first wins, not whichever rounding favours.
    first = np.argmax(gains >= gains.max() * (1 - 1e-12))
    return int(legal[first]), float(gains[first])
