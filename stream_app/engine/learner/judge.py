"""Turns an experiment's estimates into verdicts, and finds each only once."""

import math
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

import numpy as np
from msgspec import Struct

from stream_app.definition import Definition
from stream_app.engine.learner.findings import Finding
from stream_app.events import HealthKind, Verdict
from stream_app.evidence import Evidence
from stream_app.policies.floors import FOUND, IN_SIGHT, SEARCHING
from stream_app.stopping.glr import Glr
from stream_app.stopping.sequence import ConfidenceSequence
from stream_app.stopping.verdicts import Estimate, Leader, announce, announce_harm, announce_leader

PROMISING = 0.3  # of the way to a verdict: about one standard error


class Standing(Struct):
    verdicts: dict[str, Verdict] = {}  # the first on an arm is final
    risks: dict[str, float] = {}  # of each decided arm, at its verdict
    best: dict[str, list[str]] = {}  # by group: the arm announced as its best, then any as good
    finished: bool = False
    closed: dict[str, str] = {}  # by arm: the event of the guardrail that closed it
    reached_during: dict[str, list[HealthKind]] = {}  # by arm: the health alerts active at its verdict


class Judge:
    def __init__(self, definition: Definition) -> None:
        glr = definition.experiment.stopping.rule == "glr"
        self.rule = Glr(definition) if glr else ConfidenceSequence(definition)
        self.standing = Standing()
        self.follow(definition)

    def follow(self, definition: Definition) -> None:
        self.definition, self._stopping = definition, definition.experiment.stopping
        self._review()
        self._read_estimates()

    def restore(self, standing: Standing, evidence: Evidence) -> None:
        """Carry on from this standing, once the rule's arrays have been restored."""
        self.standing = standing
        self._review()
        self._update(evidence)

    def _review(self) -> None:
        arms, verdicts = self.definition.arms, self.standing.verdicts
        withdrawn = {*self.definition.dropped, *self.standing.closed}
        self.present = np.array([arm not in withdrawn for arm in arms])
        self._waiting = [arm for arm in arms[1:] if arm not in verdicts and arm not in withdrawn]
        self._signed = sum(verdict in ("better", "worse") for verdict in verdicts.values())
        self.undecided = np.array([bool(self._waiting), *(arm in self._waiting for arm in arms[1:])])

    def _read_estimates(self) -> None:
        rows = self.rule.estimates.tolist()[1:]
        self.estimates = dict(zip(self.definition.arms[1:], map(Estimate._make, rows), strict=True))

    def stage(self) -> int:
        """How the search for a first `better` stands."""
        if "better" in self.standing.verdicts.values():
            return FOUND
        waiting = map(self.estimates.__getitem__, self._waiting)
        return IN_SIGHT if any(each.effect > PROMISING * each.radius for each in waiting) else SEARCHING

    def close(self, number: int, event: str, estimate: Estimate) -> Iterator[Finding]:
        """Close an arm that a guardrail has found harmful. Its visitors now see the control, so it gets no
        verdict afterwards."""
        if self.present[number] and self.definition.state != "stopped":
            control, arm = self.definition.arms[0], self.definition.arms[number]
            self.standing.closed[arm] = event
            self._review()
            fields = {"arm": arm, "event": event, "lift": estimate.lift, "interval": estimate.interval}
            message = announce_harm(estimate, arm=arm, control=control, event=event)
            yield "guardrail", arm, fields | {"rule": "sequence", "message": message}

    def findings(self, evidence: Evidence, settled: int) -> list[Finding]:
        """Durations count up to `settled`, so that a backlog's windows close before either of them ends."""
        definition, stopping = self.definition, self._stopping
        age = max(settled - definition.started_at, 0)
        findings: list[Finding] = []
        self._update(evidence)
        if stopping.rule != "none" and definition.state != "stopped" and age >= stopping.min_duration_ms:
            while not self.standing.finished and (verdicts := list(self._verdicts())):
                findings += verdicts
                self._update(evidence)  # the risk that they free may settle others
            findings += self._ending(age)
            findings += self._leaders()
        return findings

    def _update(self, evidence: Evidence) -> None:
        self.rule.update(evidence, self._signed)
        self._read_estimates()

    def _verdicts(self) -> Iterator[Finding]:
        estimates = self.estimates
        verdicts = {arm: estimates[arm].verdict(self._stopping.margin) for arm in self._waiting}
        if not self.rule.joint or all(verdicts.values()):
            yield from (self._decide(arm, v, estimates[arm]) for arm, v in verdicts.items() if v)

    def _decide(self, arm: str, verdict: Verdict, estimate: Estimate) -> Finding:
        self.standing.verdicts[arm], self.standing.risks[arm] = verdict, estimate.risk
        self._review()
        message = announce(
            verdict, estimate, arm=arm, control=self.definition.arms[0], margin=self._stopping.margin
        )
        message = f"{message} {self.rule.assumption}".rstrip()
        return (
            verdict,
            arm,
            {"arm": arm, "lift": estimate.lift, "interval": estimate.interval, "message": message},
        )

    def _ending(self, age: int) -> Iterator[Finding]:
        standing, undecided = self.standing, self._waiting
        if standing.finished or (undecided and age < self._stopping.deadline_ms):
            return
        standing.finished = True
        for arm in undecided:
            yield self._decide(arm, "inconclusive", self.estimates[arm])
        if not undecided:
            ends = standing.verdicts | dict.fromkeys(standing.closed, "closed by a guardrail")
            verdicts = ", ".join(f"{arm} is {end.replace('_', ' ')}" for arm, end in ends.items())
            message = f"Every variant has a verdict: {verdicts}. {self.rule.assumption}"
            yield "finished", "", {"message": message.rstrip()}

    def _leaders(self) -> Iterator[Finding]:
        """Announce a group's best arm once, and once more if another proves as good."""
        arms, groups = self.definition.arms, self.definition.groups
        if len(groups) == 1 or not isinstance(self.rule, ConfidenceSequence):
            return
        found = map(Leader._make, self.rule.leaders(self.present).tolist())
        for number, its_leaders in groupby(found, attrgetter("group")):
            group, leaders = groups[number], list(its_leaders)
            if len(self.standing.best.get(group, ())) >= min(len(leaders), 2):
                continue
            first, *others = sorted(leaders, key=lambda leader: -leader.effect if leader.arm else 0.0)
            arm, *tied = self.standing.best[group] = [arms[leader.arm] for leader in (first, *others)]
            estimate = Estimate(
                first.effect, first.radius, math.nan, first.control, first.control_radius, math.nan
            )
            message = announce_leader(group, arm, tied, clear=first.clear, margin=self._stopping.margin)
            fields = {"arm": arm, "group": group, "lift": estimate.lift, "interval": estimate.interval}
            subject = f"{group}/tied" if tied else group
            yield "best_in_group", subject, fields | {"tied": tied or None, "message": message}
