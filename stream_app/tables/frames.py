"""Data frames, and plain Python values → a sheet."""

from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from stream_app.errors import UserError
from stream_app.tables.sheet import Columns, Sheet


def read_frame(frame: Any, name: str) -> Sheet:
    if hasattr(frame, "items"):  # pandas goes column by column, as any one of them may mix types
        named = [(str(key), array_of(values)) for key, values in (*_named_index(frame), *frame.items())]
    elif hasattr(frame, "__arrow_c_stream__"):
        table = frame if isinstance(frame, pa.Table) else pa.table(frame)  # which ties its columns' lives
        named = list(zip(table.column_names, table.columns, strict=True))
    else:
        raise UserError(f"A {type(frame).__name__} is not a table. Give a file's path or a data frame.")
    if len({len(values) for _, values in named}) != 1:
        raise UserError(f"{name} needs at least one column, and the same number of rows in each.")
    return Sheet(Columns(named, name), np.arange(1, len(named[0][1]) + 1))


def _named_index(frame: Any) -> list[tuple[Any, Any]]:
    """The columns that `set_index` or `groupby` moved into a pandas index."""
    levels = frame.index.names if hasattr(frame, "index") else ()
    return [
        (key, frame.index.get_level_values(key)) for key in levels if key is not None and key not in frame
    ]


def array_of(values: Any) -> pa.Array:
    """Python values as one Arrow type. Objects and mixed types become JSON, which loses nothing."""
    with suppress(pa.ArrowException, OverflowError, TypeError):
        array = pa.array(values, from_pandas=True)
        hides_booleans = pa.types.is_floating(array.type) and bool in map(type, values)
        if not hides_booleans and not any(word in str(array.type) for word in ("struct", "extension")):
            return array
    encoder = msgspec.json.Encoder(enc_hook=_builtin)
    return pa.array(map(encoder.encode, values), pa.large_string()).view(pa.json_(pa.large_string()))


def values_of(array: pa.Array) -> list[Any]:
    """The reverse of `array_of`."""
    cells: list[Any] = array.to_pylist()
    return (
        [msgspec.json.decode(cell or "null") for cell in cells]
        if isinstance(array.type, pa.JsonType)
        else cells
    )


def _builtin(value: Any) -> Any:
    """A numpy or pandas value as one of Python's own."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return None if str(value) in ("<NA>", "NaT") else str(value)
