"""The events on the public topics. schemas/ is generated from these types."""

from datetime import datetime
from typing import Literal, get_args

from msgspec import Struct

Timestamp = int | float | datetime | None
FeatureValue = bool | float | str | list[float | None] | None

Reason = Literal["new", "returning", "not_enrolled", "arm_closed", "paused", "stopped", "forced"]
REASONS: tuple[Reason, ...] = get_args(Reason)
Verdict = Literal["better", "worse", "not_better", "inconclusive"]
HealthKind = Literal[
    "no_rewards",
    "split_ids",
    "late_rewards",
    "rejected_events",
    "sample_mismatch",
    "group_shift",
    "lag",
    "data_lost",
]
AlertKind = Literal[Verdict, "best_in_group", "finished", "guardrail", HealthKind, "recovered"]
RejectReason = Literal[
    "empty",
    "too_large",
    "malformed",
    "invalid",
    "placeholder_id",
    "bad_timestamp",
    "unknown_experiment",
    "other_history",
]


class VisitHeader(Struct, gc=False):
    """All of a visit that is needed to route it."""

    experiment: str
    visitor_id: str | int
    timestamp: Timestamp = None


class Visit(VisitHeader):
    """A visitor reached an experiment and needs an arm. `timestamp` is epoch milliseconds or RFC 3339."""

    features: dict[str, FeatureValue] | None = None


class Reward(Struct, gc=False):
    """A visitor did something of value. Without `experiment` it counts in each one the visitor is in."""

    visitor_id: str | int
    experiment: str | None = None
    event: str | None = None
    value: float | bool | str | None = None
    timestamp: Timestamp = None
    reward_id: str | int | None = None


class Assignment(Struct, gc=False):
    """The arm to serve for one visit. Only `new` enrols the visitor."""

    experiment: str
    visitor_id: str
    visitor_key: str
    arm: str
    group: str | None
    probability: float
    plan: int
    timestamp: int
    reason: Reason


class Outcome(Struct, gc=False):
    """One enrolled visitor's final reward, published when their window closes."""

    experiment: str
    visitor_key: str
    arm: str
    group: str
    probability: float
    reward: float


class Alert(Struct, kw_only=True, omit_defaults=True):
    """A verdict or a health problem. `lift` and `interval` are relative to the control."""

    alert_id: str
    experiment: str
    kind: AlertKind
    arm: str | None = None
    group: str | None = None
    tied: list[str] | None = None  # for best_in_group: the other arms that are within the margin of this one
    lift: float | None = None
    interval: tuple[float, float] | None = None
    event: str | None = None  # for guardrail: `lift` and `interval` are then of this event's rate
    during: list[HealthKind] | None = None  # the health alerts that were active when this was found
    clears: str | None = None  # for recovered: the id of the health alert that has ended
    risk: float
    rule: str
    visitors: int
    timestamp: int
    message: str


class Rejected(Struct):
    """An input record that could not be used: where it was, why, and its first bytes."""

    topic: str
    partition: int
    offset: int
    reason: RejectReason
    detail: str
    payload: str
