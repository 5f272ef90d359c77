"""Commands that put events on topics and take them off."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from stream_app.cli.kafka import DEFAULT_BROKER, DEFAULT_PREFIX, Broker, Prefix, cluster, run
from stream_app.cli.output import AsJson, console, print_json
from stream_app.errors import require, suggestion
from stream_app.events import Reward, Visit


def send(
    topic: Annotated[Literal["visits", "rewards"], typer.Argument(metavar="visits|rewards")],
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="One event a row: CSV, JSON Lines or Parquet.")
    ],
    experiment: Annotated[str | None, typer.Option(metavar="NAME", help="For every row.")] = None,
    broker: Broker = DEFAULT_BROKER,
    prefix: Prefix = DEFAULT_PREFIX,
    as_json: AsJson = False,
) -> None:
    """Send a file's rows as events. A visit's other columns become its features."""
    from stream_app.streaming.public import publish
    from stream_app.streaming.topics import require_topic
    from stream_app.tables.events import events_of
    from stream_app.tables.table import read_table

    kafka = cluster(broker, prefix)
    events = events_of(read_table(file), Visit if topic == "visits" else Reward, experiment)

    async def deliver() -> int:
        await require_topic(kafka, topic)
        async with kafka.producing() as producer:
            return await publish(producer, kafka.topic(topic), events)

    count = run(deliver())
    if as_json:
        print_json({"topic": kafka.topic(topic), "sent": count})
    else:
        console().print(f"Sent {count:,} events to {kafka.topic(topic)}.")


def tail(
    topic: Annotated[
        str, typer.Argument(metavar="TOPIC", help="Such as assignments, outcomes, alerts or rejected.")
    ],
    new: Annotated[bool, typer.Option("--new", help="Skip what is there already.")] = False,
    then_exit: Annotated[bool, typer.Option("--exit", help="End at the topic's end, not at Ctrl-C.")] = False,
    broker: Broker = DEFAULT_BROKER,
    prefix: Prefix = DEFAULT_PREFIX,
    as_json: AsJson = False,
) -> None:
    """Print a topic's committed events as JSON lines."""
    from stream_app.streaming import public
    from stream_app.streaming.topics import TOPICS

    name, names = topic.removeprefix(f"{prefix}."), [each.name for each in TOPICS if not each.internal]
    require(name in names, f"there is no public topic {topic!r}. {suggestion(name, names)}")

    async def show() -> None:
        async for lines in public.tail(
            cluster(broker, prefix), name, from_start=not new, follow=not then_exit
        ):
            sys.stdout.buffer.write(lines)
            sys.stdout.buffer.flush()

    run(show())
