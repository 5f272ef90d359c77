"""What intake sends to an inbox partition."""

import numpy as np
from msgspec import Struct

from stream_app.engine.raw import RAW
from stream_app.engine.rows import REWARD, VISIT
from stream_app.events import RejectReason

# An event with the place it came from: the number of a `Reading` in its packet, and its offset there.
ARRIVED_VISIT = np.dtype([("event", VISIT), ("reading", "<i4"), ("offset", "<i8")])
ARRIVED_REWARD = np.dtype([("event", REWARD), ("reading", "<i4"), ("offset", "<i8")])
ARRIVED_RAW = np.dtype([("event", RAW), ("reading", "<i4"), ("offset", "<i8")])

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


class Refusal(Struct, array_like=True):
    reading: int
    offset: int
    reason: RejectReason
    detail: str
    payload: bytes

    def __post_init__(self) -> None:
        self.detail = self.detail.encode(errors="replace")[:DETAIL_SHOWN].decode(errors="ignore")
        self.payload = self.payload[:PAYLOAD_SHOWN]


class Packet(Struct, kw_only=True, omit_defaults=True):
    read_at: int
    readings: list[Reading]
    sources: dict[str, int] = {}  # sent with marks: each source topic's partition count, 0 if retired
    experiments: list[int] = []  # the hashes of the experiment names that may occur
    visits: bytes = b""  # ARRIVED_VISIT rows
    visit_payloads: list[bytes] = []
    rewards: bytes = b""  # ARRIVED_REWARD rows
    reward_payloads: list[bytes] = []
    refusals: list[Refusal] = []
    raw: bytes = b""  # ARRIVED_RAW rows
    raw_payloads: list[bytes] = []  # each as the visit that it may turn out to be
    history: bytes = b""  # PAST rows, from a backfill
