"""From a visit to its committed assignment, over Kafka and over HTTP, for new visitors with three series.

Visits leave on a random schedule and are timed from it, so a stall counts against all that it delays.
"""

import argparse
import asyncio
import gc
import json
import time

import aiohttp
import numpy as np
import uvloop
from confluent_kafka import OFFSET_END

from benchmarks.rig import kafka
from benchmarks.traffic import PAGE, fitted, histories

GIVE_UP_SECONDS = 10


def schedule(rate, seconds):
    """When each visit is due, and its JSON. A visitor's id ends in the visit's number."""
    features, run = histories(1000), time.time_ns()
    due = np.random.default_rng(0).exponential(1 / rate, rate * seconds).cumsum().tolist()
    visits = [
        json.dumps({"experiment": "e", "visitor_id": f"{run}-{n}", "features": features[n % 1000], **PAGE})
        for n in range(len(due))
    ]
    gc.collect()
    gc.freeze()
    return due, visits


def over_kafka(deployment, worker, rate, seconds):
    """Seconds that each answered visit waited, as a `read_committed` consumer sees it."""
    producer, topic = deployment.producer(**{"linger.ms": 1}), deployment.topic("visits")
    consumer = deployment.consumer("assignments", OFFSET_END)
    due, visits = schedule(rate, seconds)
    producer.list_topics(topic)
    consumer.consume(1, 1.5)  # until both have connected
    started, sent, waits = time.perf_counter(), 0, []
    while len(waits) < len(due) and (elapsed := time.perf_counter() - started) < seconds + GIVE_UP_SECONDS:
        while sent < len(due) and due[sent] <= elapsed:
            producer.produce(topic, visits[sent], str(sent))
            sent += 1
        producer.poll(0)
        records = consumer.consume(10_000, 0.001)
        elapsed = time.perf_counter() - started
        waits += [elapsed - due[int(record.key().partition(b"-")[2])] for record in records]
    consumer.close()
    return waits


def over_http(deployment, worker, rate, seconds):
    waits = []

    async def request(session, visit, moment):
        async with session.post(f"http://127.0.0.1:{worker.port}/v1/assign", data=visit) as response:
            await response.read()
        if response.ok:
            waits.append(time.perf_counter() - moment)

    async def load(due, visits):
        async with (
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session,
            asyncio.TaskGroup() as tasks,
        ):
            started = time.perf_counter()
            for visit, offset in zip(visits, due, strict=True):
                while (early := started + offset - time.perf_counter()) > 0:
                    await asyncio.sleep(max(early, 0.001))
                tasks.create_task(request(session, visit, started + offset))

    uvloop.run(load(*schedule(rate, seconds)))
    return waits


RUNS = (("Kafka", over_kafka, (20, 1000, 10_000)), ("HTTP", over_http, (50, 1000)))


def main(arguments=None):
    parser = argparse.ArgumentParser(description="From a visit to its committed assignment.")
    parser.add_argument("--seconds", type=int, default=15, help="at each rate")
    parser.add_argument("--partitions", type=int, default=4)
    options = parser.parse_args(arguments)
    with kafka() as deploy, deploy() as deployment:
        fitted().save(model := deployment.folder / "model")
        deployment.apply(
            "e", options.partitions, arms=["a", "b", "c"], model=str(model), reward={"window": "1h"}
        )
        worker = deployment.worker(session_timeout="10s").wait_until_ready()
        over_kafka(deployment, worker, 1000, 30)  # until Java has compiled the broker's paths
        print("Milliseconds  a second   median   99th percentile   slowest   unanswered")
        for name, run, rates in RUNS:
            for rate in rates:
                waits = run(deployment, worker, rate, options.seconds)
                median, tail, slowest = 1000 * np.percentile(waits, [50, 99, 100])
                missing = rate * options.seconds - len(waits)
                print(f"{name:<12}{rate:10,}{median:9.1f}{tail:18.1f}{slowest:10.1f}{missing:13}", flush=True)


if __name__ == "__main__":
    main()
