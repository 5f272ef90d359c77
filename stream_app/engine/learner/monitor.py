"""Runs one experiment's health checks, raises each problem once, and says when it has ended."""

from collections.abc import Iterator, Sequence
from typing import get_args

from msgspec import Struct, field

from stream_app.arrays import Floats, Rows
from stream_app.definition import Definition
from stream_app.durations import MINUTE, in_words
from stream_app.engine.learner.findings import Finding, alert_id
from stream_app.engine.rows import name_hash
from stream_app.events import HealthKind, Verdict
from stream_app.evidence import Evidence
from stream_app.model import Model
from stream_app.policies import policy_class
from stream_app.status import HealthAlert
from stream_app.stopping.health import Lag, Mismatch, Rise, Shift, Silence, SplitIds, Vitals
from stream_app.tallies import JOINED, LATE, VOID, Tally

LATE_RISE, REJECTED_RISE = 0.2, 0.05
LOSSES_REMEMBERED = 1000
LOSS_LASTS = 10 * MINUTE  # at the least, so that a scrape or a person can see it

LATE_REWARDS = (
    "{recent} of recent rewards came after their window had closed, against {usual} before. They count for "
    "no arm. Look for a delayed producer, or a window that is too short."
)
REJECTED_EVENTS = (
    "{recent} of recent events, in all experiments, were rejected, against {usual} before. "
    "`stream-app tail rejected` says why."
)


class Health(Struct):
    """All that a monitor stores."""

    alerts: list[HealthAlert] = []  # the active ones
    raised: int = 0  # numbers the alerts, so that a problem that comes back has a new id
    accepted: int = 0
    rejected: int = 0
    losses: list[str] = []  # already announced; every partition reports the same ones
    loss_until: int = 0
    silence: Silence = field(default_factory=Silence)
    late: Rise = field(default_factory=Rise)
    rejects: Rise = field(default_factory=Rise)
    mismatch: Mismatch = field(default_factory=Mismatch)
    shift: Shift = field(default_factory=Shift)
    lag: Lag = field(default_factory=Lag)
    ids: SplitIds = field(default_factory=SplitIds)


class Monitor:
    def __init__(self, definition: Definition, model: Model | None, health: Health) -> None:
        self.definition, self.health = definition, health
        self._lifetime = definition.experiment.reward.lifetime_ms
        self._model_shares = dict(zip(model.groups, model.shares, strict=True)) if model else {}

    def score(self, sums: Rows, probabilities: Floats) -> None:
        experiment = self.definition.experiment
        # With no floor, such a policy gives some visitors no chance of an arm, and 1/p then says nothing.
        if experiment.floor or not policy_class(experiment).contextual:
            self.health.mismatch.add(sums, probabilities)

    def findings(
        self,
        tallies: Sequence[Tally],
        evidence: Evidence,
        counts: Floats,
        *,
        enrolling: bool,
        now: int,
        watermark: int,
    ) -> Iterator[Finding]:
        health, visitors = self.health, evidence.live["visitors"].sum(axis=1)
        health.accepted += sum(tally.accepted for tally in tallies)
        health.rejected += sum(tally.rejected for tally in tallies)
        for ids in (tally.ids for tally in tallies if tally.ids is not None):
            health.ids.look(ids)
        vitals = Vitals(
            now=now,
            watermark=max(watermark, self.definition.started_at),
            lifetime=self._lifetime,
            visitors=int(visitors.sum()),
            closed=int(evidence.closed["n"].sum()),
            void=int(counts[VOID]),
            joined=int(counts[JOINED]),
        )
        yield from self._losses([loss for tally in tallies for loss in tally.lost], vitals)
        found: dict[HealthKind, str | None] = {}
        if self.definition.state != "stopped":
            found = self._check(vitals, visitors, late=int(counts[LATE]), enrolling=enrolling)
        for alert in list(health.alerts):
            if alert.kind == "data_lost":
                lasts = vitals.watermark < health.loss_until
            else:
                lasts = found.pop(alert.kind, None) is not None
            if not lasts:
                yield self._clear(alert, now)
        for kind, message in found.items():
            if message:
                health.raised += 1
                yield self._raise(kind, str(health.raised), message, now)

    def qualified(self, findings: list[Finding], by_arm: dict[str, list[HealthKind]]) -> Iterator[Finding]:
        """Findings that say which health alerts were active. Those of verdicts are noted in `by_arm` too."""
        during = [alert.kind for alert in self.health.alerts]
        for kind, subject, fields in findings:
            if during:
                message = f"{fields['message']} Reached during a health alert: {', '.join(during)}."
                fields = fields | {"during": during, "message": message}
                if kind in get_args(Verdict):
                    by_arm[subject] = during
            yield kind, subject, fields

    def _check(
        self, vitals: Vitals, visitors: Floats, *, late: int, enrolling: bool
    ) -> dict[HealthKind, str | None]:
        health, definition = self.health, self.definition
        health.silence.look(vitals)
        if enrolling:
            health.late.look(vitals, late, late + vitals.joined, by=LATE_RISE, problem=LATE_REWARDS)
        else:  # with no new windows, all rewards are late in the end
            health.late.skip(late, late + vitals.joined)
        events = health.accepted + health.rejected
        health.rejects.look(vitals, health.rejected, events, by=REJECTED_RISE, problem=REJECTED_EVENTS)
        health.mismatch.look(definition.arms)
        if self._model_shares and definition.experiment.mode != "active":  # which picks its own groups
            health.shift.look(vitals, visitors, self._model_shares)
        health.lag.look(vitals)
        return {
            "no_rewards": health.silence.finding,
            "split_ids": health.ids.finding,
            "late_rewards": health.late.finding,
            "rejected_events": health.rejects.finding,
            "sample_mismatch": health.mismatch.finding,
            "group_shift": health.shift.finding,
            "lag": health.lag.finding,
        }

    def _losses(self, losses: Sequence[str], vitals: Vitals) -> Iterator[Finding]:
        """Each loss is announced, but they make one problem, until the windows they touched have closed."""
        health = self.health
        for loss in losses:
            if (subject := f"{name_hash(loss):x}") not in health.losses:
                health.losses = [*health.losses[-LOSSES_REMEMBERED:], subject]
                health.loss_until = vitals.now + max(self._lifetime, LOSS_LASTS)
                consequence = "Windows that may have lost a reward are left out, not counted as zeros."
                yield self._raise("data_lost", subject, f"{loss}. {consequence}", vitals.now)

    def _raise(self, kind: HealthKind, subject: str, message: str, now: int) -> Finding:
        if all(alert.kind != kind for alert in self.health.alerts):
            self.health.alerts.append(
                HealthAlert(kind, now, message, alert_id(self.definition, kind, subject))
            )
        return kind, subject, {"message": message}

    def _clear(self, alert: HealthAlert, now: int) -> Finding:
        self.health.alerts.remove(alert)
        message = f"The {alert.kind} alert has ended, after {in_words(now - alert.since)}."
        subject = alert.alert_id.partition("/")[2]
        return "recovered", subject, {"clears": alert.alert_id, "message": message}
