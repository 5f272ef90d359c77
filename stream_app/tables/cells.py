"""What one column's cells mean: numbers, categories, series or times.

Conventions (the kind, the decimal mark, day or month first) are judged on the whole column, so every
selection of rows reads alike. A cell that does not fit is an error only in the rows that are asked for.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_app.arrays import Bools, Floats, Ints
from stream_app.errors import UserError
from stream_app.model.features import Categories, Kind, Series, category
from stream_app.tables import dates, numerals
from stream_app.tables.frames import values_of
from stream_app.tables.numerals import ABSENT, FALSE, NO_NUMBER, TRUE, among, matches, present, without
from stream_app.tables.sheet import Sheet

SAMPLE = 1000
BYTES_AT_ONCE = 1 << 20
TEXT = pa.large_string()
LISTS = pa.large_list(pa.float64())


@dataclass(frozen=True, eq=False)
class Cells:
    source: str
    name: str
    sheet: Sheet

    @cached_property
    def kind(self) -> Kind:
        if self._is_series:
            return "series"
        if self._is_number:
            return "number"
        if pa.types.is_dictionary(self._values.type):  # declared to be a category
            return "category"
        filled = present(self._filled)
        sample = self._filled.take(np.flatnonzero(filled)[:: max(1, int(filled.sum()) // SAMPLE)])
        if 2 * matches(sample, numerals.SERIES).sum() >= len(sample) > 0:
            # {} is an empty series in PostgreSQL, but not beside JSON objects.
            braced = self._filled.filter(pc.starts_with(self._filled, "{"))
            return "category" if matches(braced, r'^\{\s*"[^"]*"\s*:').any() else "series"
        numeric = present(numerals.numbers(sample, ".")) | present(numerals.numbers(sample, ","))
        if 2 * numeric.sum() > len(sample) and not numerals.are_identifiers(self._filled):
            return "number"
        return "category"

    def numbers(self, rows: Ints, required: bool = False) -> Floats:
        numbers = self._numbers
        if not self._is_number:
            unread = present(self._filled) & np.isnan(numbers)
            self._refuse(_where(rows, unread), "is not a number. Correct it, or leave the cell empty.")
        if required:
            self._refuse(
                _where(rows, ~np.isfinite(numbers)), "must be a finite number. Fill it in or remove the row."
            )
        return numbers[rows]

    def categories(self, rows: Ints) -> Categories:
        if self._is_series:
            raise UserError(f"{self.source}: {self.name!r} holds series. Choose a column of single values.")
        labels = (self._values if self._is_float else self._labels).take(rows)
        if pc.count_distinct(labels[:SAMPLE]).as_py() > 0.9 * SAMPLE:  # ids, with few repeats to spare
            return cast(Categories, _spelled(labels).tolist())
        coded = labels.dictionary_encode(null_encoding="encode")
        return cast(Categories, _spelled(coded.dictionary)[coded.indices.to_numpy()].tolist())

    def series(self, rows: Ints) -> Series:
        """A part at a time, since reading text takes many times the room of its numbers."""
        step = max(1, len(self._values) * BYTES_AT_ONCE // (self._values.nbytes + 1))
        parts = (self._lists_at(rows[start : start + step]) for start in range(0, len(rows) or 1, step))
        return _joined(
            [Series.from_arrays(p.values.to_numpy(zero_copy_only=False), p.offsets) for p in parts]
        )

    def times(self, rows: Ints) -> Floats:
        if self._is_time:
            micros = self._values.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
            return _floats(micros)[rows] / 1000
        if self._values.type == TEXT:
            with suppress(pa.ArrowInvalid):  # RFC 3339 throughout, as programs write it
                return _floats(self._values.cast(pa.timestamp("us", "UTC")).cast(pa.int64()))[rows] / 1000
        fix = "Write times like 2024-01-31T09:30:00Z, or as epoch milliseconds."
        if self._is_number or matches(self._filled, numerals.PLAIN).sum() * 2 > present(self._filled).sum():
            self.numbers(rows)
            if dates.look_like_days(self._numbers):
                self._refuse(
                    _where(rows, ~np.isnan(self._numbers)), f"may be a day or a count of milliseconds. {fix}"
                )
            return dates.from_numbers(self._numbers)[rows]
        times, other = dates.from_text(self._filled)
        if np.isnan(other).sum() == np.isnan(times).sum():
            self._refuse(_where(rows, np.abs(other - times) > 0), f"may be day first or month first. {fix}")
        times = min(times, other, key=lambda reading: np.isnan(reading).sum())
        self._refuse(
            _where(rows, present(self._filled) & np.isnan(times)), f"is not a time like the others. {fix}"
        )
        return times[rows]

    def plain(self, rows: Ints) -> list[Any]:
        """JSON-ready values. Only CSV needs its types worked out; other sources have said what they mean."""
        if self._is_time:
            return [None if np.isnan(time) else int(time) for time in self.times(rows).tolist()]
        if isinstance(self._values.type, pa.JsonType):
            return values_of(self._values.take(rows))
        if not self.sheet.separator:
            return _json_ready(self._values.take(rows))
        if self.kind == "series":
            return _json_ready(self._lists_at(rows))
        if self.kind == "number":
            # A stray word travels as it is, since ids may mix numbers and words.
            pairs = zip(self._numbers[rows].tolist(), self._filled.take(rows).to_pylist(), strict=True)
            return [_number_or_word(number, word) for number, word in pairs]
        labels = self._labels.take(rows)
        cells = _json_ready(labels)
        for position in np.flatnonzero(matches(labels, r"(?i)^(\{|true$|false$)")).tolist():
            cells[position] = _literal(cells[position])
        return cells

    @property
    def _values(self) -> pa.Array:
        return self.sheet.columns[self.name]

    @property
    def _is_float(self) -> bool:
        return bool(pa.types.is_floating(self._values.type))

    @property
    def _is_number(self) -> bool:
        return self._is_float or bool(pa.types.is_integer(self._values.type))

    @property
    def _is_time(self) -> bool:
        return bool(pa.types.is_timestamp(self._values.type) or pa.types.is_date(self._values.type))

    @property
    def _is_series(self) -> bool:
        point = getattr(self._values.type, "value_field", None)
        tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
        return point is not None and any(test(point.type) for test in (*tests, pa.types.is_null))

    @cached_property
    def _text(self) -> pa.Array:
        if not isinstance(self._values.type, pa.BaseExtensionType):
            with suppress(pa.ArrowException):
                return self._values.cast(TEXT)
        cells = self.plain(np.arange(len(self._values)))
        return pa.array((c if isinstance(c, str | None) else msgspec.json.encode(c) for c in cells), TEXT)

    @cached_property
    def _filled(self) -> pa.Array:
        """The text, null wherever it is some way of saying "no value"."""
        return without(self._text if self.sheet.separator else pc.utf8_trim_whitespace(self._text), NO_NUMBER)

    @cached_property
    def _labels(self) -> pa.Array:
        if not self.sheet.separator:
            return self._text
        labels = without(self._text, ABSENT)
        if (
            pc.any(pc.equal(self._text, "NA")).as_py()
            and matches(labels, "^[A-Z]{2,5}$").sum() * 2 > present(labels).sum()
            and not among(labels, TRUE).any()
        ):
            return pc.if_else(pc.equal(self._text, "NA"), self._text, labels)  # beside EU, NA is a place
        return labels

    @cached_property
    def _numbers(self) -> Floats:
        if self._is_number:
            return _floats(self._values)
        text = self._filled
        known = present(text)
        text = text.filter(known)  # most raw events have no amount
        numbers = _floats(numerals.numbers(text, "."))
        if self._may_have_decimal_commas(text):
            other = _floats(numerals.numbers(text, ","))
            if (mark := numerals.decimal_mark(text) or self.sheet.decimal_mark) is None:
                problem = "may have a decimal mark or a thousands separator. Write it like 1234 or 1.2340."
                self._refuse(np.flatnonzero(known)[np.abs(numbers - other) > 0], problem)
            numbers = other if mark == "," else numbers
        return _spread(np.select([among(text, TRUE), among(text, FALSE)], [1.0, 0.0], numbers), known)

    def _may_have_decimal_commas(self, text: pa.Array) -> bool:
        if matches(text, ",").any():
            return True
        may_be_thousands = bool(matches(text, r"\.\d{3}(\D|$)").any())
        return may_be_thousands and (self.sheet.separator == ";" or self.sheet.decimal_mark == ",")

    def _lists_at(self, rows: Ints) -> pa.Array:
        if self._is_series:
            return self._values.take(rows).cast(LISTS, safe=False)
        lists = numerals.series(text := self._filled.take(rows))
        problem = "is not a series. Write numbers in brackets, like [1, 0.5, null]."
        self._refuse(rows[present(text) & ~present(lists)], problem)
        return lists

    def _refuse(self, faulty: Ints, problem: str) -> None:
        if len(faulty):
            cell = self._text[faulty[0]].as_py()
            shown = repr(cell if len(cell) <= 60 else cell[:60] + "…") if cell else "the empty cell"
            more = f" {len(faulty):,} rows have this problem." if len(faulty) > 1 else ""
            where = f"{self.source}, row {self.sheet.rows[faulty[0]]}, column {self.name!r}"
            raise UserError(f"{where}: {shown} {problem}{more}")


def _where(rows: Ints, chosen: Bools) -> Ints:
    return rows[chosen[rows]]


def _spelled(values: pa.Array) -> np.ndarray:
    """Each value as `category` spells it."""
    spelled: np.ndarray = values.to_numpy(zero_copy_only=False).astype(object, copy=False)
    odd = np.ones(len(values), bool)
    if values.type == TEXT:  # `category` leaves any other text as it is
        odd = np.array(
            pc.or_(pc.less(pc.binary_length(values), 6), pc.ends_with(values, ".0")).fill_null(False)
        )
    spelled[odd] = list(map(category, values.filter(odd).to_pylist()))
    return spelled


def _joined(parts: list[Series]) -> Series:
    lengths = np.concatenate([[0], *(part.lengths for part in parts)])
    return Series(np.concatenate([part.values for part in parts]), lengths.cumsum())


def _floats(values: pa.Array) -> Floats:
    return np.array(values.cast(pa.float64(), safe=False), np.float64)


def _spread(values: Floats, known: Bools) -> Floats:
    """The values in the known places, and NaN in the rest."""
    spread = np.full(len(known), np.nan)
    spread[known] = values
    return spread


def _json_ready(values: pa.Array) -> list[Any]:
    """A round trip turns NaN into null and dates into text, at any depth."""
    if values.type == TEXT:
        return cast(list[Any], values.to_numpy(zero_copy_only=False).tolist())
    if values.type in (LISTS, pa.list_(pa.float64())):  # the bulk of the data, and numpy is much faster at it
        points, ends = _floats(values.values).tolist(), values.offsets.to_numpy().tolist()
        spans = zip(ends[:-1], ends[1:], present(values), strict=True)
        cells = [points[start:end] if known else None for start, end, known in spans]
    else:
        cells = values.to_pylist(maps_as_pydicts="lossy")
    return msgspec.json.decode(
        msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode(cells), type=list
    )


def _number_or_word(number: float, word: str | None) -> float | str | None:
    if not math.isfinite(number):
        return word
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _literal(cell: str) -> Any:
    """A CSV cell that spells a boolean or a JSON object, as that value."""
    if cell.startswith("{"):
        try:
            return msgspec.json.decode(cell)
        except msgspec.DecodeError:
            return cell
    return cell.lower() == "true"
