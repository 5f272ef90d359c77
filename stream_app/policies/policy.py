"""The two verbs of every policy: evidence → plan in the learner, plan → probabilities in the assigner."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from stream_app.arrays import Bools, Floats, Ints, Rows
from stream_app.definition import Definition
from stream_app.evidence import Evidence
from stream_app.kernels import kernel
from stream_app.stopping.history import scale_of
from stream_app.tallies import Plan

# An arm that a verdict waits for keeps reserve/√I of the traffic, up to a part of an even share.
CONTROL_RESERVE, VARIANT_RESERVE = 2.0, 1.0
MOST_RESERVED = 0.5


class Outlook(NamedTuple):
    """What the plan being made is for."""

    version: int
    open_arms: Bools  # [arm]: may be given new visitors
    undecided: Bools  # [arm]: a verdict still waits for it; that is true of the control until the last
    visitors: Floats  # [group]: how many are expected before the plan after it


class Policy(ABC):
    # A bandit serves decided arms too and never finishes. Any other policy closes each arm at its
    # verdict, and stops enrolling after the last.
    bandit: ClassVar[bool] = True

    def __init__(self, definition: Definition) -> None:
        self.experiment = definition.experiment
        self._binary = self.experiment.reward.kind == "binary"
        self._reserves = np.zeros(len(definition.arms))
        if self.experiment.stopping.rule == "sequence":
            self._reserves[0], self._reserves[1:] = CONTROL_RESERVE, VARIANT_RESERVE

    @abstractmethod
    def plan(self, evidence: Evidence, outlook: Outlook) -> Plan: ...

    def probabilities(self, plan: Plan, groups: Ints, context: Floats | None) -> Floats:
        """Each visitor's chance of each arm."""
        return plan.probabilities.take(groups, axis=0)

    def _with_floor(self, shares: Floats, evidence: Evidence, outlook: Outlook) -> Plan:
        """A plan that gives each arm its floor, and the rest of each group by `shares`."""
        reserves, floor = self._reserves * outlook.undecided, float(self.experiment.floor)
        floors = _floors(evidence.live, self._binary, floor, outlook.open_arms, reserves, MOST_RESERVED)
        probabilities = shares * max(1 - floors.sum(), 0.0) + floors
        return Plan(version=outlook.version, probabilities=probabilities, enrol=np.ones(len(shares)))


@kernel
def overall(live: Rows) -> tuple[float, float, float]:
    """The visitors, and the mean and variance of their rewards so far. The variance is 0 if all are equal."""
    n = total = squares = 0.0
    for cell in live.ravel():
        n, total, squares = n + cell["visitors"], total + cell["reward"], squares + cell["reward_squared"]
    if not n:
        return 0.0, 0.0, 0.0
    variance = squares / n - (total / n) ** 2
    return n, total / n, variance if variance > 1e-10 * squares / n else 0.0


@kernel
def _floors(
    live: Rows, binary: bool, floor: float, open_arms: Bools, reserves: Floats, most: float
) -> Floats:
    """The floor spread over the open arms; but an arm that a verdict waits for keeps a reserve/√I.

    I = n × scale²/variance is the information so far: for a rare conversion, the number of them. A bandit
    left alone gives a losing arm too little for any verdict. The reserve costs only O(√I) in regret.
    """
    n, mean, variance = overall(live)
    information = n * scale_of(mean, variance, 1.0, binary) ** 2 / variance if variance else 0.0
    even = 1 / np.count_nonzero(open_arms)
    floors = np.zeros(len(open_arms))
    for arm in range(len(floors)):
        if open_arms[arm]:
            reserve = min(reserves[arm] / math.sqrt(information), most * even) if reserves[arm] else 0.0
            floors[arm] = max(floor * even, reserve)
    return floors
