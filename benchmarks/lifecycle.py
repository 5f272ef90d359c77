"""How long pause, resume, stop and rollback take to change what two workers serve."""

import argparse
import asyncio
import time
from collections import defaultdict
from statistics import median

import aiohttp

from benchmarks.rig import kafka
from stream_app.streaming import control
from tests.kafka import eventually

VISITORS = 32  # enough to fall in every partition, and so on both workers

# Each act, and the reasons and arms that show that it has taken effect.
ACTS = {
    "pause": (lambda definition: definition.after("pause"), {"paused"}, {"a"}),
    "resume": (lambda definition: definition.after("resume"), {"new", "returning"}, {"a", "b"}),
    "stop": (lambda definition: definition.stopped({None: "b"}), {"stopped"}, {"b"}),
    "rollback": (lambda definition: definition.stopped({}), {"stopped"}, {"a"}),
}


async def served(session, workers, name, reasons, arms):
    """Whether every visitor gets what they should. Each is answered by the worker that owns them."""

    async def ask(visitor):
        url = f"http://127.0.0.1:{workers[visitor % len(workers)].port}/v1/assign"
        async with session.post(url, json={"experiment": name, "visitor_id": visitor}) as response:
            answer = await response.json()
        return answer.get("reason") in reasons and answer["arm"] in arms

    return all(await asyncio.gather(*map(ask, range(VISITORS))))


async def measure(deployment, name, seconds):
    """From before the command connects to Kafka until a whole round of answers has followed it."""
    async with aiohttp.ClientSession() as session:
        while not await served(session, deployment.workers, name, *ACTS["resume"][1:]):
            pass
        for label, (act, reasons, arms) in ACTS.items():
            started = time.monotonic()
            await control.revise(deployment.cluster, name, act)
            while not await served(session, deployment.workers, name, reasons, arms):
                pass
            seconds[label].append(time.monotonic() - started)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    options, seconds = parser.parse_args(arguments), defaultdict(list)
    with kafka() as deploy, deploy() as deployment:
        for number in range(options.rounds):
            deployment.apply(f"e{number}", reward={"window": "1h"})
        workers = [deployment.worker(session_timeout="10s") for _ in range(2)]
        for worker in workers:
            worker.wait_until_ready()
        inbox = f'topic="{deployment.topic("inbox")}"'
        eventually(lambda: all(inbox in worker.get("/metrics")[1] for worker in workers))
        for number in range(options.rounds):
            asyncio.run(measure(deployment, f"e{number}", seconds))
    print(f"{'Seconds to reach two workers':<32}{'median':>8}{'longest':>9}")
    for label, taken in seconds.items():
        print(f"{label:<32}{median(taken):8.3f}{max(taken):9.3f}")


if __name__ == "__main__":
    main()
