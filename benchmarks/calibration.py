"""How often each policy gives a wrong verdict under default stopping: `python benchmarks/calibration.py`.

Every world is a hard one: its variants tie with the control or sit exactly on the margin, where any
`better`, or any `not_better`, is wrong.
"""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import numpy as np
from pyarrow import csv

from stream_app import Experiment, simulate
from stream_app.config.experiment import PolicyName

RISK = 0.05
WEEK = {"groups": {"weekend": {"days": ["sat", "sun"]}, "weekday": {}}}

Settings = dict[str, Any]


def lifted(*lifts: float, rates: tuple[float, ...] = (0.2, 0.3), **world: Any) -> Settings:
    """Two groups, in both of which each variant has its lift."""
    means = [[rate * (1 + lift) for rate in rates] for lift in (0, *lifts)]
    return {"world": {"shares": [0.7, 0.3], "means": means, **world}}


WORLDS: dict[str, Settings] = {
    "1 variant": lifted(0),
    "4 variants": lifted(0, 0, 0.05, 0.05),
    "8 variants": lifted(0, 0, 0.05, 0.05, -0.3, -0.4, -0.5, -0.6),
    # The clear winners hand their risk on to the others, which tests Holm's step-down with a margin.
    "8 with 4 winners": lifted(0, 0, 0.05, 0.05, 0.5, 0.5, 0.5, 0.5, rates=(0.4, 0.5)),
    "base-rate step": lifted(0, 0.05, visits_per_day=6000, drift=[{"day": 2, "factor": 1.5}]),
    "unequal delays": lifted(0, rates=(0.05, 0.1), visits_per_day=4000, delays=["1m", "20h"]),
    "skewed revenue": lifted(0, 0.05, rates=(5, 8), sd=40, buyers=0.1, distribution="lognormal")
    | {"reward": {"kind": "amount"}},
    # +10% on five days and −25% on two, for a year
    "cancelling seasons": {
        "seasons": WEEK,
        "world": {"means": [[0.2, 0.2], [0.15, 0.22]]},
    },
}


def upworthy(path: Path, count: int, seed: int) -> Iterator[Settings]:
    """Worlds with the click rates of real headline tests. The file sorts arms by clicks, so shuffle them."""
    table, rng = csv.read_csv(path), np.random.default_rng(seed)
    tests, rates = np.array(table["test_id"]), np.array(table["clicks"]) / np.array(table["impressions"])
    names, sizes = np.unique(tests, return_counts=True)
    for name in rng.choice(names[sizes > 1], count, replace=False):
        yield {"world": {"means": rng.permutation(rates[tests == name]).tolist()}}


def errors(
    policy: str, settings: Settings, runs: int, seed: int, workers: int | None, options: argparse.Namespace
) -> list[tuple[bool, bool]]:
    """For each run, whether it had a wrong verdict, and whether a wrong `best_in_group`."""
    arms = [f"arm{number}" for number in range(len(settings["world"]["means"]))]
    if "seasons" in settings:
        settings = settings | {"world": settings["world"] | {"visits_per_day": options.visits / 364}}
    experiment = Experiment.from_dict({"name": "calibration", "arms": arms, "policy": policy, **settings})
    simulation = simulate(
        experiment, runs=runs, visits=options.visits, seed=seed, workers=workers, growth=options.growth
    )
    return [(run.wrong, run.wrong_group) for run in simulation.results]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--visits", type=int, default=60_000, help="the most in one run")
    parser.add_argument("--growth", type=float, default=0.01, help="of the visitors, between plans")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--policy", action="append", choices=get_args(PolicyName), help="by default, all")
    parser.add_argument("--world", action="append", choices=[*WORLDS, "upworthy"], help="by default, all")
    parser.add_argument("--upworthy", type=Path, help="a CSV of test_id, impressions and clicks by headline")
    options = parser.parse_args()
    runs, policies = options.runs, options.policy or get_args(PolicyName)
    worlds = options.world or [*WORLDS, *(["upworthy"] if options.upworthy else [])]
    if "upworthy" in worlds and not options.upworthy:
        parser.error("the upworthy world needs --upworthy FILE")

    # Among dozens of cells that are all exactly at the risk, one would pass two standard errors by chance.
    highest = RISK + 3 * math.sqrt(RISK * (1 - RISK) / runs)
    print(f"{runs} runs a cell; over {highest:.1%} is more than sampling error\n")
    print(f"{'world':<20}{'policy':<16}{'wrong':>7}{'in a group':>12}")
    failed = False
    for world in worlds:
        for policy in policies:
            # Policies get different visitors, so that their cells are independent evidence.
            seed = 1000 * options.seed + get_args(PolicyName).index(policy)
            if world == "upworthy":
                each = enumerate(upworthy(options.upworthy, runs, seed), seed * runs)
                found = [errors(policy, settings, 1, number, 1, options)[0] for number, settings in each]
            else:
                found = errors(policy, WORLDS[world], runs, seed, options.workers, options)
            wrong, wrong_group = np.mean(found, axis=0)
            failed |= max(wrong, wrong_group) > highest
            print(f"{world:<20}{policy:<16}{wrong:>7.1%}{wrong_group:>12.1%}", flush=True)
    raise SystemExit(int(failed))


if __name__ == "__main__":
    main()
