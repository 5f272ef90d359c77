"""From a rule's estimates to verdicts, and to the sentences that announce them."""

import math
from typing import NamedTuple

import numpy as np

from stream_app.events import Verdict
from stream_app.tallies import figures


class Estimate(NamedTuple):
    """A variant against the control. NaN until the rule has data."""

    effect: float  # its mean reward less the control's
    radius: float  # the half-width of that effect's interval
    margin_radius: float  # the same, for comparing the effect with the margin
    control: float  # the control's mean
    control_radius: float  # the part of `radius` that is the control's noise, as one side of a right triangle
    risk: float  # of calling the effect's sign now

    def verdict(self, margin: float) -> Verdict | None:
        """One of the three holds once the interval is narrower than the margin, so ties end too."""
        if self.effect - self.radius > 0:
            return "better"
        if self.effect + self.radius < 0:
            return "worse"
        if self.effect + self.margin_radius < margin * abs(self.control):
            return "not_better"
        return None

    @property
    def lift(self) -> float | None:
        return self.effect / abs(self.control) if self.control and math.isfinite(self.radius) else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The lifts L for which effect − L × |control| may be zero (Fieller's method).

        That difference counts the control's noise 1 + L times. There is no interval while the control's
        mean may itself be zero.
        """
        noise = self.control_radius**2
        if self.lift is None or not (a := self.control**2 - noise) > 0:
            return None
        b = self.effect * abs(self.control) + math.copysign(noise, self.control)
        root = math.sqrt(max(b * b - a * (self.effect**2 - self.radius**2), 0.0))
        return (b - root) / a, (b + root) / a


class Leader(NamedTuple):
    """An arm that is within the margin of its group's best, with its effect against the control there."""

    group: int
    arm: int
    clear: bool  # it beats every rival outright
    effect: float
    radius: float
    control: float
    control_radius: float


ESTIMATE = figures(*Estimate._fields)
LEADER = np.dtype(list(Leader.__annotations__.items()))


def announce(verdict: Verdict, estimate: Estimate, *, arm: str, control: str, margin: float) -> str:
    finding = {
        "better": f"{arm} beats {control}",
        "worse": f"{arm} is worse than {control}",
        "not_better": f"{arm} does not beat {control} by {100 * margin:g}% or more",
        "inconclusive": f"The deadline came before a verdict on {arm}",
    }[verdict]
    if (interval := estimate.interval) is None:
        return f"{finding}."
    return f"{finding}: lift {estimate.lift:+.1%}, between {interval[0]:+.1%} and {interval[1]:+.1%}."


def announce_harm(estimate: Estimate, *, arm: str, control: str, event: str) -> str:
    rates = (
        f"{estimate.control + estimate.effect:.2%} of its visitors, against {max(estimate.control, 0):.2%}"
    )
    return f"{arm} raises the rate of {event}: {rates}. It is closed, and its visitors now get {control}."


def announce_leader(group: str, arm: str, tied: list[str], *, clear: bool, margin: float) -> str:
    near = f"within {100 * margin:g}% of the best"
    if tied:
        return f"Group {group} is indifferent between {' and '.join([arm, *tied])}: each is {near}."
    return f"In group {group}, {arm} is the best arm{'' if clear else f', or {near}'}."
