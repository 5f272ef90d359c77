"""Commands that make, show and apply a model."""

import sys
from pathlib import Path
from typing import Annotated, cast

import msgspec
import typer

from stream_app.cli.output import AsJson, console, print_json, progress_bar
from stream_app.errors import UserError

Data = Annotated[
    Path,
    typer.Argument(metavar="FILE", help="One row a visitor: CSV, JSON Lines or Parquet, gzipped or not."),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file written by fit.")]

_LINES_AT_ONCE = 65_536


def fit(
    file: Data,
    reward: Annotated[
        str, typer.Option(metavar="COL", help="The reward's column. COL=VALUE is 1 where it has that value.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    features: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Columns to use. Default: all but ids, times and free text."),
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="COL=VALUE", help="Use only these rows, such as the control's."),
    ] = None,
    clusters: Annotated[
        str | None, typer.Option(metavar="K|NAME=K,…", help="Clusters per series. Default: by silhouette.")
    ] = None,
    encoder: Annotated[
        str, typer.Option(metavar="dtw|mean", help="Cluster each series by shape, or take its mean.")
    ] = "dtw",
    risk: Annotated[
        float, typer.Option(help="The chance of splitting a group in which nothing matters.")
    ] = 0.05,
    max_groups: Annotated[
        int | None,
        typer.Option(metavar="N", help="Default: few enough to learn. 0 grows partykit's default tree."),
    ] = None,
    seed: Annotated[int, typer.Option(help="The same rows and seed give the same model.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Find groups of visitors in past data, and save them as a model."""
    from stream_app.model.settings import Encoder
    from stream_app.offline.fit import fit
    from stream_app.reports.model import description, groups_text

    # Before the fit, which can be long.
    if not output.parent.is_dir():
        raise UserError(f"Cannot write {output}: there is no folder {output.parent}. Create it first.")
    if output.exists() and file.exists() and output.samefile(file):
        raise UserError(f"-o {output} would overwrite the data. Choose another name, such as groups.model.")
    with progress_bar() as progress:
        progress(f"Reading {file}", 0.0)
        model = fit(
            file,
            reward=reward,
            features=features,
            where=where,
            clusters=clusters,
            encoder=cast(Encoder, encoder),
            risk=risk,
            max_groups=max_groups,
            seed=seed,
            progress=progress,
        )
    model.save(output)
    if as_json:
        print_json(description(model))
    else:
        console().print(groups_text(model))
        console().print(
            f"\nSaved {output}. For its clusters and tree: stream-app describe {output}", soft_wrap=True
        )


def describe(
    model: ModelFile,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Draw centroids, silhouettes, an alignment and the tree."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a model's groups in words, its clusters and its tree."""
    from stream_app.model import Model
    from stream_app.reports.model import description, full_text

    loaded = Model.load(model)
    if as_json:
        print_json(description(loaded))
    else:
        console().print(full_text(loaded))
    if plot:
        from stream_app.reports.model_plots import save_plots

        for path in save_plots(loaded, plot):
            console(stderr=True).print(f"Saved {path}", soft_wrap=True)


def encode(model: ModelFile, file: Data, as_json: AsJson = False) -> None:
    """Print each row's group and cluster labels, as JSON lines."""
    from stream_app.model import Model
    from stream_app.tables.table import read_table

    loaded, table = Model.load(model), read_table(file)
    present = [feature for feature in loaded.features if table.has(feature.name)]
    absent = ", ".join(repr(feature.name) for feature in loaded.features if feature not in present)
    if not present:
        raise UserError(f"{table.name} has none of the columns that {model} reads: {absent}. Check the file.")
    encoding = loaded.encode({f.name: table.column(f.name, f.kind) for f in present}, len(table))

    lines = msgspec.json.Encoder()
    for first in range(0, len(table), _LINES_AT_ONCE):
        batch = slice(first, first + _LINES_AT_ONCE)
        rows = [
            {"group": loaded.groups[group], "clusters": dict(zip(loaded.series, labels, strict=True))}
            for group, labels in zip(
                encoding.groups[batch].tolist(), encoding.labels[batch].tolist(), strict=True
            )
        ]
        sys.stdout.buffer.write(lines.encode_lines(rows))
    sys.stdout.buffer.flush()

    notes = console(stderr=True)
    if absent:
        notes.print(f"{table.name} lacks {absent}: read as missing in every row.", soft_wrap=True)
    if encoding.fallbacks:
        notes.print(
            f"{encoding.fallbacks:,} of {len(table):,} rows had a missing value or an unseen category "
            "where the tree asks for one, and took the larger branch.",
            soft_wrap=True,
        )
