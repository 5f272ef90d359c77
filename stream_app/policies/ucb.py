"""One upper-confidence bandit per group: with a model's groups, DBA-CTREE-UCB (Claeys et al., 2024)."""

import math

import numpy as np

from stream_app.arrays import Bools, Floats, Rows
from stream_app.evidence import Evidence
from stream_app.kernels import kernel
from stream_app.policies.policy import Outlook, Policy
from stream_app.tallies import Plan

STEPS = 32  # a plan deals its visitors out in at most this many lots
DEFAULT_ALPHA = 0.6  # in standard deviations of the reward


class Ucb(Policy):
    """Play each arm once, then argmax_a  mean_a + α √(2 ln N / N_a), within each group.

    Where we depart from the paper: a plan serves many visitors before any reward is known, so it
    plays the rule forward over them, counting each as pending, and publishes the shares that result.
    For a single visitor that is the paper's choice.
    """

    def plan(self, evidence: Evidence, outlook: Outlook) -> Plan:
        alpha = self.experiment.ucb.alpha
        if alpha is None:
            alpha = DEFAULT_ALPHA * _deviation(evidence.live)
        return self._with_floor(
            _play_forward(evidence.live, outlook.open_arms, outlook.visitors, alpha), outlook
        )


@kernel
def _deviation(live: Rows) -> float:
    """The standard deviation of the reward, or 1 while all rewards are equal."""
    n = total = squares = 0.0
    for cell in live.ravel():
        n, total, squares = n + cell["visitors"], total + cell["reward"], squares + cell["reward_squared"]
    variance = squares / n - (total / n) ** 2
    return math.sqrt(variance) if variance > 0 else 1.0


@kernel
def _play_forward(live: Rows, open_arms: Bools, visitors: Floats, alpha: float) -> Floats:
    """The share of each group's next visitors that the rule gives each arm. Ties share a lot."""
    groups, arms = live.shape
    shares = np.zeros((groups, arms))
    index = np.empty(arms)
    for group in range(groups):
        steps = min(int(visitors[group]), STEPS)
        seen = 0.0
        for arm in range(arms):
            seen += live[group, arm]["visitors"]
        for step in range(steps):
            log_n = math.log(max(seen + visitors[group] * step / steps, 1.0))
            for arm in range(arms):
                cell = live[group, arm]
                played = cell["visitors"] + shares[group, arm] * visitors[group]
                if not open_arms[arm]:
                    index[arm] = -np.inf
                elif cell["visitors"] == 0:
                    index[arm] = np.inf
                else:
                    index[arm] = cell["reward"] / cell["visitors"] + alpha * math.sqrt(2 * log_n / played)
            best = index.max()
            ties = 0
            for arm in range(arms):
                ties += index[arm] == best
            for arm in range(arms):
                shares[group, arm] += (index[arm] == best) / (ties * steps)
    return shares
