"""What a worker is compared with. Each runs in a process of its own, as a worker does."""

import os
import subprocess
import sys
import time


def run(peer, broker, target, count, *arguments, folder):
    """CPU microseconds per record, and records a second."""
    command = [sys.executable, "-m", f"{__name__}.{peer}", broker, target, str(count), *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{peer} failed. It needs `pip install -e '.[bench]'`.\n{done.stderr[-2000:]}")
    return tuple(map(float, done.stdout.split()[-2:]))


class Stopwatch:
    """Starts after the first tenth of the records, which warm up, and ends the process at the last."""

    def __init__(self, count):
        self.left, self.timed, self.started = count, count - count // 10, None

    def tick(self, records=1):
        self.left -= records
        if self.started is None and self.left <= self.timed:
            self.timed, self.started = self.left, (time.process_time(), time.perf_counter())
        if self.left <= 0:
            cpu, seconds = time.process_time() - self.started[0], time.perf_counter() - self.started[1]
            os.write(1, f"\n{1e6 * cpu / self.timed} {self.timed / seconds}\n".encode())
            os._exit(0)
