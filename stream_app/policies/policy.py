"""The two verbs of every policy: evidence → plan in the learner, plan → probabilities in the assigner."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from stream_app.arrays import Bools, Floats, Ints
from stream_app.definition import Definition
from stream_app.evidence import Evidence
from stream_app.tallies import Plan


class Outlook(NamedTuple):
    """What the plan being made is for."""

    version: int
    open_arms: Bools  # [arm]: may be given new visitors
    visitors: Floats  # [group]: how many are expected before the plan after it


class Policy(ABC):
    # A bandit serves decided arms too and never finishes. Any other policy closes each arm at its
    # verdict, and stops enrolling after the last.
    bandit: ClassVar[bool] = True

    def __init__(self, definition: Definition) -> None:
        self.experiment = definition.experiment

    @abstractmethod
    def plan(self, evidence: Evidence, outlook: Outlook) -> Plan: ...

    def probabilities(self, plan: Plan, groups: Ints) -> Floats:
        """Each visitor's chance of each arm."""
        return plan.probabilities.take(groups, axis=0)

    def _with_floor(self, shares: Floats, outlook: Outlook) -> Plan:
        """A plan that spreads the floor evenly over the open arms, and the rest by `shares`."""
        floor = self.experiment.floor
        even = outlook.open_arms * (floor / np.count_nonzero(outlook.open_arms))
        return Plan(
            version=outlook.version, probabilities=shares * (1 - floor) + even, enrol=np.ones(len(shares))
        )
