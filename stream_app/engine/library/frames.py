"""A Python caller's features as a model's columns: one visitor's mapping, or a data frame.

What is plainly in order is taken as it is. The rest is sent through the reader of visits' payloads, so it
is accepted or refused just as it would be on a topic.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from stream_app.engine.inbox.reading import FeatureReader
from stream_app.engine.intake.decoding import Refusals
from stream_app.engine.library.arguments import Batch, as_numbers, plain
from stream_app.errors import UserError, suggestion
from stream_app.model.features import Column, Feature, Kind, Series, category
from stream_app.model.model import Coded, Columns

LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
CATEGORIES = frozenset({str, int, bool, float, type(None)})


class FrameReader:
    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        self._readers = {feature.name: FeatureReader([feature]) for feature in features}

    def one(self, features: Mapping[str, Any] | None) -> Columns:
        given = {} if features is None else features
        if not hasattr(given, "keys"):
            raise UserError(f"features must be a mapping of names to values, not a {type(given).__name__}")
        columns: dict[str, Column] = {}
        for feature in self._features:
            value, refused = given.get(feature.name), Refusals()
            if feature.kind == "category" and type(value) is str:
                columns[feature.name] = [category(value)]
            elif feature.kind == "number" and type(value) is float:
                columns[feature.name] = np.array([value])
            else:
                columns[feature.name] = self._read(feature.name, [value], refused)
            if refused:
                raise UserError(str(refused[0]))
        return columns

    def many(self, frame: Any, batch: Batch) -> Columns:
        columns: dict[str, Column | Coded] = {}
        _require_columns(frame, self._readers)
        for feature in self._features:
            name, values = feature.name, frame[feature.name]
            if (column := _plainly(feature.kind, values)) is None:
                columns[name] = self._read(name, batch.listed(values, repr(name)), batch.refused)
            else:
                columns[name] = batch.sized(column, repr(name))
        return columns

    def _read(self, name: str, values: list[Any], refused: Refusals) -> Column:
        visits = ({"visitor_id": 0, "features": {name: value}} for value in values)
        read = self._readers[name].read([msgspec.json.encode(visit, enc_hook=_encodable) for visit in visits])
        refused.update(read.refused | refused)
        return read.columns[name]


def _require_columns(frame: Any, wanted: Collection[str]) -> None:
    """A visit may lack a feature, but a frame that lacks one would put everyone in the wrong group."""
    if not wanted:
        return
    if frame is None:
        name = next(iter(wanted))
        raise UserError(f"the experiment reads the feature {name!r}, so pass features that have that column")
    names = frame if isinstance(frame, Mapping) else getattr(frame, "column_names", None)
    if names is None and (names := getattr(frame, "columns", None)) is None:
        raise UserError(f"features must be a data frame or a dict of columns, not a {type(frame).__name__}")
    for name in wanted:
        if name not in names:
            raise UserError(f"features has no column {name!r}. {suggestion(name, map(str, names))}")


def _plainly(kind: Kind, values: Any) -> Column | Coded | None:
    if hasattr(values, "iloc") and values.ndim == 1:
        values = values.values  # every question to pandas' own column costs microseconds
    if kind == "series":
        return _series(values)
    return as_numbers(values) if kind == "number" else _categories(values)


def _arrow(values: Any) -> Any:
    """One Arrow array, or None if the values are not all of one type."""
    if isinstance(values, pa.ChunkedArray):
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    if not isinstance(values, str | bytes | Mapping):
        with suppress(pa.ArrowException, TypeError, OverflowError):
            chunked = hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc")
            array = pa.chunked_array(values) if chunked else pa.array(values, from_pandas=True)
            return _arrow(array) if isinstance(array, pa.ChunkedArray) else array
    return None


def _series(values: Any) -> Series | None:
    if isinstance(values, np.ndarray) and (points := as_numbers(values, dimensions=2)) is not None:
        return Series.from_arrays(points.ravel(), np.arange(len(points) + 1) * points.shape[1])
    array = _arrow(values)
    if array is None or not isinstance(array.type, LISTS):
        return None
    if not (pa.types.is_floating(array.type.value_type) or pa.types.is_integer(array.type.value_type)):
        return None
    lengths = array.value_lengths().fill_null(0).to_numpy()
    return Series.from_arrays(array.flatten().to_numpy(zero_copy_only=False), np.append(0, lengths.cumsum()))


def _categories(values: Any) -> Coded | None:
    if (array := _arrow(values)) is None or pa.types.is_nested(array.type):
        return None
    coded = array if isinstance(array, pa.DictionaryArray) else array.dictionary_encode()
    distinct = coded.dictionary.to_pylist()
    if not CATEGORIES.issuperset(map(type, distinct)):
        return None
    codes = coded.indices.cast(pa.int64()).fill_null(-1) if coded.null_count else coded.indices
    return Coded([*map(category, distinct), None], codes.to_numpy())


def _encodable(value: Any) -> Any:
    if isinstance(value, str):
        return str(value)
    if type(value).__name__ == "NAType":  # pandas' missing value, named so that pandas need not be installed
        return None
    if (converted := plain(value)) is value:
        raise UserError(f"a feature is a number, text or a list of numbers, not a {type(value).__name__}")
    return converted
