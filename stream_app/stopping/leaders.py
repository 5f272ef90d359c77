"""The best arm within each group, from the scores of every pair of arms."""

import numpy as np

from stream_app.arrays import Bools, Rows
from stream_app.kernels import kernel, subroutine
from stream_app.stopping.scores import boundary, rival_radius
from stream_app.stopping.verdicts import LEADER


@kernel
def leaders(scores: Rows, history: Rows, candidates: Bools, level: float, margin: float) -> Rows:
    """The arms whose lower bound against every rival is above −ε, with ε = margin × the control's mean.

    Such a claim can be false only through a bound against the group's true best arm, so `level` is the
    risk shared among groups × (arms − 1) of them.
    """
    groups, arms, _ = scores.shape
    found, count = np.empty(groups * arms, LEADER), 0
    for group in range(groups):
        weight = control = 0.0
        for arm in range(1, arms):
            weight, control = weight + scores[group, arm, 0]["h"], control + scores[group, arm, 0]["rival"]
        control /= weight
        # A control with little traffic has a noisy mean, which must not widen the margin.
        allowed = margin * min(abs(control), abs(history[group]["mean"]))
        for arm in range(arms):
            leads, clear = candidates[arm], True
            for rival in range(arms):
                if leads and rival != arm and candidates[rival]:
                    lead, radius = _lead(scores[group], arm, rival, level)
                    leads, clear = lead - radius > -allowed, clear and lead > radius
            if leads:
                leader = found[count]
                leader["group"], leader["arm"] = group, arm
                leader["clear"], leader["control"] = clear, control
                leader["effect"], leader["radius"] = _lead(scores[group], arm, 0, level)
                leader["control_radius"] = rival_radius(scores[group, arm, 0], level)
                count += 1
    return found[:count]


@subroutine
def _lead(scores: Rows, arm: int, rival: int, level: float) -> tuple[float, float]:
    """One arm's mean less another's, and the half-width of its interval. NaN before any score."""
    score = scores[max(arm, rival), min(arm, rival)]
    lead = score["s"] / score["h"]
    return lead if arm > rival else -lead, boundary(score["q"], level) / score["h"]
