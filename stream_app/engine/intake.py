"""Intake: checks source records and routes them by visitor. It keeps no state and knows no experiments."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from stream_app import limits
from stream_app.engine.decoding import Refused, amount, decoder, moment, visitor
from stream_app.engine.packet import REWARD_BYTES, VISIT_BYTES, Packet, Reading, Refusal
from stream_app.engine.rows import name_hash, reward_identity, visitor_key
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


class _Outbox:
    def __init__(self) -> None:
        self.visits: list[bytes] = []
        self.visit_payloads: list[bytes] = []
        self.rewards: list[bytes] = []
        self.reward_payloads: list[bytes] = []
        self.refusals: list[Refusal] = []


class _NameHashes(dict[str | None, int]):
    def __missing__(self, name: str | None) -> int:
        self[name] = name_hash(name)
        return self[name]


class Intake:
    def __init__(self, partitions: int) -> None:
        self.partitions = partitions
        self._decode_visit = decoder(VisitHeader)
        self._decode_reward = decoder(Reward)

    def route(self, fetched: Sequence[Fetched], read_at: int) -> Iterator[tuple[int, Packet]]:
        """Packets with their inbox partitions, to be delivered in this order."""
        for pieces in _rounds(fetched):
            outboxes = [_Outbox() for _ in range(self.partitions)]
            experiments = _NameHashes()
            for number, (reading, records) in enumerate(pieces):
                self._sort(records, reading, number, read_at, outboxes, experiments)
            for partition, outbox in enumerate(outboxes):
                if outbox.visits or outbox.rewards or outbox.refusals:
                    yield (
                        partition,
                        Packet(
                            read_at=read_at,
                            readings=[piece.reading for piece in pieces],
                            experiments=[name for name in experiments.values() if name],
                            visits=b"".join(outbox.visits),
                            visit_payloads=outbox.visit_payloads,
                            rewards=b"".join(outbox.rewards),
                            reward_payloads=outbox.reward_payloads,
                            refusals=outbox.refusals,
                        ),
                    )

    def _sort(
        self,
        records: Sequence[Record],
        reading: Reading,
        number: int,
        read_at: int,
        outboxes: list[_Outbox],
        experiments: _NameHashes,
    ) -> None:
        decode = self._decode_reward if reading.has_rewards else self._decode_visit
        for record in records:
            payload = record.value or b""
            try:
                event = decode(payload)
                visitor_id = visitor(event.visitor_id)
                timestamp = moment(event.timestamp, default=record.timestamp, read_at=read_at)
                key, experiment = visitor_key(visitor_id), experiments[event.experiment]
                # The producer's key and partition are not trusted, since clients hash keys differently.
                outbox = outboxes[(key[14] << 8 | key[15]) % self.partitions]
                if isinstance(event, VisitHeader):
                    outbox.visits.append(
                        VISIT_BYTES.pack(key, experiment, timestamp, read_at, number, record.offset)
                    )
                    outbox.visit_payloads.append(payload)
                else:
                    identity = reward_identity(visitor_id, event.reward_id, event.experiment, event.event)
                    details = name_hash(event.event), identity, amount(event.value), number, record.offset
                    outbox.rewards.append(REWARD_BYTES.pack(key, experiment, timestamp, read_at, *details))
                    outbox.reward_payloads.append(payload)
            except Refused as refused:
                refusal = Refusal(number, record.offset, refused.reason, str(refused), payload)
                outboxes[record.offset % self.partitions].refusals.append(refusal)


def _rounds(fetched: Sequence[Fetched]) -> Iterator[list[Fetched]]:
    """Cut fetches, which decompression can make any size, into rounds that each fit one record."""
    pieces: list[Fetched] = []
    size = count = 0
    for reading, records in fetched:
        first, start = 0, reading.start
        for position, record in enumerate(records):
            length = len(record.value or b"")
            if length > limits.EVENT_BYTES:
                length = limits.EVENT_BYTES  # only its first bytes travel on
            size += length
            count += 1
            if size > ROUND_BYTES or count > ROUND_RECORDS:
                yield [*pieces, Fetched(_part(reading, start, record.offset), records[first:position])]
                pieces, size, count, first, start = [], length, 1, position, record.offset
        pieces.append(Fetched(_part(reading, start, reading.end), records[first:]))
    yield pieces


def _part(reading: Reading, start: int, end: int) -> Reading:
    return Reading(reading.topic, reading.partition, reading.has_rewards, reading.since, start, end)
