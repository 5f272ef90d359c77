"""The `stream-app` command. Commands import what they need when they run, so that `--help` is quick."""

import sys
from collections.abc import Callable

import typer

from stream_app.cli import events, experiments, model, offline, processes, reports, sources
from stream_app.cli.kafka import secured
from stream_app.errors import UserError


def application() -> typer.Typer:
    app = typer.Typer(
        help="Adaptive A/B/n tests on Kafka.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    panels: dict[str, list[Callable[..., None]]] = {
        "Try it": [processes.demo, processes.broker],
        "Groups": [sources.dataset, model.fit, model.describe, model.encode],
        "Before launch": [offline.simulate, offline.replay, sources.check, sources.backfill],
        "Run": [experiments.apply, processes.worker, events.send, events.tail],
        "Results": [experiments.status, reports.report, reports.export],
        "Lifecycle": [experiments.pause, experiments.resume, experiments.stop, experiments.delete],
    }
    for panel, commands in panels.items():
        for command in commands:
            app.command(rich_help_panel=panel)(secured(command))
    return app


def main() -> None:
    try:
        application()(prog_name="stream-app")
    except UserError as error:
        print(f"stream-app: {error}", file=sys.stderr)
        sys.exit(2)
