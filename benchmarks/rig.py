"""A broker to measure on, and how to read a worker's progress."""

import re
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from stream_app.streaming.local.broker import LocalBroker
from tests.kafka import Deployment


@contextmanager
def kafka():
    """Yields a function that makes a deployment, each with a prefix of its own."""
    with TemporaryDirectory() as name, LocalBroker(folder := Path(name)) as broker:
        yield lambda: Deployment(broker.address, folder)


def cpu(*workers):
    return sum(sum(psutil.Process(worker.process.pid).cpu_times()[:2]) for worker in workers)


def total(worker, metric):
    samples = re.findall(rf"^stream_app_{metric}\b.* (\S+)$", worker.get("/metrics")[1], re.MULTILINE)
    return sum(map(float, samples))
