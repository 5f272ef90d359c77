"""From a rule's estimates to verdicts, and to the sentences that announce them."""

import math
from typing import NamedTuple

from stream_app.events import Verdict
from stream_app.tallies import figures

# Per arm: its mean reward less the control's, the half-width of that effect's interval, the control's
# mean, and the risk of calling the effect's sign now. NaN until the rule has data, and for the control.
ESTIMATE = figures("effect", "radius", "control", "risk")


class Estimate(NamedTuple):
    effect: float
    radius: float
    control: float
    risk: float

    def verdict(self, margin: float) -> Verdict | None:
        """One of the three holds once the interval is narrower than the margin, so ties end too."""
        if self.effect - self.radius > 0:
            return "better"
        if self.effect + self.radius < 0:
            return "worse"
        if self.effect + self.radius < margin * abs(self.control):
            return "not_better"
        return None

    @property
    def lift(self) -> float | None:
        return self.effect / abs(self.control) if self.control and math.isfinite(self.radius) else None

    @property
    def interval(self) -> tuple[float, float] | None:
        if (lift := self.lift) is None:
            return None
        radius = self.radius / abs(self.control)
        return lift - radius, lift + radius


def announce(verdict: Verdict, estimate: Estimate, *, arm: str, control: str, margin: float) -> str:
    finding = {
        "better": f"{arm} beats {control}",
        "worse": f"{arm} is worse than {control}",
        "not_better": f"{arm} does not beat {control} by {100 * margin:g}% or more",
    }[verdict]
    if (interval := estimate.interval) is None:
        return f"{finding}."
    return f"{finding}: lift {estimate.lift:+.1%}, between {interval[0]:+.1%} and {interval[1]:+.1%}."
