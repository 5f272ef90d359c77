"""How soon the commands answer, and a restarted worker serves. Kernels have been compiled before."""

import argparse
import json
import time
from statistics import median
from urllib.request import urlopen

from benchmarks.rig import kafka
from benchmarks.traffic import fitted, histories
from stream_app.streaming.local.broker import stop_process
from tests.kafka import command

YEAR = (365, 366)


def timed(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def succeeds(run, *arguments):
    return timed(lambda: run(*arguments).check_returncode())[0]


def restart(deployment, visitor):
    """Seconds until a worker is ready, and then for its first request."""
    ready, worker = timed(lambda: deployment.worker(session_timeout="10s").wait_until_ready())
    visit = {"experiment": "e", "visitor_id": visitor, "features": histories(1, visitor, YEAR)[0]}
    address, body = f"http://127.0.0.1:{worker.port}/v1/assign", json.dumps(visit).encode()
    first, _ = timed(lambda: urlopen(address, body).read())
    stop_process(worker.process)
    return ready, first


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = range(parser.parse_args(arguments).rounds)
    with kafka() as deploy, deploy() as deployment:
        fitted(300, YEAR).save(model := deployment.folder / "model")
        deployment.apply("e", model=str(model), reward={"window": "1h"})
        restart(deployment, len(rounds))
        ready, first = zip(*(restart(deployment, visitor) for visitor in rounds), strict=True)
        results = {
            "--help": [succeeds(command, "--help") for _ in rounds],
            "status": [succeeds(deployment.command, "status", "e") for _ in rounds],
            "a restarted worker is ready": ready,
            "its first request, with three 365-point series": first,
        }
    print(f"{'Seconds':<48}{'median':>8}{'slowest':>9}")
    for name, seconds in results.items():
        print(f"{name:<48}{median(seconds):8.3f}{max(seconds):9.3f}")


if __name__ == "__main__":
    main()
