"""A table's rows as visits or rewards."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from stream_app.errors import UserError, require
from stream_app.events import Reward, Visit
from stream_app.tables.table import Table


def events_of(
    table: Table, kind: type[Visit | Reward], experiment: str | None = None, features: Iterable[str] = ()
) -> Iterator[dict[str, Any]]:
    """Columns named like an event's fields fill them. In a visit, every other column is a feature.

    A column that matches one of `features` takes its spelling, since an event's must be exact.
    The columns are checked before the first row is returned, so a flawed file sends nothing.
    """
    table.find("visitor_id")
    fields = {table.find(field): field for field in kind.__struct_fields__ if table.has(field)}
    require(
        kind is Reward or experiment is not None or table.has("experiment"),
        f"{table.name} has no column 'experiment'. Add one, or give --experiment.",
    )
    spellings = {table.find(name): name for name in features if table.has(name)}
    # A file that has no time zone, or writes 12,50, is read here once and for all.
    parsed: dict[str, list[Any]] = {}
    if table.has("timestamp"):
        parsed["timestamp"] = [
            None if math.isnan(time) else int(time) for time in table.times("timestamp").tolist()
        ]
    if kind is Reward and table.has("value"):
        parsed["value"] = table.numbers("value", required=True).tolist()  # a gap would count as 1
    if kind is Visit and table.has("features"):
        parsed["features"] = [_features(table, cell) for cell in table.plain("features")]

    def events() -> Iterator[dict[str, Any]]:
        for number, row in enumerate(table.records()):
            event = {fields[column]: row.pop(column) for column in fields}
            event |= {field: values[number] for field, values in parsed.items()}
            if experiment is not None:
                event["experiment"] = experiment
            if kind is Visit:
                named = {spellings.get(column, column): value for column, value in row.items()}
                event["features"] = named | event.get("features", {})
            yield {field: value for field, value in event.items() if value is not None}

    return events()


def _features(table: Table, cell: object) -> dict[str, Any]:
    try:
        if isinstance(cell, str):
            return msgspec.json.decode(cell, type=dict[str, Any])
        return msgspec.convert(cell or {}, dict[str, Any])
    except msgspec.MsgspecError:
        raise UserError(
            f'{table.name}: features holds {cell!r:.60}, not an object like {{"device": "phone"}}'
        ) from None
