"""A worker's CPU per event, beside bare aiokafka copying the same records."""

import argparse
import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import msgpack
import numpy as np
import psutil
import pyarrow as pa
from confluent_kafka.admin import OffsetSpec

from stream_app import fit
from stream_app.streaming.local_broker import LocalBroker
from tests.kafka import Deployment, eventually

CLUSTERS = {"presence": 5, "hour": 5, "duration": 10}
WARM_UP = 20_000
# With these, which no experiment reads, a visit averages about 390 bytes as JSON.
PAGE = {
    "url": "/checkout/pay",
    "user_agent": "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0",
}
CASES = {
    "JSON": {},
    "MessagePack": {"encode": msgpack.packb},
    "JSON, 266-byte visits": {"small": True},
    "JSON, with rewards and closing windows": {"rewarded": True},
    "JSON, 90% in one group": {"hot": True},
    "JSON, 50 experiments": {"experiments": 50},
}


def histories(count, seed=0):
    """Three series of 2 to 14 points for each visitor."""
    random = np.random.default_rng(seed)
    return [
        {
            "presence": random.integers(0, 2, length).tolist(),
            "hour": random.uniform(0, 24, length).round(2).tolist(),
            "duration": random.lognormal(4, 1, length).round(1).tolist(),
        }
        for length in random.integers(2, 15, count)
    ]


def save_model(path):
    rows = [{**row, "reward": float(np.mean(row["duration"]) > 80)} for row in histories(5000, seed=1)]
    fit(pa.Table.from_pylist(rows), reward="reward", clusters=CLUSTERS).save(path)


def total(worker, metric):
    return sum(
        map(float, re.findall(rf"^stream_app_{metric}\b.* (\S+)$", worker.get("/metrics")[1], re.MULTILINE))
    )


def written(deployment, topic):
    ends = deployment.admin.list_offsets(dict.fromkeys(deployment.partitions(topic), OffsetSpec.latest()))
    return sum(end.result().offset for end in ends.values())


@contextmanager
def held_back(deployment):
    """Yields a function that writes an event. None can be read until the block ends, and then all can."""
    producer = deployment.producer(
        **{"transactional.id": deployment.cluster.prefix, "transaction.timeout.ms": 900_000}
    )
    producer.init_transactions()
    producer.begin_transaction()

    def write(topic, key, value):
        while len(producer) > 50_000:
            producer.poll(0.01)
        producer.produce(deployment.topic(topic), value, key)

    yield write
    producer.commit_transaction()


def measure(
    deployment, model, visits, *, encode=json.dumps, rewarded=False, hot=False, small=False, experiments=1
):
    """CPU microseconds per input event for the worker and for the copy, and the worker's events a second."""
    for number in range(experiments):
        deployment.apply(
            f"e{number}",
            arms=["a", "b", "c"],
            model=str(model),
            reward={"window": "2s" if rewarded else "1h"},
        )
    worker = deployment.worker(session_timeout="10s").wait_until_ready()
    process, features = psutil.Process(worker.process.pid), histories(20_000)
    rewards = 0
    for first, end in ((0, WARM_UP), (WARM_UP, WARM_UP + visits)):
        earlier = first + rewards
        with held_back(deployment) as write:
            for number in range(first, end):
                visitor, history = (
                    f"visitor-{number:012d}",
                    features[0 if hot and number % 10 else number % len(features)],
                )
                common = {
                    "experiment": f"e{number % experiments}",
                    "visitor_id": visitor,
                    "timestamp": time.time_ns() // 10**6,
                }
                write("visits", visitor, encode({**common, "features": history, **({} if small else PAGE)}))
                if rewarded and number % 5 == 0:
                    write("rewards", visitor, encode({**common, "reward_id": number}))
                    rewards += 1
        started, before = time.monotonic(), sum(process.cpu_times()[:2])
        # Offsets first, since a scrape costs the worker time. They count transaction markers too.
        while written(deployment, "assignments") < end or total(worker, "assignments_total") < end:
            time.sleep(0.1)
        seconds = time.monotonic() - started
        if rewarded:
            eventually(lambda: time.sleep(0.4) or not total(worker, "open_windows"))
        cpu = sum(process.cpu_times()[:2]) - before
    worker.process.kill()

    records, events = end + rewards, end + rewards - earlier
    sources = [deployment.topic("visits"), deployment.topic("rewards")]
    copy = [
        sys.executable,
        "-m",
        "benchmarks.bare_copy",
        deployment.address,
        deployment.topic("outcomes"),
        str(records),
    ]
    bare = float(subprocess.run([*copy, *sources], capture_output=True, text=True, check=True).stdout)
    return 1e6 * cpu / events, 1e6 * bare / records, events / seconds


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visits", type=int, default=600_000)
    parser.add_argument("--only", help="run the cases whose name contains this")
    options = parser.parse_args(arguments)
    with TemporaryDirectory() as name, LocalBroker(folder := Path(name)) as broker:
        save_model(folder / "model")
        print(f"{'CPU µs per event':<42}{'worker':>8}{'copy':>8}{'ratio':>8}{'events/s':>11}")
        for case, settings in CASES.items():
            if (options.only or "") in case:
                with Deployment(broker.address, folder) as deployment:
                    ours, bare, rate = measure(deployment, folder / "model", options.visits, **settings)
                print(f"{case:<42}{ours:8.2f}{bare:8.2f}{ours / bare:7.2f}×{rate:11,.0f}", flush=True)


if __name__ == "__main__":
    main()
