"""From a record's bytes to checked values, or to the reason why not."""

from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

import msgspec

from stream_app import limits
from stream_app.events import RejectReason, Timestamp

T = TypeVar("T")

# Ids that a client sends when it has none. Taken at their word, all such visitors would be one.
PLACEHOLDERS = frozenset({"", "undefined", "null", "none", "nil", "nan", "(null)", "[object object]"})
EARLIEST, LATEST = 10**11, 10**14  # as milliseconds, the years 1973 and 5138
LARGEST_VALUE = 1e15


class Refused(ValueError):
    def __init__(self, reason: RejectReason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


def decoder(kind: type[T], *, strict: bool = True) -> Callable[[bytes | None], T]:
    """Decodes JSON or MessagePack, which the first byte tells apart, and raises only `Refused`."""
    from_json = msgspec.json.Decoder(kind, strict=strict).decode
    from_msgpack = msgspec.msgpack.Decoder(kind, strict=strict).decode
    by_first_byte = [from_msgpack if 0x80 <= byte <= 0xDF else from_json for byte in range(256)]

    def decode(payload: bytes | None) -> T:
        if not payload:
            raise Refused("empty", "the record has no value")
        if len(payload) > limits.EVENT_BYTES:
            raise Refused("too_large", f"{len(payload):,} bytes; the limit is {limits.EVENT_BYTES:,}")
        try:
            return by_first_byte[payload[0]](payload)
        except msgspec.ValidationError as error:
            raise Refused("invalid", str(error)) from None
        except RecursionError:
            raise Refused("malformed", "lists or objects are nested too deeply") from None
        except (ValueError, OverflowError, msgspec.DecodeError) as error:
            raise Refused("malformed", f"neither JSON nor MessagePack: {error}") from None

    return decode


def visitor(given: str | int) -> str:
    text = str(given)
    if len(text) > limits.VISITOR_ID_LENGTH:
        raise Refused("too_large", f"visitor_id is longer than {limits.VISITOR_ID_LENGTH} characters")
    if text.strip().lower() in PLACEHOLDERS:
        raise Refused("placeholder_id", f"visitor_id {text!r} is a placeholder; send a real id or no event")
    return text


def moment(given: Timestamp, *, default: int, read_at: int) -> int:
    """Epoch milliseconds, never later than `read_at`: nothing that has been read lies in the future."""
    if given is None:
        given = default if default >= EARLIEST else read_at
    elif isinstance(given, datetime):
        if given.tzinfo is None:
            raise Refused(
                "bad_timestamp", f"timestamp {given.isoformat()} has no zone; end it with Z or +01:00"
            )
        given = round(given.timestamp() * 1000)
    if not EARLIEST <= given < LATEST:
        raise Refused("bad_timestamp", f"timestamp {given} {_wrong_unit(given)}; send epoch milliseconds")
    return int(given) if given < read_at else read_at


def _wrong_unit(number: float) -> str:
    for unit, per_millisecond in (("seconds", 0.001), ("microseconds", 1000), ("nanoseconds", 10**6)):
        if EARLIEST * per_millisecond <= number < LATEST * per_millisecond:
            return f"looks like {unit}"
    return "is out of range"


def amount(given: float | bool | str | None) -> float:
    try:
        value = 1.0 if given is None else float(given)
    except ValueError:
        raise Refused("invalid", f"value {given!r} is not a number") from None
    if not abs(value) <= LARGEST_VALUE:
        raise Refused("invalid", f"value {given!r} is not a finite number within ±{LARGEST_VALUE:g}")
    return value
