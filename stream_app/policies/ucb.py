"""One upper-confidence bandit per group: with a model's groups, DBA-CTREE-UCB (Claeys et al., 2024)."""

import numpy as np

from stream_app.evidence import Evidence
from stream_app.policies.dealing import deal
from stream_app.policies.policy import Outlook, Policy
from stream_app.policies.pooling import beliefs
from stream_app.tallies import Plan

DEFAULT_ALPHA = 0.5  # in standard deviations of the reward


class Ucb(Policy):
    """Play each arm once, then argmax_a  mean_a + α √(2 ln N / N_a), within each group.

    Where we depart from the paper: N_a counts pending visitors, the mean allows for the rewards that they
    have had no time to show, and a plan plays the rule forward over all the visitors it will serve. Unless
    `alpha` is set, α follows the reward's spread and groups share what they learn.
    """

    def plan(self, evidence: Evidence, outlook: Outlook) -> Plan:
        live, exposure, alpha = evidence.live, evidence.exposure(), self.experiment.ucb.alpha
        counts = live["visitors"].copy()
        bonuses = np.sqrt(2 * np.log(np.maximum(counts.sum(axis=1) + outlook.visitors - 1, 1.0)))
        if alpha is None:
            means, worth, variances = beliefs(live, exposure, self._binary, True)
            counts += worth - exposure
            bonuses *= DEFAULT_ALPHA * np.sqrt(variances)
        else:
            means = live["reward"] / np.maximum(exposure, 1.0)
            bonuses *= alpha
        shares = deal(means, counts, bonuses, outlook.visitors, outlook.open_arms)
        return self._with_floor(shares, evidence, outlook)
