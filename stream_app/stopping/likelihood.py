"""The generalised likelihood ratio (GLR) of each variant against the control.

After Russac et al., "A/B/n Testing with Control in the Presence of Subpopulations", NeurIPS 2021.
Arrays are [group, arm] and arm 0 is the control. An arm's mean is its groups' means weighted by β.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from stream_app.arrays import Floats
from stream_app.errors import UserError
from stream_app.kernels import in_place, kernel, subroutine


def glr(
    counts: ArrayLike,
    sums: ArrayLike,
    weights: ArrayLike,
    *,
    variances: ArrayLike | None = None,
    offset: float = 0.0,
) -> Floats:
    """Each variant's evidence against "its mean is the control's plus `offset`". Entry b − 1 is arm b's.

    Rewards are Bernoulli, or normal if their known `variances` are given. The evidence has no sign, and
    it is 0 while the variant or the control lacks visitors in a group that has weight.
    """
    totals, known, beta = checked_cells(sums, variances, weights)
    visitors = checked_counts(counts, totals)
    if variances is None and (totals.min() < 0 or (totals > visitors).any()):
        raise UserError("Conversions must lie between 0 and the visitors. For amounts, give the variances.")
    if not math.isfinite(offset):
        raise UserError(f"The offset is {offset}. Give a finite number.")
    return _glr(visitors, totals / np.where(visitors > 0, visitors, 1.0), known, beta, float(offset))


def mixed(shares: Floats, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Each arm as one group, given its groups' shares. Its variance takes in the spread of their means."""
    mean = (shares * means).sum(axis=0, keepdims=True)
    if variances.size:
        variances = (shares * (variances + (means - mean) ** 2)).sum(axis=0, keepdims=True)
    return mean, variances


def checked_cells(
    values: ArrayLike, variances: ArrayLike | None, weights: ArrayLike
) -> tuple[Floats, Floats, Floats]:
    """The arrays as the kernels need them, which check no bounds. Empty variances stand for Bernoulli."""
    cells = np.ascontiguousarray(values, np.float64)
    if cells.ndim != 2 or cells.shape[1] < 2 or not _all_within(cells.ravel(), -math.inf):
        raise UserError("Give a finite number for each group (row) and each of at least two arms (columns).")
    known = np.empty((0, 0)) if variances is None else _like(cells.shape, variances, "variances")
    return cells, known, checked_shares(weights, cells, "weights")


def checked_counts(counts: ArrayLike, cells: Floats) -> Floats:
    return _like(cells.shape, counts, "counts")


def checked_shares(shares: ArrayLike, cells: Floats, name: str) -> Floats:
    by_group = _like(cells.shape[:1], shares, name)
    if not np.count_nonzero(by_group):
        raise UserError(f"The {name} are all 0. Make at least one positive.")
    return by_group


def _like(shape: tuple[int, ...], values: ArrayLike, name: str) -> Floats:
    array = np.ascontiguousarray(values, np.float64)
    if array.shape != shape:
        raise UserError(f"The {name} have shape {array.shape}. Give them the shape {shape}, groups first.")
    if not _all_within(array.ravel(), 0.0):
        raise UserError(f"The {name} must be finite and not negative, but they are {array.tolist()}.")
    return array


@in_place
def _all_within(values: Floats, lowest: float) -> bool:
    for value in values:  # noqa: SIM110 (numba compiles no generators)
        if not (math.isfinite(value) and value >= lowest):
            return False
    return True


@kernel
def _glr(counts: Floats, means: Floats, variances: Floats, weights: Floats, offset: float) -> Floats:
    evidence = np.empty(means.shape[1] - 1)
    divergences = np.empty((len(means), 2))
    for arm in range(1, means.shape[1]):
        evidence[arm - 1] = nearest_tie(counts, means, variances, weights, arm, offset, 0.0, divergences)[0]
    return evidence


@in_place
def difference(means: Floats, weights: Floats, arm: int) -> float:
    """Δ_b = Σ_i β_i (μ_ib − μ_i0)."""
    total = 0.0
    for group in range(len(weights)):
        total += weights[group] * (means[group, arm] - means[group, 0])
    return total


@in_place
def nearest_tie(
    counts: Floats,
    means: Floats,
    variances: Floats,
    weights: Floats,
    arm: int,
    offset: float,
    guess: float,
    divergences: Floats,
) -> tuple[float, float]:
    """Λ_b = min Σ N d(x, λ) over the cells of arm b and the control, subject to λ_b − λ_0 = offset.

    Returns Λ_b and the constraint's Lagrange multiplier q, of which `guess` may be an estimate or 0.
    Writes each cell's d(x, λ) to `divergences[group]`, the control's first. Normal cells have
    q = (Δ − offset)/V and Λ_b = q²V/2, with V = Σ β²σ²/N.
    """
    spread = 0.0
    for group in range(len(weights)):
        divergences[group, 0] = divergences[group, 1] = 0.0
        if weights[group] > 0:
            for side in range(2):
                if counts[group, side * arm] == 0:
                    return 0.0, 0.0
                if variances.size:
                    spread += weights[group] ** 2 * variances[group, side * arm] / counts[group, side * arm]
    excess = difference(means, weights, arm) - offset
    if excess == 0:
        return 0.0, 0.0
    if not variances.size:
        return _bernoulli_tie(counts, means, weights, arm, excess, guess, divergences)
    multiplier = excess / spread
    for group in range(len(weights)):
        if weights[group] > 0:
            for side in range(2):
                pull = multiplier * weights[group] / counts[group, side * arm]
                divergences[group, side] = pull * pull * variances[group, side * arm] / 2
    return multiplier * excess / 2, multiplier


@subroutine
def _bernoulli_tie(
    counts: Floats, means: Floats, weights: Floats, arm: int, excess: float, guess: float, divergences: Floats
) -> tuple[float, float]:
    """Find the q that moves the rates by `excess` in all, by Newton's method kept inside a bracket.

    The value returned is the dual one, Σ N d + q × (what is left to move). Any error in q can only make it
    smaller, and only to second order.
    """
    sign = math.copysign(1.0, excess)
    low, high, size = 0.0, math.inf, abs(guess)
    for _ in range(400):
        left, slope, rounding = abs(excess), 0.0, 0.0
        for group in range(len(weights)):
            if weights[group] > 0:
                for side in range(2):
                    rate = means[group, side * arm]
                    lever = (2 * side - 1) * sign * weights[group]
                    tilted, yielding = _tilt(rate, size * lever / counts[group, side * arm])
                    divergences[group, side] = tilted  # until the loop below
                    left -= lever * (rate - tilted)
                    rounding += 2e-16 * weights[group] * rate
                    slope += lever * lever * yielding / counts[group, side * arm]
        low, high = (size, high) if left > 0 else (low, size)
        step = left / slope
        if abs(step) <= 1e-12 * size or abs(left) <= rounding or high - low <= 1e-12 * size:
            break
        if size > 1e30:
            return math.inf, sign * size  # no rates differ by this offset
        # Where rates sit at 0 or 1 the slope vanishes, and Newton's step leaps too far.
        if not low < size + step < min(high, 1e3 * size + 1e12):
            step = (low + high) / 2 - size if high < math.inf else size + 1
        size += step
    value = size * left
    for group in range(len(weights)):
        if weights[group] > 0:
            for side in range(2):
                divergences[group, side] = _divergence(means[group, side * arm], divergences[group, side])
                value += counts[group, side * arm] * divergences[group, side]
    return max(value, 0.0), sign * size


@subroutine
def _tilt(rate: float, pull: float) -> tuple[float, float]:
    """The λ that minimises d(x, λ) + kλ, a root of kλ² − (1 + k)λ + x, and −dλ/dk.

    Each branch is the form of the same root that subtracts no nearly equal numbers.
    """
    if pull > 0:
        root = math.sqrt((1 - pull) ** 2 + 4 * pull * (1 - rate))
    else:
        root = math.sqrt((1 + pull) ** 2 - 4 * pull * rate)
    tilted = 2 * rate / (1 + pull + root) if pull > -1 else (1 + pull - root) / (2 * pull)
    return tilted, tilted * (1 - tilted) / root if root > 0 else 0.0


@subroutine
def _divergence(rate: float, other: float) -> float:
    """d(x, λ) = x ln(x/λ) + (1 − x) ln((1 − x)/(1 − λ)), with 0 ln 0 = 0."""
    total = 0.0
    if rate > 0:
        total += rate * math.log1p((rate - other) / other)
    if rate < 1:
        # A rate that is pulled very hard can round to 1.
        total += (1 - rate) * math.log1p((other - rate) / max(1 - other, 1e-16))
    return max(total, 0.0)
