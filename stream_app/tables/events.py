"""A table's rows as visits or rewards."""

import math
from collections.abc import Iterator
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from stream_app.arrays import Floats
from stream_app.errors import UserError, require
from stream_app.events import Reward, Visit
from stream_app.tables.table import Table


def events_of(
    table: Table, kind: type[Visit | Reward], experiment: str | None = None
) -> Iterator[dict[str, Any]]:
    """Columns named like an event's fields fill them. In a visit, every other column is a feature.

    The columns are checked before the first row is returned, so a flawed file sends nothing.
    """
    table.find("visitor_id")
    fields = {table.find(field): field for field in kind.__struct_fields__ if table.has(field)}
    require(
        kind is Reward or experiment is not None or table.has("experiment"),
        f"{table.name} has no column 'experiment'. Add one, or give --experiment.",
    )
    # A file that has no time zone, or writes 12,50, is read here once and for all.
    parsed: dict[str, list[Any]] = {}
    if table.has("timestamp"):
        parsed["timestamp"] = [
            None if math.isnan(time) else int(time) for time in table.times("timestamp").tolist()
        ]
    if kind is Reward and table.has("value"):
        parsed["value"] = _values(table).tolist()
    if kind is Visit and table.has("features"):
        parsed["features"] = [_features(table, cell) for cell in table.plain("features")]

    def events() -> Iterator[dict[str, Any]]:
        for number, row in enumerate(table.records()):
            event = {fields[column]: row.pop(column) for column in fields}
            event |= {field: values[number] for field, values in parsed.items()}
            if experiment is not None:
                event["experiment"] = experiment
            if kind is Visit:
                event["features"] = row | event.get("features", {})
            yield {field: value for field, value in event.items() if value is not None}

    return events()


def _values(table: Table) -> Floats:
    """A gap is sent as null, which counts as 1. Beside amounts of the same event, it may well mean 0."""
    values = table.numbers("value")
    names = table.categories("event") if table.has("event") else [None] * len(table)
    valued = set(compress(names, ~np.isnan(values)))
    table.take([name in valued for name in names]).numbers("value", required=True)
    return values


def _features(table: Table, cell: object) -> dict[str, Any]:
    try:
        if isinstance(cell, str):
            return msgspec.json.decode(cell, type=dict[str, Any])
        return msgspec.convert(cell or {}, dict[str, Any])
    except msgspec.MsgspecError:
        raise UserError(
            f'{table.name}: features holds {cell!r:.60}, not an object like {{"device": "phone"}}'
        ) from None
