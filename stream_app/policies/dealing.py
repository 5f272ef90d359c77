"""Plays an upper-confidence rule forward over visitors whose rewards cannot be known in time."""

import math

import numpy as np

from stream_app.arrays import Bools, Floats
from stream_app.kernels import kernel, subroutine

LOTS = 32  # visitors are dealt out in at most this many


@kernel
def deal(means: Floats, counts: Floats, bonuses: Floats, visitors: Floats, open_arms: Bools) -> Floats:
    """For each row, the shares of its visitors that argmax_a  mean_a + bonus/√count_a gives the arms.

    Each lot raises its arm's count, as pending visitors do, and ties share a lot. An arm with no count
    comes first. For a single visitor this is the plain rule.
    """
    rows, arms = means.shape
    shares, index = np.zeros((rows, arms)), np.empty(arms)
    for row in range(rows):
        lots, bonus = min(max(int(visitors[row]), 1), LOTS), bonuses[row]
        for arm in range(arms):
            index[arm] = _index(means[row, arm], counts[row, arm], bonus) if open_arms[arm] else -math.inf
        for lot in range(lots):
            leader, rival, ties = 0, -math.inf, 1
            for arm in range(1, arms):
                rival = max(rival, min(index[arm], index[leader]))
                ties = 1 if index[arm] > index[leader] else ties + (index[arm] == index[leader])
                leader = arm if index[arm] > index[leader] else leader
            best, rest = index[leader], 1 - lot / lots
            everyone = counts[row, leader] + (shares[row, leader] + rest) * visitors[row]
            if _index(means[row, leader], everyone, bonus) > rival:  # it would lead to the end
                shares[row, leader] += rest
                break
            for arm in range(arms):
                if index[arm] == best:
                    shares[row, arm] += 1 / (ties * lots)
                    index[arm] = _index(
                        means[row, arm], counts[row, arm] + shares[row, arm] * visitors[row], bonus
                    )
    return shares


@subroutine
def _index(mean: float, count: float, bonus: float) -> float:
    return mean + bonus / math.sqrt(count) if count > 0 else math.inf
