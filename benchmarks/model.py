"""The model beside dtaidistance's C library and R's partykit, in CPU time on one core."""

import random
import shutil
import subprocess
from collections.abc import Callable

import numpy as np
from dtaidistance import dtw as peer_dtw
from dtaidistance.clustering.kmeans import KMeans

from benchmarks.timing import fastest
from stream_app.arrays import Floats, Ints
from stream_app.model import ctree, dtw
from stream_app.model.features import Series
from stream_app.model.kmeans import kmeans
from stream_app.model.settings import Settings
from stream_app.model.training import train
from stream_app.model.tree import Tree

CENTROIDS = {"presence": 7, "duration": 7, "events": 6}
LEVELS = [0] * 5 + [8] * 3

# Reads columns of doubles, the reward last. Prints the least CPU time of its runs, and each row's leaf.
PARTYKIT = """
suppressMessages(library(partykit))
input <- file("stdin", "rb")
data <- as.data.frame(matrix(readBin(input, "double", {rows} * 9), ncol = 9))
data[6:8] <- lapply(data[6:8], factor)
control <- ctree_control(majority = TRUE, saveinfo = FALSE)
seconds <- Inf
for (run in 1:{runs}) {{
  seconds <- min(seconds, sum(system.time(tree <- ctree(V9 ~ ., data, control = control))[1:2]))
}}
cat(seconds, fitted(tree)[["(fitted)"]])
"""


def main() -> None:
    encoding(visitors=100, shortest=2, longest=14)
    encoding(visitors=4_000, shortest=2, longest=14)
    encoding(visitors=64, shortest=365, longest=365)
    clustering(count=2_000, shortest=2, longest=14, k=10)
    clustering(count=100, shortest=365, longest=365, k=4)
    if not shutil.which("Rscript"):
        raise SystemExit("The tree's peer needs R: apt install r-cran-partykit")
    for rows in (2_000, 100_000, 1_000_000):
        tree(rows)


def encoding(visitors: int, shortest: int, longest: int) -> None:
    """Ours goes on to the group. The peer stops at the labels, from one C call for each feature."""
    rng = np.random.default_rng(0)
    lists = {name: waves(rng, visitors, shortest, longest) for name in CENTROIDS}
    columns = {name: Series.from_lists(rows) for name, rows in lists.items()}
    rewards = sum(column.means() for column in columns.values()) + rng.normal(size=visitors)
    model = train(Settings(reward="reward", features=tuple(columns), clusters=CENTROIDS), columns, rewards)
    centroids = {source.name: [np.array(points) for points in source.centroids] for source in model.inputs}

    def peer_labels(name: str) -> Ints:
        k = len(centroids[name])
        distances = peer_dtw.distance_matrix_fast(
            centroids[name] + lists[name],
            block=((0, k), (k, k + visitors)),
            compact=True,
            parallel=False,
            use_pruning=False,  # it returns wrong distances
        )
        return np.asarray(distances).reshape(k, visitors).argmin(axis=0)

    theirs, expected = fastest(lambda: np.column_stack([peer_labels(name) for name in columns]), runs=3)
    ours, found = fastest(lambda: model.encode(columns, visitors), runs=15)
    if not np.array_equal(found.labels, expected):
        raise AssertionError("The labels differ from dtaidistance's.")
    first = {name: column.take([0]) for name, column in columns.items()}
    alone, _ = fastest(lambda: model.encode(first, 1), runs=50)
    print(
        f"Encoding {visitors:,} visitors, 3 series of {points(shortest, longest)}: "
        f"{theirs / ours:.0f}× dtaidistance ({ours / visitors * 1e6:,.2f} µs a visitor against "
        f"{theirs / visitors * 1e6:,.2f}; a batch of one takes {alone * 1e6:,.0f} µs)"
    )


def clustering(count: int, shortest: int, longest: int, k: int, seeds: int = 3) -> None:
    """One k-means++ start for each seed. The peer makes one DBA step an iteration, its fastest setting."""
    lists = waves(np.random.default_rng(1), count, shortest, longest)
    series = Series.from_lists(lists)

    def ours(seed: int) -> Series:
        return kmeans(series, k, np.random.default_rng(seed), restarts=1).centroids

    def theirs(seed: int) -> Series:
        random.seed(seed)
        np.random.seed(seed)
        peer = KMeans(k, max_dba_it=1, dists_options={"use_c": True}, show_progress=False)
        peer.fit(lists, use_parallel=False)
        return Series.from_lists(peer.means)

    def measure(run: Callable[[int], Series], runs: int) -> tuple[float, float]:
        seconds, results = fastest(lambda: [run(seed) for seed in range(seeds)], runs)
        return seconds / seeds, np.mean([dtw.nearest(series, found)[1].sum() for found in results])

    (our_time, our_inertia), (their_time, their_inertia) = measure(ours, runs=3), measure(theirs, runs=1)
    print(
        f"DBA k-means, {count:,} series of {points(shortest, longest)}, K = {k}: "
        f"{their_time / our_time:.0f}× dtaidistance ({our_time:.3f} s against {their_time:.3f}), "
        f"with {our_inertia / their_inertia:.1%} of its inertia"
    )


def tree(rows: int) -> None:
    """Both grow the full tree, and must put the rows in the same groups."""
    rng = np.random.default_rng(2)
    inputs = np.vstack([rng.normal(size=(5, rows)), rng.integers(0, 8, (3, rows))])
    rates = 0.05 + 0.05 * (inputs[0] > 0) + 0.04 * (inputs[5] < 3) + 0.03 * (inputs[1] > 1) * (inputs[6] < 4)
    rewards = (rng.random(rows) < rates).astype(np.float64)
    ours, nodes = fastest(lambda: ctree.grow(inputs, LEVELS, rewards, risk=0.05), runs=5)
    groups = Tree(nodes, LEVELS).descend(inputs)[0].tolist()

    command = ["Rscript", "-e", PARTYKIT.format(rows=rows, runs=2)]
    output = subprocess.check_output(command, input=np.vstack([inputs, rewards]).tobytes())
    theirs, *leaves = map(float, output.split())
    if not len(set(groups)) == len(set(leaves)) == len(set(zip(groups, leaves, strict=True))):
        raise AssertionError("The groups differ from partykit's.")
    print(
        f"The tree, {rows:,} rows of 8 features, {len(set(groups))} groups: {theirs / ours:.0f}× partykit "
        f"({ours:.4f} s against {theirs:.3f}; {ours / rows * 1e6:.2f} µs a row)"
    )


def waves(rng: np.random.Generator, count: int, shortest: int, longest: int) -> list[Floats]:
    """Noisy sine waves of several frequencies, phases and levels."""
    return [
        np.sin(np.linspace(0, np.pi * rng.integers(1, 4), length) + rng.integers(3) * 2)
        + rng.integers(3)
        + rng.normal(0, 0.3, length)
        for length in rng.integers(shortest, longest + 1, count)
    ]


def points(shortest: int, longest: int) -> str:
    return f"{longest} points" if shortest == longest else f"{shortest} to {longest} points"


if __name__ == "__main__":
    main()
