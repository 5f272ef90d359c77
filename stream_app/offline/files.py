"""Files and data frames → Arrow columns. What the cells mean is left to `tables`."""

import codecs
import csv
import io
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from stream_app.arrays import Ints
from stream_app.errors import UserError

SEPARATORS = "\t;,|"  # on a tie the first wins: commas also occur inside numbers and series
HEAD_BYTES = 1 << 20
HEAD_ROWS = 200


@dataclass(frozen=True, slots=True)
class Sheet:
    columns: dict[str, pa.Array]
    rows: Ints  # each row's number as an editor or a spreadsheet shows it
    separator: str | None = None  # set for CSV, where every cell is text whatever it means


def read_file(path: Path) -> Sheet:
    name = path.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xls", ".ods", ".zip"):
        raise UserError(f"{path}: {suffix} files cannot be read. Save it as CSV, JSON Lines or Parquet.")
    try:
        # Python opens the file, so that a name is never taken for a URL or a pattern.
        with path.open("rb") as file:
            data = pa.input_stream(file, compression="gzip" if name.endswith(".gz") else None).read()
        if suffix in (".parquet", ".pq"):
            return read_frame(pa.parquet.ParquetFile(pa.BufferReader(data)).read(), str(path))
        data = data.removeprefix(codecs.BOM_UTF8)
        data.decode()  # only to refuse other encodings, with a line number
        if not data or data.isspace():
            raise UserError(f"{path} is empty. Give a file that has rows.")
        return (_json_lines if suffix in (".jsonl", ".ndjson", ".json") else _csv)(data, str(path))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8.") from None
    except (OSError, pa.ArrowException, csv.Error) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise UserError(
            f"{path} cannot be read: {cause}. Give a local CSV, JSON Lines or Parquet file."
        ) from None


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
        if pa.types.is_string_view(values.type):
            values = values.cast(pa.large_string())
        if key and not key.startswith("__index_level_"):  # the rest are padding, or pandas' row numbers
            columns[key] = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    return columns


def _array(values: Any) -> pa.Array:
    """Python values as one Arrow type. Objects and mixed types become JSON, which loses nothing."""
    try:
        array = pa.array(values, from_pandas=True)
        if "struct" not in str(array.type):
            return array
    except (pa.ArrowException, OverflowError):
        pass
    encoder = msgspec.json.Encoder(enc_hook=lambda value: getattr(value, "tolist", lambda: None)())
    return pa.array(map(encoder.encode, values), pa.large_string()).view(pa.json_(pa.large_string()))


def _json_lines(data: bytes, name: str) -> Sheet:
    decode = msgspec.json.Decoder(dict).decode
    records, rows = [], []
    for row, line in enumerate(data.splitlines(), 1):
        if line.strip():
            try:
                records.append(decode(line))
            except (msgspec.DecodeError, RecursionError):
                records.append(_python_json(line, f"{name}, row {row}"))
            rows.append(row)
    keys = dict.fromkeys(chain.from_iterable(records))
    named = ((key, _array([record.get(key) for record in records])) for key in keys)
    return Sheet(_columns(named, name), np.array(rows))


def _python_json(line: bytes, where: str) -> dict[str, Any]:
    """Python's dialect of JSON, in which a gap is written NaN."""
    try:
        record = json.loads(line, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise UserError(
            f"{where}: {line[:60].decode(errors='ignore')!r} is not a whole JSON object. "
            "Write one object a line, with no commas or brackets between them."
        )
    return record


def _csv(data: bytes, name: str) -> Sheet:
    separator, header, above, start = _layout(data)
    blank = []

    def misfit(row: Any) -> str:
        blank.append(row)
        return "error" if row.text.strip(f"{separator} \t") else "skip"

    places = [str(place) for place in range(len(header))]
    try:
        table = pa.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)[start:] or b"\n"),
            pa.csv.ReadOptions(column_names=places, use_threads=False, block_size=1 << 24),
            pa.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=misfit,
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.large_string())),
        )
    except pa.ArrowInvalid:
        if not blank:
            raise
        row = blank[-1]
        raise UserError(
            f"{name}, row {above + row.number}: {row.text[:60]!r} has {row.actual_columns} cells, but the "
            f"header (row {above}) has {len(header)}. Give every row one cell a column, and put double "
            f"quotes around cells that hold {separator!r}."
        ) from None
    cells = [pc.utf8_trim_whitespace(column) for column in table.columns]
    if any(pc.any(pc.match_substring(column, "\n")).as_py() for column in table.columns):
        _check_quotes(data, separator, name)
    rows = np.delete(np.arange(len(table) + len(blank)), [row.number - 1 for row in blank]) + above + 1
    filled = np.any([pc.binary_length(column).to_numpy() for column in cells], axis=0)
    kept = (column if filled.all() else column.filter(filled) for column in cells)
    return Sheet(_columns(zip(header, kept, strict=True), name), rows[filled], separator)


def _layout(data: bytes) -> tuple[str, list[str], int, int]:
    """The separator, the header's cells, the header's row number and the byte at which the rows start."""
    lines = [line.decode(errors="ignore") for line in data[:HEAD_BYTES].splitlines(keepends=True)]

    def head(separator: str) -> list[tuple[list[str], int]]:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return [(cells, reader.line_num) for cells in islice(reader, HEAD_ROWS)]

    def agreement(separator: str) -> int:
        """How many rows share one width of several cells."""
        widths = Counter(len(cells) for cells, _ in head(separator) if len(cells) > 1)
        return max(widths.values(), default=0)

    separator = max(SEPARATORS, key=agreement)
    if not agreement(separator):
        separator = ","
    rows = head(separator)
    used = [sum(bool(cell.strip()) for cell in cells) for cells, _ in rows]
    # A title fills at most half the table's width, or less than all of it with an empty row below.
    width = sorted(filter(None, used), reverse=True)[sum(map(bool, used)) // 4] if any(used) else 0
    at = next(
        (at for at, count in enumerate(used) if count >= width or (count > width / 2 and used[at + 1])), 0
    )
    header, line_count = rows[at]
    return separator, header, at + 1, len("".join(lines[:line_count]).encode())


def _check_quotes(data: bytes, separator: str, name: str) -> None:
    """A quote left open swallows the rows below it, and Arrow lets that pass."""
    row = 0
    try:
        for _ in csv.reader(io.StringIO(data.decode(), newline=""), delimiter=separator, strict=True):
            row += 1
    except csv.Error:
        raise UserError(
            f"{name}, row {row + 1}: a double quote is never closed. Close it or remove it."
        ) from None
