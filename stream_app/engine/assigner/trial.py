"""One experiment within one assigner: which arm each visit is served, and why."""

from typing import NamedTuple

import numpy as np

from stream_app import cycles
from stream_app.arrays import Bools, Rows
from stream_app.definition import Definition
from stream_app.engine.assigner import enrolling
from stream_app.engine.assigner.grouping import Grouping, Profiles
from stream_app.engine.assigner.ledger import Ledger
from stream_app.engine.assigner.waiting import WaitingRewards
from stream_app.engine.rows import KEY, name_hash, visitor_key
from stream_app.events import REASONS, Reason
from stream_app.policies import policy_for
from stream_app.tallies import FALLBACKS, Plan


class Current(NamedTuple):
    """The latest word on an experiment."""

    definition: Definition
    grouping: Grouping
    plan: Plan


class Trial:
    def __init__(self, current: Current, waiting: WaitingRewards, seed: int) -> None:
        self.definition, self.grouping, self.plan = current
        self.ledger = Ledger(self.definition, self.grouping, waiting)
        guardrails = range(len(self.definition.experiment.guardrails))
        self.ledgers = [
            self.ledger,
            *(Ledger(self.definition, self.grouping, waiting, n) for n in guardrails),
        ]
        self._salt = name_hash(f"{self.definition.id}/{seed}")
        self._define(self.definition)

    def follow(self, current: Current) -> None:
        if current.plan.version > self.plan.version:
            self.plan = current.plan
        if current.definition.revision > self.definition.revision:
            self._define(current.definition)

    def _define(self, definition: Definition) -> None:
        experiment, arms = definition.experiment, definition.arms
        self.definition = definition
        self._policy = policy_for(definition)
        self._traffic = experiment.traffic if definition.state == "running" else 0.0
        self._dropped = [arms.index(arm) for arm in definition.dropped]
        # The extra 0 at the end is the control, for visitors with no group.
        self._serve = np.array([arms.index(arm) for arm in definition.serve.values()] + [0])
        forced = np.frombuffer(b"".join(map(visitor_key, experiment.overrides)), KEY)
        self._forced = dict(
            zip(forced["key"].tolist(), map(arms.index, experiment.overrides.values()), strict=True)
        )

    def preview(self, visits: Rows, profiles: Profiles) -> Rows:
        """The choices that these visits would get as new visitors. Nothing is recorded."""
        plan, groups = self.plan, profiles.groups
        probabilities = self._policy.probabilities(plan, groups, profiles.context)
        return enrolling.draw(
            visits, groups, probabilities, plan.enrol * self._traffic, plan.version, self._salt
        )

    def assign(self, visits: Rows, profiles: Profiles, watermark: int) -> Rows:
        """A CHOICE for each visit. Later rules overrule earlier ones, and none changes the ledger's arm."""
        choices = self.preview(visits, profiles)
        if self._forced:
            forced = np.isin(visits["key"], list(self._forced))
            choices["reason"][forced] = enrolling.NOT_ENROLLED
        self.ledger.enrol(visits, choices, profiles.context, self.plan.enrol, watermark)
        self.ledger.count(FALLBACKS, profiles.fallbacks)
        if self.definition.experiment.seasons:
            new = choices["reason"] == enrolling.NEW
            shares = self._traffic * self.plan.enrol[choices["group"][new]]
            cycles.count(self.ledger.traffic, visits["timestamp"][new], 1 / shares)
        for guarding in self.ledgers[1:]:
            its_choices = choices.copy()
            its_choices["row"] = -1  # its rows are numbered differently
            guarding.enrol(visits, its_choices, None, self.plan.enrol, watermark)
        if closed := self._dropped + self.plan.closed:
            _overrule(choices, np.isin(choices["arm"], closed), 0, "arm_closed")
        if self.definition.state == "paused":
            _overrule(choices, slice(None), 0, "paused")
        if self.definition.state == "stopped":
            _overrule(choices, slice(None), self._serve[choices["group"]], "stopped")
        if self._forced:
            _overrule(
                choices, forced, [self._forced[key] for key in visits["key"][forced].tolist()], "forced"
            )
        return choices


def _overrule(choices: Rows, which: Bools | slice, arms: np.typing.ArrayLike, reason: Reason) -> None:
    choices["arm"][which] = arms
    choices["probability"][which] = 1.0
    choices["reason"][which] = REASONS.index(reason)
