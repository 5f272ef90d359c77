"""A model, described for a person or as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from rich.console import Group, RenderableType
from rich.text import Text
from rich.tree import Tree

from stream_app import screen
from stream_app.model import Model, rules
from stream_app.model.inputs import Clusters

_BARS = "▁▂▃▄▅▆▇█"
_SPARK_POINTS = 32


def description(model: Model) -> dict[str, Any]:
    """Everything that the text shows, as JSON-ready values."""
    groups = zip(model.rules().items(), model.sizes, model.shares, model.means, strict=True)
    return {
        "rows": model.rows,
        "settings": model.settings,
        "features": model.features,
        "left_out": model.left_out,
        "groups": [
            {"group": group, "rule": rule, "rows": rows, "share": share, "mean_reward": mean}
            for (group, rule), rows, share, mean in groups
        ],
        "series": {
            series.name: {
                "clusters": len(series.centroids),
                "centroids": series.centroids,
                "sizes": series.sizes[:-1],
                "empty": series.sizes[-1],
                "silhouettes": series.silhouettes,
            }
            for series in clustered(model)
        },
        "tree": [
            {"rows": node.rows, "mean_reward": node.mean, "rule": rules.rule(path, model.inputs)}
            | ({"children": node.children, "p_value": node.split.p_value} if node.split else {})
            for node, path in zip(model.tree.nodes, rules.paths(model.tree.nodes), strict=True)
        ],
    }


def groups_text(model: Model) -> RenderableType:
    """The groups, the clusters that their rules name, and whatever about the fit might surprise."""
    asked = {model.inputs[node.split.input].name for node in model.tree.nodes if node.split}
    shapes = [part for series in clustered(model) if series.name in asked for part in _series_text(series)]
    return Group(*_groups_text(model), *shapes, "", *map(Text, _notes(model)))


def _groups_text(model: Model) -> list[RenderableType]:
    table = screen.table("Group", ">Rows", ">Share", ">Mean reward", "Who")
    groups = zip(model.rules().items(), model.sizes, model.shares, model.means, strict=True)
    for (group, rule), rows, share, mean in groups:
        table.add_row(group, f"{rows:,}", f"{share:.1%}", f"{mean:.4g}", Text(rule))
    return [Text(model.title(), "bold"), "", table]


def full_text(model: Model) -> RenderableType:
    parts = [*_groups_text(model), "", *map(Text, _notes(model))]
    for series in clustered(model):
        parts += _series_text(series)
        if scores := [f"{count}: {score:.2f}" for count, score in sorted(series.silhouettes.items())]:
            parts.append(f"Silhouette by clusters: {', '.join(scores)}")
    if len(model.groups) > 1:
        footnote = "A missing value, or a category that a split never saw, takes the branch with more rows."
        parts += ["", Text("Tree", "bold"), _tree_text(model), footnote]
    return Group(*parts)


def clustered(model: Model) -> list[Clusters]:
    return [source for source in model.inputs if isinstance(source, Clusters)]


def _notes(model: Model) -> Iterator[str]:
    yield f"Features: {', '.join(f'{feature.name} ({feature.kind})' for feature in model.features)}."
    for name, reason in model.left_out.items():
        yield f"Left out {name}: {reason}. Name it in --features to keep it."
    for series in clustered(model):
        found, asked = len(series.centroids), model.settings.clusters_of(series.name)
        if asked and found < asked:
            yield f"{series.name}: found {_clusters(found)}, not {asked}, as it has too few common shapes."
    if len(model.groups) == 1 and model.settings.max_groups != 1:
        yield "There is one group: no feature divides the rows into large parts whose rewards differ."


def _series_text(series: Clusters) -> Iterator[RenderableType]:
    yield ""
    yield Text(f"{series.name}: {_clusters(len(series.centroids))}", "bold")
    points = [point for centroid in series.centroids for point in centroid]
    table = screen.table("Cluster", ">Rows", ">Points", ">Lowest", ">Highest", "Centroid")
    for label, (centroid, rows) in enumerate(zip(series.centroids, series.sizes, strict=False)):
        extremes = f"{min(centroid):.4g}", f"{max(centroid):.4g}"
        table.add_row(str(label), f"{rows:,}", str(len(centroid)), *extremes, _spark(centroid, points))
    table.add_row(str(len(series.centroids)), f"{series.sizes[-1]:,}", "0", "", "", "empty or absent")
    yield table


def _spark(centroid: Sequence[float], scale: Sequence[float]) -> str:
    """The centroid as a row of bars, on a scale that it shares with the series' other centroids."""
    low, high = min(scale), max(scale)
    means = [part.mean() for part in np.array_split(centroid, min(len(centroid), _SPARK_POINTS))]
    return "".join(_BARS[round(np.interp(mean, (low, high), (0, len(_BARS) - 1)))] for mean in means)


def _tree_text(model: Model) -> Tree:
    groups = dict(zip(model.tree.leaves, model.groups, strict=True))
    branches = [Tree("") for _ in model.tree.nodes]
    for number, (node, path) in enumerate(zip(model.tree.nodes, rules.paths(model.tree.nodes), strict=True)):
        ending = f"; splits with {p_text(node.split.p_value)}" if node.split else ""
        branches[number].label = Text.assemble(
            (f"{groups[number]}: " if number in groups else "", "bold"),
            rules.rule(path[-1:], model.inputs),
            (f" ({node.rows:,} rows, mean {node.mean:.4g}{ending})", "dim"),
        )
        branches[number].children = [branches[child] for child in node.children]
    return branches[0]


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def _clusters(count: int) -> str:
    return "1 cluster" if count == 1 else f"{count} clusters"
