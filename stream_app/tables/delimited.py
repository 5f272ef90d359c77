"""CSV and its relatives → columns of text.

The layout is found here, not by a general sniffer, because those skip rows that do not fit, and a skipped
visitor is a wrong answer. Only empty rows and a title above the header are left out.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stream_app.arrays import Ints
from stream_app.errors import UserError
from stream_app.tables.sheet import Columns, Sheet

SEPARATORS = "\t;,|"  # on a tie the first wins: commas also occur inside numbers and series
HEAD_BYTES = 1 << 20
HEAD_ROWS = 200
PART_BYTES = 1 << 24  # large, since a part of raw events has its columns' conventions judged by itself
SUMMARIES = ("total", "totals", "grand total", "subtotal", "sum")

Head = list[tuple[list[str], int]]  # each row's cells, and the number of lines up to its end


class _Part(NamedTuple):
    header: list[str]
    columns: list[pa.ChunkedArray]
    rows: Ints  # each row's number in a spreadsheet
    separator: str
    end: int  # the last row's number, even if that is empty


def read_sheet(blocks: Iterable[bytes], name: str) -> Sheet:
    """A whole file, from blocks of whole lines."""
    return _sheet(list(_parts(blocks, name)), name)


def read_sheets(blocks: Iterable[bytes], name: str) -> Iterator[Sheet]:
    """The same, a part at a time."""
    return (_sheet([part], name) for part in _parts(blocks, name))


def _sheet(parts: list[_Part], name: str) -> Sheet:
    columns = (
        pa.chunked_array([chunk for piece in pieces for chunk in piece.chunks], pa.large_string())
        for pieces in zip(*(part.columns for part in parts), strict=True)
    )
    rows = np.concatenate([part.rows for part in parts])
    return Sheet(
        Columns(zip(parts[0].header, columns, strict=True), name, _trimmed), rows, parts[0].separator
    )


def _parts(blocks: Iterable[bytes], name: str) -> Iterator[_Part]:
    """The first sets the layout."""
    blocks = _whole_rows(blocks)
    data = next(blocks)
    lines = data[:HEAD_BYTES].splitlines(keepends=True)
    separator, head = _separator([line.decode(errors="ignore") for line in lines])
    if not head:
        raise UserError(f"{name}, row 1: the header never ends. Check its double quotes.")
    above = _title_rows([cells for cells, _ in head])
    header, line_count = head[above]
    if any("\n" in title for title in header):
        _check_quotes(data, separator, name, 0)
    before = above + 1
    for body in chain([data[sum(map(len, lines[:line_count])) :]], blocks):
        yield (part := _part(body, header, separator, name, above, before))
        before = part.end


def _whole_rows(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Larger blocks, none of which ends inside a quoted cell."""
    held, size, quotes = [], 0, 0
    for block in blocks:
        held.append(block)
        size += len(block)
        quotes += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord('"')))
        if size >= PART_BYTES and quotes % 2 == 0:
            yield b"".join(held)
            held, size = [], 0
    if held:
        yield b"".join(held)


def _part(data: bytes, header: list[str], separator: str, name: str, above: int, before: int) -> _Part:
    misfits = []

    def misfit(row: Any) -> str:
        misfits.append(row)
        return "error" if row.text.strip(f"{separator} \t") else "skip"

    places = [str(place) for place in range(len(header))]
    try:
        table = pa.csv.read_csv(
            pa.BufferReader(data or b"\n"),
            pa.csv.ReadOptions(column_names=places, use_threads=False, block_size=2 * PART_BYTES),
            pa.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=misfit,
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.large_string())),
        )
    except pa.ArrowInvalid:
        if not misfits or "\n" in misfits[-1].text:
            _check_quotes(data, separator, name, before)
        if not misfits:
            raise
        row = misfits[-1]
        raise UserError(
            f"{name}, row {before + row.number}: the header (row {above + 1}) has {len(header)} cells, "
            f"but {row.text[:60]!r} has {row.actual_columns}. Give every row one cell a column, and put "
            f"double quotes around cells that hold {separator!r}."
        ) from None
    more_lines = data.count(b"\n", 0, -1) >= len(table) + len(misfits)
    if more_lines or _any(pc.match_substring(table.columns[-1][-1:], "\n")):  # some cell holds a line's end
        _check_quotes(data, separator, name, before)
    end = before + len(table) + len(misfits)
    rows = np.delete(np.arange(before, end) + 1, [row.number - 1 for row in misfits])
    if len(empty := _empty_rows(table)):
        table, rows = table.take(np.delete(np.arange(len(table)), empty)), np.delete(rows, empty)
    _check_summary(table.columns[0], rows, name)
    return _Part(header, table.columns, rows, separator, end)


def _empty_rows(table: pa.Table) -> Ints:
    rows = np.arange(len(table))
    for column in table.columns:
        if len(rows):
            rows = rows[pc.binary_length(_trimmed(column.take(rows))).to_numpy() == 0]
    return rows


def _separator(lines: list[str]) -> tuple[str, Head]:
    """The separator under which most rows have one and the same number of cells, and those rows."""
    heads: dict[str, Head] = {separator: [] for separator in SEPARATORS}
    agreement = {}
    for separator, head in heads.items():
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):  # under the wrong separator a long row is one cell, too large to read
            for cells in islice(reader, HEAD_ROWS):
                head.append((cells, reader.line_num))
        agreement[separator] = max(Counter(len(c) for c, _ in head if len(c) > 1).values(), default=0)
    best = max(agreement, key=agreement.__getitem__) if any(agreement.values()) else ","
    return best, heads[best]


def _title_rows(rows: list[list[str]]) -> int:
    """How many rows lie above the header.

    A title fills at most half of the table's width, or less than all of it with an empty row below.
    """
    used = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    filled = [at for at, count in enumerate(used) if count]
    if not filled:
        return 0
    width = int(np.quantile([used[at] for at in filled], 0.75, method="higher"))
    header = next(at for at in filled if used[at] >= width or (used[at] > width / 2 and used[at + 1]))
    # Numbers make it a row of data. Then the "title" was the header, and the rows below do not fit it.
    is_data = any(re.fullmatch(r"\[.*|[-+\d.,]*\d\]?", cell.strip()) for cell in rows[header])
    return filled[0] if is_data else header


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if _any(pc.starts_with(column, ' "')):  # Arrow keeps quotes that follow a space
        column = pc.replace_substring_regex(column, r'^ "(.*)"\s*$', r"\1")
    return pc.utf8_trim_whitespace(column)


def _check_quotes(data: bytes, separator: str, name: str, before: int) -> None:
    """A quote left open swallows the rows below it, and Arrow lets that pass."""
    row = before + 1
    try:
        for _ in csv.reader(io.StringIO(data.decode(), newline=""), delimiter=separator, strict=True):
            row += 1
    except csv.Error:
        raise UserError(f"{name}, row {row}: a double quote is never closed. Close or remove it.") from None


def _check_summary(first: pa.ChunkedArray, rows: Ints, name: str) -> None:
    """A spreadsheet's closing sum would pass for one enormous visitor."""
    label = _trimmed(first[-1:])[0].as_py() if len(rows) else ""
    if label.casefold().rstrip(":") in SUMMARIES and not _any(pc.equal(_trimmed(first[:-1]), label)):
        raise UserError(f"{name}, row {rows[-1]}: {label!r} looks like a sum of the other rows. Remove it.")


def _any(flags: pa.ChunkedArray) -> bool:
    return bool(pc.any(flags).as_py())
