"""Intake: checks source records and routes them by visitor. It keeps no state and knows no experiments."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np
from msgspec import structs

from stream_app import limits
from stream_app.arrays import Rows
from stream_app.engine.decoding import EARLIEST, Decoder, Refusals, amount, each, moments, visitors
from stream_app.engine.packet import ARRIVED_REWARD, ARRIVED_VISIT, Packet, Reading, Refusal
from stream_app.engine.rows import name_hashes, reward_identity, take_rows, visitor_keys
from stream_app.events import Reward, VisitHeader

# With these, a packet stays under Kafka's default limit even if every record goes to one partition,
# or is refused with the longest detail.
ROUND_BYTES = 512 * 1024
ROUND_RECORDS = 1500


class Record(Protocol):
    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int: ...
    @property
    def value(self) -> bytes | None: ...


class Fetched(NamedTuple):
    reading: Reading
    records: Sequence[Record]


class _Piece(NamedTuple):
    reading: Reading
    records: Sequence[Record]
    payloads: list[bytes]


class Intake:
    def __init__(self, partitions: int) -> None:
        self.partitions = partitions
        self._visits = Decoder(VisitHeader(experiment="", visitor_id=""))
        self._rewards = Decoder(Reward(visitor_id=""))

    def route(self, fetched: Sequence[Fetched], read_at: int) -> Iterator[tuple[int, Packet]]:
        """Packets with their inbox partitions, to be delivered in this order."""
        for has_rewards in (False, True):
            for pieces in _rounds([one for one in fetched if one.reading.has_rewards == has_rewards]):
                yield from self._packets(pieces, has_rewards, read_at)

    def _packets(self, pieces: list[_Piece], has_rewards: bool, read_at: int) -> Iterator[tuple[int, Packet]]:
        records = list(chain.from_iterable(piece.records for piece in pieces))
        payloads = list(chain.from_iterable(piece.payloads for piece in pieces))
        refused: Refusals = {}
        arrived = np.empty(len(records), ARRIVED_REWARD if has_rewards else ARRIVED_VISIT)
        arrived["reading"] = np.repeat(range(len(pieces)), [len(piece.records) for piece in pieces])
        arrived["offset"] = [record.offset for record in records]
        events = (self._rewards if has_rewards else self._visits).all(payloads, refused)
        experiments = _fill(arrived["event"], events, records, read_at, refused)

        # The producer's key and partition are not trusted, since clients hash keys differently.
        destinations = arrived["event"]["check"] % self.partitions
        refusals: list[list[Refusal]] = [[] for _ in range(self.partitions)]
        for position, why in sorted(refused.items()):
            _, reading, offset = arrived[position].item()
            refusals[offset % self.partitions].append(
                Refusal(reading, offset, why.reason, str(why), payloads[position])
            )
            destinations[position] = -1
        readings = [piece.reading for piece in pieces]
        for partition in range(self.partitions):
            positions = np.flatnonzero(destinations == partition)
            if len(positions) or refusals[partition]:
                packet = Packet(
                    read_at=read_at, readings=readings, experiments=experiments, refusals=refusals[partition]
                )
                share = take_rows(arrived, positions).tobytes(), [payloads[n] for n in positions.tolist()]
                if has_rewards:
                    packet.rewards, packet.reward_payloads = share
                else:
                    packet.visits, packet.visit_payloads = share
                yield partition, packet


def _fill(
    rows: Rows, events: Sequence[Any], records: Sequence[Record], read_at: int, refused: Refusals
) -> list[int]:
    """Fill VISIT or REWARD rows from decoded events. Returns the hashes of the experiments named."""
    ids = visitors([event.visitor_id for event in events], refused)
    rows["key"], rows["check"] = visitor_keys(ids)
    rows["experiment"], experiments = name_hashes([event.experiment for event in events])
    times = [event.timestamp for event in events]
    if None in times:
        written = (time if (time := record.timestamp) >= EARLIEST else read_at for record in records)
        times = [default if time is None else time for time, default in zip(times, written, strict=True)]
    rows["timestamp"], rows["read_at"] = moments(times, read_at, refused), read_at
    if isinstance(events[0], Reward):
        rows["event"], _ = name_hashes([reward.event for reward in events])
        rows["value"] = each(amount, [reward.value for reward in events], refused, instead=0.0)
        rows["identity"] = [
            reward_identity(str(r.visitor_id), r.reward_id, r.experiment, r.event) for r in events
        ]
    return experiments


def _rounds(fetched: Sequence[Fetched]) -> Iterator[list[_Piece]]:
    """Cut fetches, which decompression can make any size, into rounds that each fit one record."""
    pieces: list[_Piece] = []
    room, places = ROUND_BYTES, ROUND_RECORDS
    for reading, records in fetched:
        payloads = [record.value or b"" for record in records]
        # Of a record that is too large, only the first bytes travel on.
        before = np.fromiter(chain([0], map(len, payloads)), np.int64).clip(max=limits.EVENT_BYTES).cumsum()
        first, start = 0, reading.start
        while first < len(records):
            last = min(int(before.searchsorted(before[first] + room, "right")) - 1, first + places)
            end = records[last].offset if last < len(records) else reading.end
            if last > first:
                part = structs.replace(reading, start=start, end=end)
                pieces.append(_Piece(part, records[first:last], payloads[first:last]))
                room, places, start = room - (before[last] - before[first]), places - (last - first), end
            if (first := last) < len(records):
                yield pieces
                pieces, room, places = [], ROUND_BYTES, ROUND_RECORDS
    if pieces:
        yield pieces
