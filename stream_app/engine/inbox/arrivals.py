"""Events that have reached an inbox partition, with the places they came from."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from stream_app.arrays import Ints, Rows
from stream_app.engine.inbox.payloads import Payloads
from stream_app.engine.intake.decoding import Decoder, Refused
from stream_app.engine.intake.packet import Events, Reading, Refusal
from stream_app.events import Rejected, VisitHeader

VISITS_AT_ONCE = 768  # few enough that their decoded features stay in the processor's cache


class Arrivals(NamedTuple):
    """Events of one kind."""

    rows: Rows
    payloads: Payloads

    @classmethod
    def merged(cls, dtype: np.dtype, shares: Sequence[tuple[Events, int]], seen: Ints) -> Self:
        """Several packets' events, each with the number of its first reading, without those seen before."""
        rows = np.frombuffer(bytearray().join(events.rows for events, _ in shares), dtype)
        counts = [len(events.rows) // dtype.itemsize for events, _ in shares]
        rows["reading"] += np.repeat([first for _, first in shares], counts)
        payloads = bytearray().join(events.payloads for events, _ in shares)
        arrivals = cls(rows, Payloads.from_joined(payloads, rows["size"]))
        fresh = rows["offset"] >= seen[rows["reading"]]
        return arrivals if fresh.all() else arrivals.take(np.flatnonzero(fresh))

    def take(self, positions: Ints) -> Self:
        return type(self)(self.rows.take(positions), self.payloads.take(positions))

    def refusal(self, position: int, why: Refused) -> Refusal:
        _, reading, _, offset = self.rows[position].item()
        return Refusal(reading, offset, why.reason, str(why), self.payloads[position])

    def unknown(self, positions: Ints) -> list[Refusal]:
        """Refuse these events, which all name one experiment."""
        event = Decoder(VisitHeader(experiment="", visitor_id="")).all([self.payloads[positions[0]]], {})[0]
        why = Refused("unknown_experiment", f"no experiment {event.experiment!r} has been applied")
        return [self.refusal(position, why) for position in positions.tolist()]


def by_experiment(names: Ints) -> Iterator[tuple[int, Ints]]:
    order = np.argsort(names, kind="stable")
    ordered = names[order]
    cuts = (np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist()
    for first, end in pairwise([0, *cuts, len(order)]):
        for start in range(first, end, VISITS_AT_ONCE):
            yield int(ordered[first]), order[start : min(start + VISITS_AT_ONCE, end)]


def rejection(refusal: Refusal, readings: list[Reading]) -> Rejected:
    reading, payload = readings[refusal.reading], refusal.payload.decode(errors="backslashreplace")
    return Rejected(reading.topic, reading.partition, refusal.offset, refusal.reason, refusal.detail, payload)
