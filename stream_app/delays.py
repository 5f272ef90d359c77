"""How much of their reward the visitors with open windows have had time to show.

A rate is estimated as rewards seen / Σ F(age), where F is the observed distribution of the delay from a
visit to its reward. Only policies use this: verdicts wait for windows to close.
"""

import math

import numpy as np

from stream_app.arrays import Floats, Rows
from stream_app.kernels import in_place, kernel, subroutine
from stream_app.tallies import DELAY_BUCKETS

INTAKES = 16  # open windows are remembered as at most this many batches, coarser with age
PRIOR_REWARDS = 10  # an arm's delays lean this much on those of all arms


@subroutine
def position(delay: float, lifetime: int) -> float:
    """A delay on the scale of the buckets: bucket j ends at j, each √2 times later than the one before.

    The last ends with the window, and bucket 0 holds the rewards that come at once.
    """
    if delay <= 0:
        return 0.0
    return max(DELAY_BUCKETS - 1 + 2 * math.log2(min(delay / lifetime, 1.0)), 0.0)


@in_place
def remember(intakes: Floats, times: Floats, live: Rows, now: int) -> None:
    """Add a tally's new visitors as the newest intake. The two that are nearest in age merge to make room."""
    merged, nearest = 0, math.inf
    for slot in range(INTAKES - 1):
        gap = abs(times[slot + 1] - times[slot]) / (abs(now - times[slot + 1]) + 1)
        if gap < nearest:
            merged, nearest = slot, gap
    groups, arms = live.shape
    visitors = time = older = newer = 0.0
    for group in range(groups):
        for arm in range(arms):
            visitors, time = visitors + live[group, arm]["visitors"], time + live[group, arm]["read_at"]
            older, newer = older + intakes[merged, group, arm], newer + intakes[merged + 1, group, arm]
    if not visitors:
        return
    if older:
        times[merged + 1] += (times[merged] - times[merged + 1]) * older / (older + newer)
    for slot in range(merged, INTAKES):
        times[slot] = times[slot + 1] if slot + 1 < INTAKES else time / visitors
    for group in range(groups):
        for arm in range(arms):
            intakes[merged + 1, group, arm] += intakes[merged, group, arm]
            for slot in range(merged, INTAKES - 1):
                intakes[slot, group, arm] = intakes[slot + 1, group, arm]
            intakes[-1, group, arm] = live[group, arm]["visitors"]


@kernel
def exposure(live: Rows, intakes: Floats, times: Floats, delays: Floats, now: int, lifetime: int) -> Floats:
    """Σ F(age) over each cell's visitors. Until a delay has been seen, every visitor counts in full."""
    groups, arms = live.shape
    exposed, reached = np.empty((groups, arms)), np.zeros((arms, DELAY_BUCKETS))
    for group, arm in np.ndindex(groups, arms):
        exposed[group, arm] = live[group, arm]["visitors"]
        reached[arm, 0] += exposed[group, arm]
    if sum(delays.ravel()) == sum(delays[:, 0]):
        return exposed
    # ahead[intake, bucket]: the part of the bucket that the intake has yet to live through
    ahead = np.empty((INTAKES, DELAY_BUCKETS))
    for slot in range(INTAKES):
        age = position(now - times[slot], lifetime)
        for bucket in range(DELAY_BUCKETS):
            ahead[slot, bucket] = min(max(bucket - age, 0.0), 1.0)
    for arm in range(arms):
        for bucket in range(1, DELAY_BUCKETS):
            reached[arm, bucket] = reached[arm, 0]
        for slot in range(INTAKES):
            young = sum(intakes[slot, :, arm])
            for bucket in range(1, DELAY_BUCKETS):
                reached[arm, bucket] -= young * ahead[slot, bucket]
    chances = _distribution(delays, reached)
    for slot, arm in np.ndindex(INTAKES, arms):
        unseen = 0.0
        for bucket in range(DELAY_BUCKETS):
            unseen += chances[arm, bucket] * ahead[slot, bucket]
        for group in range(groups):
            exposed[group, arm] = max(exposed[group, arm] - unseen * intakes[slot, group, arm], 0.0)
    return exposed


@kernel
def _distribution(delays: Floats, reached: Floats) -> Floats:
    """Each arm's chance of each delay: a bucket's rewards over the visitors old enough to have reached it.

    Dividing by all visitors would miss the long delays, which the recent ones have had no time for.
    """
    chances = np.empty(delays.shape)
    per_reward = sum(reached[:, 0]) / sum(delays.ravel())
    prior = PRIOR_REWARDS * per_reward
    for bucket in range(DELAY_BUCKETS):
        overall = sum(delays[:, bucket]) / (sum(reached[:, bucket]) + per_reward)
        for arm in range(len(delays)):
            chances[arm, bucket] = (delays[arm, bucket] + prior * overall) / (reached[arm, bucket] + prior)
    for row in chances:
        total = sum(row)
        for bucket in range(DELAY_BUCKETS):
            row[bucket] /= total
    return chances
