"""Arguments and options that commands in several files take."""

from pathlib import Path
from typing import Annotated

import typer

from stream_app.durations import SECOND, milliseconds
from stream_app.errors import UserError, require

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="The experiment's name.")]
ExperimentFile = Annotated[Path, typer.Argument(metavar="EXPERIMENT.toml", help="The experiment's file.")]
VisitorsFile = Annotated[
    Path,
    typer.Argument(metavar="FILE", help="One row a visitor: CSV, JSON Lines or Parquet, gzipped or not."),
]
Seed = Annotated[int, typer.Option(metavar="N", help="The same inputs and seed give the same result.")]
Partitions = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=256,
        metavar="N",
        help="For a new prefix: the most workers that can share it.",
        show_default="4",
    ),
]


def seconds(option: str, duration: str) -> float:
    try:
        return milliseconds(duration) / SECOND
    except UserError as error:
        raise UserError(f"{option}: {error}") from None


def require_no_overwrite(option: str, output: Path, *inputs: Path) -> None:
    for path in inputs:
        require(
            not (output.exists() and path.exists() and output.samefile(path)),
            f"{option} {output} would overwrite an input. Choose another name.",
        )
