"""Files of raw events, a batch at a time, so that a file may be larger than memory."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import msgspec
import numpy as np
import pyarrow as pa

from stream_app.arrays import Ints
from stream_app.config.sources import HEADER, Source, TimeUnit, steps
from stream_app.durations import now
from stream_app.engine.intake.decoding import UNDECODABLE, Refusals, written_at
from stream_app.engine.intake.mapping import Mapper
from stream_app.engine.intake.paths import Fields, Use, dig
from stream_app.tables import delimited, files, json_rows
from stream_app.tables.frames import read_frame
from stream_app.tables.sheet import Sheet
from stream_app.tables.table import table_of

SAMPLE = 200


class Batch(NamedTuple):
    fields: Fields
    place: Callable[[int], str]  # where the event at a position came from
    paths: Callable[[], Iterable[str]]  # some that these events have, to suggest for a misspelt one
    written: Ints | None = None


def batches(path: Path, mapper: Mapper) -> Iterator[Batch]:
    with files.opened(path) as file:
        if files.is_parquet(path):
            yield from _parquet(file, path, mapper.source)
            return
        json, blocks = files.text_of(file, path)
        if json:
            for lines, numbers in json_rows.split(blocks, str(path)):
                if lines:
                    yield Batch(mapper.reader.read(lines), _rows_of(path, numbers), _paths_in(lines))
        else:
            for sheet in delimited.read_sheets(blocks, str(path)):
                yield Batch(
                    _Rows(sheet, str(path), mapper.source), _rows_of(path, sheet.rows), sheet.columns.keys
                )


def batch_of(records: Sequence[Any], mapper: Mapper) -> Batch:
    """A sample from a topic."""

    def place(position: int) -> str:
        return "{0.topic} partition {0.partition} offset {0.offset}".format(records[position])

    fields, written = mapper.reader.read_records(records), written_at(records, now())
    return Batch(fields, place, _paths_in([record.value or b"" for record in records]), written)


def _rows_of(path: Path, rows: Ints) -> Callable[[int], str]:
    return lambda position: f"{path}, row {rows[position]}"


def _paths_in(payloads: Sequence[bytes]) -> Callable[[], Iterator[str]]:
    def below(value: Any, path: tuple[str, ...]) -> Iterator[str]:
        if isinstance(value, dict | list):
            for key, inner in value.items() if isinstance(value, dict) else enumerate(value[:1]):
                yield from below(inner, (*path, str(key).replace(".", "\\.")))
        else:
            yield ".".join(path)

    def paths() -> Iterator[str]:
        for payload in payloads[:: len(payloads) // SAMPLE + 1]:
            with suppress(*UNDECODABLE):
                yield from below(msgspec.json.decode(payload), ())

    return paths


def _parquet(file: BinaryIO, path: Path, source: Source) -> Iterator[Batch]:
    """Only the columns that the source's paths lead to are read."""
    reader, before = files.parquet_reader(file), 0
    names = _flat(reader.schema_arrow.empty_table()).column_names
    wanted = {name for each in source.all_paths if (name := _find(each, names)[0])} or names[:1]
    for batch in reader.iter_batches(files.PARQUET_ROWS, columns=list(wanted), use_threads=False):
        read = read_frame(_flat(pa.table(batch)), str(path))
        sheet = Sheet(read.columns, read.rows + before)
        yield Batch(_Rows(sheet, str(path), source), _rows_of(path, sheet.rows), names.copy)
        before += len(batch)


def _flat(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _find(path: str, names: Collection[str]) -> tuple[str | None, list[str]]:
    """The column that the most of a path's steps name, and the steps that remain."""
    keys, spelt = steps(path), {_spelling(name): name for name in names}
    for count in range(len(keys), 0, -1):
        name = ".".join(keys[:count])
        if found := name if name in names else spelt.get(_spelling(name)):
            return found, keys[count:]
    return None, []


def _spelling(name: str) -> str:
    """Warehouses export context.userAgent as context_user_agent."""
    return re.sub(r"[\W_]", "", name.removeprefix(HEADER).casefold())


class _Rows:
    """A table as raw events. A path names a column, or leads into a column of JSON."""

    time_unit: TimeUnit = "ms"  # a table tells its own unit

    def __init__(self, sheet: Sheet, name: str, source: Source) -> None:
        self._table = table_of(sheet, name)
        self._found = {path: _find(path, self._table.names) for path in source.all_paths}
        self._objects: dict[str, list[Any]] = {}
        self.count = len(self._table)
        self.refused: Refusals = {}
        if source.time_unit != "ms" and all(self._found[path][1] for path in source.paths("timestamp")):
            self.time_unit = source.time_unit

    def values(self, path: str, use: Use) -> list[Any]:
        column, rest = self._found[path]
        if column is None:
            return [None] * self.count
        if rest:
            if column not in self._objects:
                self._objects[column] = list(map(_object, self._table.plain(column)))
            return [dig(cell, rest) for cell in self._objects[column]]
        if use in ("text", "feature"):
            return self._table.categories(column) if use == "text" else self._table.plain(column)
        numbers = self._table.times(column) if use == "time" else self._table.numbers(column)
        known = np.flatnonzero(~np.isnan(numbers))
        values = np.full(self.count, None)
        values[known] = numbers[known]
        return cast(list[Any], values.tolist())


def _object(cell: Any) -> Any:
    if isinstance(cell, str):
        with suppress(*UNDECODABLE):
            return msgspec.json.decode(cell)
    return cell
