"""Visits until every variant has a verdict: `python benchmarks/stopping.py`."""

import argparse
import math
from statistics import fmean, stdev
from typing import Any, get_args

import numpy as np

from stream_app import Experiment, simulate
from stream_app.arrays import Floats
from stream_app.config.experiment import Mode

RISK = 0.05
MOST_VISITS = 20_000_000

# The example of Russac et al., and each mode's mean stop at risk 0.1 in a separate implementation.
RUSSAC = {"shares": [0.4, 0.5, 0.1], "means": [[0.1, 0.4, 0.3], [0.2, 0.5, 0.2], [0.5, 0.1, 0.1]]}
REFERENCE = {"active": 8747, "proportional": 14485, "agnostic": 14982, "oblivious": 65589}

SHARES, RATES = np.array([0.4, 0.3, 0.2, 0.1]), np.array([0.03, 0.05, 0.08, 0.12])
LIFTS = [(10,), (40,), (10, 15, -12, -20), (5, 20, -15, -30)]


def stops(settings: dict[str, Any], runs: int, workers: int | None) -> list[float]:
    arms = [f"arm{number}" for number in range(len(settings["world"]["means"]))]
    experiment = Experiment.from_dict({"name": "stopping", "arms": arms, **settings})
    simulation = simulate(experiment, runs=runs, visits=MOST_VISITS, workers=workers)
    return [run.stop_visits for run in simulation.results]


def shown(visits: list[float]) -> str:
    return f"{fmean(visits):>10,.0f} ± {stdev(visits) / len(visits) ** 0.5:<7,.0f}"


def modes(runs: int, workers: int | None) -> None:
    print(f"Track-and-Stop at risk 0.1: mean visits ± standard error of {runs} runs, and the reference")
    for mode in get_args(Mode):
        stopping: dict[str, Any] = {"rule": "glr", "threshold": "practical", "risk": 0.1, "margin": 0}
        if mode != "oblivious":
            stopping["weights"] = {"a": 1, "b": 1, "c": 1}
        settings = {"policy": "track_and_stop", "track_and_stop": {"mode": mode}, "stopping": stopping}
        visits = stops(settings | {"world": RUSSAC}, runs, workers)
        print(f"  {mode:<14}{shown(visits)}{REFERENCE[mode]:>8,}{fmean(visits) / REFERENCE[mode] - 1:>+8.1%}")


def growthbook_interval(control: Floats, variant: Floats, n: int, alpha: float) -> tuple[Floats, Floats]:
    """The lift and its half-width from two rates of n visitors each, as gbstats 0.8.0 computes them.

    That is its `SequentialTwoSidedTTest` with the default tuning, after Waudby-Smith et al. (2023). The
    package itself needs numpy 1, so it cannot be installed beside this one.
    """
    variance = (variant * (1 - variant) / control**2 + (1 - control) * variant**2 / control**3) / n
    rho_squared = (-2 * math.log(alpha) + math.log(1 - 2 * math.log(alpha))) / 5000
    grown = 2 * n * rho_squared
    return variant / control - 1, np.sqrt(
        variance * 2 * (grown + 1) * math.log((grown + 1) ** 0.5 / alpha) / grown
    )


def growthbook_stops(rates: Floats, runs: int) -> list[float]:
    """An even split with Bonferroni's correction, looked at like ours after every 1% more visitors."""
    rng, arms = np.random.default_rng(0), len(rates)
    conversions, decided = np.zeros((runs, arms)), np.full((runs, arms - 1), math.inf)
    n = 0
    while np.isinf(decided).any():
        n += (step := max(n // 100, 1))
        conversions += rng.binomial(step, rates, conversions.shape)
        with np.errstate(divide="ignore", invalid="ignore"):
            lift, radius = growthbook_interval(
                conversions[:, :1] / n, conversions[:, 1:] / n, n, RISK / (arms - 1)
            )
        decided[np.isinf(decided) & (np.abs(lift) > radius) & (radius > 0)] = n * arms
    return decided.max(axis=1).tolist()


def against_growthbook(runs: int, workers: int | None) -> None:
    print(f"Mean visits ± standard error: `split` ({runs} runs), GrowthBook ({10 * runs}), and their ratio")
    for lifts in LIFTS:
        means = np.outer(1 + np.array([0, *lifts]) / 100, RATES)
        world = {"shares": SHARES.tolist(), "means": means.tolist()}
        ours = stops({"policy": "split", "stopping": {"margin": 0}, "world": world}, runs, workers)
        theirs = growthbook_stops(means @ SHARES, 10 * runs)
        name = ", ".join(f"{lift:+}%" for lift in lifts)
        print(f"  {name:<24}{shown(ours)}{shown(theirs)}{fmean(ours) / fmean(theirs):>6.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode-runs", type=int, default=300, help="0 leaves that table out")
    parser.add_argument("--peer-runs", type=int, default=100, help="0 leaves that table out")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    if options.mode_runs:
        modes(options.mode_runs, options.workers)
    if options.peer_runs:
        against_growthbook(options.peer_runs, options.workers)


if __name__ == "__main__":
    main()
