"""Intake: checks source records and routes them by visitor. It keeps no state and knows no experiments."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple, Protocol

import numpy as np
from msgspec import structs

from stream_app import limits
from stream_app.arrays import Rows
from stream_app.config.sources import Source
from stream_app.engine.intake.decoding import Decoder, Refusals, amount, each, moments, visitors, written_at
from stream_app.engine.intake.mapping import Mapper
from stream_app.engine.intake.packet import (
    ARRIVED_RAW,
    ARRIVED_REWARD,
    ARRIVED_VISIT,
    PAYLOAD_SHOWN,
    Events,
    Packet,
    Reading,
    Refusal,
)
from stream_app.engine.rows import name_hashes, reward_identity, visitor_keys
from stream_app.events import Reward, VisitHeader

# With these, a packet stays under Kafka's default limit even if every record goes to one partition,
# or is refused with the longest detail.
ROUND_BYTES = 512 * 1024
ROUND_RECORDS = 1500

_KINDS = {ARRIVED_VISIT: "visits", ARRIVED_REWARD: "rewards", ARRIVED_RAW: "raw"}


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
    def __init__(self, partitions: int, sources: Sequence[Source] = ()) -> None:
        self.partitions = partitions
        self._visits = Decoder(VisitHeader(experiment="", visitor_id=""))
        self._rewards = Decoder(Reward(visitor_id=""))
        self._mappers = {source.topic: Mapper(source) for source in sources}

    def route(self, fetched: Sequence[Fetched], read_at: int) -> Iterator[tuple[int, Packet]]:
        """Packets with their inbox partitions, to be delivered in this order."""
        # Raw events go first, since they may be the history of a visit that was fetched with them.
        for topic, mapper in self._mappers.items():
            yield from self._raw([one for one in fetched if one.reading.topic == topic], mapper, read_at)
        for has_rewards in (False, True):
            plain = [
                _Piece(reading, records, [record.value or b"" for record in records])
                for reading, records in fetched
                if reading.has_rewards == has_rewards and not reading.is_mapped
            ]
            for pieces in _rounds(plain):
                yield from self._plain(pieces, has_rewards, read_at)

    def _plain(self, pieces: list[_Piece], has_rewards: bool, read_at: int) -> Iterator[tuple[int, Packet]]:
        records = list(chain.from_iterable(piece.records for piece in pieces))
        payloads = list(chain.from_iterable(piece.payloads for piece in pieces))
        refused: Refusals = {}
        arrived = _placed(pieces, ARRIVED_REWARD if has_rewards else ARRIVED_VISIT)
        events = (self._rewards if has_rewards else self._visits).all(payloads, refused)
        experiments = _fill(arrived["event"], events, records, read_at, refused)
        blank = Packet(read_at=read_at, readings=[piece.reading for piece in pieces], experiments=experiments)
        return self._shared(blank, arrived, payloads, refused)

    def _raw(self, fetched: Sequence[Fetched], mapper: Mapper, read_at: int) -> Iterator[tuple[int, Packet]]:
        """Only what the source maps travels on, so events are mapped before they are cut into rounds."""
        if not (records := list(chain.from_iterable(one.records for one in fetched))):
            return
        mapped = mapper.map(mapper.reader.read_records(records), written_at(records, read_at), read_at)
        payloads = mapper.visits(mapped)
        for position in mapped.refused:
            payloads[position] = (records[position].value or b"")[:PAYLOAD_SHOWN]
        remaining, first = iter(payloads), 0
        whole = [_Piece(*one, list(islice(remaining, len(one.records)))) for one in fetched]
        for pieces in _rounds(whole):
            arrived = _placed(pieces, ARRIVED_RAW)
            end = first + len(arrived)
            arrived["event"] = mapped.rows[first:end]
            refused = {at - first: why for at, why in mapped.refused.items() if first <= at < end}
            blank = Packet(read_at=read_at, readings=[piece.reading for piece in pieces])
            yield from self._shared(blank, arrived, payloads[first:end], refused)
            first = end

    def _shared(
        self, blank: Packet, arrived: Rows, payloads: list[bytes], refused: Refusals
    ) -> Iterator[tuple[int, Packet]]:
        arrived["size"] = np.fromiter(map(len, payloads), np.int32, len(payloads))
        # The producer's key and partition are not trusted, since clients hash keys differently.
        destinations = arrived["event"]["check"] % self.partitions
        refusals: list[list[Refusal]] = [[] for _ in range(self.partitions)]
        for position, why in sorted(refused.items()):
            _, reading, _, offset = arrived[position].item()
            refusals[offset % self.partitions].append(
                Refusal(reading, offset, why.reason, str(why), payloads[position])
            )
            destinations[position] = -1
        for partition in range(self.partitions):
            positions = np.flatnonzero(destinations == partition)
            if len(positions) or refusals[partition]:
                packet = structs.replace(blank, refusals=refusals[partition])
                if len(positions):
                    joined = b"".join([payloads[n] for n in positions.tolist()])
                    events = Events(memoryview(arrived.take(positions).tobytes()), memoryview(joined))
                    setattr(packet, _KINDS[arrived.dtype], events)
                yield partition, packet


def _placed(pieces: list[_Piece], dtype: np.dtype) -> Rows:
    """A row for each record, which so far says only where it came from."""
    offsets = [record.offset for piece in pieces for record in piece.records]
    arrived = np.empty(len(offsets), dtype)
    arrived["reading"] = np.repeat(range(len(pieces)), [len(piece.records) for piece in pieces])
    arrived["offset"] = offsets
    return arrived


def _fill(
    rows: Rows, events: Sequence[Any], records: Sequence[Record], read_at: int, refused: Refusals
) -> list[int]:
    """Fill VISIT or REWARD rows from decoded events. Returns the hashes of the experiments named."""
    ids = visitors([event.visitor_id for event in events], refused)
    rows["key"], rows["check"] = visitor_keys(ids)
    rows["experiment"], experiments = name_hashes([event.experiment for event in events])
    times = [event.timestamp for event in events]
    if None in times:
        written = written_at(records, read_at).tolist()
        times = [default if time is None else time for time, default in zip(times, written, strict=True)]
    rows["timestamp"], rows["read_at"] = moments(times, read_at, refused), read_at
    if isinstance(events[0], Reward):
        rows["event"], _ = name_hashes([reward.event for reward in events])
        rows["value"] = each(amount, [reward.value for reward in events], refused, instead=0.0)
        rows["identity"] = [
            reward_identity(str(r.visitor_id), r.reward_id, r.experiment, r.event) for r in events
        ]
    return experiments


def _rounds(whole: Sequence[_Piece]) -> Iterator[list[_Piece]]:
    """Cut fetches, which decompression can make any size, into rounds that each fit one record."""
    pieces: list[_Piece] = []
    room, places = ROUND_BYTES, ROUND_RECORDS
    for reading, records, payloads in whole:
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
