"""Reads from visits' payloads the features that one experiment uses, and nothing else."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_app.engine.decoding import Decoder, Refusals
from stream_app.model.features import Column, Feature, Kind, Series, category


class Read(NamedTuple):
    """`visitor_ids` and `columns` leave out the visits in `refused`."""

    visitor_ids: list[str]
    columns: dict[str, Column]
    refused: Refusals


class FeatureReader:
    def __init__(self, features: Sequence[Feature]) -> None:
        self._fields = {f"field{number}": feature for number, feature in enumerate(features)}
        values = msgspec.defstruct(
            "Features",
            [(field, _type(feature.kind), None) for field, feature in self._fields.items()],
            rename={field: feature.name for field, feature in self._fields.items()},
            gc=False,
        )
        fields = [("visitor_id", str | int), ("features", values | None, None)]
        visit: Any = msgspec.defstruct("Visit", fields, gc=False)  # type: ignore[arg-type]
        self._decoder = Decoder(visit(""), strict=False)  # so that "12.5" is a number
        self._absent = values()

    def read(self, payloads: Sequence[bytes]) -> Read:
        refused: Refusals = {}
        visits = self._decoder.all(payloads, refused)
        if refused:
            visits = [visit for position, visit in enumerate(visits) if position not in refused]
        features = [visit.features or self._absent for visit in visits]
        columns = {
            feature.name: _column(feature.kind, list(map(attrgetter(field), features)))
            for field, feature in self._fields.items()
        }
        return Read([str(visit.visitor_id) for visit in visits], columns, refused)


def _type(kind: Kind) -> Any:
    number = float | bool | None
    return {"number": number, "series": list[number] | None, "category": str | int | number}[kind]


def _column(kind: Kind, values: list[Any]) -> Column:
    if kind == "series":
        return Series.from_lists(values)
    return np.array(values, np.float64) if kind == "number" else list(map(category, values))
