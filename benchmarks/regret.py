"""What the bandits lose or earn, in simulation and on two public logs: `python benchmarks/regret.py`."""

import argparse
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import pyarrow as pa
from pyarrow import compute, json

from stream_app import Experiment, fit, replay, simulate

SHOP = {
    "shares": [0.30, 0.25, 0.20, 0.12, 0.08, 0.05],
    "means": [[0.06, 0.08, 0.10, 0.12, 0.14, 0.16]] * 4,
    "arm_spread": 0.12,
    "cell_spread": 0.09,
}
NO_VERDICTS = {"floor": 0, "stopping": {"rule": "none"}}
POLICIES: dict[str, dict[str, Any]] = {
    "ucb, alpha 1, no floor": {"policy": "ucb", "ucb": {"alpha": 1}, **NO_VERDICTS},
    "ucb": {"policy": "ucb"},
    "ucb, no floor": {"policy": "ucb", **NO_VERDICTS},
    "thompson": {"policy": "thompson"},
    "thompson, no floor": {"policy": "thompson", **NO_VERDICTS},
    "linucb": {"policy": "linucb"},
    "linucb, alpha 1, no floor": {"policy": "linucb", "linucb": {"alpha": 1}, **NO_VERDICTS},
}


def experiment(policy: str, arms: list[str], **settings: Any) -> Experiment:
    return Experiment.from_dict({"name": "regret", "arms": arms, **POLICIES[policy], **settings})


def report(policy: str, values: list[float], digits: int) -> None:
    error = stdev(values) / len(values) ** 0.5
    print(f"  {policy:<28}{fmean(values):8.{digits}f} ± {error:.{digits}f}", flush=True)


def shop(policies: list[str], runs: int, workers: int | None) -> None:
    print(f"Conversions lost in 200,000 visitors, ± standard error of {runs} runs")
    for policy in policies:
        wanted = experiment(policy, list("abcd"), world=SHOP)
        results = simulate(wanted, runs=runs, visits=200_000, workers=workers).results
        report(policy, [run.regret for run in results], 0)


def posture(path: Path, policies: list[str], runs: int, workers: int | None) -> None:
    print(f"Posture: mean reward in %, ± standard error of {runs} shuffles")
    arms, table = ["sitting", "lying", "walking"], json.read_json(pa.input_stream(path))
    table = table.filter(compute.is_in(table["activity"], pa.array(arms)))
    model = fit(table, reward="activity=sitting", features="x,y,z", clusters=10)
    shuffles = {"model": model, "fit_share": 0.3, "runs": runs, "workers": workers}
    for policy in policies:
        results = replay(experiment(policy, arms), table, label="activity", **shuffles).results
        report(policy, [100 * one.mean_reward for one in results], 1)


def hillstrom(path: Path, policies: list[str], runs: int, workers: int | None) -> None:
    print(f"Hillstrom: mean reward in %, ± standard error of {runs} shuffles")
    arms = ["No E-Mail", "Mens E-Mail", "Womens E-Mail"]
    model = fit(path, reward="visit", where="segment=No E-Mail")
    shuffles = {"model": model, "fit_share": 0.3, "runs": runs, "workers": workers}
    for policy in policies:
        results = replay(experiment(policy, arms), path, arm="segment", reward="visit", **shuffles).results
        report(policy, [100 * one.mean_reward for one in results], 2)
        found = sum(one.status.arms[0].verdict == "better" for one in results)
        print(f"    the men's e-mail was found better in {found} of {runs}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="of the simulation; 0 leaves it out")
    parser.add_argument("--shuffles", type=int, default=20, help="of each log")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--policy", action="append", choices=POLICIES, help="by default, all")
    parser.add_argument("--posture", type=Path, help="JSON Lines with the series x, y and z, and activity")
    parser.add_argument("--hillstrom", type=Path, help="the MineThatData e-mail log, with segment and visit")
    options = parser.parse_args()
    policies = options.policy or list(POLICIES)
    if options.runs:
        shop(policies, options.runs, options.workers)
    if options.posture:
        posture(options.posture, policies, options.shuffles, options.workers)
    if options.hillstrom:
        hillstrom(options.hillstrom, policies, options.shuffles, options.workers)


if __name__ == "__main__":
    main()
