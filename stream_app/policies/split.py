"""A fixed split among the arms that still need a verdict."""

import numpy as np

from stream_app.evidence import Evidence
from stream_app.policies.policy import Outlook, Policy
from stream_app.tallies import Plan


class Split(Policy):
    """With k variants open, each gets 1/(k + √k) and the control √k/(k + √k).

    The control is in every comparison, and this share for it minimises their summed variance.
    """

    bandit = False

    def plan(self, evidence: Evidence, outlook: Outlook) -> Plan:
        weights = outlook.open_arms.astype(np.float64)
        weights[0] = max(weights[1:].sum(), 1) ** 0.5
        groups = len(outlook.visitors)
        probabilities = np.tile(weights / weights.sum(), (groups, 1))
        return Plan(version=outlook.version, probabilities=probabilities, enrol=np.ones(groups))
