"""The two verbs of every policy: evidence → plan in the learner, plan → probabilities in the assigner."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from stream_app.arrays import Bools, Floats, Ints, Rows
from stream_app.definition import Definition
from stream_app.evidence import Evidence
from stream_app.policies.floors import add_floors
from stream_app.tallies import Plan


class Outlook(NamedTuple):
    """What the plan being made is for."""

    version: int
    open_arms: Bools  # [arm]: may be given new visitors
    undecided: Bools  # [arm]: a verdict still waits for it; that is true of the control until the last
    stage: int  # of the search for a first `better`: see floors.py
    visitors: Floats  # [group]: how many are expected before the plan after it


class Policy(ABC):
    # A bandit serves decided arms too and never finishes. Any other policy closes each arm at its
    # verdict, and stops enrolling after the last.
    bandit: ClassVar[bool] = True
    # A contextual policy is given each visitor's row of the model's context, and the sums of their products.
    contextual: ClassVar[bool] = False

    def __init__(self, definition: Definition) -> None:
        self.experiment = definition.experiment
        self._binary = self.experiment.reward.kind == "binary"

    @abstractmethod
    def plan(self, evidence: Evidence, outlook: Outlook) -> Plan: ...

    def probabilities(self, plan: Plan, groups: Ints, context: Rows | None) -> Floats:
        """Each visitor's chance of each arm."""
        return plan.probabilities.take(groups, axis=0)

    def _with_floor(
        self, shares: Floats, evidence: Evidence, outlook: Outlook, *, reserve: bool = True
    ) -> Plan:
        """A plan that gives each arm its floor, and the rest of each group by `shares`."""
        experiment = self.experiment
        reserved = outlook.undecided & (reserve and experiment.stopping.rule == "sequence")
        probabilities, floor = np.array(shares, np.float64, order="C"), float(experiment.floor)
        add_floors(
            probabilities, evidence.live, self._binary, floor, outlook.open_arms, reserved, outlook.stage
        )
        return Plan(version=outlook.version, probabilities=probabilities, enrol=np.ones(len(shares)))
