"""One ridge regression per arm: on a model's cluster labels, DBA-LinUCB (Claeys et al., 2024)."""

import math

import numpy as np

from stream_app.arrays import Floats, Ints, Rows
from stream_app.evidence import Evidence
from stream_app.kernels import kernel
from stream_app.policies.dealing import deal
from stream_app.policies.floors import raise_to
from stream_app.policies.policy import Outlook, Policy
from stream_app.policies.pooling import overall
from stream_app.tallies import BY_REWARD, PLAIN, Linear, Plan

DEFAULT_ALPHA = 1.25  # in standard deviations of the reward


class Linucb(Policy):
    """argmax_a  xᵀA⁻¹b + α √(xᵀA⁻¹x), with A = I + Σxxᵀ and b = Σrx for each arm (Li et al., 2010).

    Where we depart from the paper: A counts pending visitors, b allows for the rewards that they have had
    no time to show, and the rule is played forward over the like visitors that a plan will serve. Unless
    `alpha` is set, α follows the reward's spread, and the ridge pulls towards the mean reward, not zero.
    """

    contextual = True

    def plan(self, evidence: Evidence, outlook: Outlook) -> Plan:
        live, exposure, moments = evidence.live, evidence.exposure(), evidence.moments
        alpha, centre, counts = self.experiment.linucb.alpha, 0.0, live["visitors"]
        if alpha is None:
            n, mean, variance = overall(live)
            alpha, centre = DEFAULT_ALPHA * (math.sqrt(variance) or 1.0), mean * n / max(exposure.sum(), 1.0)
        if not moments.any():
            # With the one-hot of the group as x, A is diagonal and the plan is a table.
            rewards = live["reward"] * counts / np.maximum(exposure, 1.0)
            means, alphas = (rewards + centre) / (counts + 1), np.full(len(live), float(alpha))
            shares = deal(means, counts + 1, alphas, outlook.visitors, outlook.open_arms)
            return self._with_floor(shares, evidence, outlook, reserve=self.experiment.linucb.alpha is None)

        width = moments.shape[1]
        inverses = np.linalg.inv(moments[:, :, :width] + np.eye(width))
        fullness = counts.sum(axis=0) / np.maximum(exposure.sum(axis=0), 1.0)
        targets = moments[:, :, BY_REWARD] * fullness[:, None] - centre * moments[:, :, PLAIN]
        floors = outlook.open_arms * (self.experiment.floor / outlook.open_arms.sum())
        served = (counts + 1) * outlook.open_arms
        served /= served.sum(axis=1, keepdims=True)
        linear = Linear(
            coefficients=(inverses @ targets[:, :, None])[:, :, 0],
            inverses=np.asarray(inverses, np.float64),
            alpha=float(alpha),
            growth=float((outlook.visitors - 1).sum() / counts.sum()),
            open_arms=outlook.open_arms,
            floors=floors,
            effective=_effective(served, floors),
        )
        return Plan(version=outlook.version, probabilities=served, enrol=np.ones(len(live)), linear=linear)

    def probabilities(self, plan: Plan, groups: Ints, context: Rows | None) -> Floats:
        if (linear := plan.linear) is None or context is None:
            return super().probabilities(plan, groups, context)
        means, counts, visitors = _predict(context, linear.coefficients, linear.inverses, linear.growth)
        shares = deal(means, counts, np.full(len(means), linear.alpha), visitors, linear.open_arms)
        raise_to(linear.floors, shares)
        return shares


def _effective(served: Floats, floors: Floats) -> Floats:
    """1/E[1/p], if each visitor has either an arm's floor or all that is left, and these shares result."""
    free = max(1 - float(floors.sum()), 1e-9)
    chosen = np.clip((served - floors) / free, 0.0, 1.0)
    return np.divide(floors * (floors + free), np.maximum(floors + (1 - chosen) * free, 1e-9))


@kernel
def _predict(
    context: Rows, coefficients: Floats, inverses: Floats, growth: float
) -> tuple[Floats, Floats, Floats]:
    """Each visitor's xᵀA⁻¹b and 1/(xᵀA⁻¹x) for each arm, and how many like them the plan will serve.

    The second is in effect the number of like visitors that the arm has had.
    """
    (rows, terms), arms = context.shape, len(coefficients)
    means, counts, visitors = np.empty((rows, arms)), np.empty((rows, arms)), np.empty(rows)
    for row in range(rows):
        alike = 0.0
        for arm in range(arms):
            mean = spread = 0.0
            for first in range(terms):
                i, x = context[row, first]["column"], context[row, first]["value"]
                mean += x * coefficients[arm, i]
                earlier = 0.0  # A⁻¹ is symmetric, so each pair of terms is met once
                for second in range(first):
                    other = context[row, second]
                    earlier += inverses[arm, i, other["column"]] * other["value"]
                spread += x * (inverses[arm, i, i] * x + 2 * earlier)
            means[row, arm], counts[row, arm] = mean, 1 / spread if spread > 0 else 1.0
            alike += counts[row, arm]
        visitors[row] = 1 + growth * alike
    return means, counts, visitors
