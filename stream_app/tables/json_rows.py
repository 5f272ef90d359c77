"""JSON Lines, or one JSON array of objects → rows of JSON."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, compress
from typing import Any

import msgspec
import numpy as np

from stream_app.arrays import Ints
from stream_app.errors import UserError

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


def record(line: bytes, name: str, row: int) -> dict[str, Any]:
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
