"""Checks that an experiment's data can be believed. docs/monitoring.md lists their thresholds.

They are looked at thousands of times a day, so a change must be both large and far beyond chance, and a
problem ends only well inside the threshold at which it began. Each check keeps a `finding`: the sentence
that describes its problem for as long as that lasts.
"""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from stream_app.arrays import Floats, Rows
from stream_app.durations import HOUR, MINUTE, SECOND, in_words
from stream_app.stopping.scores import boundary

SURPRISE = 20.0  # a run of events counts as beyond chance if its probability is below e^−20
SILENT_WINDOWS = 1000
BLOCK_EVENTS, BLOCK_VISITORS = 200, 1000
MEMORY = 0.2  # each healthy block's part in the usual share
ODDS_RAISED, ODDS_CLEARED, LEAST_SHIFT = 3.0, 2.0, 0.05
STRAYS_RAISED, STRAYS_CLEARED, RARER, REWARDS_REMEMBERED = 0.1, 0.05, 5, 2000
MISMATCH_RAISED, MISMATCH_CLEARED = 1e-6, 0.01  # the chance of ever passing the boundary
LAG_RAISED, LAG_CLEARED, LAG_LASTS = 3 * MINUTE, 90 * SECOND, 30 * SECOND


class Vitals(NamedTuple):
    """An experiment's totals so far."""

    now: int
    watermark: int
    lifetime: int  # of a window
    visitors: int
    closed: int
    void: int
    joined: int

    @property
    def block(self) -> int:
        """The least time to judge a share over: long enough that every partition has reported twice."""
        return min(max(self.lifetime, 2 * SECOND), 5 * MINUTE)


class Silence(Struct):
    """Rewards that have stopped, or that never joined."""

    finding: str | None = None
    joined: int = 0
    void: int = 0
    visitors: int = 0  # when the last reward joined
    overdue_since: int = 0  # when enough visitors had come after it to expect another
    longest: int = 0  # the longest such wait that a reward has ended, as with a nightly export

    def look(self, vitals: Vitals) -> None:
        if (vitals.joined, vitals.void) != (self.joined, self.void):
            if self.overdue_since and not self.finding:
                self.longest = max(self.longest, vitals.now - self.overdue_since)
            self.joined, self.void, self.visitors = vitals.joined, vitals.void, vitals.visitors
            self.finding, self.overdue_since = None, 0
        needed = max(SILENT_WINDOWS, SURPRISE * self.visitors / self.joined if self.joined else 0)
        silent = vitals.visitors - self.visitors
        if self.finding or silent < needed:
            return
        self.overdue_since = self.overdue_since or vitals.now
        closed = vitals.closed + vitals.void - self.visitors
        if not self.joined and closed >= needed:
            self.finding = (
                f"{closed:,} windows have closed and no reward has ever joined a visit. Check that rewards "
                "are sent, with the visits' visitor_id and the event name that [reward] expects."
            )
        # Once rewards have been seen, there is no need to wait for windows that may be a week long.
        elif self.joined and (
            closed >= needed or vitals.watermark - self.overdue_since >= max(HOUR, 2 * self.longest)
        ):
            self.finding = f"No reward has joined for the last {silent:,} visitors. Check their producer."


class SplitIds(Struct):
    """Raw rewards that find no visitor because they carry another kind of id than the visits.

    Many rewards rightly find none, since not everyone is enrolled. So those whose id is from a source's first
    path are set against those with a later one, or against the visits if the rewards are all of one kind.
    """

    finding: str | None = None
    counts: np.ndarray | None = None  # as `Tally.ids`, of recent events

    def look(self, ids: Floats) -> None:
        counts = ids if self.counts is None else self.counts + ids
        visits, rewards, found = counts.T.tolist()
        total = sum(rewards)
        self.counts = counts * REWARDS_REMEMBERED / max(total, REWARDS_REMEMBERED)
        least, self.finding = total * (STRAYS_CLEARED if self.finding else STRAYS_RAISED), None
        for kind, other in ((0, 1), (1, 0)):
            if (strays := rewards[kind] - found[kind]) < max(least, SURPRISE):
                continue
            rate = found[kind] / rewards[kind]
            if rewards[other] >= least:
                usual, pooled = found[other] / rewards[other], sum(found) / total
                is_sure = _surprises(rewards[kind], rate, pooled) or _surprises(rewards[other], usual, pooled)
            else:
                usual, is_sure = 1.0, visits[other] > max(RARER * visits[kind], SURPRISE)
            if is_sure and rate < usual / RARER:
                self.finding = (
                    f"{strays / total:.0%} of rewards find no visitor, and take their id from "
                    f"{'a later' if kind else 'the first'} path of visitor_id, unlike the visits. Ids are "
                    "not stitched: an order with only a userId never joins a visit with an anonymousId. "
                    "Send the visit's id with each reward, or set visitor_id to a path that both have."
                )


class Rise(Struct):
    """A share of events that rises above its usual level, judged a block of events at a time."""

    finding: str | None = None
    usual: float = 0.0  # learns from healthy blocks only, so that a lasting problem never becomes usual
    part: int = 0  # this and the next two are as of the block's start
    whole: int = 0
    since: int = 0

    def look(self, vitals: Vitals, part: int, whole: int, *, by: float, problem: str) -> None:
        """`by` is the rise that matters. `problem` has a place for the recent and the usual share."""
        self.since = self.since or vitals.now
        if (count := whole - self.whole) < BLOCK_EVENTS or vitals.watermark < self.since + vitals.block:
            return
        share = min(max((part - self.part) / count, 0.0), 1.0)
        if self.finding and share < self.usual + by / 2:
            self.finding = None
        elif not self.finding and share >= self.usual + by and _surprises(count, share, self.usual):
            self.finding = problem.format(recent=f"{share:.0%}", usual=f"{self.usual:.0%}")
        elif not self.finding:
            self.usual += MEMORY * (share - self.usual)
        self.part, self.whole, self.since = part, whole, vitals.now

    def skip(self, part: int, whole: int) -> None:
        """Leave the events so far unjudged."""
        self.finding, self.part, self.whole, self.since = None, part, whole, 0


class Shift(Struct):
    """Groups whose share of new visitors is far from their share of the model's history."""

    finding: str | None = None
    visitors: list[float] = []  # by group, at the block's start
    since: int = 0

    def look(self, vitals: Vitals, visitors: Floats, expected: dict[str, float]) -> None:
        self.since = self.since or vitals.now
        count = vitals.visitors - sum(self.visitors)
        if count < BLOCK_VISITORS or vitals.watermark < self.since + vitals.block:
            return
        shares = (visitors - (self.visitors or 0)) / count
        odds = ODDS_CLEARED if self.finding else ODDS_RAISED
        shifted = [
            (abs(live - fitted), group, live, fitted)
            for (group, fitted), live in zip(expected.items(), shares.tolist(), strict=True)
            if abs(live - fitted) >= LEAST_SHIFT
            and not fitted * (1 - live) / odds < live * (1 - fitted) < fitted * (1 - live) * odds
            and _surprises(count, live, fitted)
        ]
        self.visitors, self.since, self.finding = visitors.tolist(), vitals.now, None
        if shifted:
            _, group, live, fitted = max(shifted)
            self.finding = (
                f"Group {group} has {live:.0%} of recent visitors, and had {fitted:.0%} when the model was "
                "fitted. Check that visits carry the model's features, built as they were for its history."
            )


class Mismatch(Struct):
    """Counts that contradict the logged probabilities: a sample ratio mismatch, under moving allocation.

    A visitor adds 1{A=a}/p − 1 to arm a's excess, times the plan's probability for their group. That is a
    martingale, so the verdicts' own boundary holds for it at all times.
    """

    finding: str | None = None
    sums: np.ndarray | None = None  # [excess | its variance | the expected count, arm]

    def add(self, sums: Rows, probabilities: Floats) -> None:
        expected = sums["n"].sum(axis=1, keepdims=True) * probabilities
        observed = sums["one_by_p"] * probabilities
        # LinUCB's visitors have probabilities of their own, which may vary more than the plan's suggests.
        spread = np.maximum(expected, sums["one_by_pp"] * probabilities**2) - expected * probabilities
        added = np.array([observed - expected, spread, expected]).sum(axis=1)
        self.sums = added if self.sums is None else self.sums + added

    def look(self, arms: tuple[str, ...]) -> None:
        if self.sums is None:
            return
        level = (MISMATCH_CLEARED if self.finding else MISMATCH_RAISED) / len(arms)
        self.finding = None
        for arm, (excess, variance, expected) in zip(arms, self.sums.T.tolist(), strict=True):
            if abs(excess) > boundary(variance, level):
                self.finding = (
                    f"{arm} has {expected + excess:,.0f} closed windows where its logged probabilities give "
                    f"{expected:,.0f}. Something upstream picks visits by their arm, which biases the lifts."
                )


class Lag(Struct):
    """Input that waits unread. It must last, since partitions report one by one after any pause."""

    finding: str | None = None
    since: int = 0

    def look(self, vitals: Vitals) -> None:
        behind = vitals.now - vitals.watermark
        if behind < (LAG_CLEARED if self.finding else LAG_RAISED):
            self.finding, self.since = None, 0
            return
        self.since = self.since or vitals.now
        if not self.finding and vitals.now - self.since >= LAG_LASTS:
            self.finding = (
                f"Reading is {in_words(behind)} behind, so windows close and verdicts come that much later. "
                "Add workers, or look for a producer that has left a transaction open."
            )


def _surprises(count: float, share: float, usual: float) -> bool:
    """Chernoff's bound: so extreme a share of `count` events has a chance below e^(−count × KL)."""
    usual = min(max(usual, 1 / count), 1 - 1 / count)
    divergence = sum(p * math.log(p / q) for p, q in ((share, usual), (1 - share, 1 - usual)) if p > 0)
    return count * divergence >= SURPRISE
