"""Notices a worker that is alive but gets nothing done, so that a supervisor can replace it."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

log = logging.getLogger("stream_app.worker")

EXIT_FAILED = 70


def fail(reason: str, error: BaseException | None = None) -> NoReturn:
    """Exit at once. State in memory may be ahead of the log, so nothing more may be done with it."""
    log.critical("%s. Exiting; a restarted worker recovers from Kafka.", reason, exc_info=error)
    os._exit(EXIT_FAILED)


class Watchdog:
    """An activity that is silent for `patience` seconds is unhealthy, and for twice that is fatal."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._heard: dict[str, float] = {}

    def beat(self, activity: str) -> None:
        self._heard[activity] = time.monotonic()

    @contextmanager
    def during(self, activity: str) -> Iterator[None]:
        self.beat(activity)
        try:
            yield
        finally:
            self._heard.pop(activity, None)

    def problem(self, times_patience: float = 1) -> str | None:
        for activity, heard in list(self._heard.items()):
            if (silence := time.monotonic() - heard) > times_patience * self._patience:
                return f"no progress in {activity} for {silence:.0f} s"
        return None

    def start(self) -> None:
        """Watch from a thread, which runs even while the event loop is stuck."""
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def _watch(self) -> None:
        while not (problem := self.problem(2)):
            time.sleep(0.5)
        fail(problem)
