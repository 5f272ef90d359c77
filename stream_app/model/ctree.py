"""Growing a conditional inference tree (Hothorn, Hornik and Zeileis, 2006).

Each node first tests which input the reward depends on, and only then looks for a cut, so inputs with many
possible cuts are not favoured and no pruning is needed. With no limits this is R's `partykit::ctree` with
`majority = TRUE`. With a limit on the groups, the split that explains the most variance is made first.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from stream_app.arrays import Bools, Floats, Ints
from stream_app.kernels import kernel
from stream_app.model.cuts import best_partition, best_threshold
from stream_app.model.tree import Node, Split

# partykit's minsplit, minbucket, minprob and splittry
_ROWS_TO_SPLIT = 20
_ROWS_A_SIDE = 7
_SHARE_A_SIDE = 0.01
_INPUTS_TRIED = 2


class _Proposal(NamedTuple):
    split: Split
    goes_left: Bools
    gain: float


@dataclass(slots=True)
class _Branch:
    rows: Ints
    split: Split | None = None
    children: tuple["_Branch", ...] = ()


def grow(
    inputs: Floats,
    levels: Sequence[int],
    rewards: Floats,
    *,
    risk: float,
    max_groups: int | None = None,
    min_share: float = 0.0,
) -> list[Node]:
    """`inputs` has a row per input, NaN where missing; `levels` counts each one's, 0 for a quantity."""
    unit = np.abs(rewards).max() or 1.0  # no test depends on the unit, and huge squares would overflow
    scaled = rewards / unit
    propose = partial(_propose, inputs, levels, scaled, risk, math.ceil(min_share * len(rewards)))
    root = _Branch(np.arange(len(rewards)))
    queue: list[tuple[float, int, _Branch, _Proposal]] = []
    fresh: tuple[_Branch, ...] = (root,)
    groups = 1
    while groups != max_groups:
        for branch in fresh:
            if proposal := propose(branch.rows):
                heappush(queue, (-proposal.gain, branch.rows[0], branch, proposal))
        if not queue:
            break
        _, _, branch, (split, goes_left, _) = heappop(queue)
        branch.split = split
        fresh = branch.children = _Branch(branch.rows[goes_left]), _Branch(branch.rows[~goes_left])
        groups += 1
    return _depth_first(root, scaled, unit)


def _depth_first(root: _Branch, scaled: Floats, unit: float) -> list[Node]:
    ordered, stack = [], [root]
    while stack:
        ordered.append(stack.pop())
        stack += reversed(ordered[-1].children)
    numbers = {id(branch): number for number, branch in enumerate(ordered)}
    return [
        Node(
            rows=len(branch.rows),
            mean=float(scaled[branch.rows].mean() * unit),
            split=branch.split,
            children=tuple(numbers[id(child)] for child in branch.children),
        )
        for branch in ordered
    ]


def _propose(
    inputs: Floats, levels: Sequence[int], rewards: Floats, risk: float, least: int, rows: Ints
) -> _Proposal | None:
    """The split of these rows, if the reward depends on an input and each side can have `least` rows."""
    fewest = max(least, _ROWS_A_SIDE, math.ceil(_SHARE_A_SIDE * len(rows)))
    if len(rows) < max(_ROWS_TO_SPLIT, 2 * fewest):
        return None
    y = rewards[rows]
    tests = []
    for number, count in enumerate(levels):
        statistic, freedom = _independence(inputs[number], rewards, rows, count)
        if freedom:
            tests.append((float(chdtrc(freedom, statistic)), -statistic, number))
    # Under a minimum size, two rare but telling inputs must not hide a third that can be split.
    for p, _, number in sorted(tests)[: None if least else _INPUTS_TRIED]:
        adjusted = -math.expm1(len(tests) * math.log1p(-p)) if p < 1 else 1.0  # Šidák: 1 − (1 − p)^tests
        if adjusted >= risk:
            break
        x = inputs[number][rows]
        known = ~np.isnan(x)
        cut = (best_partition if levels[number] else best_threshold)(x[known], y[known], fewest)
        if cut is None:
            continue
        goes_left = cut.goes_left(x)
        larger_is_left = bool(2 * goes_left.sum() >= known.sum())
        goes_left[~known] = larger_is_left
        split = Split(
            input=number,
            threshold=cut.threshold,
            left_levels=cut.left_levels,
            right_levels=cut.right_levels,
            larger_is_left=larger_is_left,
            missing=int(len(rows) - known.sum()),
            p_value=adjusted,
        )
        return _Proposal(split, goes_left, cut.gain)
    return None


@kernel
def _independence(x: Floats, y: Floats, rows: Ints, levels: int) -> tuple[float, int]:
    """The statistic (n − 1) R² over the n rows where x is known, and its χ² degrees of freedom.

    R² is the share of y's variance explained by a line in x, or by x's levels. With nothing to test, because
    x or y is constant, there are no degrees of freedom.
    """
    n, x_sum, y_sum = 0, 0.0, 0.0
    x_low, x_high, y_low, y_high = np.inf, -np.inf, np.inf, -np.inf
    for row in rows:
        if not math.isnan(x[row]):
            n += 1
            x_sum += x[row] * (1 / len(rows))  # shrunk first, since x may be huge
            y_sum += y[row]
            x_low, x_high = min(x_low, x[row]), max(x_high, x[row])
            y_low, y_high = min(y_low, y[row]), max(y_high, y[row])
    if x_low >= x_high or y_low >= y_high:
        return 0.0, 0

    x_mean, y_mean, shrink = x_sum * (len(rows) / n), y_sum / n, 1 / max(x_high, -x_low, 1e-300)
    xx, xy, yy = 0.0, 0.0, 0.0
    sums, sizes = np.zeros(levels), np.zeros(levels)
    for row in rows:
        if not math.isnan(x[row]):
            dy = y[row] - y_mean
            yy += dy * dy
            if levels:
                sums[int(x[row])] += dy
                sizes[int(x[row])] += 1
            else:
                dx = x[row] * shrink - x_mean * shrink
                xx += dx * dx
                xy += dx * dy
    if yy == 0:
        return 0.0, 0
    if not levels:
        return (n - 1) * xy * xy / (xx * yy), 1
    between, present = 0.0, 0
    for level in range(levels):
        if sizes[level]:
            between += sums[level] * sums[level] / sizes[level]
            present += 1
    return (n - 1) * between / yy, present - 1
