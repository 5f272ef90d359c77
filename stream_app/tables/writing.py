"""Arrow tables → files, in the format that the file's name asks for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from stream_app.errors import require
from stream_app.saving import replacing, require_place

SUFFIXES = (".csv", ".jsonl", ".json", ".parquet")
ROWS_AT_ONCE = 16_384


def require_writable(path: Path) -> None:
    """For a command to call before long work."""
    require(
        path.suffix.lower() in SUFFIXES, f"Cannot write {path}: end its name in one of {', '.join(SUFFIXES)}."
    )
    require_place(path)


def write_table(table: pa.Table, path: Path) -> None:
    with writing(path, table.schema) as write:
        write(table)


@contextmanager
def writing(path: Path, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
    """Yields a function that adds rows. The file appears, whole, when the block ends."""
    require_writable(path)
    with replacing(path) as file:
        match path.suffix.lower():
            case ".parquet":
                with pa.parquet.ParquetWriter(file, schema) as writer:
                    yield writer.write
            case ".csv":
                with pa.csv.CSVWriter(file, _flat(schema.empty_table()).schema) as writer:
                    yield lambda table: writer.write(_flat(table))
            case ".jsonl":
                yield lambda table: file.writelines(map(msgspec.json.Encoder().encode_lines, _records(table)))
            case _:
                file.write(b"[")
                yield lambda table: _extend_array(file, table)
                file.write(b"]")


def _records(table: pa.Table) -> Iterator[list[dict[str, Any]]]:
    return (batch.to_pylist() for batch in table.to_batches(ROWS_AT_ONCE) if len(batch))


def _extend_array(file: BinaryIO, table: pa.Table) -> None:
    for records in _records(table):
        file.write(b"," * (file.tell() > 1) + msgspec.json.encode(records)[1:-1])


def _flat(table: pa.Table) -> pa.Table:
    return pa.table(list(map(_bracketed, table.columns)), table.column_names)


def _bracketed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """CSV has no lists, so a series is written as [1,0.5]."""
    if not (pa.types.is_list(column.type) or pa.types.is_large_list(column.type)):
        return column
    return pc.binary_join_element_wise("[", pc.binary_join(column.cast(pa.list_(pa.string())), ","), "]", "")
