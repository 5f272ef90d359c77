"""The learner of one experiment: tallies in; plans, alerts and status out."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from stream_app import wire
from stream_app.arrays import Floats
from stream_app.cycles import Cycles
from stream_app.definition import Definition
from stream_app.engine.assigner.grouping import Grouping
from stream_app.engine.learner.chronicle import Chronicle
from stream_app.engine.learner.findings import Finding, alerts
from stream_app.engine.learner.guard import Guard
from stream_app.engine.learner.judge import Judge, Standing
from stream_app.engine.learner.monitor import Health, Monitor
from stream_app.engine.learner.scoring import ScoringQueue
from stream_app.engine.learner.summary import summarise
from stream_app.engine.state.store import Records, Store, take
from stream_app.events import Alert
from stream_app.evidence import Evidence
from stream_app.policies import policy_for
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
    watermarks: dict[int, int] = {}  # by partition
    settled: dict[int, int] = {}  # by partition: its watermark, less what a backlog holds it back
    cycles: Cycles = field(default_factory=Cycles)
    standing: Standing
    arrays: dict[str, np.ndarray] = {}
    unscored: tuple[int, int] = (0, 1)
    health: Health = field(default_factory=Health)
    has_timeline: bool = False


class Learner:
    def __init__(
        self, definition: Definition, grouping: Grouping, *, refresh: float = REFRESH, monitored: bool = True
    ) -> None:
        self.definition, self._refresh = definition, refresh
        self._policy = policy_for(definition)
        self.evidence = Evidence(definition, grouping.context_width)
        self._judge = Judge(definition)
        self._progress = Progress(
            plan=Plan.first(definition),
            planned_revision=definition.created,
            planned_visitors=np.zeros(len(definition.groups)),
            counts=np.zeros(len(COUNTS)),
            time=definition.started_at,
            cycles=self.evidence.cycles,
            standing=self._judge.standing,
        )
        self._queue = ScoringQueue(f"{definition.id}/unscored")
        self._guards = [Guard(definition, number) for number in range(len(definition.experiment.guardrails))]
        self._publish()
        self._monitor = Monitor(definition, grouping.model, self._progress.health) if monitored else None
        self.chronicle = Chronicle(definition)
        self._saved_groups: dict[str, bytes] = {}
        self._events = 0.0

    @property
    def plan(self) -> Plan:
        return self._progress.plan

    @property
    def finished(self) -> bool:
        return self._judge.standing.finished

    @property
    def events_to_plan(self) -> float:
        """A new plan is due once more visitors and rewards than this have come."""
        return self._progress.planned_events * (1 + self._refresh) - self._events

    def follow(self, definition: Definition) -> None:
        if definition.revision > self.definition.revision:
            self.definition = definition
            self._judge.follow(definition)
            self._policy = policy_for(definition)
            if self._monitor:
                self._monitor.definition = definition

    def learn(self, tallies: Sequence[Tally], now: int = 0) -> list[Alert]:
        """Take in one or more tallies. `plan` may be a new one afterwards. `now` shows how old they are."""
        progress, evidence, judge = self._progress, self.evidence, self._judge
        own = [tally for tally in tallies if tally.guardrail is None]
        partitions = tallies[0].partitions
        watermark = self._take(own, partitions)
        findings: list[Finding] = []
        for guard in self._guards:
            for arm, estimate in guard.harmful(tallies, evidence):
                findings += judge.close(arm, guard.event, estimate)
        findings += judge.findings(evidence, _lowest(progress.settled, partitions))

        visitors = evidence.live["visitors"].sum(axis=1)
        enrolled = int(visitors.sum())
        self._events = enrolled + float(progress.counts[JOINED])
        revised = self.definition.revision > progress.planned_revision
        if findings or revised or self.events_to_plan < 0:
            self._plan(visitors)
        if monitor := self._monitor:
            enrolling = self.definition.state == "running" and bool(self.plan.enrol.any())
            now = max(now, progress.time)
            health = monitor.findings(
                own, evidence, progress.counts, enrolling=enrolling, now=now, watermark=watermark
            )
            findings = [*health, *monitor.qualified(findings, judge.standing.reached_during)]
        return alerts(self.definition, findings, visitors=enrolled, time=progress.time)

    def _take(self, tallies: Sequence[Tally], partitions: int) -> int:
        """Add the tallies up, score what may now be scored, and return the lowest partition's watermark."""
        progress = self._progress
        for tally in tallies:
            self.evidence.add(tally)
            progress.counts += tally.counts
            progress.time = max(progress.time, tally.time)
            progress.watermarks[tally.partition] = tally.watermark
            progress.settled[tally.partition] = tally.watermark - tally.held_back
        watermark = _lowest(progress.watermarks, partitions)
        if seasons := self.definition.experiment.seasons:
            progress.cycles.advance(seasons, watermark, paused=self.definition.state == "paused")
        for sums, probabilities in self._queue.admit(tallies, progress.oldest_plans):
            self._judge.rule.score(sums, probabilities)
            if self._monitor:
                self._monitor.score(sums, probabilities)
        return watermark

    def _plan(self, visitors: Floats) -> None:
        progress = self._progress
        expected = np.maximum(visitors - progress.planned_visitors, np.maximum(self._refresh * visitors, 1))
        progress.plan = self._policy.plan(self.evidence, self._outlook(expected))
        if self.finished and not self._policy.bandit:
            progress.plan.enrol[:] = 0
        progress.planned_visitors, progress.planned_events = visitors, self._events
        progress.planned_revision = self.definition.revision
        progress.plan.closed = list(map(self.definition.arms.index, self._judge.standing.closed))
        self._publish()

    def _publish(self) -> None:
        for queue in (self._queue, *(guard.queue for guard in self._guards)):
            queue.publish(self.plan)

    def _outlook(self, visitors: Floats) -> Outlook:
        judge = self._judge
        open_arms = judge.present if self._policy.bandit else judge.undecided.copy()
        open_arms[0] = True
        return Outlook(self.plan.version + 1, open_arms, judge.undecided, judge.stage(), visitors)

    def status(self) -> Status:
        progress = self._progress
        status = summarise(self._judge, self.evidence, progress.plan, progress.counts, as_of=progress.time)
        status.health = list(progress.health.alerts)
        return status

    def _by_group(self) -> dict[str, np.ndarray]:
        return self.evidence.by_group() | self._judge.rule.by_group()

    def _shared(self) -> dict[str, np.ndarray]:
        return self.evidence.shared() | self._judge.rule.shared()

    def save(self, store: Store) -> None:
        """One record for each group that has changed, keyed by experiment and group, and one for the rest."""
        arrays = self._by_group()
        for number, group in enumerate(self.definition.groups):
            record = wire.pack({name: array[number : number + 1] for name, array in arrays.items()})
            if record != self._saved_groups.get(group):
                store[f"{self.definition.id}/group/{group}"] = self._saved_groups[group] = record
        self._progress.unscored, self._progress.arrays = self._queue.save(store), self._shared()
        self._progress.has_timeline = self.chronicle.save(store)
        store[f"{self.definition.id}/progress"] = wire.pack(self._progress)
        for guard in self._guards:
            guard.save(store)

    def restore(self, records: Records) -> None:
        self._progress = take(records, f"{self.definition.id}/progress", Progress)
        self.evidence.now, self.evidence.cycles = self._progress.time, self._progress.cycles
        self._queue.restore(records, self._progress.unscored)
        for name, array in self._shared().items():
            array[...] = self._progress.arrays[name]
        arrays = self._by_group()
        for number, group in enumerate(self.definition.groups):
            for name, rows in take(
                records, f"{self.definition.id}/group/{group}", dict[str, np.ndarray]
            ).items():
                arrays[name][number : number + 1] = rows
        self._judge.restore(self._progress.standing, self.evidence)
        for guard in self._guards:
            guard.restore(records)
        if self._progress.has_timeline:
            self.chronicle.restore(records)
        if self._monitor:
            self._monitor.health = self._progress.health

    def erase(self, store: Store) -> None:
        for guard in self._guards:
            guard.erase(store)
        if self._progress.has_timeline:
            self.chronicle.erase(store)
        self._queue.erase(store)
        for key in ("progress", *(f"group/{group}" for group in self.definition.groups)):
            del store[f"{self.definition.id}/{key}"]


def _lowest(times: dict[int, int], partitions: int) -> int:
    return min(times.values()) if len(times) == partitions else 0
