"""Commands that show an experiment's results, or write them to a file."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stream_app.cli.arguments import AsJson, Name
from stream_app.cli.kafka import Kafka, note_missing_worker, run
from stream_app.cli.output import answer, note, print_json, say
from stream_app.errors import require

if TYPE_CHECKING:
    from stream_app.status import Status


def status(
    kafka: Kafka,
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Default: every experiment.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show state, counts, estimates and verdicts."""
    from stream_app.reports.status import render
    from stream_app.streaming import control

    cluster = kafka()
    found = run(control.statuses(cluster, name))
    if as_json:
        print_json(found if name is None else found[0])
        return
    for each in found:
        say(render(each), *roll_out(each))
    if not found:
        say("No experiments. Start one with `stream-app apply`.")
    note_missing_worker(cluster)


def roll_out(status: "Status") -> Iterator[str]:
    """The commands that would serve what has been shown to win, if anything has."""
    if status.state == "stopped":
        return

    def stop(*choices: str) -> str:
        serve = (word for choice in choices for word in ("--serve", choice))
        return shlex.join(["stream-app", "stop", status.experiment, *serve])

    withdrawn = {arm.arm for arm in status.arms if arm.is_withdrawn}
    if winners := [arm.arm for arm in status.arms if arm.verdict == "better" and arm.arm not in withdrawn]:
        yield "\n  ".join(["To serve everyone an arm that beats the control:", *map(stop, winners)])
    if best := {group: arms[0] for group, arms in status.best.items() if arms[0] not in withdrawn}:
        groups = dict.fromkeys(cell.group for cell in status.cells)
        choices = (f"{group}={best[group]}" for group in groups if group in best)
        yield f"To serve each group its best arm:\n  {stop(*choices)}"
        if unknown := [group for group in groups if group not in best]:
            yield f"That gives {status.control} to the groups with no best arm yet: {', '.join(unknown)}."


def report(
    kafka: Kafka,
    name: Name,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="Where to write it.")],
    as_json: AsJson = False,
) -> None:
    """Write the experiment's page as one file, to keep or send."""
    from stream_app.reports import page
    from stream_app.saving import replacing
    from stream_app.streaming.board import read_dossier

    require(output.suffix.lower() in (".html", ".htm"), f"Cannot write {output}: end its name in .html.")
    dossier = run(read_dossier(kafka(), name))
    with replacing(output) as file:
        file.write(page.report(dossier).encode())
    data = {"experiment": name, "file": str(output), "as_of": dossier.status.as_of}
    answer(data, f"Wrote {output}.", as_json=as_json)


def export(
    kafka: Kafka,
    name: Name,
    topic: Annotated[
        Literal["outcomes", "assignments"],
        typer.Argument(metavar="outcomes|assignments", help="A row for each closed window, or each visit."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Parquet, CSV or JSON, by its name.")
    ],
    as_json: AsJson = False,
) -> None:
    """Write outcomes or assignments for a warehouse."""
    from stream_app.streaming import archive

    cluster = kafka()
    rows, missing = run(archive.export(cluster, name, topic, output))
    data = {"experiment": name, "file": str(output), "rows": rows, "missing": missing}
    answer(data, f"Wrote {rows:,} {topic} to {output}.", as_json=as_json)
    if missing:
        note(
            f"At least {missing:,} older ones are no longer in {cluster.topic(topic)}. "
            "Export more often, or raise its retention."
        )
