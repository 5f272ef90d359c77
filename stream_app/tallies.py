"""What assigners and the learner tell each other: additive tallies one way, plans the other."""

from typing import Self

import numpy as np
from msgspec import Struct

from stream_app.arrays import Bools, Floats, Rows
from stream_app.cycles import Traffic
from stream_app.definition import Definition


def figures(*names: str) -> np.dtype:
    """A record of named floats. Arrays of them can be summed with `add`."""
    return np.dtype([(name, "<f8") for name in names])


def add(total: Rows, part: Rows) -> None:
    flat = total.view(np.float64)
    flat += part.view(np.float64)


# Per group and arm, as things happen. Policies may use these; verdicts never do.
# `offered` is the traffic that the visitors stand for, and `read_at` the sum of the times they came.
LIVE = figures("visitors", "offered", "read_at", "reward", "reward_squared")

DELAY_BUCKETS = 33  # see delays.position

# LinUCB's moments are [arm, column, ...]: a row of Σxxᵀ, and then that column's Σx and Σrx.
PLAIN, BY_REWARD = -2, -1

# Per group and arm, over closed windows, with x the reward and p the logged probability.
CLOSED = figures("n", "nonzero", "x", "xx", "one_by_p", "x_by_p", "one_by_pp", "x_by_pp", "xx_by_pp")

# The positions in `Tally.counts`. The first five are what can become of a reward.
COUNTS = ("joined", "duplicate", "late", "ignored", "orphan", "void", "capped", "fallbacks")
JOINED, DUPLICATE, LATE, IGNORED, ORPHAN, VOID, CAPPED, FALLBACKS = range(len(COUNTS))


def no_moments(arms: int, width: int) -> Floats:
    return np.zeros((arms, width, width + 2))


class Slice(Struct):
    """Closed windows that follow each other in one ledger and were assigned under one plan."""

    plan: int
    sums: Rows  # CLOSED[group, arm]


class Tally(Struct, kw_only=True):
    """What one partition saw of one experiment since its last tally."""

    experiment: str  # the definition's id
    revision: int
    partition: int
    partitions: int
    time: int  # the latest moment at which an input was read
    watermark: int  # every input from before this moment has been read
    held_back: int = 0  # how long ago the oldest open window would have closed, had it been read at once
    oldest_plan: int  # that the partition still uses or has open windows for
    live: Rows  # LIVE[group, arm]
    traffic: Traffic = {}  # only with seasons
    counts: Floats
    delays: Floats  # [arm, bucket]: rewards, by how long after their visit they were read
    moments: Floats | None = None
    closed: list[Slice]
    lost: list[str]  # the places where Kafka deleted records before they were read
    accepted: int = 0  # the partition's events, whichever experiments they were for
    rejected: int = 0
    guardrail: int | None = None  # if set, the windows and sums are those of this guardrail's event
    # Of raw events: [the id is from the first path | a later one, visits | rewards | those of known visitors]
    ids: Floats | None = None


class Linear(Struct, kw_only=True):
    """What LinUCB needs to choose for one visitor."""

    coefficients: Floats  # [arm, column]: A⁻¹b
    inverses: Floats  # [arm, column, column]: A⁻¹
    alpha: float
    growth: float  # the visitors that the plan will serve, as a share of those so far
    open_arms: Bools
    floors: Floats  # [arm]
    effective: Floats  # [group, arm]: the one probability that would make scores as noisy as they will be


class Plan(Struct, kw_only=True):
    """How new visitors are assigned until the next plan."""

    version: int
    probabilities: Floats  # [group, arm]
    # [group]: the share of new visitors to enrol. Active mode gets the groups it wants by turning others
    # away, so it must be offered all the traffic, from which it also learns the groups' shares.
    enrol: Floats
    linear: Linear | None = None  # with it, `probabilities` only reports the shares served so far
    closed: list[int] = []  # the arms that a guardrail has closed

    @classmethod
    def first(cls, definition: Definition) -> Self:
        groups, arms = definition.shape
        return cls(version=0, probabilities=np.full((groups, arms), 1 / arms), enrol=np.ones(groups))
