"""From records' bytes to checked columns. A record that fails keeps its place, and `refused` says why.

Each step first asks, in one pass of compiled code, whether a whole column is plainly in order, and
goes value by value only if it is not.
"""

import reprlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from stream_app import limits
from stream_app.arrays import Ints
from stream_app.events import RejectReason, Timestamp

T = TypeVar("T")

# Ids that a client sends when it has none. Taken at their word, all such visitors would be one.
PLACEHOLDERS = frozenset({"", "undefined", "null", "none", "nil", "nan", "(null)", "[object object]"})
LONGEST_PLACEHOLDER = 18  # with any spaces around it
NIL_UUID = "00000000-0000-0000-0000-000000000000"  # an unset UUID, and a phone's id if tracking is off
EARLIEST, LATEST = 10**11, 10**14  # as milliseconds, the years 1973 and 5138
LARGEST_VALUE = 1e15
UNDECODABLE = (ValueError, OverflowError, RecursionError, msgspec.DecodeError)


class Refused(ValueError):
    def __init__(self, reason: RejectReason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


Refusals = dict[int, Refused]  # by position; a record's first fault is the one reported


def each(rule: Callable[[Any], T], values: Sequence[Any], refused: Refusals, *, instead: T) -> list[T]:
    results = []
    for position, value in enumerate(values):
        try:
            results.append(rule(value))
        except Refused as why:
            refused.setdefault(position, why.with_traceback(None))
            results.append(instead)
    return results


def is_messagepack(payload: bytes | memoryview) -> bool:
    return bool(payload) and 0x80 <= payload[0] <= 0xDF


class Decoder(Generic[T]):
    """Reads JSON and MessagePack. `blank` stands in for a record that is neither."""

    def __init__(self, blank: T, *, strict: bool = True) -> None:
        self._blank = blank
        self._formats = [
            codec.Decoder(type(blank), strict=strict).decode for codec in (msgspec.json, msgspec.msgpack)
        ]

    def all(self, payloads: Sequence[bytes], refused: Refusals) -> list[T]:
        if payloads and max(map(len, payloads)) <= limits.EVENT_BYTES:
            with suppress(*UNDECODABLE):
                return list(map(self._formats[is_messagepack(payloads[0])], payloads))
        return each(self.one, payloads, refused, instead=self._blank)

    def one(self, payload: bytes) -> T:
        if not payload:
            raise Refused("empty", "the record has no value")
        if len(payload) > limits.EVENT_BYTES:
            raise Refused("too_large", f"{len(payload):,} bytes; the limit is {limits.EVENT_BYTES:,}")
        try:
            event: T = self._formats[is_messagepack(payload)](payload)
            return event
        except msgspec.ValidationError as error:
            why = Refused("invalid", str(error))
        except RecursionError:
            why = Refused("malformed", "lists or objects are nested too deeply")
        except UNDECODABLE as error:
            why = Refused("malformed", f"neither JSON nor MessagePack: {error}")
        raise why


def visitors(given: Sequence[str | int], refused: Refusals) -> list[str]:
    ids = list(map(str, given))
    lengths = set(map(len, ids))
    if (
        max(lengths, default=0) <= limits.VISITOR_ID_LENGTH
        and (len(NIL_UUID) not in lengths or NIL_UUID not in ids)
        and (
            min(lengths, default=0) > LONGEST_PLACEHOLDER
            or PLACEHOLDERS.isdisjoint(map(str.lower, map(str.strip, ids)))
        )
    ):
        return ids
    return each(_visitor, ids, refused, instead="")


def _visitor(text: str) -> str:
    if len(text) > limits.VISITOR_ID_LENGTH:
        raise Refused("too_large", f"visitor_id is longer than {limits.VISITOR_ID_LENGTH} characters")
    if text == NIL_UUID or (len(text) <= LONGEST_PLACEHOLDER and text.strip().lower() in PLACEHOLDERS):
        raise Refused("placeholder_id", f"visitor_id {text!r} is a placeholder; send a real id or no event")
    return text


def written_at(records: Sequence[Any], read_at: int) -> Ints:
    """Each record's own time, or `read_at` if it has none that can be true."""
    times = np.array([record.timestamp or 0 for record in records], np.int64)
    return np.where((times >= EARLIEST) & (times < read_at), times, read_at)


def moments(given: Sequence[Timestamp], read_at: int, refused: Refusals) -> Ints:
    """Epoch milliseconds, never later than `read_at`: nothing that has been read lies in the future."""
    with suppress(TypeError, ValueError, OverflowError):
        times = np.fromiter(given, np.int64, len(given))
        if times.min() >= EARLIEST and times.max() < LATEST:
            return times.clip(max=read_at)
    return np.array(each(moment, given, refused, instead=0), np.int64).clip(max=read_at)


def moment(given: float | datetime) -> int:
    if isinstance(given, datetime):
        if given.tzinfo is None:
            raise Refused(
                "bad_timestamp", f"timestamp {given.isoformat()} has no zone; end it with Z or +01:00"
            )
        given = round(given.timestamp() * 1000)
    if not EARLIEST <= given < LATEST:
        raise Refused("bad_timestamp", f"timestamp {given} {_wrong_unit(given)}; send epoch milliseconds")
    return int(given)


def _wrong_unit(number: float) -> str:
    for unit, per_millisecond in (("seconds", 0.001), ("microseconds", 1000), ("nanoseconds", 10**6)):
        if EARLIEST * per_millisecond <= number < LATEST * per_millisecond:
            return f"looks like {unit}"
    return "is out of range"


def amount(given: Any) -> float:
    try:
        value = 1.0 if given is None else float(given)
    except (ValueError, TypeError, OverflowError):
        raise Refused("invalid", f"value {reprlib.repr(given)} is not a number") from None
    if not abs(value) <= LARGEST_VALUE:
        raise Refused("invalid", f"value {given!r} is not a finite number within ±{LARGEST_VALUE:g}")
    return value
