"""Dynamic time warping, on `LANES` series at a time.

Series are sorted by length and laid side by side, one a SIMD lane, then warped together against one target.
`_warp` holds the only recurrence; everything else here reads its table.
"""

import numpy as np

from stream_app.arrays import Floats, Ints
from stream_app.kernels import in_place, kernel, subroutine
from stream_app.model.features import Series
from stream_app.model.simd import LANES, add, load, minimum, splat, squared_difference, store

_BATCH = 4096  # series whose distances to the centroids stay in the processor's cache


def squared_distances(these: Series, those: Series) -> Floats:
    """Squared DTW distances from each of `these` (rows) to each of `those`; infinite if either is empty."""
    if len(these) > len(those):  # DTW is symmetric to the last bit, so the larger set fills the lanes
        return squared_distances(those, these).T.copy()
    result = np.empty((len(these), len(those)))
    _distances(those.values, those.offsets, these.values, these.offsets, result)
    return result


def nearest(series: Series, centroids: Series) -> tuple[Ints, Floats]:
    """Each series' nearest centroid (the first, in a tie), and its squared distance from it.

    An empty series gets a label of its own, `len(centroids)`.
    """
    labels, costs = np.empty(len(series), np.int64), np.empty(len(series))
    for first in range(0, len(series), _BATCH):
        batch = series.span(first, _BATCH)
        _smallest(squared_distances(centroids, batch), batch.offsets, labels[first:], costs[first:])
    return labels, costs


def barycentres(series: Series, labels: Ints, centroids: Series) -> Series:
    """One step of DTW barycentre averaging (DBA; Petitjean, Ketterlin and Gançarski, 2011).

    Each point of a centroid moves to the mean of the points that its cluster's series align with it.
    """
    sums, counts = np.zeros((2, len(centroids.values)))
    _sum_aligned(series.values, series.offsets, labels, centroids.values, centroids.offsets, sums, counts)
    return Series(np.divide(sums, counts, out=centroids.values.copy(), where=counts > 0), centroids.offsets)


def alignment(a: Floats, b: Floats) -> Ints:
    """The cheapest warping path, as rows (index in a, index in b), from the first points to the last."""
    path = np.empty((len(a) + len(b), 2), np.int64)
    steps = _align(np.repeat(a, LANES), b, path)
    return path[:steps][::-1]


@subroutine
def _warp(points: Floats, length: int, target: Floats, table: Floats, stride: int) -> None:
    """D[j, i] = (target[j] − points[i])² + min(D[j−1, i−1], D[j−1, i], D[j, i−1]), in every lane.

    D[j, i] is the vector at `table[j * stride + i * LANES]`. With `stride` 0 each row overwrites the one
    before, which is all that a distance needs. A cell depends only on earlier points, so a series shorter
    than `length` is unaffected by whatever follows it in its lane.
    """
    point, left = splat(target[0]), splat(0.0)
    for i in range(length):
        left = add(squared_difference(load(points, i * LANES), point), left)
        store(table, i * LANES, left)
    for j in range(1, len(target)):
        point = splat(target[j])
        diagonal = left = splat(np.inf)
        for i in range(length):
            above = load(table, (j - 1) * stride + i * LANES)
            cheapest = minimum(minimum(diagonal, above), left)
            left = add(squared_difference(load(points, i * LANES), point), cheapest)
            store(table, j * stride + i * LANES, left)
            diagonal = above


@subroutine
def _step_back(table: Floats, stride: int, lane: int, i: int, j: int) -> tuple[int, int]:
    """The cell before (i, j) on the cheapest path; the diagonal in a tie. Before (0, 0) is (−1, −1)."""
    if i == 0 or j == 0:
        return i - (j == 0), j - (i == 0)
    cell = j * stride + i * LANES + lane
    diagonal = table[np.uint64(cell - stride - LANES)]  # unsigned spares numba's test for a negative index
    above, left = table[np.uint64(cell - stride)], table[np.uint64(cell - LANES)]
    # No branches: the processor could not predict them.
    return i - 1 + ((above < diagonal) & (above <= left)), j - 1 + ((left < diagonal) & (left < above))


@kernel
def _vectors(count: int) -> Floats:
    """Room for `count` vectors, starting on a cache line."""
    room = np.empty(count * LANES + 8, np.float64)
    return room[-np.int64(room.ctypes.data) % 64 // 8 :]


@subroutine
def _longest(offsets: Ints) -> int:
    longest = 0
    for row in range(len(offsets) - 1):
        length = offsets[row + 1] - offsets[row]
        longest = length if length > longest else longest
    return longest


@kernel
def _by_length(offsets: Ints, longest: int) -> Ints:
    """The rows that are not empty, shortest first: a counting sort."""
    places, order = np.empty(longest + 2, np.int64), np.empty(len(offsets) - 1, np.int64)
    places[:] = 0
    for row in range(len(order)):
        places[offsets[row + 1] - offsets[row] + 1] += 1
    for length in range(longest + 1):
        places[length + 1] += places[length]
    for row in range(len(order)):
        length = offsets[row + 1] - offsets[row]
        order[places[length]] = row
        places[length] += 1
    return order[places[0] :]


@subroutine
def _fill_lanes(values: Floats, offsets: Ints, rows: Ints, points: Floats, lengths: Ints) -> int:
    """Lay `rows`, which are shortest first, side by side in `points`. Returns the last one's length."""
    longest: int = offsets[rows[-1] + 1] - offsets[rows[-1]]
    for i in range(longest):
        store(points, i * LANES, splat(0.0))  # stray bits could be denormal numbers, which are slow
    for lane in range(len(rows)):
        start = offsets[rows[lane]]
        lengths[lane] = offsets[rows[lane] + 1] - start
        for i in range(lengths[lane]):
            points[i * LANES + lane] = values[np.uint64(start + i)]
    return longest


@kernel
def _distances(values: Floats, offsets: Ints, targets: Floats, bounds: Ints, result: Floats) -> None:
    result[:] = np.inf
    longest = _longest(offsets)
    order = _by_length(offsets, longest)
    points, table, lengths = _vectors(longest), _vectors(longest), np.empty(LANES, np.int64)
    for first in range(0, len(order), LANES):
        rows = order[first : first + LANES]
        length = _fill_lanes(values, offsets, rows, points, lengths)
        for t in range(len(bounds) - 1):
            if bounds[t] < bounds[t + 1]:
                _warp(points, length, targets[bounds[t] : bounds[t + 1]], table, 0)
                for lane in range(len(rows)):
                    result[t, np.uint64(rows[lane])] = table[np.uint64((lengths[lane] - 1) * LANES + lane)]


@in_place
def _smallest(distances: Floats, offsets: Ints, labels: Ints, costs: Floats) -> None:
    centroids, rows = distances.shape
    for row in range(rows):
        labels[row], costs[row] = centroids * (offsets[row] == offsets[row + 1]), np.inf
    for centroid in range(centroids):
        for row in range(rows):
            label, cost, distance = labels[row], costs[row], distances[centroid, row]
            labels[row] = centroid if distance < cost else label
            costs[row] = distance if distance < cost else cost


@kernel
def _sum_aligned(
    values: Floats, offsets: Ints, labels: Ints, centroids: Floats, bounds: Ints, sums: Floats, counts: Floats
) -> None:
    longest = _longest(offsets)
    order = _by_length(offsets, longest)
    points, table = _vectors(longest), _vectors(longest * _longest(bounds))
    members, lengths = np.empty(len(order), np.int64), np.empty(LANES, np.int64)
    for cluster in range(len(bounds) - 1):
        size = 0
        for row in order:
            members[size] = row
            size += labels[row] == cluster
        start, end = bounds[cluster], bounds[cluster + 1]
        for first in range(0, size, LANES):
            rows = members[:size][first : first + LANES]
            length = _fill_lanes(values, offsets, rows, points, lengths)
            _warp(points, length, centroids[start:end], table, length * LANES)
            for lane in range(len(rows)):
                i, j = lengths[lane] - 1, end - start - 1
                while i >= 0:
                    sums[np.uint64(start + j)] += points[i * LANES + lane]
                    counts[np.uint64(start + j)] += 1
                    i, j = _step_back(table, length * LANES, lane, i, j)


@kernel
def _align(points: Floats, target: Floats, path: Ints) -> int:
    length = len(points) // LANES
    table = _vectors(length * len(target))
    _warp(points, length, target, table, length * LANES)
    steps, i, j = 0, length - 1, len(target) - 1
    while i >= 0:
        path[steps, 0], path[steps, 1] = i, j
        steps += 1
        i, j = _step_back(table, length * LANES, 0, i, j)
    return steps
