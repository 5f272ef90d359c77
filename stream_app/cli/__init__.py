"""The `stream-app` command. Commands import what they need when they run, so that `--help` is quick."""

import gc
import io
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated

import typer

from stream_app.cli import events, experiments, model, offline, processes, results, sources
from stream_app.cli.kafka import with_kafka_flags
from stream_app.errors import UserError

COMMANDS: Mapping[str, Sequence[Callable[..., None]]] = {
    "Try it": [processes.demo, processes.broker],
    "Groups": [sources.dataset, model.fit, model.describe, model.encode],
    "Before launch": [offline.simulate, offline.replay, sources.check, sources.backfill],
    "Run": [experiments.apply, processes.worker, events.send, events.tail],
    "Results": [results.status, results.report, results.export],
    "Lifecycle": [experiments.pause, experiments.resume, experiments.stop, experiments.delete],
}


def application() -> typer.Typer:
    app = typer.Typer(
        callback=_top,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    for panel, commands in COMMANDS.items():
        for command in commands:
            app.command(rich_help_panel=panel)(with_kafka_flags(command))
    return app


def main() -> None:
    gc.set_threshold(50_000)  # a batch makes many objects, and no cycles
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that is not UTF-8
    try:
        application()(prog_name="stream-app")
    except UserError as error:
        print(f"stream-app: {error}", file=sys.stderr)
        sys.exit(2)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"stream-app {version('stream-app')}")
        raise typer.Exit


def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Adaptive A/B/n tests on Kafka. To see one run: stream-app demo"""
