"""The values at a source's paths, in columns. Whatever else a record holds is skipped unread."""

from collections.abc import Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any, Literal, Protocol

import msgspec

from stream_app.config.sources import HEADER, Source, TimeUnit, steps
from stream_app.engine.intake.decoding import UNDECODABLE, Decoder, Refusals

Headers = Sequence[tuple[str, bytes | None]]
Use = Literal["text", "number", "time", "feature"]


class Fields(Protocol):
    """Some raw events: records from a topic, or rows of a file."""

    count: int
    refused: Refusals
    time_unit: TimeUnit

    def values(self, path: str, use: Use) -> list[Any]:
        """None where there is none. `use` tells a table, whose cells may all be text, how to read them."""


class PathReader:
    def __init__(self, source: Source) -> None:
        self._source = source
        paths = [path for path in source.all_paths if not path.startswith(HEADER)]
        self._needs_headers = source.preset == "cloudevents" or len(paths) < len(source.all_paths)
        self._reads_data = any(steps(path)[0] == "data" for path in paths)
        self._routes: dict[str, tuple[list[str], list[str]]] = {}
        self._decoder = Decoder(self._struct({path: steps(path) for path in paths}, [])())

    def _struct(self, paths: dict[str, list[str]], above: list[str]) -> Any:
        """A Struct with a field for each next key. It notes each path's fields, and the steps past them."""
        names = {key: f"field{n}" for n, key in enumerate(dict.fromkeys(keys[0] for keys in paths.values()))}
        fields: list[Any] = []
        for key, name in names.items():
            below = {path: keys[1:] for path, keys in paths.items() if keys[0] == key}
            if all(keys and not keys[0].isdecimal() for keys in below.values()):
                # Anything but an object has no fields: PHP, for one, writes an empty object as [].
                kind = self._struct(below, [*above, name]) | list | str | int | float | bool | None
            else:
                kind = Any
                self._routes |= {path: ([*above, name], keys) for path, keys in below.items()}
            fields.append((name, kind, None))
        return msgspec.defstruct("Event", fields, rename={name: key for key, name in names.items()}, gc=False)

    def read_records(self, records: Sequence[Any]) -> Fields:
        headers = [record.headers for record in records] if self._needs_headers else None
        return self.read([record.value or b"" for record in records], headers)

    def read(self, payloads: Sequence[bytes], headers: Sequence[Headers] | None = None) -> Fields:
        named = list(map(dict, headers)) if headers else []
        if named and self._source.preset == "cloudevents":
            payloads = list(map(_structured, payloads, named, repeat(self._reads_data)))
        refused: Refusals = {}
        events = self._decoder.all(payloads, refused)
        return _Records(events, named, self._routes, refused, self._source.time_unit)


class _Records:
    def __init__(
        self,
        events: list[Any],
        headers: list[dict[str, bytes | None]],
        routes: dict[str, tuple[list[str], list[str]]],
        refused: Refusals,
        time_unit: TimeUnit,
    ) -> None:
        self.count, self.refused, self.time_unit = len(events), refused, time_unit
        self._events, self._headers, self._routes = events, headers, routes

    def values(self, path: str, use: Use) -> list[Any]:
        if path.startswith(HEADER):
            name = path.removeprefix(HEADER)
            return [_text(headers.get(name)) for headers in self._headers] or [None] * self.count
        fields, rest = self._routes[path]
        try:
            values = list(map(attrgetter(".".join(fields)), self._events))
        except AttributeError:  # some event has no object on the way
            values = self._events
            for field in fields:
                values = list(map(getattr, values, repeat(field), repeat(None)))
        return [dig(value, rest) for value in values] if rest else values


def dig(value: Any, keys: Sequence[str]) -> Any:
    """Follow keys through plain dictionaries and lists."""
    for key in keys:
        if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def _text(header: bytes | None) -> str | None:
    return None if header is None else header.decode(errors="replace")


def _structured(payload: bytes, headers: dict[str, bytes | None], reads_data: bool) -> bytes:
    """A CloudEvent in binary mode, with its attributes in headers, as it would be in structured mode."""
    content_type = (_text(headers.get("content-type")) or "application/json").lower()
    if "ce_specversion" not in headers or content_type.startswith("application/cloudevents"):
        return payload
    event: dict[str, Any] = {key[3:]: _text(value) for key, value in headers.items() if key.startswith("ce_")}
    if payload and reads_data:
        try:
            if "msgpack" in content_type:
                return msgspec.msgpack.encode(event | {"data": msgspec.msgpack.decode(payload)})
            event["data"] = msgspec.json.decode(payload, type=msgspec.Raw)
        except UNDECODABLE:
            return payload  # to be refused as what it is
    return msgspec.json.encode(event)
