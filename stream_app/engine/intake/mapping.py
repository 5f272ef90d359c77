"""Raw events → checked rows, the same from a topic and from a file."""

import reprlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import compress, repeat
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from stream_app import limits
from stream_app.arrays import Bools, Floats, Ints, Rows
from stream_app.config import patterns
from stream_app.config.sources import Source, TimeUnit, listed
from stream_app.engine.intake.decoding import (
    EARLIEST,
    LATEST,
    Refusals,
    Refused,
    amount,
    each,
    moment,
    visitors,
)
from stream_app.engine.intake.paths import Fields, PathReader, Use
from stream_app.engine.intake.raw import RAW, mixed
from stream_app.engine.rows import name_hash, visitor_keys
from stream_app.model.features import category

A = TypeVar("A", bound=np.ndarray)

_ZONED = list[Annotated[datetime, msgspec.Meta(tz=True)]]
_PER_SECOND: dict[TimeUnit, int] = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Mapped(NamedTuple):
    """One item for each event. Those that are refused or excluded keep their places."""

    rows: Rows
    visitor_ids: list[str]
    names: list[str]
    features: list[list[Any]]  # a column for each of the source's features
    refused: Refusals


class Mapper:
    def __init__(self, source: Source) -> None:
        self.source, self.reader = source, PathReader(source)
        names = {f"field{number}": name for number, name in enumerate(source.features)}
        self._features = msgspec.defstruct("Features", list(names), rename=names, gc=False)
        self._visit = msgspec.defstruct("Visit", ["visitor_id", "features"], gc=False)
        self._encode = msgspec.msgpack.Encoder(enc_hook=str).encode

    def map(self, fields: Fields, written: Ints | None, read_at: int) -> Mapped:
        """`written` is when each record was, which stands in for a missing timestamp. A file has none."""
        source, refused = self.source, fields.refused
        rows = np.zeros(fields.count, RAW)
        rows["excluded"] = excluded = self._excluded(fields)
        unreadable = set(refused)

        id_paths = source.paths("visitor_id")
        if None in (ids := first_of(fields, id_paths[:1], "text")):
            rows["spare_id"] = [each is None for each in ids]
            ids = first_of(fields, id_paths, "text")
        ids = visitors(_texts(ids, "visitor_id", refused, id_paths), refused)
        names = _texts(first_of(fields, source.paths("event"), "text"), "event", refused)
        hashes = {name: name_hash(name) for name in set(names)}
        rows["key"], rows["check"] = visitor_keys(ids)
        rows["event"] = np.fromiter(map(hashes.__getitem__, names), np.int64, len(names))
        times = self._times(fields, written)
        rows["timestamp"], rows["read_at"] = times.clip(max=read_at), read_at
        rows["written"] = read_at if written is None else written
        rows["value"] = values = _amounts(first_of(fields, source.paths("value"), "number"), refused)

        # With no id to go by, a repeat is an event of the same name, time and value.
        identity = self._hashes(fields, source.paths("event_id"))
        if source.id_scope:
            identity = np.where(identity, mixed(identity, self._hashes(fields, source.id_scope)), 0)
        rows["identity"] = np.where(identity, identity, mixed(rows["event"], times, values.view(np.int64)))
        reward_ids = self._hashes(fields, source.paths("reward_id"))
        rows["reward_id"] = np.where(reward_ids, reward_ids, rows["identity"])

        for position in [at for at in refused if excluded[at] and at not in unreadable]:
            del refused[position]  # a bot need not have an id
        features = [first_of(fields, listed(paths), "feature") for paths in source.features.values()]
        return Mapped(rows, ids, names, features, refused)

    def visits(self, mapped: Mapped, wanted: Bools | None = None) -> list[bytes]:
        """Events as the visits topic would carry them. One that it could not is refused."""
        columns: list[Iterable[Any]] = [mapped.visitor_ids, *mapped.features]
        if wanted is not None:
            columns = [compress(column, wanted.tolist()) for column in columns]
        ids, *features = columns
        values = map(self._features, *features) if features else repeat(None)
        events = list(map(self._visit, ids, values))
        with suppress(OverflowError, RecursionError):
            payloads = list(map(self._encode, events))
            if max(map(len, payloads), default=0) <= limits.EVENT_BYTES:
                return payloads
        refused: Refusals = {}
        payloads = each(self._checked, events, refused, instead=self._encode(self._visit("", None)))
        places = range(len(events)) if wanted is None else np.flatnonzero(wanted).tolist()
        for number, why in refused.items():
            mapped.refused.setdefault(places[number], why)
        return payloads

    def _checked(self, visit: Any) -> bytes:
        try:
            payload = self._encode(visit)
        except (OverflowError, RecursionError):
            raise Refused("invalid", "a feature is too large a number, or is nested too deeply") from None
        if len(payload) > limits.EVENT_BYTES:
            raise Refused("too_large", f"its features take more than {limits.EVENT_BYTES:,} bytes")
        return payload

    def _excluded(self, fields: Fields) -> Bools:
        excluded = np.zeros(fields.count, bool)
        for path, pattern in self.source.exclude.items():
            texts = fields.values(path, "text")
            if not set(map(type, texts)) <= {str, type(None)}:
                texts = list(map(_spelled, texts))
            if found := patterns.matching(pattern, list(set(texts) - {None})):
                excluded |= np.fromiter(map(found.__contains__, texts), bool, len(texts))
        return excluded

    def _times(self, fields: Fields, written: Ints | None) -> Ints:
        paths = self.source.paths("timestamp")
        given, times = first_of(fields, paths, "time"), np.zeros(fields.count, np.int64)
        if None in given:
            known = np.array([value is not None for value in given])
            for position in np.flatnonzero(~known).tolist() if written is None else ():
                fields.refused.setdefault(position, Refused("bad_timestamp", _nothing("timestamp", paths)))
            times[:] = 0 if written is None else written
            positions, given = np.flatnonzero(known), list(compress(given, known))
        else:
            positions = np.arange(fields.count)
        refused: Refusals = {}
        times[positions] = _milliseconds(given, fields.time_unit, refused)
        for number, why in refused.items():
            fields.refused.setdefault(int(positions[number]), why)
        return times

    def _hashes(self, fields: Fields, paths: Sequence[str]) -> Ints:
        """0 where there is no value."""
        given = first_of(fields, paths, "text")
        with suppress(TypeError):
            return np.fromiter(map(xxh3_64_intdigest, map(str.encode, given)), np.uint64).view(np.int64)
        return _sparse(given, lambda value: name_hash(_spelled(value)), np.zeros(len(given), np.int64))


def first_of(fields: Fields, paths: Sequence[str], use: Use) -> list[Any]:
    """For each event, the value at the first of these paths that has one. An empty text is none."""
    values: list[Any] = [None] * fields.count
    for number, path in enumerate(paths):
        if number and None not in values:
            break
        more = fields.values(path, use)
        if not all(more) and "" in more:
            more = [None if value == "" else value for value in more]
        values = [b if a is None else a for a, b in zip(values, more, strict=True)] if number else more
    return values


def _sparse(given: list[Any], rule: Callable[[Any], Any], results: A) -> A:
    """Apply a rule to the few values that are there."""
    positions = [position for position, value in enumerate(given) if value is not None]
    results[positions] = [rule(given[position]) for position in positions]
    return results


def _spelled(value: Any) -> str | None:
    if isinstance(value, str):
        return value
    if isinstance(value, int | float | None):
        return category(value)
    try:
        return str(value)
    except RecursionError:
        return None


def _nothing(role: str, paths: Sequence[str]) -> str:
    return f"no {role} at {' or '.join(paths)}" if paths else f"the source gives no path for {role}"


def _texts(given: list[Any], role: str, refused: Refusals, required_at: Sequence[str] = ()) -> list[str]:
    def text(value: Any) -> str:
        if value is None and required_at:
            raise Refused("invalid", _nothing(role, required_at))
        if isinstance(value, bool) or not isinstance(value, str | int | float | None):
            raise Refused("invalid", f"{role} is {reprlib.repr(value)}, not a text or a number")
        return _spelled(value) or ""

    kinds = set(map(type, given))
    if kinds == {str}:
        return given
    if kinds == {int}:
        return list(map(str, given))
    if kinds == {str, type(None)} and not required_at:
        return [value or "" for value in given]
    return each(text, given, refused, instead="")


def _amounts(given: list[Any], refused: Refusals) -> Floats:
    with suppress(Refused):
        return _sparse(given, amount, np.ones(len(given)))
    return np.array(each(amount, given, refused, instead=0.0))


def _milliseconds(given: list[Any], unit: TimeUnit, refused: Refusals) -> Ints:
    with suppress(TypeError, ValueError, OverflowError):
        if given and isinstance(given[0], str):
            seconds = np.fromiter(map(datetime.timestamp, msgspec.convert(given, _ZONED)), float, len(given))
            times = np.rint(seconds * 1000)
        else:
            times = np.rint(np.fromiter(given, float, len(given)) * (1000 / _PER_SECOND[unit]))
        if times.min() >= EARLIEST and times.max() < LATEST:
            return np.array(times, np.int64)
    return np.array(each(partial(_millisecond, unit), given, refused, instead=0), np.int64)


def _millisecond(unit: TimeUnit, given: Any) -> int:
    try:
        time = msgspec.convert(given, float | datetime, strict=False)
    except (msgspec.ValidationError, OverflowError):
        raise Refused(
            "bad_timestamp", f"timestamp {reprlib.repr(given)} is not like 2024-01-31T09:30:00Z, nor a number"
        ) from None
    if isinstance(time, datetime):
        return moment(time)
    if EARLIEST <= (milliseconds := time * (1000 / _PER_SECOND[unit])) < LATEST:
        return round(milliseconds)
    fits = [other for other, count in _PER_SECOND.items() if EARLIEST <= time * 1000 / count < LATEST]
    fix = f'is not in {unit}; set time_unit = "{fits[0]}"' if fits else "is out of range"
    raise Refused("bad_timestamp", f"timestamp {given} {fix}")
