"""Commands that read raw events: a dataset to fit on, a dry run, and histories for launch."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stream_app.cli.arguments import AsJson, ExperimentFile, Partitions, require_no_overwrite, seconds
from stream_app.cli.kafka import Kafka, run
from stream_app.cli.output import answer, note, progress_bar, say
from stream_app.errors import UserError, require

if TYPE_CHECKING:
    from rich.console import RenderableType

    from stream_app.config.sources import SourcesFile
    from stream_app.offline.raw.census import Census, Events
    from stream_app.offline.raw.check import Findings
    from stream_app.streaming.kafka.cluster import Cluster

Files = Annotated[
    list[Path],
    typer.Argument(metavar="FILES", help="Raw events as JSON Lines, CSV or Parquet, or folders of them."),
]
Sources = Annotated[Path, typer.Option(metavar="FILE", help="The sources file, as workers get it.")]


def dataset(
    files: Files,
    sources: Sources,
    visit: Annotated[str, typer.Option(metavar="EVENT", help="The event at which visitors would enrol.")],
    reward: Annotated[str, typer.Option(metavar="EVENT", help="The event that earns a reward.")],
    window: Annotated[
        str, typer.Option(metavar="DURATION", help='How long after the visit it counts, like "24h".')
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Parquet, CSV or JSON, by its name.")
    ],
    kind: Annotated[
        Literal["binary", "amount"],
        typer.Option(metavar="binary|amount", help="Whether the reward is 0 or 1, or the sum of values."),
    ] = "binary",
    as_json: AsJson = False,
) -> None:
    """Turn raw events into one row for each visitor, with the series that a worker would have built."""
    from stream_app.config.sources import SourcesFile
    from stream_app.offline.raw.dataset import dataset
    from stream_app.offline.raw.journeys import Period
    from stream_app.tables.writing import require_writable, write_table

    seconds("--window", window)  # before the files are read
    require_writable(output)
    require_no_overwrite("-o", output, *files)
    mapping = SourcesFile.load(sources)
    with progress_bar() as progress:
        table, summary = dataset(
            files, mapping, visit=visit, reward=reward, window=window, kind=kind, progress=progress
        )
        progress(f"Writing {output}", 0.0)
        write_table(table, output)
    note(*summary.notes)
    answer(
        summary,
        f"Read {summary.events:,} events from {Period(summary.first, summary.last)}: "
        f"{summary.matched:,} matched, {summary.excluded:,} excluded, {summary.rejected:,} rejected.\n"
        f"Left out {summary.without_lookback:,} visitors whose lookback the files do not cover, "
        f"and {summary.without_window:,} whose window they do not.\n"
        f"Saved {summary.rows:,} visitors to {output}, {summary.rewarded:,} of them with a reward.\n"
        f"Next: stream-app fit {output} --reward reward -o groups.model",
        as_json=as_json,
    )


def backfill(
    kafka: Kafka,
    files: Files,
    sources: Sources,
    partitions: Partitions = None,
    as_json: AsJson = False,
) -> None:
    """Load past events into visitors' histories. It enrols and rewards nobody, and is safe to repeat."""
    from stream_app.config.sources import SourcesFile
    from stream_app.durations import now
    from stream_app.offline.raw.backfill import Backfill
    from stream_app.offline.raw.census import Census
    from stream_app.streaming.kafka.topics import ensure_topics
    from stream_app.streaming.mapped import send_history

    mapping, cluster = SourcesFile.load(sources), kafka()
    if mapping.history is None:
        raise UserError(f"{sources} has no [history] table, so there is no history to fill. Add one.")
    count = run(ensure_topics(cluster, partitions))
    with progress_bar() as progress:
        census = Census(mapping, progress)
        past = Backfill.of(census.read(files), mapping.history, now())
    census.require_sound()
    run(send_history(cluster, past.shares(count)))
    note(*census.notes())
    sent, rejected = len(past.rows), census.rejected.total()
    counts = {"too_old": census.matched - sent, "excluded": census.excluded, "rejected": rejected}
    answer(
        {"events": census.events, "sent": sent, **counts},
        f"Read {census.events:,} events from {past.period}: {census.matched - sent:,} too old to matter, "
        f"{census.excluded:,} excluded, {rejected:,} rejected.\nSent {sent:,} to visitors' histories.",
        as_json=as_json,
    )


def check(
    kafka: Kafka,
    experiment: ExperimentFile,
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="FILE", help="With --sources, raw events or a folder of them. Without, visits."
        ),
    ] = None,
    sources: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The sources file. With no FILE, its topics are sampled."),
    ] = None,
    sample: Annotated[
        int, typer.Option(min=1, metavar="N", help="Records to read from each topic.")
    ] = 100_000,
    as_json: AsJson = False,
) -> None:
    """Try an experiment on a sample of events, to catch a misspelt field or name before launch."""
    from stream_app.config.experiment import Experiment
    from stream_app.config.sources import SourcesFile
    from stream_app.offline.raw.census import Census
    from stream_app.offline.raw.check import Check
    from stream_app.tables.table import read_table

    loaded = Experiment.load(experiment)
    dry_run = Check(loaded)
    if sources:
        mapping = SourcesFile.load(sources)
        with progress_bar() as progress:
            census = Census(mapping, progress)
            events = census.read([file]) if file else run(_sampled(kafka(), mapping, census, sample))
            dry_run.raw_events(mapping, census, events)
    elif file:
        require(not file.is_dir(), f"{file} is a folder. To read raw events from it, give --sources.")
        table = read_table(file)
        require(
            table.has("visitor_id"),
            f"{file} has no column 'visitor_id'. If it holds raw events, give --sources.",
        )
        dry_run.visits(table)
    else:
        dry_run.findings.notes.append(
            "Only the settings were checked. Give a FILE or --sources to try events."
        )
    findings = dry_run.findings
    answer(findings, *_described(findings), as_json=as_json)
    note(*findings.notes)
    require(not findings.problems, "\n  ".join([f"{loaded.name} is not ready:", *findings.problems]))
    if not as_json:
        say(f"No problems found. Next: stream-app apply {experiment}")


async def _sampled(cluster: "Cluster", mapping: "SourcesFile", census: "Census", most: int) -> list["Events"]:
    from stream_app.offline.raw.batches import batch_of
    from stream_app.streaming.mapped import latest

    return [
        census.take(census.mappers[topic], batch_of(records, census.mappers[topic]))
        async for topic, records in latest(cluster, mapping, most)
    ]


def _described(found: "Findings") -> Iterator["RenderableType"]:
    from rich.table import Table

    if not found.events:
        return
    yield (
        f"{found.events:,} events: {found.matched:,} matched, {found.excluded:,} excluded, "
        f"{found.rejected:,} rejected.\n{found.visits:,} visits by {found.visitors:,} visitors; "
        f"{found.rewards:,} rewards, of which {found.joined:,} joined."
    )
    if found.groups:
        table = Table("group", "visitors", "share", "in the model", box=None)
        for group in found.groups:
            expected = "" if group.model_share is None else f"{group.model_share:.1%}"
            table.add_row(group.group, f"{group.visitors:,}", f"{group.share:.1%}", expected)
        yield table
