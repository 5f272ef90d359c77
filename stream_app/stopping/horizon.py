"""How long a verdict should take, if the lift and the traffic stay as they are."""

import math

from stream_app.definition import Definition
from stream_app.status import ArmStatus, Status
from stream_app.stopping.scores import RHO


def time_to_verdict(definition: Definition, status: Status, arm: ArmStatus, pace: float) -> int | None:
    """In milliseconds from `status.as_of`, given visitors a millisecond. None if there is no telling."""
    stopping, lifetime = definition.experiment.stopping, definition.experiment.reward.lifetime_ms
    if not arm.is_waiting or stopping.rule == "none" or arm.lift is None or arm.interval is None:
        return None
    # The interval must shrink until it clears zero, or falls below the margin.
    (low, high), wanted = arm.interval, max(abs(arm.lift), stopping.margin - arm.lift)
    radius = arm.lift - low if wanted == arm.lift else high - arm.lift
    level, wait = stopping.risk / len(status.arms), math.inf
    if min(radius, wanted) > 1e-9:
        needed = status.closed * _information(wanted, level) / _information(radius, level)
        if needed <= status.visitors:
            wait = lifetime * (needed - status.closed) / max(status.visitors - status.closed, 1)
        elif pace > 0 and status.state == "running":
            wait = lifetime + (needed - status.visitors) / pace
    age = status.as_of - definition.started_at
    wait = min(max(wait, stopping.min_duration_ms - age), stopping.deadline_ms - age)
    return round(max(wait, 0)) if wait < 2**62 else None


def _information(radius: float, level: float) -> float:
    """The Q at which the sequence's relative radius, boundary(Q)/Q, is this. Q grows as visitors do."""
    q = 0.0
    for _ in range(3):  # a quadratic in Q but for a logarithm, which barely moves
        logs = math.log1p(q / RHO) - 2 * math.log(level)
        q = (logs + math.sqrt(logs * logs + 4 * radius * radius * RHO * logs)) / (2 * radius * radius)
    return q
