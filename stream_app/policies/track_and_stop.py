"""Track-and-Stop's sampling rule (Russac et al., 2021): follow the shares that would finish soonest."""

import math

import numpy as np

from stream_app.arrays import Floats
from stream_app.definition import Definition
from stream_app.evidence import Evidence
from stream_app.kernels import kernel
from stream_app.policies.policy import Outlook, Policy
from stream_app.policies.pooling import group_moments, overall
from stream_app.policies.shares import fast_shares
from stream_app.stopping.history import PRIOR_VISITORS
from stream_app.tallies import Plan

LEAST_ENROLLED = 0.02  # of any group in active mode, so that a group that stays away cannot stall the rest


class TrackAndStop(Policy):
    """Estimate the optimal shares w* among the open arms, and give visitors to the choices that lag them.

    The choices are cells in active mode, the arms within the visitor's group in proportional mode, and
    otherwise arms. Under the sequence rule visitors are randomised by w* itself: catching up swings the
    probabilities between extremes, and a visitor scored at an extreme says little.
    """

    bandit = False

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self._weights, self._variances = definition.weights, definition.variances

    def plan(self, evidence: Evidence, outlook: Outlook) -> Plan:
        arms, traffic, mode = outlook.open_arms, evidence.traffic(), self.experiment.track_and_stop.mode
        shares = np.zeros(evidence.live.shape)
        if np.count_nonzero(arms) == 1:
            shares[:, 0] = 1.0
            return self._with_floor(shares, evidence, outlook)
        wanted = self._optimal(evidence, outlook, traffic + 1)
        if mode == "active":
            wanted[traffic == 0] = 0.0  # a group that has never come cannot be asked for
        if self.experiment.stopping.rule != "sequence":
            wanted = self._tracked(wanted, evidence.live["visitors"].compress(arms, axis=1), outlook)
        wanted += 1e-15  # so that a group that is not wanted is still split somehow
        by_group = wanted.sum(axis=1)
        shares[:, arms] = wanted / by_group[:, None]
        plan = self._with_floor(shares, evidence, outlook)
        if mode == "active" and (seen := traffic > 0).any():
            demand = by_group[seen] / traffic[seen]
            plan.enrol[seen] = np.maximum(demand / demand.max(), LEAST_ENROLLED)
        return plan

    def _optimal(self, evidence: Evidence, outlook: Outlook, traffic: Floats) -> Floats:
        """w* as [group, open arm]."""
        live, exposure, mode = evidence.live, evidence.exposure(), self.experiment.track_and_stop.mode
        variances = self._variances
        counts = exposure
        if not overall(live)[2]:
            # Until rewards differ, estimates differ only through their counts, and would chase themselves.
            means, counts = np.full(live.shape, 0.5), np.ones(live.shape)
        elif self._binary:
            means = (live["reward"] + 0.5) / (np.maximum(exposure, live["reward"]) + 1)
        else:
            base, spread = (column[:, None] for column in group_moments(live, exposure, False))
            means = (live["reward"] + base) / (exposure + 1)
            if variances is None:
                squares = np.maximum(live["reward_squared"] - exposure * means**2, 0.0)
                variances = (squares + PRIOR_VISITORS * spread) / (exposure + PRIOR_VISITORS)
        arms = outlook.open_arms
        return fast_shares(
            means[:, arms],
            traffic if self._weights is None or mode == "oblivious" else self._weights,
            traffic,
            mode,
            variances=None if variances is None else variances[:, arms],
            counts=counts[:, arms],
        )

    def _tracked(self, shares: Floats, counts: Floats, outlook: Outlook) -> Floats:
        """How to spend the plan's visitors, as [group, open arm]."""
        mode, batch = self.experiment.track_and_stop.mode, (outlook.visitors - 1).sum(keepdims=True) + 1
        if mode == "proportional":
            return track(shares, counts, outlook.visitors)
        if mode == "active":
            # Groups without weight are left a trace of a share, which must not be explored.
            asked = shares * (shares.sum(axis=1, keepdims=True) > 1e-9)
            return track(asked.reshape(1, -1), counts.reshape(1, -1), batch).reshape(shares.shape)
        by_arm = track(shares.sum(axis=0, keepdims=True), counts.sum(axis=0, keepdims=True), batch)
        return by_arm.repeat(len(shares), axis=0)


@kernel
def track(shares: Floats, counts: Floats, visitors: Floats) -> Floats:
    """For each row, the chances of its m choices for the next B visitors, after n draws among them.

    A choice with fewer than √n − m/2 draws comes first. The rest go in proportion to
    max(0, (n + B) × share − count). One with no share is not a choice.
    """
    chances = np.zeros(shares.shape)
    for row, batch in enumerate(visitors):
        n = choices = total = 0.0
        for choice, share in enumerate(shares[row]):
            if share > 0:
                n, choices, total = n + counts[row, choice], choices + 1, total + share
        starved, behind = np.zeros(shares.shape[1]), np.zeros(shares.shape[1])
        for choice, share in enumerate(shares[row]):
            if share > 0:
                starved[choice] = max(math.ceil(math.sqrt(n) - choices / 2 - counts[row, choice]), 0)
                behind[choice] = max((n + batch) * share / total - counts[row, choice], 0.0)
        forced, lag = sum(starved), sum(behind)
        for choice in range(len(starved) if choices else 0):
            free = max(1 - forced / batch, 0.0) * behind[choice] / lag
            chances[row, choice] = starved[choice] / max(forced, batch) + free
    return chances
