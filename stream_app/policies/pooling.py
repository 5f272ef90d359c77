"""What to believe of each cell's mean, when groups share what they learn about an arm.

A cell's mean is its group's base plus scale × (the arm's lift + the cell's own), with normal lifts. The
variance τ² of the cells' own lifts is estimated, so groups that have nothing in common stop sharing.
"""

import math

import numpy as np

from stream_app.arrays import Floats, Rows
from stream_app.kernels import in_place, kernel
from stream_app.stopping.history import PRIOR_VISITORS, scale_of

ARM_VARIANCE = 0.1  # of an arm's lift before any data: as vague as ten conversions
CELL_VARIANCE, CELL_VARIANCE_WEIGHT = 0.01, 2.0  # τ² before any data, and how many cells that guess is worth
UNPOOLED_VARIANCE = 1.0
TRIAL_VISITORS = 3
ROUNDS = 6


@kernel
def beliefs(live: Rows, exposure: Floats, binary: bool, pooled: bool) -> tuple[Floats, Floats, Floats]:
    """Each cell's posterior mean and how many visitors that is worth, and each group's reward variance."""
    lifts, precisions, bases, scales, variances = _observed(live, exposure, binary)
    groups, arms = live.shape
    shares_lifts = pooled and groups > 1
    own, shifts, sums, weights = UNPOOLED_VARIANCE, np.zeros(groups), np.zeros(arms), np.zeros(arms)
    if shares_lifts:
        own, shifts, sums, weights = _fit(lifts, precisions)
    means, worth = np.empty((groups, arms)), np.empty((groups, arms))
    for group, arm in np.ndindex(groups, arms):
        lift, precision = lifts[group, arm] - shifts[group], precisions[group, arm]
        # The prior leaves this cell out, or its visitors would count twice.
        weight = precision / (1 + own * precision) if shares_lifts else 0.0
        others = weights[arm] - weight + 1 / ARM_VARIANCE
        prior, prior_precision = (sums[arm] - weight * lift) / others, 1 / (own + 1 / others)
        # A cell may be an exception, which nobody would ever learn if the prior kept it from being tried.
        # So the prior counts in full only once a few dozen visitors could have contradicted it.
        per_visitor = scales[group] ** 2 / variances[group]
        prior_precision = min(
            prior_precision, per_visitor * (1 + (exposure[group, arm] / TRIAL_VISITORS) ** 2)
        )
        posterior = (prior * prior_precision + lift * precision) / (prior_precision + precision)
        means[group, arm] = bases[group] + scales[group] * (shifts[group] + posterior)
        worth[group, arm] = exposure[group, arm] + prior_precision / per_visitor
    return means, worth, variances


@in_place
def overall(live: Rows) -> tuple[float, float, float]:
    """The visitors, and the mean and variance of their rewards so far. The variance is 0 if all are equal."""
    n = total = squares = 0.0
    for cell in live.flat:
        n, total, squares = n + cell["visitors"], total + cell["reward"], squares + cell["reward_squared"]
    if not n:
        return 0.0, 0.0, 0.0
    variance = squares / n - (total / n) ** 2
    return n, total / n, variance if variance > 1e-10 * squares / n else 0.0


@kernel
def group_moments(live: Rows, exposure: Floats, binary: bool) -> tuple[Floats, Floats]:
    """Each group's mean and variance, leaning on everyone's. The variance is 1 while rewards are equal."""
    n, mean, variance = overall(live)
    square, fullness = variance + mean * mean, n / max(sum(exposure.ravel()), 1.0)
    means, variances = np.empty(len(live)), np.empty(len(live))
    for group, cells in enumerate(live):
        count = sum(exposure[group]) + PRIOR_VISITORS
        total, squares = PRIOR_VISITORS * mean * fullness, PRIOR_VISITORS * square * fullness
        for cell in cells:
            total, squares = total + cell["reward"], squares + cell["reward_squared"]
        # Pending visitors make the sums uncertain, and could take a rate past 1.
        means[group] = min(total / count, 1 - 1 / count) if binary else total / count
        spread = means[group] * (1 - means[group]) if binary else squares / count - means[group] ** 2
        variances[group] = max(spread, variance * PRIOR_VISITORS / count) if variance else 1.0
    return means, variances


@kernel
def _observed(live: Rows, exposure: Floats, binary: bool) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Each cell's lift over its group's mean, with its precision; each group's mean, scale and variance."""
    bases, variances = group_moments(live, exposure, binary)
    lifts, precisions, scales = np.zeros(live.shape), np.zeros(live.shape), np.empty(len(live))
    for group, base in enumerate(bases):
        scale = scales[group] = scale_of(base, variances[group], 1.0, binary) or math.sqrt(variances[group])
        for arm, seen in enumerate(exposure[group]):
            if seen > 0:
                lifts[group, arm] = (live[group, arm]["reward"] / seen - base) / scale
                precisions[group, arm] = seen * scale * scale / variances[group]
    return lifts, precisions, bases, scales, variances


@kernel
def _fit(lifts: Floats, precisions: Floats) -> tuple[float, Floats, Floats, Floats]:
    """τ²; each group's shift; and each arm's weighted sum of lifts with its weight.

    Shifts and arms' lifts are fitted in turn by weighted least squares, and τ² by MacKay's fixed point:
    the cells' squared own lifts over the number of them that the data determine.
    """
    groups, arms = lifts.shape
    shifts, sums, weights = np.zeros(groups), np.zeros(arms), np.zeros(arms)
    effects, cells, rows = np.zeros(arms), np.empty((groups, arms)), np.empty(groups)
    own = ARM_VARIANCE
    for turn in range(ROUNDS):
        for arm in range(arms):
            sums[arm] = weights[arm] = 0.0
        for group in range(groups):
            total, rows[group] = 0.0, 1e-9
            for arm in range(arms):
                weight = precisions[group, arm] / (1 + own * precisions[group, arm])
                cells[group, arm] = weight
                total, rows[group] = total + weight * (lifts[group, arm] - effects[arm]), rows[group] + weight
            shifts[group] = total / rows[group]
            for arm in range(arms):
                sums[arm] += cells[group, arm] * (lifts[group, arm] - shifts[group])
                weights[arm] += cells[group, arm]
        if turn == ROUNDS - 1:
            break
        for arm in range(arms):
            effects[arm] = sums[arm] / (weights[arm] + 1 / ARM_VARIANCE)
        squares, determined = CELL_VARIANCE_WEIGHT * CELL_VARIANCE, CELL_VARIANCE_WEIGHT
        for group in range(groups):
            for arm in range(arms):
                weight = cells[group, arm]
                squares += (own * weight * (lifts[group, arm] - shifts[group] - effects[arm])) ** 2
                free = (1 - weight / rows[group]) * (1 - weight / (weights[arm] + 1 / ARM_VARIANCE))
                determined += own * weight * free
        own = squares / determined
    return own, shifts, sums, weights
