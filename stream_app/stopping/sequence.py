"""The default rule: a confidence sequence on inverse-probability scores. See docs/statistics.md."""

import math

import numpy as np

from stream_app.arrays import Bools, Floats, Rows
from stream_app.definition import Definition
from stream_app.evidence import Evidence
from stream_app.kernels import kernel
from stream_app.stopping.history import HISTORY, remember
from stream_app.stopping.leaders import leaders
from stream_app.stopping.rule import Rule
from stream_app.stopping.scores import (
    SCORES,
    boundary,
    least_level,
    rival_radius,
    score_apart,
    score_together,
)


class ConfidenceSequence(Rule):
    def __init__(self, definition: Definition, *, within_groups: bool = True) -> None:
        super().__init__(definition)
        (groups, arms), experiment = definition.shape, definition.experiment
        # Whenever the visitors enrolled are not, at each moment, the mix that the verdict is about.
        self._weighted = groups > 1 and bool(
            experiment.stopping.weights or experiment.seasons or experiment.mode == "active"
        )
        self._history: Rows = np.zeros(groups, HISTORY)
        self._together: Rows = np.zeros(arms, SCORES)
        self._apart: Rows = np.zeros((groups if within_groups else 0, arms, arms), SCORES)
        self._levels = np.ones((arms, 2))  # the least so far at which each variant was worse, and better

    def score(self, sums: Rows, probabilities: Floats) -> None:
        if not self._weighted:
            score_together(self._together, self._history, sums, probabilities)
        if len(self._apart) > 1:
            score_apart(self._apart, self._history, sums, probabilities)
        remember(self._history, sums, self._experiment.reward.kind == "binary")

    def update(self, evidence: Evidence, signed: int) -> None:
        stopping, scores = self._experiment.stopping, self._together
        if self._weighted:
            scores = _combined(self._apart, self._history, evidence.weights())
        # A sum over groups that take turns is not quite a martingale, so it gets half the risk.
        price = 2.0 if self._weighted else 1.0
        # Holm's step-down: a variant found better or worse hands its share of the risk on. One found
        # not better does not, since it may be a tie and could still have been the false alarm.
        level = stopping.risk / price / max(len(scores) - 1 - signed, 1)
        _estimate(self.estimates, self._levels, scores, level, float(stopping.margin), price)

    def leaders(self, candidates: Bools) -> Rows:
        """The arms shown to be within the margin of their group's best."""
        stopping, (groups, arms, _) = self._experiment.stopping, self._apart.shape
        level = stopping.risk / (groups * (arms - 1))
        return leaders(self._apart, self._history, candidates, level, float(stopping.margin))

    def by_group(self) -> dict[str, np.ndarray]:
        return {"history": self._history, "scores": self._apart}

    def shared(self) -> dict[str, np.ndarray]:
        return {"scores": self._together, "levels": self._levels}


@kernel
def _combined(apart: Rows, history: Rows, weights: Floats) -> Rows:
    """The scores of one sequence with Δ = Σ β S/H and variance V = Σ β² Q/H², so that H = scale/V.

    A season that has only just begun may have seen no reward, and its Q is then far too small. So Q is
    taken as at least what was expected. All is NaN until each group with weight has been scored.
    """
    combined = np.zeros(apart.shape[1], SCORES)
    for arm in range(1, len(combined)):
        effect = control = variance = control_variance = scale = 0.0
        for group, weight in enumerate(weights):
            if weight:
                score = apart[group, arm, 0]
                lever = weight / score["h"]
                effect += lever * score["s"]
                control += lever * score["rival"]
                variance += lever * lever * max(score["q"], score["expected_q"])
                control_variance += lever * lever * score["rival_q"]
                scale += weight * history[group]["scale"]
        total, h = combined[arm], scale / variance
        total["s"], total["q"], total["h"] = h * effect, h * h * variance, h
        total["rival"], total["rival_q"] = h * control, h * h * control_variance
    return combined


@kernel
def _estimate(
    estimates: Rows, levels: Floats, scores: Rows, level: float, margin: float, price: float
) -> None:
    """Δ = (S ± boundary)/H. A variant's risk is Holm's adjustment of its least level so far."""
    variants = len(scores) - 1
    least = np.empty(len(scores))
    for arm in range(1, len(scores)):
        estimate, score, least[arm] = estimates[arm], scores[arm], 1.0
        s, q, h = score["s"], score["q"], score["h"]
        if not h > 0:
            continue
        estimate["control"] = control = score["rival"] / h
        estimate["effect"], estimate["radius"] = s / h, boundary(q, level) / h
        estimate["control_radius"] = rival_radius(score, level)
        # The margin is a share of the control's mean, so its test weighs the control's noise more.
        stretch = (1 + math.copysign(margin, control)) ** 2 - 1
        estimate["margin_radius"] = boundary(q + max(stretch, 0.0) * score["rival_q"], level) / h
        side = int(s > 0)
        least[arm] = levels[arm, side] = min(levels[arm, side], price * least_level(s, q))
    for arm in range(1, len(scores)):
        risk = 0.0
        for other in range(1, len(scores)):
            if least[other] <= least[arm]:
                surer = 0
                for third in range(1, len(scores)):
                    surer += least[third] < least[other]
                risk = max(risk, (variants - surer) * least[other])
        estimates[arm]["risk"] = min(risk, 1.0)
