"""One upper-confidence bandit per group: with a model's groups, DBA-CTREE-UCB (Claeys et al., 2024)."""

import math

import numpy as np

from stream_app.arrays import Bools, Floats, Rows
from stream_app.evidence import Evidence
from stream_app.kernels import kernel
from stream_app.policies.dealing import deal
from stream_app.policies.policy import Outlook, Policy
from stream_app.policies.pooling import beliefs
from stream_app.tallies import Plan

DEFAULT_ALPHA = 0.4  # in standard deviations of the group's reward


class Ucb(Policy):
    """Play each arm once, then argmax_a  mean_a + α √(2 ln N / N_a), within each group.

    Where we depart from the paper: N_a counts pending visitors, the mean allows for the rewards that they
    have had no time to show, and a plan plays the rule forward over all the visitors it will serve. Unless
    `alpha` is set, α follows the reward's spread, groups share what they learn, and verdicts keep a reserve.
    """

    def plan(self, evidence: Evidence, outlook: Outlook) -> Plan:
        live, exposure, alpha = evidence.live, evidence.exposure(), self.experiment.ucb.alpha
        if alpha is None:
            means, worth, variances = beliefs(live, exposure, self._binary, True)
            borrowed, alphas = worth - exposure, DEFAULT_ALPHA * np.sqrt(variances)
        else:
            means = live["reward"] / np.maximum(exposure, 1.0)
            borrowed, alphas = np.zeros(live.shape), np.full(len(live), float(alpha))
        shares = _shares(live, means, borrowed, alphas, outlook.visitors, outlook.open_arms)
        return self._with_floor(shares, evidence, outlook, reserve=alpha is None)


@kernel
def _shares(
    live: Rows, means: Floats, borrowed: Floats, alphas: Floats, visitors: Floats, open_arms: Bools
) -> Floats:
    """`borrowed` is what each cell's prior is worth in visitors. N is that of the plan's last visitor."""
    counts, bonuses = np.empty(live.shape), np.empty(len(live))
    for group, cells in enumerate(live):
        n = visitors[group] - 1
        for arm, cell in enumerate(cells):
            n += cell["visitors"]
            counts[group, arm] = cell["visitors"] + borrowed[group, arm]
        bonuses[group] = alphas[group] * math.sqrt(2 * math.log(max(n, 1.0)))
    return deal(means, counts, bonuses, visitors, open_arms)
