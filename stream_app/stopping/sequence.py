"""The default rule: a confidence sequence on inverse-probability scores. See docs/statistics.md."""

import math

import numpy as np

from stream_app.arrays import Floats, Rows
from stream_app.definition import Definition
from stream_app.kernels import kernel
from stream_app.stopping.verdicts import ESTIMATE
from stream_app.tallies import figures

RHO = 100.0  # 1/(expected relative lift)²: the sequence is tightest for lifts near 10%
FIRST_COHORT, LARGEST_COHORT = 100, 10_000
AMOUNTS_NEEDED = 25  # non-zero amounts before their variance is trusted to set a weight
PRIOR_VISITORS = 20  # a small group's mean and variance lean this much on everyone's

# Per group: sums over the visitors scored, and what was known of them when the last cohort ended.
HISTORY = figures("n", "x", "xx", "nonzero", "known", "mean", "variance")

# Per group and variant: S = Σhψ, Q = Σ(hψ)², H = Σh, and C = Σh × (the control's score).
SCORES = figures("s", "q", "h", "c")


class ConfidenceSequence:
    def __init__(self, definition: Definition) -> None:
        self._experiment = definition.experiment
        self._history: Rows = np.zeros(len(definition.groups), HISTORY)
        self._scores: Rows = np.zeros(definition.shape, SCORES)

    def score(self, sums: Rows, probabilities: Floats) -> None:
        """Take in closed windows that were assigned with these probabilities."""
        amounts = self._experiment.reward.kind == "amount"
        _score(self._scores, self._history, sums, probabilities, amounts)
        _remember(self._history, sums, AMOUNTS_NEEDED if amounts else 1)

    def estimates(self) -> Rows:
        estimates = np.empty(len(self._experiment.arms), ESTIMATE)
        _estimate(estimates, self._scores, self._experiment.stopping.risk)
        return estimates

    def state(self) -> dict[str, np.ndarray]:
        """The arrays to store, each with one row a group."""
        return {"history": self._history, "scores": self._scores}


@kernel
def _score(scores: Rows, history: Rows, sums: Rows, probabilities: Floats, amounts: bool) -> None:
    """ψ = 1{A=b}(X − m)/p(b) − 1{A=0}(X − m)/p(0) for each variant b, weighted by h = |m̄| / Var ψ.

    m, m̄ and the variance come from earlier cohorts, so nothing scored here sets its own weight.
    """
    groups, arms = sums.shape
    known = overall = spread = 0.0
    for past in history:
        known += past["known"]
        overall += past["known"] * past["mean"]
        spread += past["known"] * past["variance"]
    if not spread > 0:
        return
    # A mean near zero says nothing of the scale of amounts, which may be negative.
    scale = max(abs(overall / known), 0.02 * math.sqrt(spread / known) if amounts else 0.0)
    for arm in range(1, arms):
        variance = 0.0
        for group in range(groups):
            inverse = 1 / probabilities[group, arm] + 1 / probabilities[group, 0]
            variance += history[group]["known"] / known * history[group]["variance"] * inverse
        if not variance < np.inf:  # some group could not be given this arm
            continue
        h = scale / variance
        for group in range(groups):
            m = history[group]["mean"]
            n = 0.0
            for cell in sums[group]:
                n += cell["n"]
            variant, variant_squared = _centred(sums[group, arm], m)
            control, control_squared = _centred(sums[group, 0], m)
            score = scores[group, arm]
            score["s"] += h * (variant - control)
            score["q"] += h * h * (variant_squared + control_squared)
            score["h"] += h * n
            score["c"] += h * (n * m + control)


@kernel
def _centred(cell: np.void, m: float) -> tuple[float, float]:
    """Σ(X − m)/p and Σ((X − m)/p)² over one cell."""
    squares = cell["xx_by_pp"] - 2 * m * cell["x_by_pp"] + m * m * cell["one_by_pp"]
    return cell["x_by_p"] - m * cell["one_by_p"], max(squares, 0.0)


@kernel
def _remember(history: Rows, sums: Rows, nonzero_needed: int) -> None:
    """Add scored visitors to the history, and renew the means and variances when a cohort is full."""
    n = x = xx = known = nonzero = 0.0
    for group, past in enumerate(history):
        for cell in sums[group]:
            past["n"] += cell["n"]
            past["x"] += cell["x"]
            past["xx"] += cell["xx"]
            past["nonzero"] += cell["nonzero"]
        nonzero += past["nonzero"]
        n, x, xx, known = n + past["n"], x + past["x"], xx + past["xx"], known + past["known"]
    if nonzero < nonzero_needed or n < known + min(max(known, FIRST_COHORT), LARGEST_COHORT):
        return
    for past in history:
        weight = past["n"] + PRIOR_VISITORS
        past["known"] = past["n"]
        past["mean"] = (past["x"] + PRIOR_VISITORS * x / n) / weight
        past["variance"] = max((past["xx"] + PRIOR_VISITORS * xx / n) / weight - past["mean"] ** 2, 0.0)


@kernel
def _estimate(estimates: Rows, scores: Rows, risk: float) -> None:
    """Δ = [S ± √((Q + ρ)(2 ln(K/δ) + ln(1 + Q/ρ)))]/H, the normal-mixture bound for K variants."""
    variants = len(estimates) - 1
    for arm, estimate in enumerate(estimates):
        s = q = h = c = 0.0
        for score in scores[:, arm]:
            s, q, h, c = s + score["s"], q + score["q"], h + score["h"], c + score["c"]
        growth = math.log1p(q / RHO)
        estimate["control"] = c / h
        estimate["effect"] = s / h
        estimate["radius"] = math.sqrt((q + RHO) * (2 * math.log(variants / risk) + growth)) / h
        estimate["risk"] = min(1.0, variants * math.exp(growth / 2 - s * s / (2 * (q + RHO))))
