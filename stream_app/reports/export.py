"""Events → a file for a warehouse or a spreadsheet, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path

import pyarrow as pa
import pyarrow.compute
from msgspec import Struct, structs

from stream_app.tables.numerals import matches
from stream_app.tables.writing import writing

# Spreadsheets run a cell that starts with one of these, quoted or not. A plain negative number is safe.
FORMULA, NUMBER = r"^(\s*[=+\-@]|[\t\r])", r"^-\d+(\.\d+)?$"


@contextmanager
def exporting(path: Path, kind: type[Struct]) -> Iterator[Callable[[Sequence[Struct]], None]]:
    """Yields a function that adds events of this kind. The file appears, whole, when the block ends."""
    schema = pa.schema((field.name, _column_type(field)) for field in structs.fields(kind))

    def add(events: Sequence[Struct]) -> None:
        columns = [pa.array(list(map(attrgetter(field.name), events)), field.type) for field in schema]
        write(
            pa.table(
                list(map(_as_text, columns)) if path.suffix.lower() == ".csv" else columns, schema=schema
            )
        )

    with writing(path, schema) as write:
        yield add


def _column_type(field: structs.FieldInfo) -> pa.DataType:
    if field.name == "timestamp":
        return pa.timestamp("ms", "UTC")
    return {int: pa.int64(), float: pa.float64()}.get(field.type, pa.string())


def _as_text(column: pa.Array) -> pa.Array:
    """Put an apostrophe before whatever a spreadsheet would take for a formula."""
    if column.type != pa.string():
        return column
    risky = matches(column, FORMULA)
    if not risky.any():
        return column
    quoted = pa.compute.binary_join_element_wise("'", column, "")
    return pa.compute.if_else(risky & ~matches(column, NUMBER), quoted, column)
