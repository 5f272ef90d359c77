"""A worker on a backlog, beside bare aiokafka copying the same records, Quix Streams and stock Faust."""

import argparse
import json
import time
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median

import msgspec
from confluent_kafka.admin import NewTopic, OffsetSpec

from benchmarks import peers
from benchmarks.rig import cpu, kafka, total
from benchmarks.traffic import PAGE, fitted, histories, journey
from stream_app.durations import now
from tests.kafka import eventually
from tests.sources.shop import ORDER, VISIT, sources_file

WARM_UP = 50_000
COPIES = 3  # a copy is short, so one alone is noisy
PEERS = {"quix": ("Quix Streams + dtaidistance + River", 150_000), "stock_faust": ("Stock Faust", 30_000)}


@dataclass(frozen=True)
class Case:
    format: str = "json"
    page: bool = True
    rewarded: bool = False  # a fifth of the visitors, in windows that close during the run
    raw: bool = False
    policy: str = "ucb"
    partitions: int = 4
    workers: int = 1
    experiments: int = 1
    hot: bool = False
    visits_each: int = 1


CASES = {
    "JSON": Case(),
    "MessagePack": Case(format="msgpack"),
    "JSON, no unused fields": Case(page=False),
    "rewards and closing windows": Case(rewarded=True),
    "raw events with history": Case(raw=True),
    **{policy: Case(policy=policy) for policy in ("linucb", "thompson", "track_and_stop", "split")},
    "1 partition": Case(partitions=1),
    "16 partitions": Case(partitions=16),
    "90% in one group": Case(hot=True),
    "90% returning": Case(visits_each=10),
    "50 experiments": Case(experiments=50),
    "2 workers": Case(workers=2),
}


def events(case, numbers, features):
    """The topic, key and value of each event. One number is one visit."""
    encode = msgspec.msgpack.encode if case.format == "msgpack" else json.dumps
    for number in numbers:
        if case.raw:
            yield from (("shop", each["anonymousId"], encode(each)) for each in journey(number))
            continue
        visitor = f"visitor-{number % (numbers.stop // case.visits_each):012d}"
        history = features[0 if case.hot and number % 10 else number % len(features)]
        common = {"experiment": f"e{number % case.experiments}", "visitor_id": visitor, "timestamp": now()}
        yield "visits", visitor, encode({**common, "features": history, **(PAGE if case.page else {})})
        if case.rewarded and number % 5 == 0:
            yield "rewards", visitor, encode({**common, "reward_id": number})


@contextmanager
def backlog(deployment, records):
    """Yields how many were written. None can be read until the block ends, and then all can."""
    settings = {"transactional.id": deployment.cluster.prefix, "transaction.timeout.ms": 900_000}
    producer, count = deployment.producer(**settings), 0
    producer.init_transactions()
    producer.begin_transaction()
    for topic, key, value in records:
        while len(producer) > 50_000:
            producer.poll(0.01)
        producer.produce(deployment.topic(topic), value, key)
        count += 1
    producer.flush()
    yield count
    producer.commit_transaction()


def start(deployment, case, model):
    model.save(path := deployment.folder / "model")
    settings = {"policy": case.policy, "reward": {"window": "2s" if case.rewarded else "1h"}}
    options = [f"--format={case.format}"]
    if case.raw:
        shop = deployment.topic("shop")
        deployment.admin.create_topics([NewTopic(shop, case.partitions)])[shop].result()
        settings |= {"visits": {"event": VISIT}, "reward": {"event": ORDER, "window": "1h"}}
        options += ["--sources", str(sources_file(deployment.folder, shop))]
    for number in range(case.experiments):
        deployment.apply(f"e{number}", case.partitions, arms=["a", "b", "c"], model=str(path), **settings)
    workers = [deployment.worker(*options, session_timeout="10s") for _ in range(case.workers)]
    for worker in workers * 2:  # each that joins makes the others rebalance
        worker.wait_until_ready()
    return workers


def wait_for(deployment, workers, assignments):
    """Offsets first, since a scrape costs a worker time. They count transaction markers too."""
    ends = dict.fromkeys(deployment.partitions("assignments"), OffsetSpec.latest())
    while (
        sum(end.result().offset for end in deployment.admin.list_offsets(ends).values()) < assignments
        or sum(total(worker, "assignments_total") for worker in workers) < assignments
    ):
        workers[0].check_alive()
        time.sleep(0.05)


def measure(deployment, case, model, size):
    """CPU microseconds per input event, events a second, and the number of events in the topics."""
    workers, features, written = start(deployment, case, model), histories(20_000), 0
    warm_up, size = (count // 10 if case.raw else count for count in (WARM_UP, size))
    for numbers in (range(warm_up), range(warm_up, warm_up + size)):
        with backlog(deployment, events(case, numbers, features)) as count:
            started, before = time.monotonic(), cpu(*workers)
        wait_for(deployment, workers, numbers.stop)
        seconds, written = time.monotonic() - started, written + count
        if case.rewarded:
            eventually(lambda: time.sleep(0.4) or not total(workers[0], "open_windows"))
    used = cpu(*workers) - before
    for worker in workers:
        worker.process.kill()
    return 1e6 * used / count, count / seconds, written


def peer(deployment, name, count, *arguments):
    target = deployment.topic("outcomes")
    return peers.run(name, deployment.address, target, count, *arguments, folder=deployment.folder)


def compare(deployment, model, ours, rate):
    centroids = deployment.folder / "centroids.json"
    centroids.write_text(json.dumps({each.name: each.centroids for each in model.inputs}))
    for name, (title, count) in PEERS.items():
        theirs, their_rate = peer(deployment, name, count, deployment.topic("visits"), centroids)
        print(
            f"  {title}: {theirs:.1f} µs and {their_rate:,.0f} a second. "
            f"A worker has {rate / their_rate:.1f}× the rate, on 1/{theirs / ours:.0f} of the CPU."
        )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES, metavar="CASE")
    parser.add_argument("--no-peers", action="store_true", help="leave out Quix Streams and stock Faust")
    options, model = parser.parse_args(arguments), fitted()
    print(f"{'CPU µs per event':<30}{'worker':>8}{'copy':>8}{'ratio':>8}{'events/s':>11}")
    with kafka() as deploy:
        for name in options.only:
            with deploy() as deployment:
                case = CASES[name]
                ours, rate, written = measure(deployment, case, model, options.events)
                sources = list(map(deployment.topic, ["shop"] if case.raw else ["visits", "rewards"]))
                bare = median(peer(deployment, "bare_copy", written, *sources)[0] for _ in range(COPIES))
                print(f"{name:<30}{ours:8.2f}{bare:8.2f}{ours / bare:7.2f}×{rate:11,.0f}", flush=True)
                if case == Case() and not options.no_peers:
                    compare(deployment, model, ours, rate)
                deployment.delete_topics()  # or the run would fill 40 GB


if __name__ == "__main__":
    main()
