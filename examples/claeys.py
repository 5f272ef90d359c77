"""The kinds of result in Claeys et al. (2024), on bandits whose contexts are time series.

    python examples/claeys.py -o plots
    python examples/claeys.py -o plots --data windows.jsonl --label activity --arms sitting,lying,walking

Draws centroids, silhouettes, a DTW alignment, the tree, regret over time and regret against the number of
clusters, and prints the table of mean reward ± SD. Each row's label names the arm that earns 1 on it.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa

from stream_app import Experiment, Model, fit, replay
from stream_app.offline.replay.result import Replay
from stream_app.reports import model_plots, run_plots
from stream_app.reports.comparisons import reward_table
from stream_app.reports.figures import save
from stream_app.tables.table import read_table

ARMS = "banner,coupon,video"


def generated(rows: int) -> pa.Table:
    """Visitors whose best arm shows in the shape of `duration`, and not in its mean. `pages` says nothing."""
    rng = np.random.default_rng(0)
    kinds, habits = rng.integers(3, size=(2, rows))
    shapes = (lambda t: 2 * t, lambda t: 2 - 2 * t, lambda t: 2 - 4 * abs(t - 0.5))

    def series(shape: int) -> list[float]:
        times = np.linspace(0, 1, rng.integers(6, 15)) ** rng.uniform(0.7, 1.4)  # each at their own pace
        return (shapes[shape](times) + rng.normal(0, 0.25, len(times))).tolist()

    tastes = (0.85, 0.1, 0.05), (0.3, 0.65, 0.05), (0.05, 0.1, 0.85)  # the chance of each arm, by kind
    best = [rng.choice(ARMS.split(","), p=tastes[kind]) for kind in kinds]
    columns = {"duration": list(map(series, kinds)), "pages": list(map(series, habits))}
    return pa.table(columns | {"best": list(map(str, best))})


class Study:
    """Fits on 30% of the rows and replays on the others, shuffled anew for each run."""

    def __init__(self, data: object, label: str, arms: list[str], runs: int) -> None:
        table = read_table(data)
        self.table = table.take([value in arms for value in table.categories(label)])
        self.series = [name for name in table.names if table.kind(name) == "series"]
        self.label, self.arms, self.runs = label, arms, runs

    def model(self, arm: str | None = None, **options: object) -> Model:
        """With its tree fitted on the rewards of one arm, by default the control."""
        return fit(self.table, reward=f"{self.label}={arm or self.arms[0]}", features=self.series, **options)

    def replay(self, policy: str, model: Model | None, floor: float = 0) -> Replay:
        settings = {"name": policy, "arms": self.arms, "policy": policy, "floor": floor}
        settings |= {"stopping": {"rule": "none"}, "ucb": {"alpha": 1}, "linucb": {"alpha": 1}}
        experiment = Experiment.from_dict(settings)
        return replay(experiment, self.table, label=self.label, model=model, fit_share=0.3, runs=self.runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-o", "--output", type=Path, default=Path("plots"), help="the folder to draw in")
    parser.add_argument(
        "--data", type=Path, help="a file with series and a label, in place of generated data"
    )
    parser.add_argument("--label", default="best", help="the label's column")
    parser.add_argument("--arms", default=ARMS, help="the labels to use, the control first")
    parser.add_argument("--rows", type=int, default=1500, help="of generated data")
    parser.add_argument("--clusters", type=int, nargs="+", default=[1, 2, 3, 5, 10], help="the counts to try")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    study = Study(
        options.data or generated(options.rows), options.label, options.arms.split(","), options.runs
    )
    control, most = study.arms[0], max(options.clusters)

    table = {
        "Uniform": {control: study.replay("ucb", None, floor=1)},
        "UCB": {control: study.replay("ucb", None)},
    }
    for prefix, settings in ("", {"encoder": "mean"}), ("DBA-", {"clusters": most}):
        models = {arm: study.model(arm, **settings) for arm in study.arms}
        table[f"{prefix}LinUCB"] = {control: study.replay("linucb", models[control])}
        table[f"{prefix}CTREE-UCB"] = {arm: study.replay("ucb", model) for arm, model in models.items()}
    table["DBA-CTREE-Thompson"] = {control: study.replay("thompson", models[control])}
    over_time = run_plots.regret({policy: replays[control] for policy, replays in table.items()})

    # One series at a time, while the others keep the most clusters.
    by_clusters: dict[str, dict[int, Replay]] = {name: {} for name in study.series}
    for name, replays in by_clusters.items():
        for count in sorted(options.clusters):
            counts = dict.fromkeys(study.series, most) | {name: count}
            replays[count] = study.replay("ucb", study.model(clusters=counts))
            if count < most:
                table[f"DBA-CTREE-UCB, {count} for {name}"] = {control: replays[count]}

    print(reward_table(table))
    print(f"\nColumns: the arm that the tree was fitted on. DBA: {most} clusters a series, unless stated.\n")
    figures = {"regret": over_time, "regret_by_clusters": run_plots.regret_by_clusters(by_clusters)}
    for path in save(model_plots.plots_of(study.model()) | figures, options.output):
        print("Saved", path)


if __name__ == "__main__":
    main()
