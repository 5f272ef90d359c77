"""Runs workers under seeded traffic and faults, with a supervisor that restarts those that exit."""

import random
import signal
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

from confluent_kafka import OFFSET_END, TopicPartition
from confluent_kafka.admin import NewPartitions

from stream_app.streaming.local.broker import LocalBroker, free_port, new_cluster_id
from stream_app.streaming.local.worker import LocalWorker
from tests.faults.checker import check
from tests.faults.traffic import EXPERIMENTS, Traffic
from tests.kafka import eventually

SESSION_SECONDS = 3
UNCOMMITTED = {"isolation.level": "read_uncommitted"}


@contextmanager
def kafka_cluster(folder, size):
    """Brokers that are each also a controller, with Kafka's own topics on all of them."""
    controllers = [f"127.0.0.1:{free_port()}" for _ in range(size)]
    ports, identity = [free_port() for _ in range(size)], new_cluster_id()
    brokers = []
    with ExitStack() as stack:
        for node, (port, controller) in enumerate(zip(ports, controllers, strict=True), 1):
            settings = {
                "node.id": node,
                "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://{controller}",
                "controller.quorum.voters": ",".join(f"{n}@{at}" for n, at in enumerate(controllers, 1)),
                "offsets.topic.replication.factor": size,
                "transaction.state.log.replication.factor": size,
                "transaction.state.log.min.isr": min(size, 2),
                "min.insync.replicas": min(size, 2),
                "broker.heartbeat.interval.ms": 500,
                "broker.session.timeout.ms": 4000,
                "log.cleaner.backoff.ms": 1000,
            }
            brokers.append(LocalBroker(folder / f"broker-{node}", port, settings))
            stack.callback(
                lambda broker=brokers[-1]: broker.process and (broker.process.kill(), broker.process.wait())
            )
            brokers[-1].launch(identity)
        for broker in brokers:
            broker.wait_until_ready()
        yield brokers


class Harness:
    """Every public method but `inject` and `finish` is a fault."""

    def __init__(self, deployment, brokers, *, seed, rate, grace, workers=2, kind=LocalWorker):
        self.deployment, self.brokers, self.random = deployment, brokers, random.Random(seed)
        self.injected, self.exits = Counter(), Counter()
        self._lifetime, self._kind, self._wanted = 2 + grace, kind, workers
        self._workers, self._background = [], []
        window = {"window": "2s", "grace": f"{grace}s"}
        devices = {"group_by": "device", "groups": ["phone", "desk"]}
        deployment.apply(
            "money", arms=["a", "b", "c"], reward={**window, "kind": "amount"}, floor=0.5, **devices
        )
        deployment.apply("clicks", reward=window, floor=0.5, stopping={"margin": 0.3})
        self._settle()
        self.traffic = Traffic(deployment, seed, rate=rate, lifetime=1000 * self._lifetime)
        self.traffic.start()

    def inject(self, fault):
        """Most faults meet a system that is serving again; the rest pile onto the one before."""
        if self.random.random() < 0.75:
            self._settle()
        self._supervise()
        time.sleep(self.random.uniform(0, 1))
        getattr(self, fault)()
        self.injected[fault] += 1

    def finish(self):
        """Let everything close, and return the checker's findings and the alerts."""
        self._join_background()
        self.traffic.finish()
        sent = self.traffic.sent
        expected = Counter(experiment for experiment, _ in {visit[:2] for visit in sent.visits})
        last_change = time.monotonic(), None

        def drained():
            nonlocal last_change
            self._supervise()
            done = {
                name: (s.visitors, s.closed + s.void)
                for name in EXPERIMENTS
                for s in [self.deployment.status(name)]
            }
            if done != last_change[1]:
                last_change = time.monotonic(), done
            # A broken system may never get there; the checker then says what is missing.
            stuck = time.monotonic() - last_change[0] > self._lifetime + 90
            return stuck or all(done[name][1] >= max(expected[name], done[name][0]) for name in EXPERIMENTS)

        eventually(drained, 1200)
        return check(self.deployment.records, sent, self.deployment.json("status"))

    def kill(self):
        self._victim().process.kill()

    def kill_in_transaction(self):
        self._kill_all_at("assignments", lambda record: True)

    def kill_while_sealing(self):
        self._kill_all_at("assigner-changelog", lambda record: b"/block/" in record.key() and record.value())

    def kill_in_recovery(self):
        self.kill()
        worker = self._start()
        while "Recovering" not in worker.log.read_text() and worker.process.poll() is None:
            if worker.get("/readyz")[0] == 200:  # it was given no partition with state
                break
            time.sleep(0.005)
        worker.process.kill()

    def freeze(self):
        process = self._victim().process
        process.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_SECONDS + self.random.uniform(1, 3))
        process.send_signal(signal.SIGCONT)

    def terminate(self):
        self._victim().process.terminate()

    def join_or_leave(self):
        self._wanted = self.random.choice([count for count in (1, 2, 3) if count != self._wanted])
        for worker in self._workers[self._wanted :]:
            worker.process.terminate()
        self._supervise()

    def restart_broker(self):
        """With three brokers, this is the loss of one: it stays down while the others carry on."""
        self._join_background()
        broker = self.random.choice(self.brokers)
        broker.process.kill()
        broker.process.wait()
        if len(self.brokers) > 1:
            time.sleep(5)
            self._await_record("assignments", lambda record: True, patience=120, supervise=True)
        broker.launch()
        broker.wait_until_ready()
        eventually(self._fully_replicated)

    def abort_upstream(self):
        self._upstream(commit=False, seconds=1)

    def hold_upstream_open(self):
        self._upstream(commit=True, seconds=self._lifetime + 3)

    def add_partitions(self):
        topic = self.random.choice(["visits", "rewards"])
        request = NewPartitions(self.deployment.topic(topic), len(self.deployment.partitions(topic)) + 1)
        self.deployment.admin.create_partitions([request])[request.topic].result()

    def overtake_reader(self):
        """Delete rewards that no worker has read, as retention does."""
        self._join_background()
        self._kill_all()
        time.sleep(1.5)
        with self.traffic.lock:
            everything = [
                TopicPartition(p.topic, p.partition, OFFSET_END)
                for p in self.deployment.partitions("rewards")
            ]
            deleted = self.deployment.admin.delete_records(everything)
            starts = {(at.topic, at.partition): done.result().low_watermark for at, done in deleted.items()}
            sent = self.traffic.sent
            reported = {(e["topic"], e["partition"], e["offset"]) for e in self.deployment.events("rejected")}
            # Junk that was deleted may or may not have got to the inbox first.
            sent.maybe_bad |= {place for place in sent.bad - reported if place[2] < starts.get(place[:2], 0)}
        self._settle()
        time.sleep(2)
        self._settle()
        sent.lost_at = int(time.time() * 1000)

    def _upstream(self, **how):
        self._join_background()
        self._background.append(threading.Thread(target=self.traffic.upstream_transaction, kwargs=how))
        self._background[-1].start()

    def _join_background(self):
        while self._background:
            self._background.pop().join()

    def _fully_replicated(self):
        topics = self.deployment.admin.list_topics(timeout=30).topics.values()
        return all(len(p.isrs) == len(self.brokers) for topic in topics for p in topic.partitions.values())

    def _await_record(self, topic, wanted, *, patience, supervise=False, **settings):
        """Returns the consumer, since closing it takes longer than a transaction."""
        consumer = self.deployment.consumer(topic, OFFSET_END, **settings)
        deadline = time.monotonic() + patience
        while not ((record := consumer.poll(0.5)) is not None and not record.error() and wanted(record)):
            assert time.monotonic() < deadline, f"nothing suitable on {topic} for {patience} s"
            if supervise or record is None:
                self._supervise()
        return consumer

    def _kill_all_at(self, topic, wanted):
        """Kill as soon as a record is written, which is before its transaction commits."""
        consumer = self._await_record(topic, wanted, patience=300, **UNCOMMITTED)
        self._kill_all()
        consumer.close()

    def _kill_all(self):
        for worker in self._workers:
            worker.process.kill()
        for worker in self._workers:
            worker.process.wait()

    def _victim(self):
        return self.random.choice(self._workers)

    def _start(self):
        self._workers.append(self.deployment.worker(kind=self._kind, session_timeout=f"{SESSION_SECONDS}s"))
        return self._workers[-1]

    def _supervise(self):
        for worker in list(self._workers):
            if (code := worker.process.poll()) is not None:
                self._workers.remove(worker)
                if code > 0:
                    self.exits[
                        worker.log.read_text().partition("CRITICAL ")[2].partition("\n")[0][:90] or code
                    ] += 1
        while len(self._workers) < self._wanted:
            self._start()

    def _settle(self):
        def ready():
            self._supervise()
            return all(worker.get("/readyz")[0] == 200 for worker in self._workers)

        eventually(ready, 300)
