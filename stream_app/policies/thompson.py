"""Thompson sampling in each group, from beliefs that the groups pool."""

import math
from functools import cache

import numpy as np

from stream_app.arrays import Bools, Floats
from stream_app.evidence import Evidence
from stream_app.kernels import kernel
from stream_app.policies.policy import Outlook, Policy
from stream_app.policies.pooling import beliefs
from stream_app.tallies import Plan

DRAWS = 256  # for each plan
DECKS = 64  # plans take turns among this many sets of draws, so that their errors average out
SPREAD = 0.7  # of the posterior's standard deviation; the floor already does some of the exploring


class Thompson(Policy):
    """Each arm gets its chance of being the group's best (Thompson, 1933), under a narrowed posterior.

    A verdict needs every visitor's probability, so the plan counts how often each arm wins a fixed
    number of draws, and visitors are randomised by those shares.
    """

    def plan(self, evidence: Evidence, outlook: Outlook) -> Plan:
        pooled = self.experiment.thompson.pooled
        means, worth, variances = beliefs(evidence.live, evidence.exposure(), self._binary, pooled)
        noise = _decks(len(outlook.open_arms))[outlook.version % DECKS]
        return self._with_floor(_wins(means, worth, variances, outlook.open_arms, noise), evidence, outlook)


@cache
def _decks(arms: int) -> Floats:
    return np.random.default_rng(0).standard_normal((DECKS, arms, DRAWS))


@kernel
def _wins(means: Floats, worth: Floats, variances: Floats, open_arms: Bools, noise: Floats) -> Floats:
    shares = np.zeros(means.shape)
    highest, winners = np.empty(DRAWS), np.zeros(DRAWS, np.int64)
    for group in range(len(means)):
        highest[:] = -math.inf
        for arm in range(len(open_arms)):
            if open_arms[arm]:
                mean, deviation = means[group, arm], SPREAD * math.sqrt(variances[group] / worth[group, arm])
                for draw in range(DRAWS):
                    value = mean + deviation * noise[arm, draw]
                    winners[draw] = arm if value > highest[draw] else winners[draw]
                    highest[draw] = value if value > highest[draw] else highest[draw]
        for winner in winners:
            shares[group, winner] += 1 / DRAWS
    return shares
