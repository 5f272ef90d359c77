"""Inverse-probability scores of one arm against another, and the bound on their sum.

A visitor with arm A and reward X scores ψ = 1{A=b}(X − m)/p(b) − 1{A=r}(X − m)/p(r) for arm b against its
rival r. Its expectation is the difference of their means, whatever the allocation and the base rate. Each
score has the weight h = scale / Var ψ. m, the scale and the variance come from earlier cohorts, so nothing
sets its own weight.
"""

import math

import numpy as np

from stream_app.arrays import Floats, Rows
from stream_app.kernels import in_place, subroutine
from stream_app.tallies import figures

RHO = 100.0  # 1/(expected relative lift)²: the sequence is tightest for lifts near 10%

# S = Σhψ, Q = Σ(hψ)² and H = Σh. `rival` is H × the rival's mean, `rival_q` its part of Q, and
# `expected_q` what the history's variance predicted for Q.
SCORES = figures("s", "q", "h", "rival", "rival_q", "expected_q")


@in_place
def boundary(q: float, level: float) -> float:
    """√((Q + ρ)(2 ln(1/δ) + ln(1 + Q/ρ))), which |S − HΔ| ever passes with chance δ (Robbins' mixture)."""
    return math.sqrt((q + RHO) * (math.log1p(q / RHO) - 2 * math.log(level)))


@subroutine
def rival_radius(score: np.void, level: float) -> float:
    """The part of an effect's radius that comes from the rival's mean, by its share of Q + ρ."""
    share = score["rival_q"] / (score["q"] + RHO)
    return float(boundary(score["q"], level) * math.sqrt(share) / score["h"])


@subroutine
def least_level(s: float, q: float) -> float:
    """The δ whose boundary passes through S."""
    return math.exp(math.log1p(q / RHO) / 2 - s * s / (2 * (q + RHO)))


@in_place
def score_together(scores: Rows, history: Rows, sums: Rows, probabilities: Floats) -> None:
    """Each variant against the control, as scores[arm]. One weight serves all groups, as the traffic does."""
    for arm in range(1, len(scores)):
        known = scale = variance = 0.0
        for group, past in enumerate(history):
            inverse = 1 / probabilities[group, arm] + 1 / probabilities[group, 0]
            known += past["known"]
            scale += past["known"] * past["scale"]
            variance += past["known"] * past["variance"] * inverse
        if 0 < variance < math.inf:  # otherwise it is too early, or some group could not be given these arms
            for group, past in enumerate(history):
                _add(scores[arm], sums[group], arm, 0, past["mean"], scale / variance, scale / known)


@in_place
def score_apart(scores: Rows, history: Rows, sums: Rows, probabilities: Floats) -> None:
    """Each arm against each earlier one, as scores[group, arm, rival], with a weight for each group."""
    for group, past in enumerate(history):
        for arm in range(1, sums.shape[1]):
            for rival in range(arm):
                variance = past["variance"] * (
                    1 / probabilities[group, arm] + 1 / probabilities[group, rival]
                )
                if 0 < variance < math.inf:
                    h = past["scale"] / variance
                    _add(scores[group, arm, rival], sums[group], arm, rival, past["mean"], h, past["scale"])


@subroutine
def _add(score: np.void, cells: Rows, arm: int, rival: int, m: float, h: float, scale: float) -> None:
    n = 0.0
    for cell in cells:
        n += cell["n"]
    own, own_squares = _centred(cells[arm], m)
    other, other_squares = _centred(cells[rival], m)
    score["s"] += h * (own - other)
    score["q"] += h * h * (own_squares + other_squares)
    score["h"] += h * n
    score["rival"] += h * (n * m + other)
    score["rival_q"] += h * h * other_squares
    score["expected_q"] += h * n * scale


@subroutine
def _centred(cell: np.void, m: float) -> tuple[float, float]:
    """Σ(X − m)/p and Σ((X − m)/p)² over one cell."""
    squares = cell["xx_by_pp"] - 2 * m * cell["x_by_pp"] + m * m * cell["one_by_pp"]
    return cell["x_by_p"] - m * cell["one_by_p"], max(squares, 0.0)
