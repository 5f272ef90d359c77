"""Events → a Parquet or CSV file, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path

import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet
from msgspec import Struct, structs

from stream_app.errors import require
from stream_app.saving import replacing

# Spreadsheets run a cell that starts with one of these, quoted or not. A plain negative number is safe.
FORMULA, NUMBER = r"^\s*[=+\-@]|^[\t\r]", r"^-\d+(\.\d+)?$"


@contextmanager
def exporting(path: Path, kind: type[Struct]) -> Iterator[Callable[[Sequence[Struct]], None]]:
    """Yields a function that adds events of this kind. The file appears, whole, when the block ends."""
    suffix = path.suffix.lower()
    require(suffix in (".parquet", ".csv"), f"Cannot write {path}: end its name in .parquet or .csv.")
    schema = pa.schema((field.name, _column_type(field)) for field in structs.fields(kind))
    new_writer = pa.csv.CSVWriter if suffix == ".csv" else pa.parquet.ParquetWriter

    def add(events: Sequence[Struct]) -> None:
        columns = [pa.array(map(attrgetter(field.name), events), field.type) for field in schema]
        writer.write(pa.record_batch(list(map(_as_text, columns)) if suffix == ".csv" else columns, schema))

    with replacing(path) as file, new_writer(file, schema) as writer:
        yield add


def _column_type(field: structs.FieldInfo) -> pa.DataType:
    if field.name == "timestamp":
        return pa.timestamp("ms", "UTC")
    return {int: pa.int64(), float: pa.float64()}.get(field.type, pa.string())


def _as_text(column: pa.Array) -> pa.Array:
    """Put an apostrophe before whatever a spreadsheet would take for a formula."""
    if column.type != pa.string():
        return column
    matches = pa.compute.match_substring_regex
    risky = pa.compute.and_not(matches(column, FORMULA), matches(column, NUMBER))
    return pa.compute.if_else(risky, pa.compute.binary_join_element_wise("'", column, ""), column)
