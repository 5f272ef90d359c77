"""Arrow tables → files, in the format that the file's name asks for."""

from pathlib import Path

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
    require_writable(path)
    with replacing(path) as file:
        match path.suffix.lower():
            case ".parquet":
                pa.parquet.write_table(table, file)
            case ".csv":
                pa.csv.write_csv(pa.table(list(map(_flat, table.columns)), table.column_names), file)
            case ".json":
                file.write(msgspec.json.encode(table.to_pylist()))
            case _:
                for batch in table.to_batches(ROWS_AT_ONCE):
                    file.write(msgspec.json.Encoder().encode_lines(batch.to_pylist()))


def _flat(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """CSV has no lists, so a series is written as [1,0.5]."""
    if not (pa.types.is_list(column.type) or pa.types.is_large_list(column.type)):
        return column
    return pc.binary_join_element_wise("[", pc.binary_join(column.cast(pa.list_(pa.string())), ","), "]", "")
