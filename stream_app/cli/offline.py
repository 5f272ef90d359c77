"""Commands that try an experiment before it meets real visitors."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import typer

from stream_app.cli.kafka import DEFAULT_BROKER, DEFAULT_PREFIX, Broker, Prefix, cluster
from stream_app.cli.model import Data
from stream_app.cli.output import AsJson, console, print_json, progress_bar
from stream_app.errors import require

if TYPE_CHECKING:
    from stream_app.offline.replay.replay import Replay
    from stream_app.offline.simulation.result import Simulation
    from stream_app.streaming.cluster import Cluster

ExperimentFile = Annotated[Path, typer.Argument(metavar="EXPERIMENT.toml", help="The experiment's file.")]
Seed = Annotated[int, typer.Option(help="The same inputs and seed give the same result.")]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Processes to use. Default: one a core.")]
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
    experiment: ExperimentFile,
    file: Data,
    arm: Annotated[str | None, _column("The arm that each visitor was shown.")] = None,
    reward: Annotated[str | None, _column("Their reward.")] = None,
    label: Annotated[str | None, _column("In place of those two: the arm that earns 1.")] = None,
    probability: Annotated[str | None, _column("The chance of the arm shown, if it was not fixed.")] = None,
    timestamp: Annotated[str | None, _column("The visit's time. Default: timestamp, if it is there.")] = None,
    ignore: Annotated[list[str] | None, _column("One recorded later, which may depend on the arm.")] = None,
    impute: Annotated[
        str | None,
        typer.Option(metavar="nearest", help="Take unseen rewards from like visitors; skip no row."),
    ] = None,
    fit_share: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Fit the model again on this share; run on the rest."),
    ] = None,
    runs: Annotated[int, typer.Option(metavar="N", help="Shuffle and run this many times.")] = 1,
    seed: Seed = 0,
    workers: Workers = None,
    plot: PlotFolder = None,
    trace: TraceFile = None,
    live: Annotated[bool, typer.Option("--live", help="Apply it and go through a running worker.")] = False,
    broker: Broker = DEFAULT_BROKER,
    prefix: Prefix = DEFAULT_PREFIX,
    as_json: AsJson = False,
) -> None:
    """Run an experiment on a randomised log, to see what it would have earned and said."""
    from stream_app.offline.replay.replay import replay

    _check_outputs(plot, trace, inputs=[experiment, file])
    columns: dict[str, Any] = {"arm": arm, "reward": reward, "label": label, "probability": probability}
    columns |= {"timestamp": timestamp, "ignore": ignore or ()}
    if live:
        given = {"impute": impute, "fit-share": fit_share, "runs": runs != 1, "plot": plot, "trace": trace}
        for option, value in given.items():
            require(not value, f"--{option} works only in memory. Drop it, or drop --live.")
        result = _replay_live(cluster(broker, prefix), experiment, file, columns, seed)
    else:
        with progress_bar() as progress:
            progress(f"Reading {file}", 0.0)
            result = replay(
                experiment,
                file,
                **columns,
                impute=cast(Literal["nearest"] | None, impute),
                fit_share=fit_share,
                runs=runs,
                seed=seed,
                workers=workers,
                progress=lambda done: progress("Replaying", done),
            )
    _report(result, plot, trace, as_json=as_json)


def _replay_live(kafka: "Cluster", path: Path, file: Path, columns: dict[str, Any], seed: int) -> "Replay":
    from stream_app.config.experiment import Experiment
    from stream_app.model import Model
    from stream_app.offline.replay.replay import read_log
    from stream_app.offline.runs import generator, require_whole
    from stream_app.streaming.live_replay import replay_live

    require_whole("seed", seed, 0)
    experiment = Experiment.load(path)
    log = read_log(experiment, file, Model.load(experiment.model) if experiment.model else None, **columns)
    # Rewards are drawn by group and arm, which fixed shares do not tilt, however unequal.
    if columns["probability"]:
        log = log.evened(generator(seed, 0))
    return replay_live(kafka, experiment, log, seed=seed)


def _check_outputs(plot: Path | None, trace: Path | None, inputs: list[Path]) -> None:
    """Before the runs, which can be long."""
    from stream_app.tables.writing import require_writable

    require(not (plot and plot.is_file()), f"--plot {plot} is a file. Name a folder.")
    if trace:
        require_writable(trace)
        clash = trace.exists() and any(path.exists() and trace.samefile(path) for path in inputs)
        require(not clash, f"--trace {trace} would overwrite an input. Choose another name.")


def _report(result: "Simulation | Replay", plot: Path | None, trace: Path | None, *, as_json: bool) -> None:
    if as_json:
        print_json(result.as_dict())
    else:
        console().print(result.summary())
    saved = []
    if trace:
        from stream_app.tables.writing import write_table

        write_table(result.trace, trace)
        saved.append(trace)
    if plot:
        from stream_app.reports.run_plots import plots_of, save

        saved += save(plots_of(result), plot)
    for path in saved:
        console(stderr=True).print(f"Saved {path}", soft_wrap=True)
