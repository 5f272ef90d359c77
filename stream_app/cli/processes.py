"""Commands that keep running: the worker, a local broker, and the demo."""

import logging
import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from stream_app.cli.kafka import DEFAULT_BROKER, DEFAULT_PREFIX, Broker, Partitions, Prefix, cluster, run
from stream_app.cli.output import AsJson, console
from stream_app.durations import SECOND, milliseconds
from stream_app.errors import require


def worker(
    port: Annotated[int, typer.Option(min=1, max=65535, help="For HTTP.")] = 6066,
    host: Annotated[str, typer.Option(help="Any but loopback needs STREAM_APP_API_TOKEN.")] = "127.0.0.1",
    sources: Annotated[
        Path | None, typer.Option(metavar="S", help="A sources file: also read these topics of raw events.")
    ] = None,
    format: Annotated[Literal["json", "msgpack"], typer.Option(help="Of the events it publishes.")] = "json",
    session_timeout: Annotated[
        str, typer.Option(metavar="D", help="Silence after which others take over.")
    ] = "10s",
    stall_timeout: Annotated[
        str,
        typer.Option(
            metavar="D", help="With no progress for this long it is unhealthy; for twice, it exits."
        ),
    ] = "60s",
    partitions: Partitions = None,
    broker: Broker = DEFAULT_BROKER,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Assign visitors, join rewards and learn. Run more than one to share the work."""
    import uvloop

    from stream_app.streaming.secrets import secret
    from stream_app.streaming.serve import WorkerOptions, serve
    from stream_app.streaming.webhook import webhook_url

    webhook_url()  # a mistake in it is told now, not once the worker has taken partitions
    options = WorkerOptions(
        host=host,
        port=port,
        token=secret("STREAM_APP_API_TOKEN"),
        format=format,
        sources=sources,
        session_timeout=milliseconds(session_timeout) / SECOND,
        stall_timeout=milliseconds(stall_timeout) / SECOND,
        partitions=partitions,
    )
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s",
        level=os.environ.get("STREAM_APP_LOG", "ERROR").upper(),
    )
    logging.getLogger("stream_app.worker").setLevel(logging.INFO)
    run(serve(cluster(broker, prefix), options), uvloop.new_event_loop)


def broker(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 9092,
    data: Annotated[Path, typer.Option(metavar="DIR", help="Where Kafka keeps its topics.")] = Path(
        "kafka-data"
    ),
) -> None:
    """Run a single-node Apache Kafka on loopback, until Ctrl-C."""
    from stream_app.streaming.local_broker import KAFKA_VERSION, LocalBroker

    _interrupt_on_termination()
    console(stderr=True).print(f"Starting Apache Kafka {KAFKA_VERSION}. The first start downloads 45 MB.")
    with suppress(KeyboardInterrupt), LocalBroker(data, port) as kafka:
        console().print(
            f"Kafka is ready at {kafka.address}, with its data in {data}. Ctrl-C stops it.", soft_wrap=True
        )
        assert kafka.process is not None
        code = kafka.process.wait()
        require(
            code in (0, 128 + signal.SIGINT, 128 + signal.SIGTERM),
            f"Kafka exited with {code}; see {kafka.log}",
        )


def demo(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The worker's.", show_default="a free one")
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
