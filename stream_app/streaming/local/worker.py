"""A worker in a child process."""

import subprocess
import sys
import time
from collections.abc import Mapping
from http.client import HTTPConnection
from pathlib import Path
from typing import Self

from stream_app.errors import UserError
from stream_app.streaming.kafka.cluster import Cluster
from stream_app.streaming.local.broker import free_port, stop_process

START_SECONDS = 300


class LocalWorker:
    """Starts at once. Leaving a `with` block stops it."""

    program: tuple[str, ...] = (sys.executable, "-m", "stream_app")

    def __init__(
        self,
        cluster: Cluster,
        log: Path,
        *options: str,
        port: int | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.port, self.log = port or free_port(), log
        command = [*self.program, "worker", f"--port={self.port}", *options]
        command += [f"--broker={cluster.broker}", f"--prefix={cluster.prefix}"]
        with log.open("ab") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        stop_process(self.process)

    def get(self, path: str) -> tuple[int, str]:
        """The status and body of an answer; 0 if there is none."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=5)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except OSError:
            return 0, ""
        finally:
            connection.close()

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            raise UserError(f"the worker exited:\n{self.log.read_text()[-2000:].strip()}")

    def wait_until_ready(self) -> Self:
        deadline = time.monotonic() + START_SECONDS
        while self.get("/readyz")[0] != 200:
            self.check_alive()
            if time.monotonic() > deadline:
                raise UserError(f"the worker did not become ready:\n{self.log.read_text()[-2000:].strip()}")
            time.sleep(0.05)
        return self
