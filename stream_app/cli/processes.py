"""Commands that keep running: the worker, a local broker, and the demo."""

import logging
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from stream_app.cli.arguments import AsJson, Partitions, seconds
from stream_app.cli.kafka import Kafka, cluster_at, run
from stream_app.cli.output import note, say


def worker(
    kafka: Kafka,
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="For HTTP.")] = 6066,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs STREAM_APP_API_TOKEN.")
    ] = "127.0.0.1",
    sources: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A sources file: also read its topics of raw events.")
    ] = None,
    format: Annotated[
        Literal["json", "msgpack"], typer.Option(metavar="json|msgpack", help="Of the events it publishes.")
    ] = "json",
    session_timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="Silence after which others take over.")
    ] = "10s",
    stall_timeout: Annotated[
        str,
        typer.Option(
            metavar="DURATION", help="With no progress for this long it is unhealthy; for twice, it exits."
        ),
    ] = "60s",
    partitions: Partitions = None,
    log: Annotated[
        Literal["debug", "info", "warning", "error"],
        typer.Option(
            envvar="STREAM_APP_LOG",
            case_sensitive=False,
            metavar="LEVEL",
            help="How much its libraries log: debug, info, warning or error.",
        ),
    ] = "error",
) -> None:
    """Assign visitors, join rewards and learn. Run more than one to share the work."""
    import uvloop

    from stream_app.streaming.kafka.secrets import secret
    from stream_app.streaming.worker.serve import WorkerOptions, serve

    options = WorkerOptions(
        host=host,
        port=port,
        token=secret("STREAM_APP_API_TOKEN"),
        format=format,
        sources=sources,
        session_timeout=seconds("--session-timeout", session_timeout),
        stall_timeout=seconds("--stall-timeout", stall_timeout),
        partitions=partitions,
    )
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=log.upper())
    logging.getLogger("stream_app.worker").setLevel(logging.INFO)
    run(serve(kafka(), options), uvloop.new_event_loop)


def broker(
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="For Kafka's clients.")] = 9092,
    data: Annotated[Path, typer.Option(metavar="DIR", help="Where it keeps topics.")] = Path("kafka-data"),
    topic: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Create this topic, for raw events. Repeat it for several."),
    ] = None,
) -> None:
    """Run a single-node Apache Kafka on loopback, until Ctrl-C."""
    from stream_app.streaming.local.broker import KAFKA_VERSION, LocalBroker, create_topics

    _interrupt_on_termination()
    note(f"Starting Apache Kafka {KAFKA_VERSION}. The first start downloads 45 MB.")
    with suppress(KeyboardInterrupt), LocalBroker(data, port) as local:
        if topic:
            run(create_topics(cluster_at(local.address), topic))
        say(f"Kafka is ready at {local.address}, with its data in {data}. Ctrl-C stops it.")
        local.wait()


def demo(
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, metavar="N", help="For the worker's page.", show_default="a free one"),
    ] = None,
    then_exit: Annotated[bool, typer.Option("--exit", help="End after the verdict, not at Ctrl-C.")] = False,
    as_json: AsJson = False,
) -> None:
    """Watch a test run on a generated shop: local Kafka, a fitted model, a worker and the verdict."""
    from stream_app.cli.demo import run_demo

    _interrupt_on_termination()
    with suppress(KeyboardInterrupt):
        run_demo(port, then_exit=then_exit, as_json=as_json)


def _interrupt_on_termination() -> None:
    """So that the processes we start are stopped however we are told to end."""

    def interrupt(*_: object) -> None:
        for number in endings:
            signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C must not cut the clean-up short
        raise KeyboardInterrupt

    endings = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    for number in endings:
        signal.signal(number, interrupt)
