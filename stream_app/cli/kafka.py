"""The options that say which Kafka to use."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from stream_app.errors import UserError

if TYPE_CHECKING:
    from stream_app.streaming.cluster import Cluster

T = TypeVar("T")

DEFAULT_BROKER = "127.0.0.1:9092"
DEFAULT_PREFIX = "ab"

Broker = Annotated[
    str,
    typer.Option(
        envvar="STREAM_APP_BROKER", metavar="HOST:PORT", help="Kafka's address; several with commas."
    ),
]
Prefix = Annotated[str, typer.Option(envvar="STREAM_APP_PREFIX", help="The start of every topic's name.")]
Partitions = Annotated[
    int | None,
    typer.Option(
        min=1, max=256, help="For a new prefix: the most workers that can share it.", show_default="4"
    ),
]


def cluster(broker: str, prefix: str) -> "Cluster":
    from stream_app.streaming.cluster import Cluster

    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs each retry of what we report once
    return Cluster(broker, prefix)


def run(work: Coroutine[Any, Any, T], new_loop: Callable[[], asyncio.AbstractEventLoop] | None = None) -> T:
    from aiokafka.errors import KafkaError

    try:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            return runner.run(work)
    except KafkaError as error:
        raise UserError(f"Kafka failed a request: {error}") from None
