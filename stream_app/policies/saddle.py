"""The search behind `shares`: max_w min_b G_b(w), with a bound from each side.

Let λ^b be the tie nearest to variant b under w. For any distribution q over the variants, a visit to cell
(i, a) gains at most g_ia = Σ_b q_b d(μ_ia, λ^b_ia). So min_b G_b(w) ≤ 1/T* ≤ max_v Σ v g, over the shares v
that the mode allows. The search moves w towards cells that gain more, and q towards variants that lag.
That the bounds meet is observed, not proved; the bounds themselves always hold.
"""

import math

import numpy as np

from stream_app.arrays import Floats
from stream_app.kernels import kernel, subroutine
from stream_app.stopping.likelihood import nearest_tie

BOLD_ROUNDS = 4  # enough for most cases, and taken at full stride


@kernel
def solve(
    means: Floats,
    variances: Floats,
    weights: Floats,
    offsets: Floats,
    start: Floats,
    fixed_groups: bool,
    same_split: bool,
    tolerance: float,
    rounds: int,
) -> tuple[Floats, float, float]:
    """The best shares found, and a lower and an upper bound on 1/T*.

    Groups begin with the shares in `start`, and keep them if `fixed_groups` (proportional mode) or if all
    have the `same_split` over the arms (agnostic mode).
    """
    groups, arms = means.shape
    shares, best, gains = np.empty((groups, arms)), np.empty((groups, arms)), np.empty((groups, arms))
    strides, moves = np.empty((groups, arms)), np.empty((groups, arms))
    needs, multipliers = np.empty(arms), np.empty(arms)
    for arm in range(arms):
        needs[arm], multipliers[arm] = 1.0, 0.0
        for group in range(groups):
            shares[group, arm] = best[group, arm] = start[group] / arms
            strides[group, arm], moves[group, arm] = 1.0, 0.0
    lower, upper = 0.0, math.inf
    for turn in range(rounds):
        least = _weigh(shares, means, variances, weights, offsets, needs, multipliers, gains)
        if least > lower:
            lower = least
            for group in range(groups):
                for arm in range(arms):
                    best[group, arm] = shares[group, arm]
        upper = min(upper, _ceiling(gains, start, fixed_groups, same_split))
        if upper <= lower * (1 + tolerance):
            break
        for first in range(groups if fixed_groups else 1):
            last = first + 1 if fixed_groups else groups
            _move(shares, gains, strides, moves, start, first, last, turn >= BOLD_ROUNDS)
    return best, lower, upper


@kernel
def _weigh(
    shares: Floats,
    means: Floats,
    variances: Floats,
    weights: Floats,
    offsets: Floats,
    needs: Floats,
    multipliers: Floats,
    gains: Floats,
) -> float:
    """Update q, write the gains g, and return min_b G_b.

    The state is p_b = q_b G_b², to whose square root variant b's next shares are proportional. So
    p_b ← p_b/G_b² would level the G_b at once, if each grew in proportion to its variant's shares.
    """
    groups, arms = means.shape
    divergences = np.empty((groups, 2))
    least, total_need, total_q = math.inf, 0.0, 0.0
    for group in range(groups):
        gains[group, 0] = 0.0
    for arm in range(1, arms):
        evidence, multipliers[arm] = nearest_tie(
            shares, means, variances, weights, arm, offsets[arm], multipliers[arm], divergences
        )
        least = min(least, evidence)
        needs[arm] /= evidence**2
        q = needs[arm] / evidence**2
        total_need += needs[arm]
        total_q += q
        for group in range(groups):
            gains[group, 0] += q * divergences[group, 0]
            gains[group, arm] = q * divergences[group, 1]
    for arm in range(arms):
        needs[arm] = max(needs[arm] / total_need, 1e-60)
        for group in range(groups):
            gains[group, arm] /= total_q
    return least


@subroutine
def _ceiling(gains: Floats, traffic: Floats, fixed_groups: bool, same_split: bool) -> float:
    """max_v Σ v g. Under `same_split` a cell's gain is first replaced by its arm's, Σ_i α_i g_ia."""
    groups, arms = gains.shape
    if same_split:
        for arm in range(arms):
            mean = 0.0
            for group in range(groups):
                mean += traffic[group] * gains[group, arm]
            for group in range(groups):
                gains[group, arm] = mean
    ceiling = 0.0
    for group in range(groups):
        most = 0.0
        for arm in range(arms):
            most = max(most, gains[group, arm])
        ceiling = ceiling + traffic[group] * most if fixed_groups else max(ceiling, most)
    return ceiling


@subroutine
def _move(
    shares: Floats,
    gains: Floats,
    strides: Floats,
    moves: Floats,
    start: Floats,
    first: int,
    last: int,
    careful: bool,
) -> None:
    """w ← w √g among the groups from `first` to before `last`, keeping their total.

    For normal cells g ∝ 1/w², so this lands on the best w for the current q. Rates near 0 or 1 react more
    sharply and would swing for ever: when `careful`, a cell that swings back shortens its stride.
    """
    arms = shares.shape[1]
    budget = gained = total = 0.0
    for group in range(first, last):
        budget += start[group]
        for arm in range(arms):
            gained += shares[group, arm] * gains[group, arm]
    if gained == 0:  # a group without weight
        return
    for group in range(first, last):
        for arm in range(arms):
            factor = math.sqrt(gains[group, arm] * budget / gained)
            if careful:
                move, before = math.log(max(factor, 0.1)), moves[group, arm]
                swung = move * before < 0 and abs(move) > abs(before) / 2
                strides[group, arm] = min(1.0, strides[group, arm] * (0.6 if swung else 1.15))
                moves[group, arm] = move
                factor = math.exp(strides[group, arm] * move)
            shares[group, arm] = max(shares[group, arm] * max(factor, 1e-3), 1e-18 * start[group])
            total += shares[group, arm]
    for group in range(first, last):
        for arm in range(arms):
            shares[group, arm] *= budget / total
