"""Events that have reached an inbox partition, with the places they came from."""

from collections.abc import Iterator
from itertools import compress, pairwise

import numpy as np

from stream_app.arrays import Ints, Rows
from stream_app.engine.decoding import Decoder, Refused
from stream_app.engine.packet import Reading, Refusal
from stream_app.events import Rejected, VisitHeader

VISITS_AT_ONCE = 768  # few enough that their decoded features stay in the processor's cache


class Arrivals:
    """One kind of event from several packets, without repeats."""

    def __init__(self, dtype: np.dtype) -> None:
        self._dtype = dtype
        self._parts: list[bytes] = []
        self._first_readings: list[int] = []
        self.payloads: list[bytes] = []

    def add(self, rows: bytes, payloads: list[bytes], first_reading: int, seen: list[int] | None) -> None:
        if seen is not None:
            arrived = np.frombuffer(rows, self._dtype)
            fresh = arrived["offset"] >= np.take(seen, arrived["reading"])
            rows, payloads = arrived[fresh].tobytes(), list(compress(payloads, fresh))
        self._parts.append(rows)
        self._first_readings.append(first_reading)
        self.payloads += payloads

    def rows(self) -> Rows:
        rows = np.frombuffer(bytearray().join(self._parts), self._dtype)
        rows["reading"] += np.repeat(
            self._first_readings, [len(part) // rows.itemsize for part in self._parts]
        )
        return rows


def by_experiment(names: Ints) -> Iterator[tuple[int, Ints]]:
    order = np.argsort(names, kind="stable")
    ordered = names[order]
    cuts = (np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist()
    for first, end in pairwise([0, *cuts, len(order)]):
        for start in range(first, end, VISITS_AT_ONCE):
            yield int(ordered[first]), order[start : min(start + VISITS_AT_ONCE, end)]


def unknown(arrived: Rows, payloads: list[bytes], positions: Ints) -> list[Refusal]:
    [event] = Decoder(VisitHeader(experiment="", visitor_id="")).all([payloads[positions[0]]], {})
    why = Refused("unknown_experiment", f"no experiment {event.experiment!r} has been applied")
    return [refusal_of(arrived, payloads, position, why) for position in positions.tolist()]


def refusal_of(arrived: Rows, payloads: list[bytes], position: int, why: Refused) -> Refusal:
    _, reading, offset = arrived[position].item()
    return Refusal(reading, offset, why.reason, str(why), payloads[position])


def rejection(refusal: Refusal, readings: list[Reading]) -> Rejected:
    reading, payload = readings[refusal.reading], refusal.payload.decode(errors="backslashreplace")
    return Rejected(reading.topic, reading.partition, refusal.offset, refusal.reason, refusal.detail, payload)
