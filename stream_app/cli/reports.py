"""Commands that write an experiment's results to a file."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from stream_app.cli.experiments import Name
from stream_app.cli.kafka import DEFAULT_BROKER, DEFAULT_PREFIX, Broker, Prefix, cluster, run
from stream_app.cli.output import AsJson, console, print_json
from stream_app.errors import require


class Exported(StrEnum):
    outcomes = "outcomes"
    assignments = "assignments"


def report(
    name: Name,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="Where to write it.")],
    broker: Broker = DEFAULT_BROKER,
    prefix: Prefix = DEFAULT_PREFIX,
    as_json: AsJson = False,
) -> None:
    """Write the experiment's page as one file, to keep or send."""
    from stream_app.reports import page
    from stream_app.saving import replacing
    from stream_app.streaming.board import read_dossier

    require(output.suffix.lower() in (".html", ".htm"), f"Cannot write {output}: end its name in .html.")
    dossier = run(read_dossier(cluster(broker, prefix), name))
    with replacing(output) as file:
        file.write(page.report(dossier).encode())
    if as_json:
        print_json({"experiment": name, "file": str(output), "as_of": dossier.status.as_of})
    else:
        console().print(f"Wrote {output}.", soft_wrap=True)


def export(
    name: Name,
    what: Annotated[Exported, typer.Argument(metavar="outcomes|assignments")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="A .parquet or .csv file.")],
    broker: Broker = DEFAULT_BROKER,
    prefix: Prefix = DEFAULT_PREFIX,
    as_json: AsJson = False,
) -> None:
    """Write outcomes or assignments for a warehouse."""
    from stream_app.reports.export import exporting
    from stream_app.streaming.archive import event_type, past_events
    from stream_app.streaming.board import read_dossier

    kafka = cluster(broker, prefix)

    async def write() -> tuple[int, int]:
        rows = 0
        with exporting(output, event_type(what.value)) as add:
            # The status is read first, so all that it counts is in the topic unless retention took it.
            definition, status, *_ = await read_dossier(kafka, name)
            async for events in past_events(kafka, definition, what.value):
                add(events)
                rows += len(events)
        return rows, max((status.closed if what is Exported.outcomes else status.visitors) - rows, 0)

    rows, missing = run(write())
    if as_json:
        print_json({"experiment": name, "file": str(output), "rows": rows, "missing": missing})
    else:
        console().print(f"Wrote {rows:,} {what.value} to {output}.", soft_wrap=True)
    if missing:
        console(stderr=True).print(
            f"At least {missing:,} older ones are no longer in {kafka.topic(what.value)}. "
            "Export more often, or raise its retention.",
            style="yellow",
        )
