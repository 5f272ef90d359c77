"""The learner of one experiment: tallies in; plans, alerts and status out."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from stream_app import wire
from stream_app.arrays import Bools, Floats
from stream_app.definition import Definition
from stream_app.engine.judge import Judge, Standing
from stream_app.engine.scoring import ScoringQueue
from stream_app.engine.store import Records, Store, take
from stream_app.engine.summary import summarise
from stream_app.events import Alert
from stream_app.evidence import Evidence
from stream_app.policies import POLICIES
from stream_app.policies.policy import Outlook
from stream_app.status import Status
from stream_app.tallies import COUNTS, JOINED, Plan, Tally

REFRESH = 0.01  # a new plan follows this share more events


class Progress(Struct, kw_only=True):
    """All of the learner's state that belongs to no one group."""

    plan: Plan
    planned_revision: int
    planned_events: float = 0.0
    planned_visitors: Floats  # [group]
    counts: Floats
    time: int
    oldest_plans: dict[int, int] = {}  # by partition
    standing: Standing
    unscored: tuple[int, int] = (0, 1)


class Learner:
    def __init__(self, definition: Definition, *, refresh: float = REFRESH) -> None:
        self.definition, self._refresh = definition, refresh
        self._policy = POLICIES[definition.experiment.policy](definition)
        self.evidence = Evidence(definition)
        self._judge = Judge(definition)
        self._progress = Progress(
            plan=Plan.first(definition),
            planned_revision=definition.created,
            planned_visitors=np.zeros(len(definition.groups)),
            counts=np.zeros(len(COUNTS)),
            time=definition.started_at,
            standing=self._judge.standing,
        )
        self._queue = ScoringQueue(f"{definition.id}/unscored")
        self._queue.publish(self.plan)
        self._saved_groups: dict[str, bytes] = {}

    @property
    def plan(self) -> Plan:
        return self._progress.plan

    @property
    def finished(self) -> bool:
        return self._judge.standing.finished

    def follow(self, definition: Definition) -> None:
        if definition.revision > self.definition.revision:
            self.definition = self._judge.definition = definition
            self._policy = POLICIES[definition.experiment.policy](definition)

    def learn(self, tallies: Sequence[Tally]) -> list[Alert]:
        """Take in one or more tallies. `plan` may be a new one afterwards."""
        progress = self._progress
        for tally in tallies:
            self.evidence.add(tally)
            progress.counts += tally.counts
            progress.time = max(progress.time, tally.time)
            progress.oldest_plans[tally.partition] = tally.oldest_plan
        frontier = min(progress.oldest_plans.get(partition, 0) for partition in range(tallies[0].partitions))
        for tally in tallies:
            for part in tally.closed:
                self._queue.add(part, frontier)
        for sums, probabilities in self._queue.release(frontier):
            self._judge.rule.score(sums, probabilities)

        visitors = self.evidence.live["visitors"].sum(axis=1)
        enrolled = int(visitors.sum())
        losses = [loss for tally in tallies for loss in tally.lost]
        alerts = self._judge.alerts(losses, visitors=enrolled, time=progress.time)
        events = enrolled + progress.counts[JOINED]
        revised = self.definition.revision > progress.planned_revision
        if alerts or revised or events > progress.planned_events * (1 + self._refresh):
            self._plan(visitors, events)
        return alerts

    def _plan(self, visitors: Floats, events: float) -> None:
        progress = self._progress
        expected = np.maximum(visitors - progress.planned_visitors, np.maximum(self._refresh * visitors, 1))
        progress.plan = self._policy.plan(
            self.evidence, Outlook(self.plan.version + 1, self._open_arms(), expected)
        )
        if self.finished and not self._policy.bandit:
            progress.plan.enrol[:] = 0
        progress.planned_visitors, progress.planned_events = visitors, float(events)
        progress.planned_revision = self.definition.revision
        self._queue.publish(progress.plan)

    def _open_arms(self) -> Bools:
        decided = () if self._policy.bandit else self._judge.standing.verdicts
        return np.array(
            [arm not in self.definition.dropped and arm not in decided for arm in self.definition.arms]
        )

    def status(self) -> Status:
        progress = self._progress
        return summarise(self._judge, self.evidence, progress.plan, progress.counts, as_of=progress.time)

    def _arrays(self) -> dict[str, np.ndarray]:
        return self.evidence.state() | self._judge.rule.state()

    def save(self, store: Store) -> None:
        """One record for each group that has changed, keyed by experiment and group, and one for the rest."""
        arrays = self._arrays()
        for number, group in enumerate(self.definition.groups):
            record = wire.pack({name: array[number : number + 1] for name, array in arrays.items()})
            if record != self._saved_groups.get(group):
                store[f"{self.definition.id}/group/{group}"] = self._saved_groups[group] = record
        self._progress.unscored = self._queue.save(store)
        store[f"{self.definition.id}/progress"] = wire.pack(self._progress)

    def restore(self, records: Records) -> None:
        self._progress = take(records, f"{self.definition.id}/progress", Progress)
        self._judge.standing = self._progress.standing
        self._queue.restore(records, self._progress.unscored)
        arrays = self._arrays()
        for number, group in enumerate(self.definition.groups):
            for name, rows in take(
                records, f"{self.definition.id}/group/{group}", dict[str, np.ndarray]
            ).items():
                arrays[name][number : number + 1] = rows

    def erase(self, store: Store) -> None:
        self._queue.erase(store)
        for key in ("progress", *(f"group/{group}" for group in self.definition.groups)):
            del store[f"{self.definition.id}/{key}"]
