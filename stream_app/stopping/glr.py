"""The rule of Russac et al. (2021): stop when the likelihood ratio passes its threshold."""

import math

import numpy as np

from stream_app.arrays import Floats, Rows
from stream_app.definition import Definition
from stream_app.evidence import Evidence
from stream_app.kernels import kernel
from stream_app.stopping.likelihood import difference, mixed, nearest_tie
from stream_app.stopping.rule import Rule
from stream_app.stopping.thresholds import risks, thresholds


class Glr(Rule):
    assumption = "This rule assumes that rates do not drift."

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.joint = self._experiment.stopping.threshold == "practical"
        self._counts, self._sums = np.zeros(definition.shape), np.zeros(definition.shape)
        self._variances = np.empty((0, 0)) if (known := definition.variances) is None else known

    def score(self, sums: Rows, probabilities: Floats) -> None:
        self._counts += sums["n"]
        self._sums += sums["x"]

    def update(self, evidence: Evidence, signed: int) -> None:
        stopping, weights = self._experiment.stopping, evidence.weights()
        counts, variances = self._counts, self._variances
        means = self._sums / np.maximum(counts, 1.0)
        if not weights.any():
            return
        if self._experiment.mode == "oblivious":
            total = counts.sum(axis=0, keepdims=True)
            means, variances = mixed(counts / np.maximum(total, 1.0), means, variances)
            counts, weights = total, np.ones(1)
        needed = thresholds(stopping.threshold, counts, weights, risk=stopping.risk)
        ratios = _estimate(self.estimates, counts, means, variances, weights, needed, float(stopping.margin))
        self.estimates["risk"][1:] = risks(stopping.threshold, counts, weights, glr=ratios)

    def by_group(self) -> dict[str, np.ndarray]:
        return {"counts": self._counts, "sums": self._sums}


@kernel
def _estimate(
    estimates: Rows,
    counts: Floats,
    means: Floats,
    variances: Floats,
    weights: Floats,
    needed: Floats,
    margin: float,
) -> Floats:
    """Write the estimates, and return each variant's GLR Λ against a tie.

    The radius |Δ − c| √(threshold/Λ_c) reaches c exactly when Λ_c reaches the threshold. For normal rewards
    it is the same for every c; for binary ones it is taken at 0 and at the margin, where verdicts are made.
    """
    ratios, divergences = np.zeros(len(needed)), np.empty((len(weights), 2))
    for arm in range(1, len(estimates)):
        control, noise, seen = 0.0, 0.0, True
        for group, weight in enumerate(weights):
            control += weight * means[group, 0]
            variance = variances[group, 0] if len(variances) else means[group, 0] * (1 - means[group, 0])
            noise += weight * weight * variance / max(counts[group, 0], 1.0)
            seen = seen and (weight == 0 or min(counts[group, 0], counts[group, arm]) > 0)
        if not seen:
            continue
        estimate, effect = estimates[arm], difference(means, weights, arm)
        # Λ is 0/0 at the estimate itself, so an exact tie is measured a little way off.
        tie = 0.0 if abs(effect) > 1e-9 * abs(control) else 1e-3 * (abs(control) or 1.0)
        edge = margin * abs(control) or tie
        at_tie = nearest_tie(counts, means, variances, weights, arm, tie, 0.0, divergences)[0]
        at_edge = nearest_tie(counts, means, variances, weights, arm, edge, 0.0, divergences)[0]
        estimate["effect"], estimate["control"] = effect, control
        estimate["radius"] = abs(effect - tie) * math.sqrt(needed[arm - 1] / at_tie)
        estimate["control_radius"] = min(math.sqrt(2 * needed[arm - 1] * noise), estimate["radius"])
        estimate["margin_radius"] = abs(effect - edge) * math.sqrt(needed[arm - 1] / at_edge)
        ratios[arm - 1] = 0.0 if tie else at_tie
    return ratios
