"""Commands that put events on topics and take them off."""

from contextlib import aclosing
from pathlib import Path
from typing import Annotated, Literal

import typer

from stream_app.cli.arguments import AsJson
from stream_app.cli.kafka import Kafka, note_missing_worker, run
from stream_app.cli.output import answer, note, print_lines
from stream_app.errors import require, suggestion


def send(
    kafka: Kafka,
    topic: Annotated[
        Literal["visits", "rewards"], typer.Argument(metavar="visits|rewards", help="What the rows are.")
    ],
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="One event a row: CSV, JSON Lines or Parquet.")
    ],
    experiment: Annotated[
        str | None, typer.Option(metavar="NAME", help="The experiment of every row.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send a file's rows as events. A visit's other columns become its features."""
    from stream_app.streaming import control, public, vetting
    from stream_app.tables.table import read_table

    cluster, table = kafka(), read_table(file)
    vetted = vetting.visits if topic == "visits" else vetting.rewards
    events = vetted(table, run(control.read_catalogue(cluster)), experiment)
    if topic == "rewards" and (unread := vetting.unread_columns(table)):
        note(f"Not read, since a reward has no such field: {', '.join(unread)}.")
    try:
        count = run(public.send_events(cluster, topic, events))
    except KeyboardInterrupt:
        note(
            "Interrupted: some rows may have been sent. Sending them again enrols nobody twice, "
            "but amounts without a reward_id would add up."
        )
        raise
    data = {"topic": cluster.topic(topic), "sent": count}
    answer(data, f"Sent {count:,} events to {cluster.topic(topic)}.", as_json=as_json)
    note_missing_worker(cluster)


def tail(
    kafka: Kafka,
    topic: Annotated[
        str, typer.Argument(metavar="TOPIC", help="Such as assignments, outcomes, alerts or rejected.")
    ],
    new: Annotated[bool, typer.Option("--new", help="Skip what is there already.")] = False,
    then_exit: Annotated[bool, typer.Option("--exit", help="End at the topic's end, not at Ctrl-C.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a topic's committed events as JSON lines."""
    from stream_app.streaming import public
    from stream_app.streaming.kafka.topics import TOPICS

    cluster = kafka()
    name, names = topic.removeprefix(cluster.topic("")), [each.name for each in TOPICS if not each.internal]
    require(name in names, f"there is no public topic {topic!r}. {suggestion(name, names)}")

    async def show() -> None:
        # Closed in order even when `head` has closed the pipe.
        async with aclosing(public.tail(cluster, name, from_start=not new, follow=not then_exit)) as batches:
            async for lines in batches:
                print_lines(lines)

    run(show())
