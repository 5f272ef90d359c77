"""Reads from visits' payloads the features that one experiment uses, and nothing else."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_app.engine.decoding import Refused, decoder
from stream_app.model.features import Column, Feature, Kind, Series, category


class Read(NamedTuple):
    """`visitor_ids` and `columns` leave out the visits in `refused`, which is keyed by position."""

    visitor_ids: list[str]
    columns: dict[str, Column]
    refused: dict[int, Refused]


class FeatureReader:
    def __init__(self, features: Sequence[Feature]) -> None:
        self._fields = {f"field{number}": feature for number, feature in enumerate(features)}
        values = msgspec.defstruct(
            "Features",
            [(field, _type(feature.kind), None) for field, feature in self._fields.items()],
            rename={field: feature.name for field, feature in self._fields.items()},
            gc=False,
        )
        visit = msgspec.defstruct(
            "Visit", [("visitor_id", str | int), ("features", values | None, None)], gc=False
        )
        self._decode = decoder(visit, strict=False)  # so that "12.5" is a number
        self._absent = values()

    def read(self, payloads: Sequence[bytes]) -> Read:
        visits: list[Any] = []
        refused = {}
        for position, payload in enumerate(payloads):
            try:
                visits.append(self._decode(payload))
            except Refused as error:
                refused[position] = error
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
