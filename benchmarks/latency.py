"""How long /v1/assign takes, under a steady stream of new visitors with three series each."""

import argparse
import asyncio
import gc
import json
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import numpy as np
import uvloop

from benchmarks.worker import histories, save_model
from stream_app.streaming.local_broker import LocalBroker
from tests.kafka import Deployment


async def load(port, rate, seconds, label):
    """Requests leave on a schedule and are timed from it, so a stall counts against all that it delays."""
    features, waits, statuses = histories(1000), [], Counter()
    due = np.random.default_rng(0).exponential(1 / rate, rate * seconds).cumsum().tolist()
    bodies = [
        json.dumps(
            {"experiment": "latency", "visitor_id": f"{label}-{number}", "features": features[number % 1000]}
        )
        for number in range(len(due))
    ]

    async def request(session, body, moment):
        async with session.post(f"http://127.0.0.1:{port}/v1/assign", data=body) as response:
            await response.read()
        waits.append(time.perf_counter() - moment)
        statuses[response.status] += 1

    gc.collect()
    gc.freeze()
    async with (
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session,
        asyncio.TaskGroup() as tasks,
    ):
        started = time.perf_counter()
        for body, offset in zip(bodies, due, strict=True):
            while (early := started + offset - time.perf_counter()) > 0:
                await asyncio.sleep(max(early, 0.001))
            tasks.create_task(request(session, body, started + offset))
    return 1000 * np.percentile(waits, [50, 99, 100]), len(waits) - statuses[200]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30, help="at each rate")
    options = parser.parse_args(arguments)
    with (
        TemporaryDirectory() as name,
        LocalBroker(folder := Path(name)) as broker,
        Deployment(broker.address, folder) as deployment,
    ):
        save_model(folder / "model")
        deployment.apply(
            "latency", arms=["a", "b", "c"], model=str(folder / "model"), reward={"window": "1h"}
        )
        port = deployment.worker(session_timeout="10s").wait_until_ready().port
        uvloop.run(load(port, 300, 40, "warm-up"))  # until Java has compiled the broker's paths
        print("requests/s   median ms   99th percentile   slowest   failed")
        for rate in (50, 1000):
            (median, tail, slowest), failed = uvloop.run(load(port, rate, options.seconds, rate))
            print(f"{rate:10,}{median:12.1f}{tail:18.1f}{slowest:10.1f}{failed:9}", flush=True)


if __name__ == "__main__":
    main()
