"""JSON Lines, or one JSON array of objects → rows of JSON, or a sheet."""

import gc
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, compress, repeat
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from stream_app.arrays import Ints
from stream_app.errors import UserError
from stream_app.tables.frames import array_of, values_of
from stream_app.tables.sheet import Columns, Sheet

LINES_AT_ONCE = 4096  # Python's objects are many times the size of Arrow's, so few live at a time

_decode = msgspec.json.Decoder(dict[str, Any]).decode


def is_array(start: bytes) -> bool:
    return bool(re.match(rb"\s*\[\s*\{", start))


def split(blocks: Iterable[bytes], name: str) -> Iterator[tuple[list[bytes], Ints]]:
    """For each block of whole lines, those that are not empty and their numbers. An array is one block."""
    rest = iter(blocks)
    blocks = chain([first := next(rest)], rest)
    before = 0
    for lines in [_items(b"".join(blocks), name)] if is_array(first) else map(_lines, blocks):
        rows = np.arange(len(lines)) + before + 1
        before += len(lines)
        if not all(lines) or any(map(bytes.isspace, lines)):
            filled = [bool(line.strip()) for line in lines]
            lines, rows = list(compress(lines, filled)), rows[filled]
        yield lines, rows


def read_sheet(blocks: Iterable[bytes], name: str) -> Sheet:
    numbers, batches = [], []
    with _no_collections():
        for lines, rows in split(blocks, name):
            numbers.append(rows)
            for start in range(0, len(rows), LINES_AT_ONCE):
                part = slice(start, start + LINES_AT_ONCE)
                batch = list(map(_record, lines[part], repeat(name), rows[part].tolist()))
                keys = dict.fromkeys(chain.from_iterable(batch))
                batches.append(
                    (len(batch), {k: array_of(list(map(dict.get, batch, repeat(k)))) for k in keys})
                )
    keys = dict.fromkeys(chain.from_iterable(arrays for _, arrays in batches))
    parts = ((key, [arrays.get(key, pa.nulls(size)) for size, arrays in batches]) for key in keys)
    return Sheet(Columns(parts, name, _joined), np.concatenate(numbers))


def _joined(parts: list[pa.Array]) -> pa.ChunkedArray | pa.Array:
    try:
        return pa.concat_tables([pa.table([part], [""]) for part in parts], promote_options="permissive")[0]
    except pa.ArrowException:  # its type changes along the file
        return array_of([value for part in parts for value in values_of(part)])


@contextmanager
def _no_collections() -> Iterator[None]:
    """Decoded rows hold no cycles, and searching them for some would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _record(line: bytes, name: str, row: int) -> dict[str, Any]:
    """One row's object, in JSON or in Python's dialect of it, in which a gap is written NaN."""
    try:
        return _decode(line)
    except (msgspec.DecodeError, RecursionError):
        with suppress(ValueError, RecursionError):
            # Written again, since `json` lets in half a surrogate pair.
            return _decode(msgspec.json.encode(json.loads(line, parse_constant=lambda _: None)))
    raise UserError(
        f"{name}, row {row}: {line[:60].decode(errors='ignore')!r} is not a whole JSON object. "
        "Write one object a line, with no commas or brackets between them."
    )


def _lines(data: bytes) -> list[bytes]:
    return data.splitlines() if b"\r" in data else data.removesuffix(b"\n").split(b"\n")  # much quicker


def _items(data: bytes, name: str) -> list[bytes]:
    try:
        return list(map(bytes, msgspec.json.decode(data, type=list[msgspec.Raw])))
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"{name} is not one JSON array: {error}. Write one object a line.") from None
