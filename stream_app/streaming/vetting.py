"""Holds a file of events against the running experiments before any is sent, since none can be taken back.

Nearly every field has a default, so a worker would take a misnamed column in silence.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from stream_app.config.history import SERIES
from stream_app.definition import Definition
from stream_app.engine.intake.decoding import Refusals, visitors
from stream_app.errors import UserError, require, suggestion
from stream_app.events import Reward, Visit
from stream_app.model.features import Feature
from stream_app.streaming.catalogue import Catalogue
from stream_app.tables.events import events_of
from stream_app.tables.table import Table

Events = Iterator[dict[str, Any]]


def visits(table: Table, catalogue: Catalogue, experiment: str | None) -> Events:
    _require_visitors(table)
    names = []
    for target in _targets(table, catalogue, experiment):
        for feature, is_needed in _features(catalogue, target):
            if table.has(feature.name):
                table.column(feature.name, feature.kind)  # refuses a cell of another kind
                names.append(feature.name)
            elif is_needed and not table.has("features"):
                raise UserError(
                    f"{target.name} groups visitors by {feature.name!r}, but {table.name} has no such "
                    f"column. Add it, or rename the one of {_listed(table.names)} that holds it."
                )
    return events_of(table, Visit, experiment, names)


def rewards(table: Table, catalogue: Catalogue, experiment: str | None) -> Events:
    _require_visitors(table)
    targets = [each for each in _targets(table, catalogue, experiment) if each.state != "stopped"]
    if not table.has("value") and (unread := unread_columns(table)):
        for target in targets:
            require(
                target.experiment.reward.kind != "amount",
                f"{target.name} sums amounts, but {table.name} has no column 'value', so each row would "
                f"count as 1. Rename the one of {_listed(unread)} that holds them, or name another "
                "--experiment.",
            )
    _require_counted(table, targets)
    return events_of(table, Reward, experiment)


def unread_columns(table: Table) -> list[str]:
    """Of a file of rewards."""
    read = {table.find(field) for field in Reward.__struct_fields__ if table.has(field)}
    return [column for column in table.names if column not in read]


def _require_visitors(table: Table) -> None:
    require(
        table.has("visitor_id"),
        f"{table.name} has no column 'visitor_id'. Rename the one of {_listed(table.names)} that holds it.",
    )
    refused: Refusals = {}
    visitors([visitor or "" for visitor in table.categories("visitor_id")], refused)
    for position, why in refused.items():
        raise UserError(f"{table.name}, event {position + 1:,}: {why}. Correct that row, or remove it.")


def _targets(table: Table, catalogue: Catalogue, experiment: str | None) -> list[Definition]:
    """The experiments that the rows go to. One that names none goes to all."""
    names = {experiment} if experiment is not None else _values(table, "experiment")
    named = [catalogue.find(name) for name in sorted(filter(None, names))]
    return named if all(names) else list(catalogue.definitions.values())


def _features(catalogue: Catalogue, target: Definition) -> list[tuple[Feature, bool]]:
    """What the groups read, and whether a visit must bring it: workers build a history's series."""
    if not target.experiment.model:
        return [(Feature(name, "category"), True)] if (name := target.experiment.group_by) else []
    from stream_app.model import Model

    model = Model.from_bytes(catalogue.model(target))
    return [(each, not (model.settings.history and each.name in SERIES)) for each in model.features]


def _require_counted(table: Table, targets: Sequence[Definition]) -> None:
    experiments, given = [target.experiment for target in targets], _values(table, "event")
    wanted = {each.reward.event for each in experiments}
    if not given or not wanted or None in wanted:
        return
    if given.isdisjoint(wanted | {guardrail.event for each in experiments for guardrail in each.guardrails}):
        names, example = sorted(filter(None, wanted)), min(filter(None, given), default=None)
        fix = f"A row has {example!r}. {suggestion(example, names)}" if example else "Add a column 'event'."
        raise UserError(f"no row of {table.name} would count, since only {_listed(names)} does. {fix}")


def _values(table: Table, column: str) -> set[str | None]:
    return set(table.categories(column)) if table.has(column) else {None}


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:20]))
