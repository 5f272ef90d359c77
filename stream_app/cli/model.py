"""Commands that make, show and apply a model."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
import typer

from stream_app.cli.arguments import AsJson, Seed, VisitorsFile, require_no_overwrite
from stream_app.cli.output import answer, note, print_lines, progress_bar
from stream_app.errors import require

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file written by fit.")]

LINES_AT_ONCE = 65_536


def fit(
    file: VisitorsFile,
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
        typer.Option(
            metavar="COL=VALUE", help="Use only these rows, such as the control's. Can be repeated."
        ),
    ] = None,
    clusters: Annotated[
        str | None,
        typer.Option(metavar="K|NAME=K,…", help="Clusters per series. Default: 2 to 10, by silhouette."),
    ] = None,
    encoder: Annotated[
        Literal["dtw", "mean"],
        typer.Option(metavar="dtw|mean", help="Cluster each series by shape, or take its mean."),
    ] = "dtw",
    risk: Annotated[
        float, typer.Option(metavar="P", help="The chance of splitting a group in which nothing matters.")
    ] = 0.05,
    max_groups: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="0 sets no limit, and grows partykit's default tree.", show_default="8"
        ),
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Find groups of visitors in past data, and save them as a model."""
    from stream_app.offline.fit import fit
    from stream_app.reports.model import description, groups_text
    from stream_app.saving import require_place

    require_place(output)  # before the fit, which can be long
    require_no_overwrite("-o", output, file)
    with progress_bar() as progress:
        progress(f"Reading {file}", 0.0)
        model = fit(
            file,
            reward=reward,
            features=features,
            where=where,
            clusters=clusters,
            encoder=encoder,
            risk=risk,
            max_groups=max_groups,
            seed=seed,
            progress=progress,
        )
    model.save(output)
    saved = f"\nSaved {output}. For its clusters and tree: stream-app describe {output}"
    answer(description(model), groups_text(model), saved, as_json=as_json)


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
    answer(description(loaded), full_text(loaded), as_json=as_json)
    if plot:
        from stream_app.reports.figures import save
        from stream_app.reports.model_plots import plots_of

        note(*(f"Saved {path}" for path in save(plots_of(loaded), plot)))


def encode(model: ModelFile, file: VisitorsFile, as_json: AsJson = False) -> None:
    """Print each row's group and cluster labels, as JSON lines."""
    from stream_app.model import Model
    from stream_app.tables.table import read_table

    loaded, table = Model.load(model), read_table(file)
    present = [feature for feature in loaded.features if table.has(feature.name)]
    absent = ", ".join(repr(feature.name) for feature in loaded.features if feature not in present)
    require(
        bool(present), f"{table.name} has none of the columns that {model} reads: {absent}. Check the file."
    )
    encoding = loaded.encode({f.name: table.column(f.name, f.kind) for f in present}, len(table))

    lines = msgspec.json.Encoder()
    for first in range(0, len(table), LINES_AT_ONCE):
        batch = slice(first, first + LINES_AT_ONCE)
        rows = [
            {"group": loaded.groups[group], "clusters": dict(zip(loaded.series, labels, strict=True))}
            for group, labels in zip(
                encoding.groups[batch].tolist(), encoding.labels[batch].tolist(), strict=True
            )
        ]
        print_lines(lines.encode_lines(rows))

    if absent:
        note(f"{table.name} lacks {absent}: read as missing in every row.")
    if encoding.fallbacks:
        note(
            f"{encoding.fallbacks:,} of {len(table):,} rows had a missing value or an unseen category "
            "where the tree asks for one, and took the larger branch."
        )
