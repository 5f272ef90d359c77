"""What earlier cohorts say of each group's reward. Scores are centred and weighted by it."""

import math

from stream_app.arrays import Rows
from stream_app.kernels import in_place, subroutine
from stream_app.tallies import figures

FIRST_COHORT, LARGEST_COHORT = 100, 10_000
AMOUNTS_NEEDED = 25  # non-zero amounts before their variance is trusted to set a weight
PRIOR_VISITORS = 20  # a small group's mean and variance lean this much on everyone's

# Per group: sums over the visitors scored, and what was known of them when the last cohort ended.
HISTORY = figures("n", "x", "xx", "nonzero", "known", "mean", "variance", "scale")


@subroutine
def scale_of(mean: float, variance: float, nonzero_share: float, binary: bool) -> float:
    """The unit in which a lift of 0.1 is a typical one: as a rule, the mean.

    It also sets how much evidence a verdict needs at the least, which must be a few dozen of the rarer
    kind of outcome. So a rate above one half counts its failures, and an amount's unit stays within its
    standard deviation. An amount's mean may also be near zero only because signs cancel.
    """
    if binary:
        return min(mean, 1 - mean)
    deviation = math.sqrt(variance)
    return min(max(abs(mean), deviation * math.sqrt(nonzero_share) / 4), deviation)


@in_place
def remember(history: Rows, sums: Rows, binary: bool) -> None:
    """Add scored visitors to the history, and renew what is known when a cohort is full."""
    n = x = xx = known = nonzero = 0.0
    for group, past in enumerate(history):
        for cell in sums[group]:
            past["n"] += cell["n"]
            past["x"] += cell["x"]
            past["xx"] += cell["xx"]
            past["nonzero"] += cell["nonzero"]
        nonzero += past["nonzero"]
        n, x, xx, known = n + past["n"], x + past["x"], xx + past["xx"], known + past["known"]
    if n < known + min(max(known, FIRST_COHORT), LARGEST_COHORT):
        return
    varies = xx - x * x / n > 1e-10 * xx  # by more than rounding
    if not varies or (not binary and nonzero < AMOUNTS_NEEDED):
        return
    for past in history:
        weight = past["n"] + PRIOR_VISITORS
        past["known"] = past["n"]
        past["mean"] = mean = (past["x"] + PRIOR_VISITORS * x / n) / weight
        square = (past["xx"] + PRIOR_VISITORS * xx / n) / weight
        past["variance"] = variance = max(square - mean * mean, 1e-12 * square)
        share = (past["nonzero"] + PRIOR_VISITORS * nonzero / n) / weight
        past["scale"] = scale_of(mean, variance, share, binary)
