"""A worker's CPU per raw event, with history, beside bare aiokafka copying the same records."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from confluent_kafka.admin import NewTopic

from benchmarks.worker import WARM_UP, held_back, save_model, total, written
from stream_app.durations import now
from stream_app.streaming.local_broker import LocalBroker
from tests.kafka import Deployment
from tests.sources.shop import DAY, MINUTE, ORDER, VISIT, event, sources_file

AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/130.0 Safari/537.36"


def journey(number):
    """Ten events: two earlier sessions, a visit, and for one visitor in five an order."""
    visitor, today = f"visitor-{number:028d}", now()
    times = [today - (1 + number % 6) * day * DAY + step * MINUTE for day in (2, 1) for step in range(4)]
    for time_of_page in times:
        yield event(visitor, time_of_page, agent=AGENT, path=f"/products/{number % 5000}")
    yield event(visitor, today, VISIT, agent=AGENT)
    if number % 5:
        yield event(visitor, today, "Cart Viewed", agent=AGENT)
    else:
        yield event(visitor, today, ORDER, agent=AGENT, revenue=59.9, order_id=number)


def measure(deployment, folder, visitors):
    topic = deployment.topic("shop")
    deployment.admin.create_topics([NewTopic(topic, 4)])[topic].result()
    save_model(folder / "model")
    rule = {"event": ORDER, "window": "1h"}
    deployment.apply("checkout", model=str(folder / "model"), visits={"event": VISIT}, reward=rule)
    worker = deployment.worker("--sources", str(sources_file(folder, topic)), session_timeout="10s")
    process, warm = psutil.Process(worker.wait_until_ready().process.pid), WARM_UP // 10
    for first, end in ((0, warm), (warm, warm + visitors)):
        with held_back(deployment) as write:
            for each in (each for number in range(first, end) for each in journey(number)):
                write("shop", each["anonymousId"], json.dumps(each))
        before = sum(process.cpu_times()[:2])
        while written(deployment, "assignments") < end or total(worker, "assignments_total") < end:
            time.sleep(0.1)
        cpu = sum(process.cpu_times()[:2]) - before
    worker.process.kill()
    copy = [sys.executable, "-m", "benchmarks.bare_copy", deployment.address, deployment.topic("outcomes")]
    bare = subprocess.run([*copy, str(10 * end), topic], capture_output=True, text=True, check=True).stdout
    return 1e6 * cpu / (10 * visitors), 1e6 * float(bare) / (10 * end)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=600_000)
    options = parser.parse_args(arguments)
    with (
        TemporaryDirectory() as name,
        LocalBroker(folder := Path(name)) as broker,
        Deployment(broker.address, folder) as deployment,
    ):
        ours, bare = measure(deployment, folder, options.events // 10)
    print(f"CPU µs per raw event: worker {ours:.2f}, copy {bare:.2f}, ratio {ours / bare:.2f}×")


if __name__ == "__main__":
    main()
