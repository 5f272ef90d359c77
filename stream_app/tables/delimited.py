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

SEPARATORS = "\t;,|"  # on a tie the first wins: commas also occur inside numbers and series
HEAD_BYTES = 1 << 20
HEAD_ROWS = 200
SUMMARIES = ("total", "totals", "grand total", "subtotal", "sum")

Head = list[tuple[list[str], int]]  # each row's cells, and the number of lines up to its end


class Block(NamedTuple):
    header: list[str]
    columns: list[pa.Array]
    rows: Ints  # each row's number in a spreadsheet
    separator: str
    end: int  # the last row's number, even if that is empty


def read_delimited(blocks: Iterable[bytes], name: str) -> Iterator[Block]:
    """A file's cells, from blocks of whole rows. The first block sets the layout."""
    blocks = iter(blocks)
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
        yield (block := _block(body, header, separator, name, above, before))
        before = block.end


def _block(data: bytes, header: list[str], separator: str, name: str, above: int, before: int) -> Block:
    misfits = []

    def misfit(row: Any) -> str:
        misfits.append(row)
        return "error" if row.text.strip(f"{separator} \t") else "skip"

    places = [str(place) for place in range(len(header))]
    try:
        table = pa.csv.read_csv(
            pa.BufferReader(data or b"\n"),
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
    columns = [_trimmed(column) for column in table.columns]
    end = before + len(table) + len(misfits)
    rows = np.delete(np.arange(before, end) + 1, [row.number - 1 for row in misfits])
    filled = np.any([pc.binary_length(column).to_numpy() for column in columns], axis=0)
    if not filled.all():
        columns, rows = [column.filter(filled) for column in columns], rows[filled]
    _check_summary(columns[0], rows, name)
    return Block(header, columns, rows, separator, end)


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
    label = first[-1].as_py() if len(rows) else ""
    if label.casefold().rstrip(":") in SUMMARIES and not _any(pc.equal(first[:-1], label)):
        raise UserError(f"{name}, row {rows[-1]}: {label!r} looks like a sum of the other rows. Remove it.")


def _any(flags: pa.ChunkedArray) -> bool:
    return bool(pc.any(flags).as_py())
