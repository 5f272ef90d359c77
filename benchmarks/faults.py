"""The long fault run: seeded faults on one broker, then on three, judged by the independent checker."""

import argparse
import gc
import random
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.faults.harness import Harness, kafka_cluster
from tests.kafka import Deployment

WEIGHTS = {
    "kill": 20,
    "kill_in_transaction": 12,
    "kill_while_sealing": 5,
    "kill_in_recovery": 10,
    "freeze": 14,
    "terminate": 12,
    "join_or_leave": 14,
    "restart_broker": 4,
    "abort_upstream": 4,
    "hold_upstream_open": 2,
    "add_partitions": 3,
}


def run(folder, *, brokers, faults, seed, rate):
    # Every kind at least once. Retention comes first, as it voids the windows before it.
    chance = random.Random(seed)
    drawn = [
        *WEIGHTS,
        *chance.choices(list(WEIGHTS), list(WEIGHTS.values()), k=max(faults - len(WEIGHTS) - 1, 0)),
    ]
    chance.shuffle(drawn)
    with (
        kafka_cluster(folder, brokers) as nodes,
        Deployment(",".join(n.address for n in nodes), folder) as deployment,
    ):
        harness, started = Harness(deployment, nodes, seed=seed, rate=rate, grace=13), time.monotonic()
        for number, fault in enumerate(["overtake_reader", *drawn], 1):
            harness.inject(fault)
            print(f"{time.monotonic() - started:6.0f} s  {number:4} {fault}", file=sys.stderr, flush=True)
        gc.disable()  # the checker keeps millions of tuples, which collections would walk again and again
        broken, alerts = harness.finish()
        gc.enable()
        uncommitted = {"isolation.level": "read_uncommitted"}
        aborted = (
            sum(1 for _ in deployment.records("assignments", **uncommitted))
            - harness.traffic.sent.visits.total()
        )
    sent = harness.traffic.sent
    print(f"{brokers} broker(s), seed {seed}: {harness.injected.total()} faults, {sent.events:,} events")
    print(f"  faults: {dict(harness.injected)}")
    print(f"  assignments written and then aborted: {aborted:,}")
    print(f"  visitors whose reward an outage kept from Kafka for most of a window: {len(sent.delayed):,}")
    print(f"  workers that exited by themselves: {dict(harness.exits)}")
    print(f"  alerts: {dict(Counter(alert['kind'] for alert in alerts))}")
    print(f"  broken promises: {dict(broken) or 'none'}", flush=True)
    return not broken


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, nargs=2, default=(180, 20), help="on one broker, and on three")
    parser.add_argument("--rate", type=int, default=4000, help="events a second")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the logs and Kafka's data")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        kept = [
            run(
                (options.keep or Path(scratch)) / f"{size}-brokers",
                brokers=size,
                faults=faults,
                seed=options.seed,
                rate=options.rate,
            )
            for size, faults in zip((1, 3), options.faults, strict=True)
            if faults
        ]
    sys.exit(not all(kept))


if __name__ == "__main__":
    main()
