"""The kinds of result in Russac et al., "A/B/n testing with control in the presence of subpopulations".

    python examples/russac.py -o plots

Draws stopping times by mode, stated risk against observed error, and each arm's rate by season.
"""

import argparse
from pathlib import Path

from stream_app import Experiment, simulate
from stream_app.reports import run_plots
from stream_app.reports.comparisons import stopping_table
from stream_app.reports.figures import save

ARMS = ["control", "b", "c"]

# The authors' example: three subpopulations that matter equally, though the traffic is uneven.
WORLD = {"shares": [0.4, 0.5, 0.1], "means": [[0.1, 0.4, 0.3], [0.2, 0.5, 0.2], [0.5, 0.1, 0.1]]}
WEIGHTS = {"first": 1, "second": 1, "third": 1}

SEASONS = {"weekend": {"days": ["sat", "sun"]}, "evening": {"hours": [18, 24]}, "other": {}}
SEASONAL_WORLD = {
    "visits_per_day": 2000,
    "means": [[0.05, 0.08, 0.06], [0.08, 0.09, 0.07], [0.03, 0.10, 0.04]],
}


def experiment(mode: str, *, even: bool = False) -> Experiment:
    """The paper's method. With `even`, its baseline: the same rule, with all arms sampled alike."""
    stopping = {"rule": "glr", "threshold": "practical", "risk": 0.1, "margin": 0}
    return Experiment.from_dict(
        {
            "name": mode,
            "arms": ARMS,
            "group_by": "subpopulation",
            "groups": list(WEIGHTS),
            "policy": "track_and_stop",
            "track_and_stop": {"mode": mode},
            "floor": 1 if even else 0,
            # Oblivious mode never sees the groups, so it can only weight them as the traffic does.
            "stopping": stopping if mode == "oblivious" else stopping | {"weights": WEIGHTS},
            "world": WORLD,
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-o", "--output", type=Path, default=Path("plots"), help="the folder to draw in")
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--visits", type=int, default=500_000, help="the most in one run")
    options = parser.parse_args()

    experiments = {mode: experiment(mode) for mode in ("active", "proportional", "agnostic")}
    experiments["even split"] = experiment("agnostic", even=True)
    experiments["oblivious"] = experiment("oblivious")
    results = {name: simulate(e, runs=options.runs, visits=options.visits) for name, e in experiments.items()}
    print(stopping_table(results))

    seasonal = {"name": "seasonal", "arms": ARMS, "seasons": {"groups": SEASONS}, "world": SEASONAL_WORLD}
    two_weeks = simulate(Experiment.from_dict(seasonal | {"floor": 1}), runs=options.runs, visits=28_000)
    figures = {
        "stopping_by_mode": run_plots.stopping_times(results),
        "calibration": run_plots.calibration(results),
        "rates_by_season": run_plots.rates(two_weeks),
    }
    for path in save(figures, options.output):
        print("Saved", path)


if __name__ == "__main__":
    main()
