"""Files and data frames → Arrow columns. What the cells mean is left to `cells`."""

import codecs
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet

from stream_app.arrays import Ints
from stream_app.errors import UserError
from stream_app.tables import json_rows, numerals
from stream_app.tables.delimited import read_delimited

LINES_AT_ONCE = 4096  # Python's objects are many times the size of Arrow's, so few live at a time


@dataclass(frozen=True, eq=False)
class Sheet:
    columns: dict[str, pa.Array]
    rows: Ints  # each row's number as an editor or a spreadsheet shows it
    separator: str | None = None  # set for CSV, where every cell is text whatever it means

    @cached_property
    def decimal_mark(self) -> numerals.Mark | None:
        """A CSV file's decimal mark, if the columns that show one agree."""
        heads = (values[:1000] for values in self.columns.values() if self.separator)
        marks = {numerals.decimal_mark(head) for head in heads} - {None}
        return marks.pop() if len(marks) == 1 else None


def read_file(path: Path) -> Sheet:
    with opened(path) as file:
        if is_parquet(path):
            return read_frame(pa.parquet.ParquetFile(pa.BufferReader(file.read())).read(), str(path))
        [data] = text_blocks(file, path)
        if is_json(path, data):
            return _read_json(data, str(path))
        return next(read_csv([data], str(path)))


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """A file, unzipped. Any failure to read it, here or in the block, is put in the user's terms."""
    if (suffix := _suffix(path)) in (".xlsx", ".xls", ".ods", ".zip"):
        raise UserError(f"{path}: {suffix} files cannot be read. Save it as CSV, JSON Lines or Parquet.")
    try:
        # Python opens the file, so that a name is never taken for a URL or a pattern.
        with path.open("rb") as file:
            zipped = path.suffix.lower() == ".gz"
            yield io.BufferedReader(pa.input_stream(file, compression="gzip")) if zipped else file
    except (OSError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise UserError(
            f"{path} cannot be read: {cause}. Give a local CSV, JSON Lines or Parquet file."
        ) from None


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_parquet(path: Path) -> bool:
    return _suffix(path) in (".parquet", ".pq")


def is_json(path: Path, start: bytes) -> bool:
    """Pipelines' archives often have no suffix to go by."""
    return (
        _suffix(path) in (".jsonl", ".ndjson", ".json")
        or start.startswith(b'{"')
        or json_rows.is_array(start)
    )


def text_blocks(file: BinaryIO, path: Path, size: int = -1) -> Iterator[bytes]:
    """UTF-8 text in blocks of whole lines, of about this size."""
    data = (file.read(size) + file.readline()).removeprefix(codecs.BOM_UTF8)
    if not data or data.isspace():
        raise UserError(f"{path} is empty. Give a file that has rows.")
    lines = 0
    while data:
        try:
            data.decode()  # only to refuse other encodings, with a line number
        except UnicodeDecodeError as error:
            line = lines + data.count(b"\n", 0, error.start) + 1
            raise UserError(f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8.") from None
        yield data
        lines += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
        data = file.read(size) + file.readline()


def read_csv(blocks: Iterable[bytes], name: str) -> Iterator[Sheet]:
    for header, cells, rows, separator, _ in read_delimited(blocks, name):
        yield Sheet(_columns(zip(header, cells, strict=True), name), rows, separator)


def read_frame(frame: Any, name: str) -> Sheet:
    if hasattr(frame, "items"):  # pandas goes column by column, as any one of them may mix types
        named = [(str(key), _array(values)) for key, values in frame.items()]
    elif hasattr(frame, "__arrow_c_stream__"):
        table = pa.table(frame)
        named = list(zip(table.column_names, table.columns, strict=True))
    else:
        raise UserError(f"A {type(frame).__name__} is not a table. Give a file's path or a data frame.")
    if len({len(values) for _, values in named}) != 1:
        raise UserError(f"{name} needs at least one column, and the same number of rows in each.")
    return Sheet(_columns(named, name), np.arange(1, len(named[0][1]) + 1))


def _columns(named: Iterable[tuple[str, Any]], name: str) -> dict[str, pa.Array]:
    columns = {}
    for title, values in named:
        key = title.strip()
        if key in columns:
            raise UserError(f"{name} has two columns named {key!r}. Rename one.")
        if key and not key.startswith("__index_level_"):  # the rest are padding, or pandas' row numbers
            columns[key] = _simplified(values)
    return columns


def _simplified(values: Any) -> pa.Array:
    """One array, of a type that Arrow's functions take. Whole decimals may be ids, so they stay exact."""
    decimal = pa.types.is_decimal(values.type)
    scale = values.type.scale if decimal else 0
    if decimal or pa.types.is_string_view(values.type) or pa.types.is_string(values.type):
        values = values.cast(pa.large_string())
    if decimal:
        with suppress(pa.ArrowInvalid):
            values = values.cast(pa.float64() if scale else pa.int64())
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _array(values: Any) -> pa.Array:
    """Python values as one Arrow type. Objects and mixed types become JSON, which loses nothing."""
    with suppress(pa.ArrowException, OverflowError, TypeError):
        array = pa.array(values, from_pandas=True)
        hides_booleans = pa.types.is_floating(array.type) and bool in map(type, values)
        if not hides_booleans and not any(word in str(array.type) for word in ("struct", "extension")):
            return array
    encoder = msgspec.json.Encoder(enc_hook=_builtin)
    return pa.array(map(encoder.encode, values), pa.large_string()).view(pa.json_(pa.large_string()))


def _builtin(value: Any) -> Any:
    """A numpy or pandas value as one of Python's own."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return None if str(value) in ("<NA>", "NaT") else str(value)


def _read_json(data: bytes, name: str) -> Sheet:
    [(lines, rows)] = json_rows.split([data], name)

    def records(part: slice) -> Iterator[dict[str, Any]]:
        return map(json_rows.record, lines[part], repeat(name), rows[part].tolist())

    batches = []
    for start in range(0, len(rows), LINES_AT_ONCE):
        batch = list(records(slice(start, start + LINES_AT_ONCE)))
        keys = dict.fromkeys(chain.from_iterable(batch))
        batches.append((len(batch), {key: _array([each.get(key) for each in batch]) for key in keys}))

    def joined(key: str) -> Any:
        parts = [pa.table([arrays.get(key, pa.nulls(size))], [key]) for size, arrays in batches]
        try:
            return pa.concat_tables(parts, promote_options="permissive").column(0)
        except pa.ArrowException:  # its type changes along the file
            return _array([each.get(key) for each in records(slice(None))])

    keys = dict.fromkeys(chain.from_iterable(arrays for _, arrays in batches))
    return Sheet(_columns(((key, joined(key)) for key in keys), name), rows)
