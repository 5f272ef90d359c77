"""Turns an experiment's estimates into verdicts, and raises each alert once."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from stream_app.definition import Definition
from stream_app.engine.rows import name_hash
from stream_app.events import Alert, AlertKind, Verdict
from stream_app.stopping.sequence import ConfidenceSequence
from stream_app.stopping.verdicts import Estimate, announce

LOSSES_REMEMBERED = 1000


class Standing(Struct):
    verdicts: dict[str, Verdict] = {}  # the first on an arm is final
    risks: dict[str, float] = {}  # the lowest so far for each arm
    finished: bool = False
    losses: list[str] = []  # already announced; every partition reports the same ones


Finding = tuple[AlertKind, str, dict[str, Any]]  # the kind, what tells it from others of its kind, and fields


class Judge:
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.rule = ConfidenceSequence(definition)
        self.standing = Standing()

    def estimates(self) -> dict[str, Estimate]:
        """Each variant's."""
        return dict(
            zip(
                self.definition.arms[1:], map(Estimate._make, self.rule.estimates().tolist()[1:]), strict=True
            )
        )

    def alerts(self, losses: Sequence[str], *, visitors: int, time: int) -> list[Alert]:
        definition, stopping = self.definition, self.definition.experiment.stopping
        return [
            Alert(
                alert_id=f"{definition.id}/{kind}/{subject}".rstrip("/"),
                experiment=definition.name,
                kind=kind,
                risk=stopping.risk,
                rule=stopping.rule,
                visitors=visitors,
                timestamp=time,
                **fields,
            )
            for kind, subject, fields in (*self._losses(losses), *self._verdicts())
        ]

    def _losses(self, losses: Sequence[str]) -> Iterator[Finding]:
        for loss in losses:
            if (subject := f"{name_hash(loss):x}") not in self.standing.losses:
                self.standing.losses = [*self.standing.losses[-LOSSES_REMEMBERED:], subject]
                consequence = "Windows that may have lost a reward are left out, not counted as zeros."
                yield "data_lost", subject, {"message": f"{loss}. {consequence}"}

    def _verdicts(self) -> Iterator[Finding]:
        definition, standing, stopping = self.definition, self.standing, self.definition.experiment.stopping
        if definition.state == "stopped":
            return
        undecided = False
        for arm, estimate in self.estimates().items():
            standing.risks[arm] = min(standing.risks.get(arm, 1.0), estimate.risk)
            if arm in standing.verdicts or arm in definition.dropped:
                continue
            if stopping.rule == "none" or (verdict := estimate.verdict(stopping.margin)) is None:
                undecided = True
                continue
            standing.verdicts[arm] = verdict
            message = announce(verdict, estimate, arm=arm, control=definition.arms[0], margin=stopping.margin)
            yield (
                verdict,
                arm,
                {"arm": arm, "lift": estimate.lift, "interval": estimate.interval, "message": message},
            )
        if not undecided and not standing.finished:
            standing.finished = True
            verdicts = ", ".join(
                f"{arm} is {verdict.replace('_', ' ')}" for arm, verdict in standing.verdicts.items()
            )
            yield "finished", "", {"message": f"Every variant has a verdict: {verdicts}."}
