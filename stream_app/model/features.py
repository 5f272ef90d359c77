"""What a model reads from a visitor, and the one way each kind of value is cleaned, offline and live."""

import math
import struct
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self, TypeVar

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from stream_app import limits
from stream_app.arrays import Floats, Ints

Kind = Literal["series", "number", "category"]


class Feature(msgspec.Struct, frozen=True):
    name: str
    kind: Kind


@dataclass(frozen=True, slots=True, eq=False)
class Series:
    """One series a row, of any lengths: row r is `values[offsets[r]:offsets[r + 1]]`.

    Build it with `from_lists` or `from_arrays`. Both drop gaps (null, NaN, ±infinity), which time warping
    absorbs as it does any change of pace, then keep the newest `limits.SERIES_POINTS` points.
    """

    values: Floats
    offsets: Ints

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[float | None] | None]) -> Self:
        rows = [() if row is None else row for row in lists]
        offsets = _offsets(np.fromiter(map(len, rows), np.int64, len(rows)))
        points: list[float | None] = []
        for row in rows:
            points.extend(row)
        values = np.empty(len(points))
        try:
            struct.Struct(f"{len(points)}d").pack_into(values.data, 0, *points)  # twice as fast as numpy
        except struct.error:
            values[:] = points  # None becomes NaN
        return cls._cleaned(values, offsets)

    @classmethod
    def from_arrays(cls, values: ArrayLike, offsets: ArrayLike) -> Self:
        """From Arrow's layout, in which the offsets need not start at zero."""
        bounds = np.asarray(offsets, np.int64)
        # Copies, since kernels are compiled for writable arrays and Arrow's are read-only.
        used = np.array(np.asarray(values)[bounds[0] : bounds[-1]], np.float64)
        return cls._cleaned(used, bounds - bounds[0])

    @classmethod
    def _cleaned(cls, values: Floats, offsets: Ints) -> Self:
        known = np.isfinite(values)
        if not known.all():
            values, offsets = values[known], _offsets(known)[offsets]
        series = cls(values, offsets)
        if len(values) > limits.SERIES_POINTS and series.lengths.max() > limits.SERIES_POINTS:
            kept = np.minimum(series.lengths, limits.SERIES_POINTS)
            return series._slices(offsets[1:] - kept, kept)
        return series

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Floats:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    def take(self, rows: ArrayLike) -> Self:
        """The rows with these numbers, in this order, or those where a mask is true."""
        chosen = _row_numbers(rows)
        return self._slices(self.offsets[:-1][chosen], self.lengths[chosen])

    def span(self, first: int, count: int) -> Self:
        """Up to `count` rows from `first` on, sharing this one's values."""
        if first == 0 and count >= len(self):
            return self
        bounds = self.offsets[first : first + count + 1]
        return type(self)(self.values[bounds[0] : bounds[-1]], bounds - bounds[0])

    def means(self) -> Floats:
        """Each row's mean; NaN for an empty row."""
        lengths = self.lengths
        means = np.full(len(self), np.nan)
        filled = lengths > 0
        # Divided first, so that a sum of huge values cannot overflow.
        means[filled] = np.add.reduceat(self.values / np.repeat(lengths, lengths), self.offsets[:-1][filled])
        return means

    def _slices(self, starts: Ints, lengths: Ints) -> Self:
        offsets = _offsets(lengths)
        points = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        return type(self)(self.values[points], offsets)


Categories = list[str | None]
Column = Series | Floats | Categories  # a missing number is NaN; categories have passed through `category`
C = TypeVar("C", bound=Column)


def take(column: C, rows: ArrayLike) -> C:
    """The rows with these numbers, in this order, or those where a mask is true."""
    chosen = _row_numbers(rows)
    if isinstance(column, list):
        return [column[row] for row in chosen.tolist()]  # type: ignore[return-value]
    return column.take(chosen)  # type: ignore[return-value]


def category(value: str | int | float | bool | None) -> str | None:
    """The one spelling of a category, whichever way a file or a producer happened to type it.

    1, 1.0, "1" and "1.0" agree, as do true, "true" and "TRUE". Null, NaN and "" are missing.
    """
    if isinstance(value, str):
        if len(value) in (4, 5) and (lower := value.lower()) in ("true", "false"):
            return lower
        if value.endswith(".0") and value[:-2].removeprefix("-").isdecimal():
            return value[:-2]
        return value or None
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        if not math.isfinite(value):
            return None
        return str(int(value) if value.is_integer() else value)
    return None if value is None else str(value)


def folded(name: str | None) -> str:
    """What a category is matched by: "Phone " is "phone"."""
    return unicodedata.normalize("NFKC", name or "").strip().casefold()


def _offsets(lengths: np.ndarray) -> Ints:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def _row_numbers(rows: ArrayLike) -> Ints:
    given = np.asarray(rows)
    return np.flatnonzero(given) if given.dtype == np.bool_ else given.astype(np.int64, copy=False)
