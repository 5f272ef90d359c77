"""The shares of visits w* that settle every variant soonest, and the characteristic time T*.

After Russac et al., NeurIPS 2021: 1/T* = max_w min_b G_b(w), where G_b is variant b's GLR with w for the
counts. As the risk δ → 0, a test needs T* ln(1/δ) visits. The mode says what the experimenter controls,
given the groups' shares of the traffic α:

- active: the group and the arm. Any w that sums to 1.
- proportional: the arm, knowing the group. Group i's shares sum to α_i.
- agnostic: the arm, learning the group afterwards. w_ia = α_i u_a.
- oblivious: the arm, never learning the group. As agnostic, but each arm is seen as one mixture.

Arrays are [group, arm] and arm 0 is the control. Rewards are Bernoulli, or normal if variances are given.
"""

import math
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from stream_app.arrays import Floats
from stream_app.config.experiment import Mode
from stream_app.errors import UserError, suggestion
from stream_app.kernels import kernel
from stream_app.policies.saddle import solve
from stream_app.stopping.likelihood import checked_cells, checked_counts, checked_shares, difference, mixed

_MODES = get_args(Mode)
_NEARLY_ZERO = 1e-12


class Optimum(NamedTuple):
    shares: Floats  # [group, arm], summing to 1
    characteristic_time: float  # what these shares achieve; infinite if a variant ties with the control
    gap: float  # no shares do better than characteristic_time / (1 + gap)


def certified_shares(
    means: ArrayLike,
    weights: ArrayLike,
    traffic: ArrayLike,
    mode: Mode,
    *,
    variances: ArrayLike | None = None,
) -> Optimum:
    """w* and T* for known means, with a proof of how near they are: as a rule, within one part in 10⁹."""
    return _optimum(means, weights, traffic, mode, variances, None, tolerance=1e-9, rounds=3000)


def fast_shares(
    means: ArrayLike,
    weights: ArrayLike,
    traffic: ArrayLike,
    mode: Mode,
    *,
    variances: ArrayLike | None = None,
    counts: ArrayLike | None = None,
) -> Floats:
    """Shares to track: the same search, ended once it is within 0.5% of T* or has had 40 rounds.

    Pass the `counts` behind estimated means. Each squared gap Δ² then grows by its estimate's variance,
    so that a variant that ties by chance does not draw all the visits.
    """
    return _optimum(means, weights, traffic, mode, variances, counts, tolerance=5e-3, rounds=40).shares


def _optimum(
    means: ArrayLike,
    weights: ArrayLike,
    traffic: ArrayLike,
    mode: Mode,
    variances: ArrayLike | None,
    counts: ArrayLike | None,
    *,
    tolerance: float,
    rounds: int,
) -> Optimum:
    if mode not in _MODES:
        raise UserError(f"There is no mode {mode!r}. {suggestion(mode, _MODES)}")
    mu, known, beta = checked_cells(means, variances, weights)
    seen = np.empty((0, 0)) if counts is None else checked_counts(counts, mu)
    # A group with no traffic keeps a trace of it, so that its row still says how to split its visitors.
    alpha = _normalised(checked_shares(traffic, mu, "traffic shares"), _NEARLY_ZERO)
    beta = _normalised(beta, 0.0)
    if variances is None and (mu.min() < 0 or mu.max() > 1):
        raise UserError("Rates must lie between 0 and 1. For amounts, give the variances.")
    if mode == "oblivious":
        if np.abs(beta - alpha).max() > 1e-6:
            raise UserError(
                "Oblivious mode never sees groups, so it cannot weight them differently from the traffic. "
                "Remove the weights, or use agnostic mode."
            )
        mu, known = mixed(alpha[:, None], mu, known)
        seen = seen.sum(axis=0, keepdims=True) if seen.size else seen
        beta = np.ones(1)
    mu, known = _off_the_edge(mu, known)
    offsets, tied = _offsets(mu, known, beta, seen)
    start = beta if mode in ("active", "oblivious") else alpha
    shares, lower, upper = solve(
        mu, known, beta, offsets, start, mode == "proportional", mode == "agnostic", tolerance, rounds
    )
    if mode == "oblivious":
        shares = alpha[:, None] * shares
    return Optimum(shares, math.inf, 0.0) if tied else Optimum(shares, 1 / lower, max(upper / lower - 1, 0.0))


def _off_the_edge(means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Give every cell a trace of noise, since a cell without any has no best share."""
    if variances.size:
        return means, np.maximum(variances, _NEARLY_ZERO**2 * (variances.max() or 1.0))
    return np.minimum(np.maximum(means, 1e-10), 1 - 1e-10), variances


@kernel
def _normalised(shares: Floats, least: float) -> Floats:
    total = 0.0
    for share in shares:
        total += share
    scaled = np.empty(len(shares))
    for group in range(len(shares)):
        scaled[group] = max(shares[group] / total, least)
    return scaled


@kernel
def _offsets(means: Floats, variances: Floats, weights: Floats, counts: Floats) -> tuple[Floats, bool]:
    """By arm, the offset c that makes the gap |Δ − c| equal √(Δ² + V); and whether a variant ties.

    V = Σ β²σ²/N over the pair's cells, or 0 without counts. A tie gets a gap far below every other,
    which gives the limit of the shares as the tie is approached.
    """
    arms = means.shape[1]
    offsets = np.empty(arms)
    smallest, tied = math.inf, False
    for arm in range(1, arms):
        doubt = level = noise = 0.0
        for group in range(len(weights)):
            for side in range(2):
                mean = means[group, side * arm]
                variance = variances[group, side * arm] if variances.size else mean * (1 - mean)
                level += weights[group] * abs(mean)
                noise += weights[group] * variance
                if counts.size:
                    doubt += weights[group] ** 2 * variance / max(counts[group, side * arm], 1.0)
        delta = difference(means, weights, arm)
        gap = math.sqrt(delta * delta + doubt)
        if gap > 1e-14 * level:
            offsets[arm] = delta - math.copysign(gap, delta) if counts.size else 0.0
        else:  # nothing but rounding
            offsets[arm], tied = math.nan, True
            gap = math.sqrt(noise) if variances.size else noise
        smallest = min(smallest, gap)
    for arm in range(1, arms):
        if math.isnan(offsets[arm]):
            offsets[arm] = difference(means, weights, arm) - 1e-3 * smallest
    return offsets, tied
