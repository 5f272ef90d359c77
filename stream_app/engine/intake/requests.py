"""Visits that come over HTTP: they skip the visits topic, and their sender waits for a reply."""

from typing import NamedTuple

from msgspec import Struct

from stream_app.engine.intake.packet import Reading
from stream_app.events import Assignment, Rejected

# A request's reading has one of these for a partition, and the request's number for an offset.
ASSIGN = -1
PEEK = -2  # only looks: it enrols nobody, and nothing is published


class Request(NamedTuple):
    """Shaped like a source's record, so that intake checks and routes it as one."""

    offset: int
    timestamp: int
    value: bytes | None


class Reply(Struct, array_like=True):
    assignment: Assignment | None = None
    rejected: Rejected | None = None


def reading(kind: int, *, has_rewards: bool = False) -> Reading:
    return Reading("http", kind, has_rewards, since=0, start=0, end=0)
