"""A Python caller's visits and rewards as rows, under the rules and in the words that intake has for records.

The engine takes all of a call or none of it, so a caller can mend its input and call again.
"""

import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Annotated, Any

import msgspec
import numpy as np

from stream_app.arrays import Floats, Rows
from stream_app.engine.intake.decoding import (
    LARGEST_VALUE,
    Refusals,
    Refused,
    amount,
    each,
    moments,
    visitors,
)
from stream_app.engine.rows import REWARD, name_hash, number_keys, reward_identity, visitor_key, visitor_keys
from stream_app.errors import UserError, require
from stream_app.events import Reward, Timestamp

Values = Iterable[Any]  # a list or a range, or a column of numpy, pandas, polars or Arrow
_WHOLE_NUMBERS = list[Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]]

# Packing a row's bytes is several times quicker than having numpy build it.
_VISIT, _REWARD = struct.Struct("<16s3q"), struct.Struct("<16s5qd")


def one_visit(row: Rows, visitor_id: str | int, timestamp: Timestamp, now: int) -> tuple[str, bytes, int]:
    """Fill one VISIT row. Returns the visitor's id as text, their key and the visit's time."""
    _, text, time = _one({"visitor_id": visitor_id, "timestamp": timestamp}, now)
    key = visitor_key(text)
    _VISIT.pack_into(row, 0, key, 0, time, now)  # type: ignore[arg-type]
    return text, key, time


def one_reward(
    visitor_id: str | int,
    value: float,
    event: str | None,
    timestamp: Timestamp,
    reward_id: str | int | None,
    now: int,
) -> bytes:
    """The bytes of a REWARD row."""
    fields = {"value": value, "event": event, "timestamp": timestamp, "reward_id": reward_id}
    reward, text, time = _one({"visitor_id": visitor_id, **fields}, now)
    identity = reward_identity(text, reward.reward_id, None, reward.event)
    return _REWARD.pack(
        visitor_key(text), 0, time, now, name_hash(reward.event), identity, _amount(reward.value)
    )


def _amount(value: Any) -> float:
    try:
        return amount(value)
    except Refused as why:
        raise UserError(str(why)) from None


def _one(fields: dict[str, Any], now: int) -> tuple[Reward, str, int]:
    refused: Refusals = {}
    try:
        event = _typed(fields)
    except Refused as why:
        raise UserError(str(why)) from None
    given = event.visitor_id
    text = str(given) if isinstance(given, int) and abs(given) < 2**63 else visitors([given], refused)[0]
    time = now if event.timestamp is None else int(moments([event.timestamp], now, refused)[0])
    if refused:
        raise UserError(str(refused[0]))
    return event, text, time


def _typed(fields: dict[str, Any]) -> Reward:
    """A reward has every field that a visit's header has, so its types serve both."""
    try:
        return msgspec.convert(fields, Reward)
    except msgspec.ValidationError:
        fields = {name: plain(value) for name, value in fields.items()}
    try:
        return msgspec.convert(fields, Reward)
    except msgspec.ValidationError as error:
        raise Refused("invalid", str(error)) from None


def plain(value: Any) -> Any:
    """Python's own lists and numbers for those of numpy, pandas, polars and Arrow. Anything else stays."""
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind == "M":
        value = value.astype("datetime64[us]")  # finer ones would come out as bare numbers
    for method in ("tolist", "to_pylist", "to_list", "as_py", "to_pydatetime"):
        if hasattr(value, method):
            return getattr(value, method)()
    return value


class Batch:
    """One call's events. `refused` gathers their faults by position."""

    def __init__(self, visitor_ids: Values) -> None:
        self.refused: Refusals = {}
        given = _listed(visitor_ids, "visitor_ids")
        self.size = len(given)
        if given and type(given[0]) is int and (_is_whole_array(visitor_ids) or _are_whole(given)):
            # No such number is a placeholder or too long.
            self.visitor_ids, self._keys = given.copy(), number_keys(given)
        else:
            self.visitor_ids = visitors(self._field("visitor_id", given, instead="?"), self.refused)
            self._keys = visitor_keys(self.visitor_ids)

    def listed(self, values: Values, name: str) -> list[Any]:
        return self.sized(_listed(values, name), name)  # type: ignore[no-any-return]

    def sized(self, values: Any, name: str) -> Any:
        require(len(values) == self.size, f"{name} has {len(values):,} values for {self.size:,} visitors")
        return values

    def rows(self, dtype: np.dtype, timestamps: Values | None, now: int) -> Rows:
        rows = np.zeros(self.size, dtype)
        rows["key"], rows["check"] = self._keys
        rows["timestamp"] = rows["read_at"] = now
        if timestamps is not None:
            given = self._field("timestamp", self.listed(timestamps, "timestamps"))
            rows["timestamp"] = moments([now if time is None else time for time in given], now, self.refused)
        return rows

    def rewards(
        self,
        values: Values | float,
        event: str | None,
        timestamps: Values | None,
        reward_ids: Values | None,
        now: int,
    ) -> Rows:
        rows = self.rows(REWARD, timestamps, now)
        is_column = isinstance(values, Iterable) and not isinstance(values, str)
        shared = _one({"visitor_id": 0, "event": event, "value": None if is_column else values}, now)[0]
        rows["event"] = name_hash(event := shared.event)
        rows["value"] = self._amounts(values) if is_column else _amount(shared.value)
        if reward_ids is not None:
            given = self._field("reward_id", self.listed(reward_ids, "reward_ids"))
            pairs = zip(self.visitor_ids, given, strict=True)
            rows["identity"] = [reward_identity(visitor, each, None, event) for visitor, each in pairs]
        return rows

    def _amounts(self, values: Any) -> Floats | list[float]:
        numbers = as_numbers(values)
        if numbers is not None and (np.abs(self.sized(numbers, "values")) <= LARGEST_VALUE).all():
            return numbers
        # A record with no value earns 1, but a gap in a column may as well stand for nothing earned.
        given = self._field("value", self.listed(values, "values"))
        return each(amount, [np.nan if value is None else value for value in given], self.refused, instead=0)

    def _field(self, name: str, values: list[Any], instead: Any = None) -> list[Any]:
        with suppress(msgspec.ValidationError):
            return msgspec.convert(values, list[Reward.__annotations__[name]])  # type: ignore

        def typed(value: Any) -> Any:
            return getattr(_typed({"visitor_id": 0, name: value}), name)

        return each(typed, values, self.refused, instead=instead)


@contextmanager
def batch(visitor_ids: Values, noun: str) -> Iterator[Batch]:
    """Read a call's columns within this block, which ends in an error if any event was refused."""
    events = Batch(visitor_ids)
    yield events
    if refused := events.refused:
        raise UserError(
            f"{len(refused):,} of {events.size:,} {noun} were refused, so none was counted. "
            f"At position {min(refused)}: {refused[min(refused)]}"
        )


def as_numbers(values: Any, dimensions: int = 1) -> Floats | None:
    """A column as floats, if it plainly holds numbers."""
    if hasattr(values, "__array__") and not np.ma.isMaskedArray(values):
        array = np.asarray(values)
        if array.dtype.kind in "biuf" and array.ndim == dimensions:
            return array.astype(np.float64)
    return None


def _is_whole_array(values: Any) -> bool:
    return type(values) is np.ndarray and values.dtype.kind in "iu"


def _are_whole(values: list[Any]) -> bool:
    try:
        msgspec.convert(values, _WHOLE_NUMBERS)
    except msgspec.ValidationError:
        return False
    return True


def _listed(values: Any, name: str) -> list[Any]:
    listed = plain(values)
    if type(listed) is list:
        return listed
    require(
        isinstance(listed, Iterable)
        and not isinstance(listed, str | bytes | Mapping)
        and not hasattr(values, "columns"),
        f"{name} must be a list or a column, not a {type(values).__name__}",
    )
    return list(listed)
