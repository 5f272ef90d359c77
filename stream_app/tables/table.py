"""The one way into tabular data: a file or a data frame, read as the kinds of column that models use."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stream_app.arrays import Floats, Ints
from stream_app.errors import UserError, suggestion
from stream_app.model.features import Categories, Column, Kind, Series
from stream_app.tables.cells import Cells
from stream_app.tables.files import read_file
from stream_app.tables.frames import read_frame
from stream_app.tables.sheet import Sheet

RECORDS_AT_ONCE = 65_536


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Named columns. Each is interpreted when asked for, so a flaw in an unused one does no harm."""

    name: str
    _columns: dict[str, Cells]
    _rows: Ints  # which of the source's rows these are

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<Table {self.name}: {len(self):,} rows of {', '.join(self.names)}>"

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def has(self, name: str) -> bool:
        return bool(self._alike(name))

    def find(self, name: str) -> str:
        """The column's own name, given one that may differ in letter case and outer spaces."""
        alike = self._alike(name)
        if not alike:
            raise UserError(f"{self.name} has no column {name!r}. {suggestion(name, self.names)}")
        if len(alike) > 1:
            raise UserError(f"{self.name} has both {alike[0]!r} and {alike[1]!r}. Name one of them exactly.")
        return alike[0]

    def kind(self, name: str) -> Kind:
        """What most of the column's cells are. Taking rows does not change it."""
        return self._cells(name).kind

    def column(self, name: str, kind: Kind) -> Column:
        if kind == "series":
            return self.series(name)
        return self.numbers(name) if kind == "number" else self.categories(name)

    def series(self, name: str) -> Series:
        return self._cells(name).series(self._rows)

    def numbers(self, name: str, required: bool = False) -> Floats:
        """NaN where missing, unless `required`. True and yes are 1; false and no are 0."""
        return self._cells(name).numbers(self._rows, required)

    def categories(self, name: str) -> Categories:
        return self._cells(name).categories(self._rows)

    def times(self, name: str) -> Floats:
        """Epoch milliseconds; NaN where missing."""
        return self._cells(name).times(self._rows)

    def take(self, rows: ArrayLike) -> "Table":
        """The rows at these positions, or where a mask is true. Messages still give the source's numbers."""
        chosen = np.asarray(rows)
        return replace(self, _rows=self._rows[chosen if chosen.size else slice(0)])

    def plain(self, name: str) -> list[Any]:
        """One column as JSON-ready values."""
        return self._cells(name).plain(self._rows)

    def records(self) -> Iterator[dict[str, Any]]:
        """Each row as JSON-ready values. A time stays text if it was text, or else is epoch milliseconds."""
        names = self.names
        for start in range(0, len(self), RECORDS_AT_ONCE):
            rows = self._rows[start : start + RECORDS_AT_ONCE]
            for values in zip(*(cells.plain(rows) for cells in self._columns.values()), strict=True):
                yield dict(zip(names, values, strict=True))

    def _alike(self, name: str) -> list[str]:
        wanted = name.strip()
        if wanted in self._columns:
            return [wanted]
        return [own for own in self._columns if own.casefold() == wanted.casefold()]

    def _cells(self, name: str) -> Cells:
        return self._columns[self.find(name)]


def read_table(source: object) -> Table:
    """Read a local CSV, TSV, JSON Lines or Parquet file, or a pandas, polars or Arrow data frame."""
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        sheet = read_file(Path(name))
    else:
        name = "The data frame"
        sheet = read_frame(source, name)
    return table_of(sheet, name)


def table_of(sheet: Sheet, name: str) -> Table:
    return Table(name, {key: Cells(name, key, sheet) for key in sheet.columns}, np.arange(len(sheet.rows)))
