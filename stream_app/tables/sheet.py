"""Named Arrow columns, as a file or a data frame gives them. What the cells mean is left to `cells`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from stream_app.arrays import Ints
from stream_app.errors import UserError
from stream_app.tables import numerals

_LARGE_BYTES = 1 << 24


@dataclass(frozen=True, eq=False)
class Sheet:
    columns: Mapping[str, pa.Array]
    rows: Ints  # each row's number as an editor or a spreadsheet shows it
    separator: str | None = None  # set for CSV, where every cell is text whatever it means

    @cached_property
    def decimal_mark(self) -> numerals.Mark | None:
        """A CSV file's decimal mark, if the columns that show one agree."""
        heads = (values[:1000] for values in self.columns.values() if self.separator)
        marks = {numerals.decimal_mark(head) for head in heads} - {None}
        return marks.pop() if len(marks) == 1 else None


class Columns(Mapping[str, pa.Array]):
    """Each is tidied when first asked for, since most of a warehouse's export never is."""

    def __init__(
        self,
        named: Iterable[tuple[str, Any]],
        source: str,
        tidy: Callable[[Any], Any] = lambda values: values,
    ) -> None:
        self._tidy = tidy
        self._values: dict[str, Any] = {}
        for title, values in named:
            name = title.strip()
            if name in self._values:
                raise UserError(f"{source} has two columns named {name!r}. Rename one.")
            if name and not name.startswith("__index_level_"):  # the rest are padding, or pandas' row numbers
                self._values[name] = values
        self._untidy = set(self._values)

    def __getitem__(self, name: str) -> pa.Array:
        if name in self._untidy:
            self._values[name] = values = _simplified(self._tidy(self._values[name]))
            if values.nbytes > _LARGE_BYTES:
                pa.default_memory_pool().release_unused()  # or Arrow keeps its pieces' room from numpy
            self._untidy.remove(name)
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def _simplified(values: Any) -> pa.Array:
    """One array, of a type that Arrow's functions take. Whole decimals may be ids, so they stay exact."""
    decimal = pa.types.is_decimal(values.type)
    scale = values.type.scale if decimal else 0
    if decimal or pa.types.is_string_view(values.type) or pa.types.is_string(values.type):
        values = values.cast(pa.large_string())
    if decimal:
        with suppress(pa.ArrowInvalid):
            values = values.cast(pa.float64() if scale else pa.int64())
    if isinstance(values, pa.ChunkedArray):
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return values
