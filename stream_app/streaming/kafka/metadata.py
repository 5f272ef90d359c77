"""Asks Kafka for topics' ids, which aiokafka 0.14 cannot. Only its id tells a topic from one made again."""

import random
from contextlib import suppress
from typing import Any, NamedTuple

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaConnectionError, NodeNotReadyError
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    TaggedFields,
)

_TEXT, _NUMBERS = CompactString("utf-8"), CompactArray(Int32)


class Described(NamedTuple):
    partitions: int
    id: int  # half of its UUID; 0 before Kafka 2.8


def _fields(**types: Any) -> tuple[tuple[str, Any], ...]:
    return *types.items(), ("tags", TaggedFields)


def _many(**types: Any) -> CompactArray:
    return CompactArray(*_fields(**types))


class _Answer(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    _BROKERS = _many(node_id=Int32, host=_TEXT, port=Int32, rack=_TEXT)
    _PARTITIONS = _many(
        error=Int16, number=Int32, leader=Int32, epoch=Int32, replicas=_NUMBERS, isr=_NUMBERS, off=_NUMBERS
    )
    _TOPICS = _many(
        error=Int16, topic=_TEXT, high=Int64, id=Int64, internal=Boolean, partitions=_PARTITIONS, acl=Int32
    )
    SCHEMA = Schema(
        *_fields(throttle=Int32, brokers=_BROKERS, cluster=_TEXT, controller=Int32, topics=_TOPICS, acl=Int32)
    )


class _Question(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 3, 10, True, _Answer
    _TOPICS = _many(high=Int64, id=Int64, topic=_TEXT)
    SCHEMA = Schema(*_fields(topics=_TOPICS, create=Boolean, cluster_acl=Boolean, topic_acl=Boolean))


class _Metadata(Request[MetadataRequest_v4 | _Question]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, topics: list[str] | None) -> None:
        self._topics = topics

    def build(self, version: Any) -> Any:
        if version is MetadataRequest_v4:
            return version(self._topics, False)
        named: Any = None if self._topics is None else [(0, 0, topic, {}) for topic in self._topics]
        return version(named, False, False, False, {})


async def describe(admin: AIOKafkaAdminClient, topics: list[str] | None = None) -> dict[str, Described]:
    """Those of these topics that exist, or all. Asking never makes the broker create one."""
    answers = (await _ask_any(admin, _Metadata(topics))).to_object()["topics"]
    return {
        each["topic"]: Described(len(each["partitions"]), each.get("id", 0))
        for each in answers
        if each["partitions"]
    }


async def _ask_any(admin: AIOKafkaAdminClient, request: _Metadata) -> Any:
    """aiokafka would ask one broker at random, and fail if that one is down."""
    nodes = [broker.nodeId for broker in admin._client.cluster.brokers()]
    for node in random.sample(nodes, len(nodes)):
        with suppress(KafkaConnectionError, NodeNotReadyError):
            return await admin._send_request(request, node)
    return await admin._send_request(request)
