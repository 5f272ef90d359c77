"""Commands that try an experiment before it meets real visitors."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from stream_app.cli.arguments import AsJson, ExperimentFile, Seed, VisitorsFile, require_no_overwrite
from stream_app.cli.kafka import Kafka, run
from stream_app.cli.output import answer, note, progress_bar
from stream_app.errors import require

if TYPE_CHECKING:
    from stream_app.offline.replay.result import Replay
    from stream_app.offline.simulation.result import Simulation

Workers = Annotated[
    int | None, typer.Option(metavar="N", help="Processes to use. Default: one a core, if the job is long.")
]
PlotFolder = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Draw the result's figures as PNG files.")
]
TraceFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write each run over time, as CSV, JSON Lines or Parquet.")
]


def _column(purpose: str) -> Any:
    return typer.Option(metavar="COL", help=purpose, rich_help_panel="The log's columns")


def simulate(
    experiment: ExperimentFile,
    runs: Annotated[int, typer.Option(metavar="N", help="How many times to run it.")] = 100,
    visits: Annotated[int, typer.Option(metavar="N", help="The most visitors that a run enrols.")] = 200_000,
    seed: Seed = 0,
    workers: Workers = None,
    plot: PlotFolder = None,
    trace: TraceFile = None,
    as_json: AsJson = False,
) -> None:
    """Run an experiment in its file's world: how long it takes, what it says and what it costs."""
    from stream_app.offline.simulation.simulate import simulate

    _check_outputs(plot, trace, inputs=[experiment])
    with progress_bar() as progress:
        progress("Simulating", 0.0)
        result = simulate(
            experiment,
            runs=runs,
            visits=visits,
            seed=seed,
            workers=workers,
            progress=lambda done: progress("Simulating", done),
        )
    _report(result, plot, trace, as_json=as_json)


def replay(
    kafka: Kafka,
    experiment: ExperimentFile,
    file: VisitorsFile,
    arm: Annotated[str | None, _column("The arm that each visitor was shown.")] = None,
    reward: Annotated[str | None, _column("Their reward.")] = None,
    label: Annotated[str | None, _column("In place of those two: the arm that earns 1.")] = None,
    probability: Annotated[str | None, _column("The chance of the arm shown, if it was not fixed.")] = None,
    timestamp: Annotated[str | None, _column("The visit's time. Default: timestamp, if it is there.")] = None,
    ignore: Annotated[
        list[str] | None, _column("One recorded later, which may depend on the arm. Can be repeated.")
    ] = None,
    impute: Annotated[
        Literal["nearest"] | None,
        typer.Option(metavar="nearest", help="Take unseen rewards from like visitors; skip no row."),
    ] = None,
    fit_share: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="Fit the model again on this share; run on the rest.",
            show_default="0.3, if it was fitted on this log",
        ),
    ] = None,
    runs: Annotated[int, typer.Option(metavar="N", help="Shuffle and run this many times.")] = 1,
    seed: Seed = 0,
    workers: Workers = None,
    plot: PlotFolder = None,
    trace: TraceFile = None,
    live: Annotated[bool, typer.Option("--live", help="Apply it and go through a running worker.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run an experiment on a randomised log, to see what it would have earned and said."""
    from stream_app.offline.replay.replay import replay

    _check_outputs(plot, trace, inputs=[experiment, file])
    columns: dict[str, Any] = {"arm": arm, "reward": reward, "label": label, "probability": probability}
    columns |= {"timestamp": timestamp, "ignore": ignore or ()}
    if live:
        from stream_app.streaming.live_replay import replay_live

        given = {"impute": impute, "fit-share": fit_share, "runs": runs != 1, "plot": plot, "trace": trace}
        for option, value in given.items():
            require(not value, f"--{option} works only in memory. Drop it, or drop --live.")
        result = run(replay_live(kafka(), experiment, file, seed=seed, **columns))
    else:
        with progress_bar() as progress:
            progress(f"Reading {file}", 0.0)
            result = replay(
                experiment,
                file,
                **columns,
                impute=impute,
                fit_share=fit_share,
                runs=runs,
                seed=seed,
                workers=workers,
                progress=lambda done: progress("Replaying", done),
            )
    _report(result, plot, trace, as_json=as_json)


def _check_outputs(plot: Path | None, trace: Path | None, inputs: list[Path]) -> None:
    """Before the runs, which can be long."""
    from stream_app.tables.writing import require_writable

    require(not (plot and plot.is_file()), f"--plot {plot} is a file. Name a folder.")
    if trace:
        require_writable(trace)
        require_no_overwrite("--trace", trace, *inputs)


def _report(result: "Simulation | Replay", plot: Path | None, trace: Path | None, *, as_json: bool) -> None:
    answer(result.as_dict(), result.summary(), as_json=as_json)
    if trace:
        from stream_app.tables.writing import write_table

        write_table(result.trace, trace)
        note(f"Saved {trace}")
    if plot:
        from stream_app.reports.figures import save
        from stream_app.reports.run_plots import plots_of

        note(*(f"Saved {path}" for path in save(plots_of(result), plot)))
