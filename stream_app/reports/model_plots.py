"""A model's figures: centroids, silhouettes, a DTW alignment and the tree."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stream_app.model import Model, dtw, rules
from stream_app.model.clustering import chosen
from stream_app.model.inputs import Clusters
from stream_app.reports.figures import COLOURS, FAINT, Plot, styled
from stream_app.reports.model import clustered, p_text

_INK, _ACCENT = COLOURS[:2]
_MARKED_POINTS = 40  # a longer line is drawn without markers


def plots_of(model: Model) -> dict[str, Figure]:
    """Each figure that applies to the model, by the name of its file."""
    figures: dict[str, Figure] = {}
    with styled():
        if series := [source for source in clustered(model) if source.centroids]:
            figures |= {"centroids": centroids(series), "silhouettes": silhouettes(series)}
        if varied := [source for source in series if len(source.centroids) > 1]:
            figures["alignment"] = alignment(varied[0])
        return figures | {"tree": tree(model)}


def centroids(series: Sequence[Clusters]) -> Figure:
    figure, panels = _panels(len(series), "The typical shapes of each series", width=6.0)
    for axes, source in zip(panels, series, strict=True):
        for label, centroid in enumerate(source.centroids):
            axes.plot(
                range(1, len(centroid) + 1),
                centroid,
                marker="." if len(centroid) <= _MARKED_POINTS else "",
                linestyle=("-", "--", ":", "-.")[label // 10 % 4],  # the colours repeat after ten
                label=f"{label} ({source.sizes[label] / sum(source.sizes):.0%})",
            )
        axes.set(title=source.name, xlabel="Point, oldest first", ylabel="Value")
        axes.legend(
            title="Cluster (rows)",
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            fontsize="small" if len(source.centroids) <= 12 else "xx-small",
            ncols=math.ceil(len(source.centroids) / 22),
        )
    return figure


def silhouettes(series: Sequence[Clusters]) -> Figure:
    figure, panels = _panels(len(series), "How well separated the clusters are (1 is best)", width=4.5)
    for axes, source in zip(panels, series, strict=True):
        scores = source.silhouettes
        used = chosen(scores)
        colours = [_ACCENT if count == used else FAINT for count in scores]
        bars = axes.bar(list(scores), list(scores.values()), color=colours)
        axes.bar_label(bars, fmt="%.2f", fontsize="small")
        axes.set(title=f"{source.name}: {used} used", xlabel="Number of clusters", ylabel="Mean silhouette")
        axes.set(xticks=list(scores), xlim=(min(scores) - 1, max(scores) + 1))
        axes.set_ylim(min(0, *scores.values()), 1.08)
    return figure


def alignment(source: Clusters) -> Figure:
    """How DTW pairs the points of the two largest clusters' centroids. A model keeps no visitor's series."""
    labels = sorted(np.argsort(source.sizes[:-1], kind="stable")[-2:])
    a, b = (np.array(source.centroids[label]) for label in labels)
    path = dtw.alignment(a, b)
    figure, (pairs, grid) = _panels(2, f"A DTW alignment of two centroids of {source.name}", width=5.5)
    marker = "o" if max(len(a), len(b)) <= _MARKED_POINTS else ""
    for i, j in path[:: math.ceil(len(path) / 100)]:
        pairs.plot([i + 1, j + 1], [a[i], b[j]], color=FAINT, linewidth=0.8)
    for label, points, colour in zip(labels, (a, b), (_INK, _ACCENT), strict=True):
        pairs.plot(range(1, len(points) + 1), points, marker=marker, color=colour, label=f"Cluster {label}")
    pairs.set(title="Grey lines join matched points", xlabel="Point, oldest first", ylabel="Value")
    pairs.legend()
    grid.plot(*(path + 1).T, marker=marker, color="black")
    grid.set(title="The warping path", xlabel=f"Point of cluster {labels[0]}")
    grid.set(ylabel=f"Point of cluster {labels[1]}")
    grid.yaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def tree(model: Model) -> Figure:
    """The tree from left to right, each leaf level with the bar of its mean reward."""
    nodes, leaves = model.tree.nodes, model.tree.leaves
    paths = rules.paths(nodes)
    depth = max(1, *map(len, paths))
    heights = dict(zip(leaves, map(float, range(len(leaves))), strict=True))
    for number in reversed(range(len(nodes))):  # children come after their parents
        if children := nodes[number].children:
            heights[number] = sum(heights[child] for child in children) / 2

    figure = Plot(textwrap.fill(model.title(), 80), 2.5 * depth + 5.5, 0.85 * len(leaves) + 1.4)
    branches, bars = figure.subplots(1, 2, sharey=True, width_ratios=(2.5 * depth, 3.5))
    for number, (node, path) in enumerate(zip(nodes, paths, strict=True)):
        if not node.split:
            continue
        x, y, source = len(path), heights[number], model.inputs[node.split.input]
        question = f"{_wrapped(rules.subject(source), 20)}\n{p_text(node.split.p_value)}"
        box = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": _INK}
        branches.text(x, y, question, ha="center", va="center", fontsize=9, bbox=box)
        for child, above in zip(node.children, (True, False), strict=True):
            end = x + 1 if nodes[child].split else depth
            branches.plot([x, x, end], [y, heights[child], heights[child]], color=FAINT)
            branches.annotate(
                _wrapped(rules.condition(source, paths[child][-1:]), 26),
                (x, heights[child]),
                xytext=(3, 3 if above else -3),
                textcoords="offset points",
                va="bottom" if above else "top",
                fontsize=8.5,
            )
    branches.set(xlim=(-0.3, depth), ylim=(len(leaves) - 0.4, -0.6))
    branches.set_axis_off()

    means = bars.barh(range(len(leaves)), model.means, height=0.5, color=_INK)
    bars.bar_label(means, fmt="%.3g", padding=4, bbox={"facecolor": "white", "edgecolor": "none", "pad": 1})
    bars.axvline(nodes[0].mean, color=_ACCENT, linestyle="--", linewidth=1, zorder=0)
    names = [f"{group}\n{share:.0%} of rows" for group, share in zip(model.groups, model.shares, strict=True)]
    bars.set_yticks(range(len(leaves)), names)
    bars.tick_params(labelleft=True, left=False)
    bars.margins(x=0.2)
    bars.set_xlabel(f"Mean reward (dashed: everyone, {nodes[0].mean:.3g})")
    return figure


def _panels(count: int, title: str, width: float) -> tuple[Figure, list[Axes]]:
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    figure = Plot(title, max(width * columns, 5.5), 3.6 * rows + 0.4)
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for axes in panels:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure, panels


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(text, width, max_lines=2, placeholder=" …")
