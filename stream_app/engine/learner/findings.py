"""What the judge, the guardrails and the monitor find, and the alerts that announce it."""

from collections.abc import Iterable
from typing import Any

from stream_app.definition import Definition
from stream_app.events import Alert, AlertKind

Finding = tuple[AlertKind, str, dict[str, Any]]  # the kind, what tells it from others of its kind, and fields


def alert_id(definition: Definition, kind: AlertKind, subject: str) -> str:
    return f"{definition.id}/{kind}/{subject}".rstrip("/")


def alerts(definition: Definition, findings: Iterable[Finding], *, visitors: int, time: int) -> list[Alert]:
    stopping = definition.experiment.stopping
    return [
        Alert(
            alert_id=alert_id(definition, kind, subject),
            experiment=definition.name,
            kind=kind,
            risk=stopping.risk,
            visitors=visitors,
            timestamp=time,
            **{"rule": stopping.rule, **fields},
        )
        for kind, subject, fields in findings
    ]
