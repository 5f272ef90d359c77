"""Memory, recovery and failover of workers with default settings."""

import argparse
import time

import psutil

from benchmarks.rig import cpu, kafka, total
from stream_app.engine.assigner.enrolling import VISITOR
from tests.kafka import eventually

SESSION_SECONDS = 10
MB = 1e6
LEDGER_BYTES = f"{VISITOR.itemsize} for a row, and 8 to 12 for its index"


def start(deployment):
    return deployment.worker(session_timeout=f"{SESSION_SECONDS}s")


def resident(worker):
    return psutil.Process(worker.process.pid).memory_info().rss


def send(producer, deployment, visitors, *, rewarded_every=0):
    visits, rewards = deployment.topic("visits"), deployment.topic("rewards")
    for number in visitors:
        producer.produce(visits, b'{"experiment":"scale","visitor_id":"visitor-%012d"}' % number)
        if rewarded_every and number % rewarded_every == 0:
            producer.produce(rewards, b'{"visitor_id":"visitor-%012d","reward_id":%d}' % (number, number))
        while number % 1000 == 0 and len(producer) > 50_000:
            producer.poll(0.01)
    producer.flush()


def wait_for(worker, assignments):
    """Returns the most memory seen meanwhile."""
    peak = 0
    while total(worker, "assignments_total") < assignments:
        worker.check_alive()
        peak = max(peak, resident(worker))
        time.sleep(0.1)
    return peak


def growth(deployment, options):
    """Every window stays open, which is when a visitor costs most."""
    deployment.apply("scale", reward={"window": "7d"})
    worker, producer, sent = start(deployment).wait_until_ready(), deployment.producer(), 0
    empty = resident(worker)
    print(f"An empty worker holds {empty / MB:.0f} MB. Above that:")
    print("    visitors  CPU µs each  bytes each  assigning after SIGKILL  bytes each then")
    for visitors in (1_000_000, 4_000_000, 10_000_000):
        before, served = cpu(worker), total(worker, "assignments_total")
        send(producer, deployment, range(sent, visitors))
        wait_for(worker, served + visitors - sent)
        each, held = (cpu(worker) - before) / (visitors - sent), resident(worker) - empty
        worker.process.kill()
        worker, started = start(deployment), time.monotonic()
        send(producer, deployment, range(1000))
        wait_for(worker, 1000)
        seconds, sent = time.monotonic() - started, visitors
        assert (
            deployment.status_when("scale", lambda status, sent=sent: status.visitors >= sent).visitors
            == sent
        )
        recovered = (resident(worker) - empty) / sent
        print(
            f"{sent:12,}{each * 1e6:13.2f}{held / sent:12.1f}{seconds:23.1f} s{recovered:17.1f}", flush=True
        )


def failover(deployment, options):
    deployment.apply("scale", reward={"window": "7d"})
    survivor, producer = start(deployment).wait_until_ready(), deployment.producer()
    send(producer, deployment, range(1_000_000))
    wait_for(survivor, 1_000_000)
    for _ in range(3):
        victim = start(deployment).wait_until_ready()
        eventually(lambda: survivor.get("/readyz")[0] == 200)
        served = total(survivor, "assignments_total")
        victim.process.kill()
        killed = time.monotonic()
        send(producer, deployment, range(1000))
        wait_for(survivor, served + 1000)
        seconds = time.monotonic() - killed
        print(
            f"Session timeout {SESSION_SECONDS} s: the survivor served every partition after {seconds:.1f} s"
        )


def backlog(deployment, options):
    """The same few visitors again and again, so that the ledger does not grow."""
    deployment.apply("scale", reward={"window": "7d"})
    for visits in (1_000_000, 5_000_000):
        send(deployment.producer(), deployment, (number % 1000 for number in range(visits)))
        with start(deployment) as worker:
            print(f"A backlog of {visits:,} visits took at most {wait_for(worker, visits) / MB:.0f} MB")
            time.sleep(6)  # until intake has committed its offsets


def soak(deployment, options):
    """2,000 new visitors a second, a fifth of them rewarded, in windows of 10 s."""
    deployment.apply("scale", reward={"window": "10s"})
    worker, producer, samples = start(deployment).wait_until_ready(), deployment.producer(), []
    started = time.monotonic()
    for step in range(1, 600 * options.minutes + 1):
        send(producer, deployment, range(200 * (step - 1), 200 * step), rewarded_every=5)
        time.sleep(max(0, started + step / 10 - time.monotonic()))
        if step % 1200 == 0:
            samples.append((200 * step, held := resident(worker)))
            windows = total(worker, "open_windows")
            print(
                f"{step // 600:3} min {200 * step:10,} visitors {windows:7,.0f} open {held / MB:4.0f} MB",
                flush=True,
            )
    (few, first), (many, last) = samples[0], samples[-1]
    print(f"Grew by {(last - first) / (many - few):.1f} bytes a visitor; the ledger takes {LEDGER_BYTES}.")


def main():
    runs = {run.__name__: run for run in (growth, failover, backlog, soak)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=runs, nargs="+")
    parser.add_argument("--minutes", type=int, default=20, help="of the soak")
    options = parser.parse_args()
    with kafka() as deploy:
        for run in options.run:
            with deploy() as deployment:
                runs[run](deployment, options)


if __name__ == "__main__":
    main()
