"""What intake sends to an inbox partition."""

import numpy as np
from msgspec import Struct

from stream_app.engine.intake.raw import RAW
from stream_app.engine.rows import REWARD, VISIT
from stream_app.events import RejectReason

# Where an event came from (the number of a `Reading` in its packet, and its offset there), and its size.
ORIGIN = [("reading", "<i4"), ("size", "<i4"), ("offset", "<i8")]
ARRIVED_VISIT = np.dtype([("event", VISIT), *ORIGIN])
ARRIVED_REWARD = np.dtype([("event", REWARD), *ORIGIN])
ARRIVED_RAW = np.dtype([("event", RAW), *ORIGIN])

PAYLOAD_SHOWN = 1000  # bytes of a rejected record that are kept
DETAIL_SHOWN = 200


class Reading(Struct, array_like=True):
    """How far one source partition has been read."""

    topic: str
    partition: int
    has_rewards: bool
    since: int  # reading has been unbroken from this offset
    start: int  # the packet holds this inbox partition's events from here
    end: int  # up to here
    mark: int = 0  # if not 0, every record written before this time is below `end`
    is_mapped: bool = False  # the topic is the user's own, and holds raw events
    topic_id: int = 0  # changes if the topic is deleted and made again; 0 if unknown


class Refusal(Struct, array_like=True):
    reading: int
    offset: int
    reason: RejectReason
    detail: str
    payload: bytes

    def __post_init__(self) -> None:
        self.detail = self.detail.encode(errors="replace")[:DETAIL_SHOWN].decode(errors="ignore")
        self.payload = self.payload[:PAYLOAD_SHOWN]


class Events(Struct, array_like=True):
    rows: memoryview
    payloads: memoryview  # one after another


class Packet(Struct, kw_only=True, omit_defaults=True):
    read_at: int
    readings: list[Reading]
    sources: dict[str, int] = {}  # sent with marks: each source topic's partition count, 0 if retired
    experiments: list[int] = []  # the hashes of the experiment names that may occur
    visits: Events | None = None  # ARRIVED_VISIT rows
    rewards: Events | None = None  # ARRIVED_REWARD rows
    raw: Events | None = None  # ARRIVED_RAW rows, each with the visit that it may turn out to be
    refusals: list[Refusal] = []
    history: bytes = b""  # PAST rows, from a backfill
