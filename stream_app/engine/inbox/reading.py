"""Reads from visits' payloads the features that one experiment uses, and nothing else."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_app.engine.inbox.payloads import Payloads
from stream_app.engine.inbox.points import ABSENT, plain_series
from stream_app.engine.intake.decoding import UNDECODABLE, Decoder, Refusals, is_messagepack
from stream_app.model.features import Column, Feature, Series, category

_NUMBER = float | bool | None
_TYPES = {"number": _NUMBER, "series": list[_NUMBER] | None, "category": str | int | _NUMBER}


class Read(NamedTuple):
    """`visitor_ids` and `columns` leave out the visits in `refused`."""

    visitor_ids: list[str]
    columns: dict[str, Column]
    refused: Refusals


class FeatureReader:
    def __init__(self, features: Sequence[Feature]) -> None:
        self._fields = {f"field{number}": feature for number, feature in enumerate(features)}
        visit, self._absent = self._types(series=(_TYPES["series"], None))
        self._decoder = Decoder(visit(""), strict=False)  # so that "12.5" is a number
        skimmed, self._skimmed_absent = self._types(series=(msgspec.Raw, ABSENT))
        self._skim = [
            codec.Decoder(list[skimmed], strict=False).decode  # type: ignore[valid-type]
            for codec in (msgspec.json, msgspec.msgpack)
        ]

    def _types(self, series: tuple[Any, Any]) -> tuple[Any, Any]:
        """A visit's type, given that of a series and its default; and the features of a visit with none."""
        typed: list[Any] = [
            (field, *(series if feature.kind == "series" else (_TYPES[feature.kind], None)))
            for field, feature in self._fields.items()
        ]
        values = msgspec.defstruct(
            "Features",
            typed,
            rename={field: feature.name for field, feature in self._fields.items()},
            gc=False,
        )
        fields: list[Any] = [("visitor_id", str | int), ("features", values | None, None)]
        return msgspec.defstruct("Visit", fields, gc=False), values()

    def read_checked(self, payloads: Payloads) -> Read:
        """What `read` gives, but at one stroke if all are plainly in order."""
        with suppress(*UNDECODABLE):
            together = payloads.as_one_list()
            packed = is_messagepack(together)
            visits = self._skim[packed](together)
            return self._columns(
                visits, self._skimmed_absent, lambda raw: plain_series(raw, len(visits), packed=packed), {}
            )
        return self.read(list(payloads))

    def read(self, payloads: Sequence[bytes]) -> Read:
        refused: Refusals = {}
        visits = self._decoder.all(payloads, refused)
        if refused:
            visits = [visit for position, visit in enumerate(visits) if position not in refused]
        return self._columns(visits, self._absent, lambda lists: Series.from_lists(list(lists)), refused)

    def _columns(
        self, visits: list[Any], absent: Any, series: Callable[[Iterable[Any]], Series], refused: Refusals
    ) -> Read:
        features, columns = [visit.features or absent for visit in visits], dict[str, Column]()
        for field, feature in self._fields.items():
            values = map(attrgetter(field), features)
            match feature.kind:
                case "series":
                    columns[feature.name] = series(values)
                case "number":
                    columns[feature.name] = np.array(list(values), np.float64)
                case "category":
                    columns[feature.name] = list(map(category, values))
        return Read([str(visit.visitor_id) for visit in visits], columns, refused)
